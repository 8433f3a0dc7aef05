//! The stopping rule of the fixed schedule (`--repeats`). It looks at neither the results nor the
//! clock, so an ordinary t interval is valid for its runs.

use super::{CellProgress, StopDecision, StoppingRule};

/// Stops a cell after exactly `repeats` rounds, however long they take.
pub struct FixedRoundsRule {
    pub repeats: usize,
}

impl StoppingRule for FixedRoundsRule {
    fn decide(&self, progress: &CellProgress) -> StopDecision {
        StopDecision::done_if(progress.rounds >= self.repeats)
    }

    fn is_out_of_time(&self, _progress: &CellProgress) -> bool {
        false
    }

    fn max_rounds(&self) -> usize {
        self.repeats
    }
}
