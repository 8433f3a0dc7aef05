//! Calls that have not been sent yet, added up so that memory does not grow with their rate.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

const MOST_KERNELS: usize = 100_000;
const MOST_SUMS: usize = 500_000;
const SLOT_MS: u64 = 10;
/// Of a time's bits as a float, these tell it from one that is about 1% longer.
const FINE_BITS: u32 = 46;

/// What a call did. `src/readers/kernels/message.rs` says what each form's numbers are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Work {
    pub form: &'static str,
    pub numbers: [u64; 9],
}

impl Work {
    pub fn bytes(count: u64) -> Work {
        Work {
            form: "bytes",
            numbers: [count, 0, 0, 0, 0, 0, 0, 0, 0],
        }
    }
}

#[derive(Default)]
pub struct Tally {
    ids: HashMap<Vec<u8>, HashMap<Work, usize>>,
    kernels: usize,
    introductions: String,
    /// Calls and nanoseconds, by slot of time, kernel and length.
    sums: HashMap<(u64, usize, u64), (u64, u64)>,
    pub dropped: u64,
}

impl Tally {
    /// `None` past the limit, where the call counts as dropped.
    pub fn id(&mut self, name: &[u8], work: Work) -> Option<usize> {
        if let Some(id) = self.ids.get(name).and_then(|ids| ids.get(&work)) {
            return Some(*id);
        }
        if self.kernels == MOST_KERNELS {
            self.dropped += 1;
            return None;
        }
        let id = self.kernels;
        self.kernels += 1;
        self.ids.entry(name.to_vec()).or_default().insert(work, id);
        let numbers = work.numbers.map(|number| number.to_string()).join(",");
        let name = String::from_utf8_lossy(name).replace(char::is_control, " ");
        let _ = writeln!(
            self.introductions,
            "kernel {id} {} {numbers} {name}",
            work.form
        );
        Some(id)
    }

    pub fn add(&mut self, id: usize, ended: Duration, nanoseconds: u64) {
        if self.sums.len() == MOST_SUMS {
            self.dropped += 1;
            return;
        }
        let slot = ended.as_millis() as u64 / SLOT_MS;
        let length = (nanoseconds as f64).to_bits() >> FINE_BITS;
        let (calls, total) = self.sums.entry((slot, id, length)).or_default();
        *calls += 1;
        *total = total.saturating_add(nanoseconds);
    }

    pub fn take_lines(&mut self) -> String {
        let mut lines = std::mem::take(&mut self.introductions);
        let mut sums = Vec::from_iter(self.sums.drain());
        sums.sort_unstable();
        for ((slot, id, _), (calls, total)) in sums {
            let _ = writeln!(lines, "calls {id} {} {calls} {total}", (slot + 1) * SLOT_MS);
        }
        if self.dropped > 0 {
            let _ = writeln!(lines, "dropped {}", std::mem::take(&mut self.dropped));
        }
        lines
    }
}
