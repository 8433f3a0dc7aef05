//! Evenly spaced commits, all in the same rounds.

use super::line::Line;
use super::map::Map;
use super::profiles::Profiles;
use super::searcher::{Lab, Searcher, Stop};
use crate::model::{Commit, Completion, MAX_SIDES, Question, SearchKind};
use std::collections::BTreeSet;

pub const USUAL_POINTS: usize = 12;
pub const MOST_POINTS: usize = MAX_SIDES;
/// A broken commit gives way to one of those nearest to it.
const STAND_INS: [isize; 5] = [0, 1, -1, 2, -2];

fn spread(line: &Line, count: usize) -> BTreeSet<usize> {
    let gaps = (count - 1).min(line.last());
    let ideal = (0..=gaps).map(|index| (index * line.last() + gaps / 2) / gaps);
    let working = ideal.filter_map(|ideal| {
        let mut near = STAND_INS
            .iter()
            .filter_map(|step| ideal.checked_add_signed(*step));
        near.find(|it| line.may_work(*it))
    });
    working.collect()
}

impl<L: Lab> Searcher<'_, L> {
    /// `count` is from 2 to [`MOST_POINTS`].
    pub async fn history(&mut self, commits: Vec<Commit>, count: usize) -> Result<(), Stop> {
        let mut map = Map::new(commits, self.search.margin_pct);
        let survey = loop {
            let points = spread(&map.line, count);
            if let Some(survey) = self
                .measure(&mut map.line, &points, Question::Links, 1.0)
                .await?
            {
                break survey;
            }
        };
        let completion = survey.measurements.completion;
        map.take_in(survey);
        self.search.course = Profiles::of(&map).course(SearchKind::History);
        match completion {
            Completion::Finished => Ok(()),
            Completion::CutShort => {
                // A person chose when to stop, so nothing is marked.
                self.search.course.stretches.clear();
                Err(Stop::CutShort)
            }
        }
    }
}
