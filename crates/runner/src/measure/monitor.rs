//! Provides the `LaunchHooks` that a run attaches to each real launch. They sample the GPU's
//! sensors during the measured window, and tell the user when a program is slow to print its first
//! reading.

use crate::launch::Onlooker;
use crate::launch::gpu::telemetry::{Sampling, Telemetry};
use bench_core::model::SideId;
use bench_core::text;
use bench_read::readers::Window;
use std::time::{Duration, Instant};

const FIRST_WAITING_NOTE: Duration = Duration::from_secs(5);
const WAITING_NOTE: Duration = Duration::from_secs(60);

/// Hooks for one launch that sample the GPU's sensors during the measured window, log a message
/// while the first reading is awaited, and note when the launch ended.
pub struct Monitor<'a> {
    side: SideId,
    telemetry: Option<&'a Telemetry>,
    pub sampling: Option<Sampling>,
    next_note: Duration,
    pub ended: Instant,
}

impl<'a> Monitor<'a> {
    /// `is_first` marks a side's first launch, for which the first waiting message comes sooner.
    pub fn new(side: SideId, telemetry: Option<&'a Telemetry>, is_first: bool) -> Monitor<'a> {
        Monitor {
            side,
            telemetry,
            sampling: None,
            next_note: if is_first {
                FIRST_WAITING_NOTE
            } else {
                WAITING_NOTE
            },
            ended: Instant::now(),
        }
    }
}

impl Onlooker for Monitor<'_> {
    fn tick(&mut self, now: Duration, window: &Window) {
        if self.sampling.is_none() && window.contains(now) {
            self.sampling = self.telemetry.map(Telemetry::start);
        }
        if now >= self.next_note && window.first_status().is_none() {
            tracing::info!(
                "revision {}: waiting for its first reading ({} so far)",
                self.side,
                text::duration(now)
            );
            self.next_note = (2 * now).min(now + WAITING_NOTE);
        }
    }

    fn ending(&mut self) {
        self.ended = Instant::now();
        if let Some(sampling) = &self.sampling {
            sampling.stop();
        }
    }
}
