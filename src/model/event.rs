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
    /// From the first cell's pace: what the sweep's other cells will take.
    Forecast {
        at_least: Duration,
        likely: Duration,
    },
}

/// Where the first candidate stands after a round.
#[derive(Debug, Clone, Copy)]
pub struct Standing {
    pub side: SideId,
    pub delta_pct: f64,
    pub interval: Interval,
    pub time_left: Duration,
}
