//! Lets programs compile at the same time, while only one of them uses the GPU. A program asks bench
//! for its turn before it uses the GPU, and gives the turn up once it has left the GPU alone for a
//! while. It therefore never has to wait in the middle of a short timing, such as an autotuner's.

use crate::connection::{BenchConnection, locked};
use crate::system;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A program that makes no call for this long is taken to be compiling.
const IDLE_AFTER: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

static TURN: Mutex<GpuTurn> = Mutex::new(GpuTurn {
    last_used: None,
    calls_in_progress: 0,
});

struct GpuTurn {
    /// When a call last began or ended, if the program has the turn.
    last_used: Option<Instant>,
    calls_in_progress: usize,
}

/// Starts the thread that gives the turn up. Without it, the program keeps the turn until it ends.
pub fn give_up_when_idle(connection: &'static BenchConnection) {
    let _ = system::spawn_with_signals_blocked(move || {
        loop {
            std::thread::sleep(CHECK_INTERVAL);
            let mut turn = locked(&TURN);
            let is_idle = turn.last_used.is_some_and(|it| it.elapsed() > IDLE_AFTER);
            if is_idle && turn.calls_in_progress == 0 {
                turn.last_used = None;
                connection.send("idle");
            }
        }
    });
}

/// Waits for the program's turn, unless it has it, and keeps it at least until `end_call`.
pub fn begin_call(connection: &BenchConnection) {
    let mut turn = locked(&TURN);
    if turn.last_used.is_none() {
        connection.pause_again();
    }
    turn.last_used = Some(Instant::now());
    turn.calls_in_progress += 1;
}

pub fn end_call() {
    let mut turn = locked(&TURN);
    turn.last_used = turn.last_used.and(Some(Instant::now()));
    turn.calls_in_progress = turn.calls_in_progress.saturating_sub(1);
}
