//! Estimates how long a side with cold caches compiles. Forked launches run one at a time, so sides
//! that compile for long are better started as plain ones, side by side, although each then imports.

use bench_read::output::LaunchResult;
use std::time::Duration;

/// How long the latest cold launch and the latest warm one ran, from the start of the GPU's driver.
#[derive(Default)]
pub struct CompileCost {
    cold: Option<Duration>,
    warm: Option<Duration>,
}

impl CompileCost {
    pub fn note_priming(&mut self, result: &LaunchResult, is_cold: bool) {
        let time = match (result.paused_for, result.time_to_gpu_driver) {
            (None, Some(before)) => Some(result.duration.saturating_sub(before)),
            _ => None,
        };
        *(if is_cold {
            &mut self.cold
        } else {
            &mut self.warm
        }) = time;
    }

    /// Whether this many cold `sides` are ready sooner if they first run side by side. That costs the
    /// `imports` once, and one more turn at the GPU for each side.
    pub fn favours_side_by_side(&self, sides: usize, imports: Duration) -> bool {
        self.cold.zip(self.warm).is_some_and(|(cold, warm)| {
            let saved = cold.saturating_sub(warm) * sides.saturating_sub(1) as u32;
            saved > imports + warm * sides as u32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_compile_side_by_side_only_if_that_saves_more_than_their_imports_cost() {
        let is_favoured = |compile_s: u64, sides| {
            let mut cost = CompileCost::default();
            for (seconds, is_cold) in [(10 + compile_s + 1, true), (10 + 1, false)] {
                let result = LaunchResult {
                    duration: Duration::from_secs(seconds),
                    time_to_gpu_driver: Some(Duration::from_secs(10)),
                    ..LaunchResult::default()
                };
                cost.note_priming(&result, is_cold);
            }
            cost.favours_side_by_side(sides, Duration::from_secs(10))
        };
        assert!(is_favoured(60, 2) && is_favoured(5, 6));
        assert!(!is_favoured(60, 1) && !is_favoured(5, 2) && !is_favoured(1, 6));
    }
}
