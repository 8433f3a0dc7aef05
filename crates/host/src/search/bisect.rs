//! Runs `bench bisect`, which finds the commits that changed a metric. It repeatedly narrows down
//! the largest unexplained change by halving. It then measures the suspected commits on fresh
//! launches (a survey), so that the answer does not rest on the results that steered the search.

use super::descent::FOR_A_HALF;
use super::map::{Gap, Map};
use super::profiles::Profiles;
use super::searcher::{Lab, Searcher, Stop};
use bench_core::model::{Attempt, Commit, Completion, Course, Profile, Question, SearchKind};
use std::collections::BTreeSet;

/// The share of the remaining time that one survey, a measurement of several commits in shared
/// rounds, may take.
const FOR_A_SURVEY: f64 = 0.75;

/// The optional steps that follow the bisection of the main chain of commits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Afterwards {
    /// Also bisect the branch of each merge that is found to have made a change.
    pub enters_merges: bool,
    /// Also compare the GPU kernels' times across each change that is found.
    pub names_kernels: bool,
}

fn course(map: &Map) -> Course {
    Profiles::of(map).course(SearchKind::Bisection)
}

impl<L: Lab> Searcher<'_, L> {
    /// Bisects `commits`. Whatever has been found is in `self.search`, even if this returns an
    /// error.
    pub async fn bisect(
        &mut self,
        commits: Vec<Commit>,
        follow_ups: Afterwards,
    ) -> Result<(), Stop> {
        let mut map = Map::new(commits, self.search.margin_pct);
        self.explain(&mut map, |search| &mut search.course).await?;
        for index in 0..self.search.course.stretches.len() {
            let stretch = self.search.course.stretches[index].clone();
            if follow_ups.enters_merges && stretch.profile == Profile::Step && stretch.to.is_merge {
                self.enter_the_merge(index).await?;
            }
            if follow_ups.names_kernels && stretch.is_a_change() {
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

    /// Bisects the branch that was merged by the last commit of the result's range `index`. If the
    /// branch gives no result, that is only a warning.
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
                if bench_core::exit::for_error(&error) == bench_core::exit::NO_RESULT =>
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

    /// Measures the ends of the chain, and then narrows down each clear change until none is left.
    /// Progress is written to the part of the search that `result_slot` selects.
    async fn explain(
        &mut self,
        map: &mut Map,
        result_slot: impl Fn(&mut bench_core::model::Search) -> &mut Course,
    ) -> Result<(), Stop> {
        let mut positions = BTreeSet::from([0, map.line.last()]);
        tracing::info!("comparing the ends, {} commits apart", map.line.last());
        loop {
            self.survey(map, positions).await?;
            *result_slot(&mut self.search) = course(map);
            positions = if let Some(positions) = around_a_timer_change(map) {
                tracing::info!("setting a change of the timer apart");
                positions
            } else if let Some(gap) = next_lead(map) {
                let positions = self.descend(map, &gap, &result_slot).await?;
                tracing::info!("checking that on fresh launches, with its neighbours");
                positions
            } else {
                return Ok(());
            };
        }
    }

    /// Measures the commits at `positions` in shared rounds, and adds the result to `map`. If a
    /// commit proves to be broken, it starts again without that commit.
    async fn survey(&mut self, map: &mut Map, mut positions: BTreeSet<usize>) -> Result<(), Stop> {
        loop {
            positions.retain(|it| map.line.may_work(*it));
            let all = map.completed(positions.clone());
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

/// Returns the gap with the largest clear change that needs more work: it can still be narrowed, or
/// its neighbouring commits have not been measured.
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
    let gaps = profiles.leads().filter(wants_more);
    gaps.max_by(|one, other| one.link.size().total_cmp(&other.link.size()))
        .cloned()
}

/// Returns the positions on both sides of a commit that changed the program's timing code, unless
/// they have been measured. Values from two different timers cannot be compared, so such a commit
/// needs a gap of its own.
fn around_a_timer_change(map: &Map) -> Option<BTreeSet<usize>> {
    let (chain, surveyed) = (&map.line, map.points());
    let doubted = map.gaps.iter().filter(|gap| gap.link.doubt.is_some());
    let changes = doubted
        .flat_map(|gap| gap.from + 1..=gap.to)
        .filter(|it| !chain.commits[*it].changed_timers.is_empty());
    let around = |change: usize| {
        let before = (0..change).rfind(|it| chain.may_work(*it));
        let after = (change..=chain.last()).find(|it| chain.may_work(*it));
        BTreeSet::from_iter(before.into_iter().chain(after))
    };
    changes
        .map(around)
        .find(|positions| !positions.is_subset(&surveyed))
}
