//! Lays a process's GPU calls out in time, to find how long the GPU was active and how long it waited
//! for the host. Each stretch of time is credited to one kernel, so that bench can leave start-up out.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

/// Calls are not reported in the order of their starts, so this many are held back and sorted.
const MAX_HELD_BACK: usize = 1 << 14;

/// A stretch of time on the GPU's clock, in nanoseconds.
#[derive(Clone, Copy)]
pub struct TimelineSpan {
    pub start: u64,
    pub end: u64,
    /// When it ended, in milliseconds of the system's clock.
    pub ended_ms: u64,
    pub kind: SpanKind,
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    /// A call of a kernel. The kernels of one CUDA graph share a `launch`.
    Kernel {
        id: usize,
        launch: Option<u32>,
    },
    Copy {
        id: usize,
    },
    /// The host has waited for the GPU.
    Sync,
}

#[derive(Default)]
struct TimelineSums {
    /// The time in which no earlier call was running.
    active: u64,
    /// The time in which no earlier kernel was running. It is 0 for a copy.
    computing: u64,
    /// The idle time before the calls.
    waited: u64,
    launches: u64,
    syncs: u64,
}

#[derive(Default)]
pub struct GpuTimeline {
    held_back: Vec<TimelineSpan>,
    active_until: u64,
    computing_until: u64,
    last_id: Option<usize>,
    called_ids: HashSet<usize>,
    recent_launches: HashSet<u32>,
    /// What is still to be sent, by time and kernel.
    sums: BTreeMap<(u64, usize), TimelineSums>,
    /// The nanoseconds that calls have run beside an earlier one, since the last send.
    overlap: u64,
}

impl GpuTimeline {
    pub fn add(&mut self, span: TimelineSpan) {
        self.held_back.push(span);
        if self.held_back.len() == 2 * MAX_HELD_BACK {
            self.settle(MAX_HELD_BACK);
        }
    }

    /// Counts a wait of the host that came after a call of the kernel `id`.
    pub fn add_sync_after(&mut self, id: usize, ended_ms: u64) {
        self.sums.entry((ended_ms, id)).or_default().syncs += 1;
    }

    /// Sums up all that was held back, because the program is about to end.
    pub fn settle_all(&mut self) {
        self.settle(self.held_back.len());
    }

    fn settle(&mut self, count: usize) {
        self.held_back.sort_by_key(|it| it.start);
        if self.recent_launches.len() > 4 * MAX_HELD_BACK {
            self.recent_launches.clear();
        }
        let later = self.held_back.split_off(count);
        for span in std::mem::replace(&mut self.held_back, later) {
            match (span.kind, self.last_id) {
                (SpanKind::Kernel { id, .. } | SpanKind::Copy { id }, _) => self.place(id, span),
                (SpanKind::Sync, Some(id)) => self.add_sync_after(id, span.ended_ms),
                (SpanKind::Sync, None) => {}
            }
        }
    }

    fn place(&mut self, id: usize, span: TimelineSpan) {
        let after = |until: u64| span.end.saturating_sub(span.start.max(until));
        let sums = self.sums.entry((span.ended_ms, id)).or_default();
        // Before a kernel's first call, the program loads or compiles it.
        if !self.called_ids.insert(id) {
            sums.waited += span.start.saturating_sub(self.active_until);
        }
        sums.active += after(self.active_until);
        let overlap = span.end - span.start - after(self.active_until);
        self.overlap = self.overlap.saturating_add(overlap);
        if let SpanKind::Kernel { launch, .. } = span.kind {
            sums.computing += after(self.computing_until);
            sums.launches += u64::from(launch.is_none_or(|it| self.recent_launches.insert(it)));
            self.computing_until = self.computing_until.max(span.end);
        }
        self.active_until = self.active_until.max(span.end);
        self.last_id = Some(id);
    }

    /// Appends what is unsent to `lines`, in the probe's protocol.
    pub fn take_lines(&mut self, lines: &mut String) {
        for ((ended_ms, id), it) in std::mem::take(&mut self.sums) {
            let _ = writeln!(
                lines,
                "timeline {id} {ended_ms} {},{},{},{},{}",
                it.active, it.computing, it.waited, it.launches, it.syncs
            );
        }
        if self.overlap > 0 {
            let _ = writeln!(lines, "overlap {}", std::mem::take(&mut self.overlap));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_counts_once_and_a_wait_before_a_first_call_not_at_all() {
        let kernel = |launch| SpanKind::Kernel {
            id: 0,
            launch: Some(launch),
        };
        let mut timeline = GpuTimeline::default();
        for (start, end, kind) in [
            (205, 220, kernel(2)),
            (100, 110, kernel(1)),
            (112, 112, SpanKind::Sync),
            (150, 210, SpanKind::Copy { id: 1 }),
            (215, 230, kernel(2)),
            (237, 240, kernel(3)),
        ] {
            timeline.add(TimelineSpan {
                start,
                end,
                ended_ms: 9,
                kind,
            });
        }
        timeline.settle_all();
        let mut lines = String::new();
        timeline.take_lines(&mut lines);
        assert_eq!(
            lines,
            "timeline 0 9 33,38,7,3,1\ntimeline 1 9 60,0,0,0,0\noverlap 10\n"
        );
    }
}
