//! Decides when a cell has had enough rounds. Each way of deciding is a `StoppingRule`, and
//! `rule_for` picks the one that a run's plan asks for. The measuring loop knows only the trait, so
//! a new rule needs no change there.

mod estimates;
mod fixed;
mod forecast;
mod precision;
mod search;
#[cfg(test)]
mod test_cell;

pub use search::should_abandon;

use bench_core::model::{
    CellEnding, Measurements, MetricId, Plan, ProvisionalResult, Schedule, SideId,
};
use std::collections::BTreeSet;
use std::time::Duration;

/// Limits a cell's rounds, so that the record stays bounded however quick the program is.
const MAX_ROUNDS: usize = 20_000;
/// On the adaptive schedule, a cell gets this many rounds even if its time is up.
pub const MIN_ROUNDS: usize = 2;

/// Decides, between the rounds of one cell, whether more are needed.
pub trait StoppingRule {
    /// Takes note of the measured launch at index `position` of the run's launches.
    fn add_launch(&mut self, _measurements: &Measurements, _position: usize) {}

    /// Returns whether the launches so far answer the rule's question, whatever time is left.
    fn decide(&self, progress: &CellProgress) -> StopDecision;

    /// Returns whether the cell must end although the rule has no answer yet.
    fn is_out_of_time(&self, progress: &CellProgress) -> bool {
        let is_late =
            progress.rounds >= MIN_ROUNDS && progress.next_round_time > progress.time_left;
        is_late || progress.rounds == self.max_rounds()
    }

    /// Returns the most rounds that the cell can get.
    fn max_rounds(&self) -> usize {
        MAX_ROUNDS
    }

    /// Returns the last round whose launches are worth starting ahead, together with those of `round`.
    fn last_round_to_stage(&self, _round: usize) -> usize {
        self.max_rounds()
    }

    /// Returns the metrics that the next round must measure, so that a suite can skip the others.
    fn needed_metrics(&self, _progress: &CellProgress) -> MetricsNeedingMoreLaunches {
        MetricsNeedingMoreLaunches::All
    }

    /// Returns the sides that need no more launches, or `None` if these rounds are too few to tell.
    fn finished_sides(&self, _progress: &CellProgress) -> Option<BTreeSet<SideId>> {
        None
    }

    /// Returns the interim result and the forecast time left for the progress display, if the rule
    /// has them.
    fn interim_result(&self, _progress: &CellProgress) -> Option<ProvisionalResult> {
        None
    }
}

/// Returns the stopping rule that `plan` asks for, ready for a cell's first round.
pub fn rule_for(plan: &Plan) -> Box<dyn StoppingRule> {
    match (plan.spec.schedule, &plan.spec.search_goal) {
        (Schedule::Fixed { repeats }, _) => Box::new(fixed::FixedRoundsRule { repeats }),
        (Schedule::Adaptive { .. }, Some(goal)) => {
            Box::new(search::SearchStepStoppingRule::new(goal.clone()))
        }
        (Schedule::Adaptive { .. }, None) => Box::new(precision::PrecisionRule::default()),
    }
}

/// Whether a cell needs more rounds and, if not, why it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopDecision {
    KeepMeasuring,
    Stop(CellEnding),
}

impl StopDecision {
    fn done_if(is_done: bool) -> StopDecision {
        if is_done {
            StopDecision::Stop(CellEnding::Done)
        } else {
            StopDecision::KeepMeasuring
        }
    }
}

/// The metrics for which a stopping rule needs more launches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MetricsNeedingMoreLaunches {
    All,
    /// The one metric that a bisection or a history follows.
    TrackedBySearch(MetricId),
    /// The metrics that do not have their answer yet.
    Undecided(BTreeSet<MetricId>),
}

/// What a stopping rule decides from: the measurements so far, the rounds and time that a cell has
/// used, and the time that it has left.
pub struct CellProgress<'a> {
    pub measurements: &'a Measurements,
    /// The candidates that have not failed or proved unsupported in the cell. One that already has
    /// its answer stays in the list.
    pub candidates: Vec<SideId>,
    pub rounds: usize,
    /// Whether these rounds may be the last, although they are fewer than `stats::min_rounds`.
    pub may_stop_early: bool,
    /// The average time of a round.
    pub mean_round_time: Duration,
    /// The expected time of the next round, which may have to start a batch of staged launches.
    pub next_round_time: Duration,
    pub spent: Duration,
    pub time_left: Duration,
}

impl CellProgress<'_> {
    /// Forecasts the time left, if the cell needs this many `rounds` in all and at least one more.
    fn time_until_round(&self, rounds: usize) -> Duration {
        let rounds_left = rounds.saturating_sub(self.rounds).max(1);
        (self.mean_round_time.saturating_mul(rounds_left as u32)).min(self.time_left)
    }
}

/// Returns whether to do expensive checks after this many rounds. Their cost grows with the rounds,
/// so they are done after every round at first, and then more and more rarely.
pub fn is_a_checkpoint(rounds: usize) -> bool {
    rounds.is_multiple_of((rounds / 32).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use super::test_cell::*;
    use super::*;
    use bench_core::model::RunSpec;

    fn is_out_of_time(schedule: Schedule, rounds: usize, seconds_left: u64) -> bool {
        let cell = TestCell::new(
            RunSpec {
                schedule,
                ..RunSpec::default()
            },
            &[&[STEADY]],
        );
        cell.rule.is_out_of_time(&CellProgress {
            rounds,
            next_round_time: Duration::from_secs(10),
            time_left: Duration::from_secs(seconds_left),
            ..cell.progress()
        })
    }

    #[test]
    fn an_adaptive_cell_ends_when_its_next_round_does_not_fit() {
        let cases = [(2, 10), (2, 9), (1, 0), (MAX_ROUNDS, 10)];
        let ends = cases.map(|(rounds, left)| is_out_of_time(Schedule::default(), rounds, left));
        assert_eq!(ends, [false, true, false, true]);
    }

    #[test]
    fn the_fixed_schedule_ignores_the_results_and_the_clock() {
        let schedule = Schedule::Fixed { repeats: 20 };
        for values in [STEADY, NOISY] {
            let mut cell = TestCell::new(
                RunSpec {
                    schedule,
                    ..RunSpec::default()
                },
                &[&[values]],
            );
            assert_eq!((cell.rounds_until_done(), cell.rule.max_rounds()), (20, 20));
            assert!(cell.rule.interim_result(&cell.progress()).is_none());
        }
        assert!(!is_out_of_time(schedule, 19, 0));
    }

    #[test]
    fn checkpoints_thin_out_as_the_rounds_add_up() {
        let count = |from: usize| (from..from + 32).filter(|it| is_a_checkpoint(*it)).count();
        assert_eq!([0, 32, 64, 128, 1024].map(count), [32, 32, 16, 8, 1]);
    }
}
