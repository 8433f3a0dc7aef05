//! The progress events that the measuring loop emits. They let progress displays and the journal
//! follow a run without the loop depending on either.

use super::ids::{CellId, MetricId, SideId};
use super::launch::{LaunchPurpose, Round};
use super::measurements::MeasurementUpdate;
use super::verdict::Interval;
use std::time::Duration;

/// Something that has happened during a run, as the measuring loop reports it to its listeners.
#[derive(Debug)]
pub enum RunEvent<'a> {
    /// This update has just been applied to the measurements.
    Updated(&'a MeasurementUpdate),
    Launching {
        cell: CellId,
        side: SideId,
        round: Round,
        purpose: LaunchPurpose,
    },
    /// A round has ended, with this provisional result.
    RoundFinished(ProvisionalResult),
    /// Every cell of a sweep has had its first launches, or has completed another round.
    SweepProgress {
        rounds: usize,
        cells_left: usize,
        /// The expected duration of the next round.
        round_time: Duration,
    },
    /// The expected duration of the remaining cells of a sweep on the fixed schedule, extrapolated
    /// from the first cell.
    SweepTimeLeft(Duration),
}

/// The provisional result after a round, for the candidate and the metric that need the most further rounds.
#[derive(Debug, Clone, Copy)]
pub struct ProvisionalResult {
    pub side_needing_most_rounds: SideId,
    /// The side that it is compared with, which in a search is the one before it.
    pub baseline: SideId,
    pub metric: MetricId,
    pub delta_pct: f64,
    pub interval: Interval,
    pub time_left: Duration,
}
