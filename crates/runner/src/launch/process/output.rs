//! Reads a program's output from its pipes or pseudo-terminal. A program that blocks on a full pipe
//! would measure as slower, so the reading is arranged never to make it wait.

use super::command::ProcessCommand;
use bench_read::output::LineSplitter;
use bench_read::output::OutputHandler;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const BUFFER_BYTES: usize = 1 << 16;
/// Limits the reads in one drain, so that a program that floods its output cannot block bench.
const MAX_READS_PER_DRAIN: usize = 64;
/// How long an unfinished line must stay unchanged before it may be treated as a prompt.
const PROMPT_IDLE_TIME: Duration = Duration::from_millis(300);

/// The non-blocking read end of one of a program's pipes, or of its pseudo-terminal.
pub struct OutputStream {
    file: File,
    /// Wakes bench when there is output. It is absent for a stream that is read in batches.
    readiness: Option<AsyncFd<File>>,
    /// 1 for standard error, and otherwise 0.
    number: usize,
    lines: LineSplitter,
    closed: bool,
    /// How many bytes the pipe holds before the program blocks, or 0 if that is unknown.
    capacity: usize,
    /// Whether the pipe was ever a quarter full, in which case delaying a read could block the
    /// program.
    was_ever_quarter_full: bool,
}

/// All the output streams of one running program.
pub struct ProcessOutput {
    streams: Vec<OutputStream>,
    buffer: Vec<u8>,
    /// The instant that the lines' times are counted from.
    pub clock_start: Instant,
    /// Whether a stream had so much output that waiting for the next timer tick could fill its
    /// pipe.
    flooded: bool,
}

