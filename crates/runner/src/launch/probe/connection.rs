//! Handles bench's socket connection to the probe library in one process. The probe sends lines of
//! text. Bench sends one-letter commands: `g` to let a paused program go, and `f` to flush kernel
//! timings.

use bench_read::output::LineSplitter;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Limits the reads in one call, so that a probe that floods the socket cannot block bench.
const MAX_READS_PER_POLL: usize = 256;

/// What a process that takes turns at the GPU is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GpuTurnState {
    Idle,
    Waiting,
    Working,
}

/// Bench's connection to the probe library in one process of a launch.
pub struct ProbeConnection {
    stream: UnixStream,
    process_number: usize,
    lines: LineSplitter,
    flush_requested: bool,
    pub has_flushed: bool,
    pub turn: GpuTurnState,
}

impl ProbeConnection {
    pub fn new(stream: UnixStream, process_number: usize) -> ProbeConnection {
        ProbeConnection {
            stream,
            process_number,
            lines: LineSplitter::default(),
            flush_requested: false,
            has_flushed: false,
            turn: GpuTurnState::Idle,
        }
    }

    /// Passes each line that has arrived to `on_line`, with the process's number. Returns whether
    /// the connection is still open.
    pub fn read(&mut self, mut on_line: impl FnMut(usize, &str)) -> bool {
        let mut buffer = [0; 1 << 15];
        for _ in 0..MAX_READS_PER_POLL {
            match self.stream.read(&mut buffer) {
                Ok(count @ 1..) => {
                    self.lines
                        .feed(Duration::ZERO, &buffer[..count], &mut |_, line| {
                            match line {
                                "flushed" => self.has_flushed = true,
                                "waiting" => self.turn = GpuTurnState::Waiting,
                                "idle" => self.turn = GpuTurnState::Idle,
                                _ => {}
                            }
                            on_line(self.process_number, line);
                        })
                }
                Err(error)
                    if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) =>
                {
                    break;
                }
                _ => return false,
            }
        }
        true
    }

    /// Tells the probe to let its paused program continue.
    pub fn release(&mut self) {
        self.turn = GpuTurnState::Working;
        let _ = self.stream.write_all(b"g");
    }

    /// Asks the probe, at most once, to send all its remaining kernel timings.
    pub fn request_flush(&mut self) {
        if !std::mem::replace(&mut self.flush_requested, true) {
            let _ = self.stream.write_all(b"f");
        }
    }
}
