//! Provides the `LaunchHooks` that a run attaches to each real launch. They sample the GPU's
//! sensors during the measured window, and tell the user when a program is slow to print its first
//! reading.

use crate::launch::LaunchHooks;
use crate::launch::gpu::telemetry::{GpuSampler, GpuTelemetry};
use bench_core::model::SideId;
use bench_core::text;
use bench_read::readers::MeasurementWindow;
use std::time::{Duration, Instant};

const FIRST_WAIT_MESSAGE_DELAY: Duration = Duration::from_secs(5);
const WAIT_MESSAGE_INTERVAL: Duration = Duration::from_secs(60);

/// Hooks for one launch that sample the GPU's sensors during the measured window, log a message
/// while the first reading is awaited, and note when the launch ended.
pub struct TelemetryAndProgressHooks<'a> {
    side: SideId,
    telemetry: Option<&'a GpuTelemetry>,
    pub sampler: Option<GpuSampler>,
    next_wait_message: Duration,
    pub ended_at: Instant,
    pub has_loaded_probe: bool,
    pub is_priming: bool,
}

impl<'a> TelemetryAndProgressHooks<'a> {
    /// `is_first` marks a side's first launch, for which the first waiting message comes sooner.
    pub fn new(
        side: SideId,
        telemetry: Option<&'a GpuTelemetry>,
        is_first: bool,
    ) -> TelemetryAndProgressHooks<'a> {
        TelemetryAndProgressHooks {
            side,
            telemetry,
            sampler: None,
            next_wait_message: if is_first {
                FIRST_WAIT_MESSAGE_DELAY
            } else {
                WAIT_MESSAGE_INTERVAL
            },
            ended_at: Instant::now(),
            has_loaded_probe: false,
            is_priming: false,
        }
    }
}

impl LaunchHooks for TelemetryAndProgressHooks<'_> {
    fn on_tick(&mut self, now: Duration, window: &MeasurementWindow) {
        if self.sampler.is_none() && window.contains(now) {
            self.sampler = self.telemetry.map(GpuTelemetry::start_sampling);
        }
        if now >= self.next_wait_message && window.first_status().is_none() {
            tracing::info!(
                "revision {}: waiting for its first reading ({} so far)",
                self.side,
                text::duration(now)
            );
            self.next_wait_message = (2 * now).min(now + WAIT_MESSAGE_INTERVAL);
        }
    }

    fn is_priming(&self) -> bool {
        self.is_priming
    }

    fn on_probe_loaded(&mut self) {
        self.has_loaded_probe = true;
    }

    fn on_end(&mut self) {
        self.ended_at = Instant::now();
        if let Some(sampler) = &self.sampler {
            sampler.stop();
        }
    }
}
