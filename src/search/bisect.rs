//! Halves the largest change that is not yet explained, then surveys where that led, on fresh launches.

use super::descent::FOR_A_HALF;
use super::map::{Gap, Map};
use super::profiles::Profiles;
use super::searcher::{Lab, Searcher, Stop};
use crate::model::{Attempt, Commit, Completion, Course, Profile, Question, SearchKind};
use std::collections::BTreeSet;

/// Of the time that is left.
const FOR_A_SURVEY: f64 = 0.75;

/// What follows the search of the main line.
#[derive(Debug, Clone, Copy, Default)]
pub struct Afterwards {
    pub enters_merges: bool,
    pub names_kernels: bool,
}

fn course(map: &Map) -> Course {
    Profiles::of(map).course(SearchKind::Bisection)
}

impl<L: Lab> Searcher<'_, L> {
    /// What is known is in the search, however this ends.
    pub async fn bisect(
        &mut self,
        commits: Vec<Commit>,
        afterwards: Afterwards,
    ) -> Result<(), Stop> {
        let mut map = Map::new(commits, self.search.margin_pct);
        self.explain(&mut map, |search| &mut search.course).await?;
        for index in 0..self.search.course.stretches.len() {
            let stretch = self.search.course.stretches[index].clone();
            if afterwards.enters_merges && stretch.profile == Profile::Step && stretch.to.is_merge {
                self.enter_the_merge(index).await?;
            }
            if afterwards.names_kernels && stretch.is_a_change() {
                tracing::info!(
                    "timing the kernels of {} and {}",
                    stretch.from.short(),
                    stretch.to.short()
                );
                if let Attempt::Measured(record) = self
                    .trial(&[stretch.from, stretch.to], None, FOR_A_HALF)
                    .await?
                {
                    self.note_warnings(&record);
                }
            }
        }
        Ok(())
    }

    async fn enter_the_merge(&mut self, index: usize) -> Result<(), Stop> {
        let stretch = &self.search.course.stretches[index];
        let merge = stretch.to.short().to_owned();
        tracing::info!("going into the merge {merge}");
        let commits = self
            .lab
            .branch(&stretch.from, &stretch.to)
            .await
            .map_err(Stop::Failed)?;
        if commits.len() < 2 {
            return Ok(());
        }
        let mut map = Map::new(commits, self.search.margin_pct);
        let explained = self.explain(&mut map, |search| {
            search.course.stretches[index]
                .branch
                .get_or_insert_default()
        });
        match explained.await {
            Err(Stop::Failed(error))
                if crate::exit::for_error(&error) == crate::exit::NO_RESULT =>
            {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                self.search.warnings.push(format!(
                    "the branch of {merge} could not be searched: {cause}"
                ));
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn explain(
        &mut self,
        map: &mut Map,
        place: impl Fn(&mut crate::model::Search) -> &mut Course,
    ) -> Result<(), Stop> {
        let mut points = BTreeSet::from([0, map.line.last()]);
        tracing::info!("comparing the ends, {} commits apart", map.line.last());
        loop {
            self.survey(map, points).await?;
            *place(&mut self.search) = course(map);
            points = if let Some(points) = around_a_timer_change(map) {
                tracing::info!("setting a change of the timer apart");
                points
            } else if let Some(gap) = next_lead(map) {
                let points = self.descend(map, &gap, &place).await?;
                tracing::info!("checking that on fresh launches, with its neighbours");
                points
            } else {
                return Ok(());
            };
        }
    }

    async fn survey(&mut self, map: &mut Map, mut points: BTreeSet<usize>) -> Result<(), Stop> {
        loop {
            points.retain(|it| map.line.may_work(*it));
            let all = map.completed(points.clone());
            if all.len() < 2 {
                return Ok(());
            }
            match self
                .measure(&mut map.line, &all, Question::Links, FOR_A_SURVEY)
                .await?
            {
                Some(survey) if survey.measurements.completion == Completion::CutShort => {
                    return Err(Stop::CutShort);
                }
                Some(survey) => {
                    map.take_in(survey);
                    return Ok(());
                }
                None => {}
            }
        }
    }
}

/// The largest change that can be narrowed, or whose neighbours have not been seen.
fn next_lead(map: &Map) -> Option<Gap> {
    let surveyed = map.points();
    let wants_more = |gap: &&Gap| {
        let lacks_neighbours = !map
            .line
            .with_neighbours(gap.from, gap.to)
            .is_subset(&surveyed);
        !map.is_narrow(gap) || (lacks_neighbours && gap.link.doubt.is_none())
    };
    let profiles = Profiles::of(map);
    let leads = profiles.leads().filter(wants_more);
    leads
        .max_by(|one, other| one.link.size().total_cmp(&other.link.size()))
        .cloned()
}

/// Figures from two timers cannot be compared, so the commit between them gets a gap of its own.
fn around_a_timer_change(map: &Map) -> Option<BTreeSet<usize>> {
    let (line, surveyed) = (&map.line, map.points());
    let doubted = map.gaps.iter().filter(|gap| gap.link.doubt.is_some());
    let changes = doubted
        .flat_map(|gap| gap.from + 1..=gap.to)
        .filter(|it| !line.commits[*it].changed_timers.is_empty());
    let around = |change: usize| {
        let before = (0..change).rfind(|it| line.may_work(*it));
        let after = (change..=line.last()).find(|it| line.may_work(*it));
        BTreeSet::from_iter(before.into_iter().chain(after))
    };
    changes
        .map(around)
        .find(|points| !points.is_subset(&surveyed))
}
