//! A program's pipes or terminal, read without ever making it wait.

use super::command::Command;
use super::lines::Lines;
use super::watcher::Watcher;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const BUFFER: usize = 1 << 16;
/// A drain ends here, so that a flood cannot hold us.
const READS_PER_DRAIN: usize = 64;
const PROMPT_AFTER: Duration = Duration::from_millis(300);

pub struct Stream {
    file: File,
    /// Absent for a stream that is read in batches.
    readiness: Option<AsyncFd<File>>,
    lines: Lines,
    closed: bool,
    /// How much it holds before the program must wait.
    capacity: usize,
    /// It was once a quarter full, so a pause in reading could make the program wait.
    was_busy: bool,
}

pub struct Output {
    streams: Vec<Stream>,
    buffer: Vec<u8>,
    pub started: Instant,
    /// A batched stream had so much that waiting for the next tick could fill its pipe.
    flooded: bool,
}

pub fn connect(
    builder: &mut tokio::process::Command,
    command: &Command,
) -> io::Result<Vec<Stream>> {
    if command.terminal {
        let wide = nix::pty::Winsize {
            ws_row: 50,
            ws_col: 500,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = nix::pty::openpty(Some(&wide), None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        builder
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave.try_clone()?)
            .stderr(pty.slave);
        return Ok(vec![Stream::new(pty.master, false)?]);
    }
    let (stdout, to_stdout) = io::pipe()?;
    let (stderr, to_stderr) = io::pipe()?;
    builder.stdout(to_stdout).stderr(to_stderr);
    Ok(vec![
        Stream::new(stdout.into(), command.batch_stdout)?,
        Stream::new(stderr.into(), false)?,
    ])
}

impl Stream {
    fn new(end: OwnedFd, batched: bool) -> io::Result<Stream> {
        fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        #[cfg(target_os = "linux")]
        let capacity = fcntl(&end, FcntlArg::F_SETPIPE_SZ(1 << 20)).unwrap_or(0) as usize;
        #[cfg(not(target_os = "linux"))]
        let capacity = 0;
        let file = File::from(end);
        // SAFETY: the copy owns its descriptor, and is never reached again to be closed or replaced.
        let watch = || {
            io::Result::Ok(unsafe {
                AsyncFd::register_with_interest(file.try_clone()?, Interest::READABLE)
            }?)
        };
        let readiness = (!batched).then(watch).transpose()?;
        Ok(Stream {
            file,
            readiness,
            lines: Lines::default(),
            closed: false,
            capacity,
            was_busy: false,
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> usize {
        match self.file.read(buffer) {
            Ok(count) if count > 0 => return count,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // A terminal reports its end as an error.
            _ => self.closed = true,
        }
        0
    }

    /// Reads until the stream is empty, and returns how much there was.
    fn drain(
        &mut self,
        buffer: &mut [u8],
        started: Instant,
        watcher: &mut impl Watcher,
        until_short_read: bool,
    ) -> usize {
        let mut total = 0;
        for _ in 0..READS_PER_DRAIN {
            let count = self.read(buffer);
            self.lines
                .feed(started.elapsed(), &buffer[..count], &mut |at, line| {
                    watcher.line(at, line)
                });
            total += count;
            if count == 0 || (until_short_read && count < buffer.len()) {
                break;
            }
        }
        self.was_busy |= total > self.capacity / 4;
        total
    }
}

impl Output {
    pub fn new(streams: Vec<Stream>, started: Instant) -> Output {
        Output {
            streams,
            buffer: vec![0; BUFFER],
            started,
            flooded: false,
        }
    }

    pub fn start_afresh(&mut self) {
        self.started = Instant::now();
        self.streams
            .iter_mut()
            .for_each(|stream| stream.lines.start_afresh());
    }

    /// Waits for output and reads it. Nothing is lost if this is cancelled.
    pub async fn read(&mut self, watcher: &mut impl Watcher) {
        if self.flooded {
            tokio::task::yield_now().await;
        } else {
            self.readable().await;
        }
        self.flooded = false;
        for stream in self.streams.iter_mut().filter(|stream| !stream.closed) {
            let batched = stream.readiness.is_none();
            self.flooded |=
                stream.drain(&mut self.buffer, self.started, watcher, batched) >= BUFFER / 2;
        }
    }

    pub fn has_room_to_wait(&self) -> bool {
        self.streams
            .iter()
            .all(|stream| stream.capacity > 0 && !stream.was_busy)
    }

    /// Readiness is cleared before the drain, so output that comes during it wakes us again.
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

    pub fn drain(&mut self, watcher: &mut impl Watcher) {
        for stream in self.streams.iter_mut().filter(|stream| !stream.closed) {
            self.flooded |=
                stream.drain(&mut self.buffer, self.started, watcher, false) >= BUFFER / 2;
        }
    }

    /// Drains, and offers the watcher any line that stays unfinished.
    pub fn catch_up(&mut self, watcher: &mut impl Watcher) {
        self.drain(watcher);
        let quiet_since = self.started.elapsed().saturating_sub(PROMPT_AFTER);
        for stream in &mut self.streams {
            if stream
                .lines
                .prompt(quiet_since)
                .is_some_and(|prompt| watcher.accepts_prompt(&prompt))
            {
                stream.lines.flush(&mut |at, line| watcher.line(at, line));
            }
        }
    }

    pub fn flush(&mut self, watcher: &mut impl Watcher) {
        for stream in &mut self.streams {
            stream.lines.flush(&mut |at, line| watcher.line(at, line));
        }
    }
}
