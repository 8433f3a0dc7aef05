//! Accumulates the timings of kernel calls and copies until they are sent to bench. Calls of one
//! kernel that ended at about the same time and took about as long are summed, so memory use does
//! not grow with the rate of calls.

use crate::timeline::{GpuTimeline, SpanKind, TimelineSpan};
use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

const MAX_KERNELS: usize = 100_000;
const MAX_SUMS: usize = 500_000;
/// Calls are grouped by when they ended, into slots of this many milliseconds.
const SLOT_MS: u64 = 10;
/// The number of low bits dropped from a duration's `f64` form to group similar durations. The
/// remaining bits tell apart durations that differ by about 1%.
const IGNORED_DURATION_BITS: u32 = 46;

/// Returns the end of the time slot that holds `time`.
pub fn slot_end_ms(time: Duration) -> u64 {
    (time.as_millis() as u64 / SLOT_MS + 1) * SLOT_MS
}

/// The dimensions of a kernel call, or the size of a copy or fill.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GpuCallShape {
    /// Says how to read `numbers`: `grid` for a CUDA kernel, `range` for an OpenCL kernel, or
    /// `bytes`.
    pub form: &'static str,
    /// For `grid`: three grid sizes, three block sizes, registers, shared bytes and local bytes.
    /// For `range`: three global and three local sizes. For `bytes`: the byte count.
    pub numbers: [u64; 9],
}

impl GpuCallShape {
    pub fn bytes(count: u64) -> GpuCallShape {
        GpuCallShape {
            form: "bytes",
            numbers: [count, 0, 0, 0, 0, 0, 0, 0, 0],
        }
    }
}

/// The summed timings of the GPU calls that have not been sent to bench yet, and the ids given to
/// their kernels.
#[derive(Default)]
pub struct GpuCallTotals {
    ids: HashMap<Vec<u8>, HashMap<GpuCallShape, usize>>,
    /// The `kernel` lines that tell bench the name and shape behind each new id.
    unsent_kernel_lines: String,
    /// The number of calls and their total nanoseconds, keyed by time slot, kernel id and
    /// approximate duration.
    by_slot_kernel_duration: HashMap<(u64, usize, u64), (u64, u64)>,
    pub timeline: GpuTimeline,
    /// Whether each id is that of a copy or a fill.
    is_a_copy: Vec<bool>,
    /// The number of calls whose timing was lost since the last send.
    pub dropped: u64,
}

impl GpuCallTotals {
    /// Returns the id for a kernel of this name and shape, assigning one if it is new. If there are
    /// too many kernels, it returns `None` and counts the call as dropped.
    pub fn kernel_id(&mut self, name: &[u8], shape: GpuCallShape) -> Option<usize> {
        if let Some(id) = self.ids.get(name).and_then(|ids| ids.get(&shape)) {
            return Some(*id);
        }
        if self.is_a_copy.len() == MAX_KERNELS {
            self.dropped += 1;
            return None;
        }
        let id = self.is_a_copy.len();
        self.is_a_copy.push(shape.form == "bytes");
        self.ids.entry(name.to_vec()).or_default().insert(shape, id);
        let numbers = shape.numbers.map(|number| number.to_string()).join(",");
        let name = String::from_utf8_lossy(name).replace(char::is_control, " ");
        let _ = writeln!(
            self.unsent_kernel_lines,
            "kernel {id} {} {numbers} {name}",
            shape.form
        );
        Some(id)
    }

    /// Adds a call that ran from `start` to `end` on the GPU's clock, and `ended` on the system's.
    /// Calls that the host has started together share a `launch`.
    pub fn add(&mut self, id: usize, launch: Option<u32>, ended: Duration, [start, end]: [u64; 2]) {
        let (nanoseconds, ended_ms) = (end - start, slot_end_ms(ended));
        let kind = match self.is_a_copy[id] {
            true => SpanKind::Copy { id },
            false => SpanKind::Kernel { id, launch },
        };
        self.timeline.add(TimelineSpan {
            start,
            end,
            ended_ms,
            kind,
        });
        if self.by_slot_kernel_duration.len() == MAX_SUMS {
            self.dropped += 1;
            return;
        }
        let duration_bucket = (nanoseconds as f64).to_bits() >> IGNORED_DURATION_BITS;
        let (calls, total) = self
            .by_slot_kernel_duration
            .entry((ended_ms, id, duration_bucket))
            .or_default();
        *calls += 1;
        *total = total.saturating_add(nanoseconds);
    }

    /// Returns everything that is unsent as lines of the probe's protocol, and resets the totals.
    pub fn take_lines(&mut self) -> String {
        let mut lines = std::mem::take(&mut self.unsent_kernel_lines);
        let mut sums = Vec::from_iter(self.by_slot_kernel_duration.drain());
        sums.sort_unstable();
        for ((ended_ms, id, _), (calls, total)) in sums {
            let _ = writeln!(lines, "calls {id} {ended_ms} {calls} {total}");
        }
        self.timeline.take_lines(&mut lines);
        if self.dropped > 0 {
            let _ = writeln!(lines, "dropped {}", std::mem::take(&mut self.dropped));
        }
        lines
    }
}
