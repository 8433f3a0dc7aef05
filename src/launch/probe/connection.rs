//! The probe in one process. It sends lines, and we send single letters.

use crate::launch::process::Lines;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// So that a flood cannot hold us.
const READS_AT_ONCE: usize = 256;

pub struct Connection {
    stream: UnixStream,
    number: usize,
    lines: Lines,
    was_asked_to_flush: bool,
    pub has_flushed: bool,
}

impl Connection {
    pub fn new(stream: UnixStream, number: usize) -> Connection {
        Connection {
            stream,
            number,
            lines: Lines::default(),
            was_asked_to_flush: false,
            has_flushed: false,
        }
    }

    /// Returns whether it is still open.
    pub fn read(&mut self, mut take: impl FnMut(usize, &str)) -> bool {
        let mut buffer = [0; 1 << 15];
        for _ in 0..READS_AT_ONCE {
            match self.stream.read(&mut buffer) {
                Ok(count @ 1..) => {
                    self.lines
                        .feed(Duration::ZERO, &buffer[..count], &mut |_, line| {
                            self.has_flushed |= line == "flushed";
                            take(self.number, line);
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

    pub fn release(&self) {
        let _ = (&self.stream).write_all(b"g");
    }

    pub fn ask_for_a_flush(&mut self) {
        if !std::mem::replace(&mut self.was_asked_to_flush, true) {
            let _ = self.stream.write_all(b"f");
        }
    }
}
