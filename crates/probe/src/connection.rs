//! Connects the probe in one process to bench, over a Unix socket that the environment names. The
//! probe sends lines of text, such as kernel timings. Bench sends one-letter commands, to release a
//! paused program or to ask for the remaining timings.

use crate::call_totals::GpuCallTotals;
use crate::system;
use std::io::{ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

const RELEASE: u8 = b'g';
const FLUSH: u8 = b'f';
const SEND_INTERVAL: Duration = Duration::from_millis(20);

static CONNECTION: Mutex<Option<&'static BenchConnection>> = Mutex::new(None);

/// The point at which the probe pauses the program until bench says that it is its turn.
#[derive(Clone, Copy, PartialEq)]
pub enum PausePoint {
    Never,
    /// Pause when the program initialises the GPU API, before it takes any GPU memory.
    AtGpuInit,
    /// Pause before the program's first kernel or copy.
    AtFirstGpuWork,
    /// Pause whenever the program wants the GPU after leaving it alone for a while.
    AtEachGpuUse,
}

/// How thoroughly kernel timings are to be collected from the driver.
#[derive(Clone, Copy, PartialEq)]
pub enum FlushKind {
    /// Collect only the timings that are ready.
    Periodic,
    /// Collect every timing, because the program is about to end.
    Final,
}

/// The probe's connection to bench from inside one process, with the settings that bench gave it
/// and the timings that are still to be sent.
pub struct BenchConnection {
    process_id: u32,
    pub traces_kernels: bool,
    pub pause_point: PausePoint,
    read_half: Mutex<UnixStream>,
    write_half: Mutex<UnixStream>,
    totals: Mutex<GpuCallTotals>,
    is_pause_over: AtomicBool,
    flush_requested: AtomicBool,
    /// The CUDA or OpenCL function that brings the totals up to date.
    collect: OnceLock<fn(FlushKind)>,
}

/// Locks `mutex`, even if it is poisoned.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl BenchConnection {
    /// Returns this process's connection, connecting first if needed, or `None` if bench is not
    /// listening. A forked child gets its own connection.
    pub fn current() -> Option<&'static BenchConnection> {
        let mut connection = locked(&CONNECTION);
        if connection.is_none_or(|connection| connection.process_id != std::process::id()) {
            *connection =
                BenchConnection::connect().map(|connection| &*Box::leak(Box::new(connection)));
        }
        *connection
    }

    fn connect() -> Option<BenchConnection> {
        let setting = |name| std::env::var(name).unwrap_or_default();
        let address = SocketAddr::from_abstract_name(setting("PROBE_ADDRESS")).ok()?;
        let stream = UnixStream::connect_addr(&address).ok()?;
        let pause_point = match setting("PROBE_HOLD").as_str() {
            "start" => PausePoint::AtGpuInit,
            "work" => PausePoint::AtFirstGpuWork,
            "turns" => PausePoint::AtEachGpuUse,
            _ => PausePoint::Never,
        };
        BenchConnection::over(stream, setting("PROBE_TRACES") == "true", pause_point)
    }

    fn over(stream: UnixStream, traces_kernels: bool, pause_point: PausePoint) -> Option<Self> {
        stream.set_read_timeout(Some(SEND_INTERVAL)).ok()?;
        let connection = BenchConnection {
            process_id: std::process::id(),
            traces_kernels,
            pause_point,
            read_half: Mutex::new(stream.try_clone().ok()?),
            write_half: Mutex::new(stream),
            totals: Mutex::default(),
            is_pause_over: AtomicBool::new(false),
            flush_requested: AtomicBool::new(false),
            collect: OnceLock::new(),
        };
        connection.send("hello");
        Some(connection)
    }

    pub fn totals(&self) -> MutexGuard<'_, GpuCallTotals> {
        locked(&self.totals)
    }

    /// Sends the kernel timings collected so far, followed by `line` unless that is empty.
    pub fn send(&self, line: &str) {
        let mut stream = locked(&self.write_half);
        let mut lines = self.totals().take_lines();
        if !line.is_empty() {
            lines.extend([line, "\n"]);
        }
        let _ = stream.write_all(lines.as_bytes());
    }

    /// Waits briefly for a one-letter command from bench, and records it. Returns false once bench
    /// is gone.
    fn poll_command(&self, mut stream: MutexGuard<UnixStream>) -> bool {
        let mut command = [0];
        match stream.read(&mut command) {
            Ok(1) if command == [RELEASE] => self.is_pause_over.store(true, SeqCst),
            Ok(1) => self.flush_requested.store(command == [FLUSH], SeqCst),
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) => {}
            _ => return false,
        }
        true
    }

    /// If `point` is where this program is to be paused, blocks until bench releases it. The
    /// process exits if bench disappears meanwhile.
    pub fn pause_at(&self, point: PausePoint) {
        if self.pause_point != point || self.is_pause_over.load(SeqCst) {
            return;
        }
        self.send("waiting");
        while !self.is_pause_over.load(SeqCst) {
            // The sender thread takes the lock again as soon as it has let go of it, so a thread that
            // waited for the lock might not get it for a minute. That thread reads the release too.
            match self.read_half.try_lock().map(|it| self.poll_command(it)) {
                Ok(true) => {}
                Ok(false) => system::_exit(1),
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    /// Blocks until bench releases the program, even if it has done so before.
    pub fn pause_again(&self) {
        self.is_pause_over.store(false, SeqCst);
        self.pause_at(self.pause_point);
    }

    /// Starts a thread that regularly sends kernel timings to bench, and arranges a last flush at
    /// exit. `collect` is called before each send to bring the totals up to date.
    pub fn start_sender_thread(&'static self, collect: fn(FlushKind)) {
        if self.collect.set(collect).is_err() {
            return;
        }
        system::atexit(at_exit);
        let spawned = system::spawn_with_signals_blocked(move || {
            while self.poll_command(locked(&self.read_half)) {
                if self.flush_requested.swap(false, SeqCst) {
                    self.flush();
                } else {
                    collect(FlushKind::Periodic);
                    self.send("");
                }
            }
        });
        if let Err(error) = spawned {
            self.send(&format!("problem it cannot start a thread: {error}"));
        }
    }

    fn flush(&self) {
        if let Some(collect) = self.collect.get() {
            collect(FlushKind::Final);
            self.totals().timeline.settle_all();
            self.send("flushed");
        }
    }
}

extern "C" fn at_exit() {
    // A forked child inherits this handler, and perhaps a locked mutex that no thread will unlock.
    // So the lock is only tried.
    let connection = (0..100).find_map(|_| {
        std::thread::yield_now();
        CONNECTION.try_lock().ok().map(|connection| *connection)
    });
    if let Some(connection) = connection
        .flatten()
        .filter(|connection| connection.process_id == std::process::id())
    {
        connection.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_ends_while_another_thread_keeps_reading() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let connection = BenchConnection::over(ours, true, PausePoint::AtFirstGpuWork).unwrap();
        let connection = &*Box::leak(Box::new(connection));
        let _reading = locked(&connection.read_half);
        let (ended, has_ended) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            connection.pause_at(PausePoint::AtFirstGpuWork);
            ended.send(())
        });
        theirs
            .read_exact(&mut [0; "hello\nwaiting\n".len()])
            .unwrap();
        std::thread::sleep(Duration::from_millis(20));
        connection.is_pause_over.store(true, SeqCst);
        has_ended.recv_timeout(Duration::from_secs(30)).unwrap();
    }
}
