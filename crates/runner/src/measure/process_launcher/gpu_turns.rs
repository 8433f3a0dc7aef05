//! Hands the GPU to one launch at a time, among cold ones that run side by side. Each asks for it
//! through the probe, and gives it up while it compiles.

use crate::launch::StartedLaunch;
use crate::launch::probe::GpuTurnState::{Waiting, Working};
use std::time::Instant;

/// Remembers whose turn at the GPU came last.
pub struct GpuTurns {
    holder: usize,
    last_passed: Instant,
}

impl GpuTurns {
    pub fn new() -> GpuTurns {
        GpuTurns {
            holder: 0,
            last_passed: Instant::now(),
        }
    }

    /// Gives the GPU to the next of the `launches` that waits for it, unless one is working on it. All
    /// the processes of that one may use it, since they may depend on each other.
    pub fn pass_on(&mut self, mut launches: Vec<&mut StartedLaunch>) {
        let count = launches.len();
        let mut in_turn = (1..=count).map(|step| (self.holder + step) % count);
        let working = launches.iter().position(|it| it.is(Working));
        if let Some(next) = working.or_else(|| in_turn.find(|it| launches[*it].is(Waiting))) {
            launches[next].give_turn();
            self.holder = next;
        }
        let waited = std::mem::replace(&mut self.last_passed, Instant::now()).elapsed();
        launches.retain(|it| it.is(Waiting));
        launches.iter_mut().for_each(|it| it.note_wait(waited));
    }
}
