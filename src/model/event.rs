//! What the measuring loop tells whoever follows it.

use super::ids::{CellId, SideId};
use super::launch::{Purpose, Round};
use super::measurements::Change;
use super::verdict::Interval;
use std::time::Duration;

#[derive(Debug)]
pub enum Event<'a> {
    /// Already applied to the measurements.
    Changed(&'a Change),
    Launching {
        cell: CellId,
        side: SideId,
        round: Round,
        purpose: Purpose,
    },
    Standing(Standing),
    /// A sweep's cells have all had their first launches, or have made a round.
    Race {
        rounds: usize,
        cells_left: usize,
        /// What the next round will take.
        round_time: Duration,
    },
    /// On the fixed schedule, from the first cell's pace: what the sweep's other cells will take.
    Forecast(Duration),
}

/// After a round: where the candidate stands that needs the most rounds yet.
#[derive(Debug, Clone, Copy)]
pub struct Standing {
    pub side: SideId,
    pub delta_pct: f64,
    pub interval: Interval,
    pub time_left: Duration,
}