/// Gives the process in `builder` a pseudo-terminal or pipes, as `command` asks, and returns
/// bench's ends of them.
pub fn connect(
    builder: &mut tokio::process::Command,
    command: &ProcessCommand,
) -> io::Result<Vec<OutputStream>> {
    if command.terminal {
        let size = nix::pty::Winsize {
            ws_row: 50,
            ws_col: 500,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = nix::pty::openpty(Some(&size), None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        builder
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave.try_clone()?)
            .stderr(pty.slave);
        return Ok(vec![OutputStream::new(pty.master, 0, command)?]);
    }
    let (stdout, to_stdout) = io::pipe()?;
    let (stderr, to_stderr) = io::pipe()?;
    builder.stdout(to_stdout).stderr(to_stderr);
    Ok(vec![
        OutputStream::new(stdout.into(), 0, command)?,
        OutputStream::new(stderr.into(), 1, command)?,
    ])
}

impl OutputStream {
    fn new(end: OwnedFd, number: usize, command: &ProcessCommand) -> io::Result<OutputStream> {
        let batched = command.reads_stdout_in_batches && number == 0 && !command.terminal;
        fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        #[cfg(target_os = "linux")]
        let capacity = fcntl(&end, FcntlArg::F_SETPIPE_SZ(1 << 20)).unwrap_or(0) as usize;
        #[cfg(not(target_os = "linux"))]
        let capacity = 0;
        let file = File::from(end);
        // SAFETY: the cloned file owns its descriptor, and nothing closes or replaces that while it
        // is registered.
        let register = || {
            io::Result::Ok(unsafe {
                AsyncFd::register_with_interest(file.try_clone()?, Interest::READABLE)
            }?)
        };
        let readiness = (!batched).then(register).transpose()?;
        Ok(OutputStream {
            file,
            readiness,
            number,
            lines: LineSplitter::new(command.skips_redrawn_lines),
            closed: false,
            capacity,
            was_ever_quarter_full: false,
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> usize {
        match self.file.read(buffer) {
            Ok(count) if count > 0 => return count,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // A pseudo-terminal reports the end of its output as an error.
            _ => self.closed = true,
        }
        0
    }

    /// Reads until the stream is empty or the limit on reads is reached, and returns the number of
    /// bytes read. With `until_short_read`, a read that does not fill `buffer` counts as the last.
    fn drain(
        &mut self,
        buffer: &mut [u8],
        clock_start: Instant,
        handler: &mut impl OutputHandler,
        until_short_read: bool,
    ) -> usize {
        let mut total = 0;
        for _ in 0..MAX_READS_PER_DRAIN {
            let count = self.read(buffer);
            handler.on_bytes(self.number, &buffer[..count]);
            self.lines
                .feed(clock_start.elapsed(), &buffer[..count], &mut |at, line| {
                    handler.on_line(at, line)
                });
            total += count;
            if count == 0 || (until_short_read && count < buffer.len()) {
                break;
            }
        }
        self.was_ever_quarter_full |= total > self.capacity / 4;
        total
    }
}

impl ProcessOutput {
    pub fn new(streams: Vec<OutputStream>, clock_start: Instant) -> ProcessOutput {
        ProcessOutput {
            streams,
            buffer: vec![0; BUFFER_BYTES],
            clock_start,
            flooded: false,
        }
    }

    pub fn reset_clock(&mut self) {
        self.clock_start = Instant::now();
        self.streams
            .iter_mut()
            .for_each(|stream| stream.lines.reset_clock());
    }

    /// Waits for output and reads it. Nothing is lost if this is cancelled.
    pub async fn read(&mut self, handler: &mut impl OutputHandler) {
        if self.flooded {
            tokio::task::yield_now().await;
        } else {
            self.readable().await;
        }
        self.flooded = false;
        for stream in self.streams.iter_mut().filter(|stream| !stream.closed) {
            let batched = stream.readiness.is_none();
            self.flooded |= stream.drain(&mut self.buffer, self.clock_start, handler, batched)
                >= BUFFER_BYTES / 2;
        }
    }

    /// Returns whether the pipes have enough spare room for bench to sleep briefly without blocking
    /// the program.
    pub fn can_delay_reading(&self) -> bool {
        self.streams
            .iter()
            .all(|stream| stream.capacity > 0 && !stream.was_ever_quarter_full)
    }

    /// Waits until a stream has output. Readiness is cleared before the streams are drained, so
    /// that output which arrives during the drain wakes bench again.
    async fn readable(&self) {
        std::future::poll_fn(|context| {
            let mut outcome = Poll::Pending;
            for readiness in self
                .streams
                .iter()
                .filter(|stream| !stream.closed)
                .flat_map(|stream| &stream.readiness)
            {
                if let Poll::Ready(Ok(mut guard)) = readiness.poll_read_ready(context) {
                    guard.clear_ready();
                    outcome = Poll::Ready(());
                }
            }
            outcome
        })
        .await
    }

    pub fn drain(&mut self, handler: &mut impl OutputHandler) {
        for stream in self.streams.iter_mut().filter(|stream| !stream.closed) {
            self.flooded |= stream.drain(&mut self.buffer, self.clock_start, handler, false)
                >= BUFFER_BYTES / 2;
        }
    }

    /// Drains the streams, and delivers any long-unfinished line that `handler` accepts as a
    /// prompt.
    pub fn drain_with_prompts(&mut self, handler: &mut impl OutputHandler) {
        self.drain(handler);
        let quiet_since = self.clock_start.elapsed().saturating_sub(PROMPT_IDLE_TIME);
        for stream in &mut self.streams {
            if stream
                .lines
                .prompt(quiet_since)
                .is_some_and(|prompt| handler.accepts_prompt(&prompt))
            {
                stream
                    .lines
                    .flush(&mut |at, line| handler.on_line(at, line));
            }
        }
    }

    /// Delivers each stream's unfinished line as if it were complete.
    pub fn flush(&mut self, handler: &mut impl OutputHandler) {
        for stream in &mut self.streams {
            stream
                .lines
                .flush(&mut |at, line| handler.on_line(at, line));
        }
    }
}
