//! Runs `bench history`, which shows how a metric developed along a chain of commits. It picks
//! evenly spaced commits and measures them all in the same rounds, so that drift in the machine
//! affects them alike.

use super::line::Line;
use super::map::Map;
use super::profiles::Profiles;
use super::searcher::{Lab, Searcher, Stop};
use bench_core::model::{Commit, Completion, MAX_SIDES, Question, SearchKind};
use std::collections::BTreeSet;

pub const USUAL_POINTS: usize = 12;
pub const MOST_POINTS: usize = MAX_SIDES;
/// The offsets from an ideal position that are tried in turn, so that a broken commit is replaced
/// by a near neighbour.
const STAND_INS: [isize; 5] = [0, 1, -1, 2, -2];

/// Picks up to `count` evenly spaced positions, including both ends and avoiding broken commits.
fn spread(chain: &Line, count: usize) -> BTreeSet<usize> {
    let gaps = (count - 1).min(chain.last());
    let ideal = (0..=gaps).map(|index| (index * chain.last() + gaps / 2) / gaps);
    let working = ideal.filter_map(|ideal| {
        let mut near = STAND_INS
            .iter()
            .filter_map(|step| ideal.checked_add_signed(*step));
        near.find(|it| chain.may_work(*it))
    });
    working.collect()
}

impl<L: Lab> Searcher<'_, L> {
    /// Measures `count` evenly spaced commits, and stores the result in `self.search`. `count` must
    /// be between 2 and `MAX_POINTS`.
    pub async fn history(&mut self, commits: Vec<Commit>, count: usize) -> Result<(), Stop> {
        let mut map = Map::new(commits, self.search.margin_pct);
        let survey = loop {
            let positions = spread(&map.line, count);
            if let Some(survey) = self
                .measure(&mut map.line, &positions, Question::Links, 1.0)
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
                // The user chose when to stop, which invalidates the statistics, so no step is
                // marked.
                self.search.course.stretches.clear();
                Err(Stop::CutShort)
            }
        }
    }
}
