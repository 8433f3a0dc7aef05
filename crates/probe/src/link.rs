//! Connects the probe in one process to bench, over a Unix socket that the environment names. The
//! probe sends lines of text, such as kernel timings. Bench sends one-letter commands, to release a
//! paused program or to ask for the remaining timings.

use crate::system;
use crate::tally::Tally;
use std::io::{ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

const GO: u8 = b'g';
const FLUSH: u8 = b'f';
const SEND_EVERY: Duration = Duration::from_millis(20);

static LINK: Mutex<Option<&'static Link>> = Mutex::new(None);

/// The point at which the probe pauses the program until bench says that it is its turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Never,
    /// Pause when the program initialises the GPU API, before it takes any GPU memory.
    AtTheStart,
    /// Pause before the program's first kernel or copy.
    AtTheFirstWork,
}

/// How thoroughly kernel timings are to be collected from the driver.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    /// Collect only the timings that are ready.
    Soft,
    /// Collect every timing, because the program is about to end.
    Last,
}

/// The probe's connection to bench from inside one process, with the settings that bench gave it
/// and the timings that are still to be sent.
pub struct Link {
    process: u32,
    pub traces: bool,
    pub hold: Hold,
    reading: Mutex<UnixStream>,
    writing: Mutex<UnixStream>,
    tally: Mutex<Tally>,
    is_released: AtomicBool,
    wants_a_flush: AtomicBool,
    /// The CUDA or OpenCL function that brings the totals up to date.
    collect: OnceLock<fn(Flush)>,
}

/// Locks `mutex`, even if it is poisoned.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    /// Returns this process's connection, connecting first if needed, or `None` if bench is not
    /// listening. A forked child gets its own connection.
    pub fn open() -> Option<&'static Link> {
        let mut connection = locked(&LINK);
        if connection.is_none_or(|connection| connection.process != std::process::id()) {
            *connection = Link::connect().map(|connection| &*Box::leak(Box::new(connection)));
        }
        *connection
    }

    fn connect() -> Option<Link> {
        let setting = |name| std::env::var(name).unwrap_or_default();
        let address = SocketAddr::from_abstract_name(setting("PROBE_ADDRESS")).ok()?;
        let stream = UnixStream::connect_addr(&address).ok()?;
        stream.set_read_timeout(Some(SEND_EVERY)).ok()?;
        let connection = Link {
            process: std::process::id(),
            traces: setting("PROBE_TRACES") == "true",
            hold: match setting("PROBE_HOLD").as_str() {
                "start" => Hold::AtTheStart,
                "work" => Hold::AtTheFirstWork,
                _ => Hold::Never,
            },
            reading: Mutex::new(stream.try_clone().ok()?),
            writing: Mutex::new(stream),
            tally: Mutex::default(),
            is_released: AtomicBool::new(false),
            wants_a_flush: AtomicBool::new(false),
            collect: OnceLock::new(),
        };
        connection.say("hello");
        Some(connection)
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }

    /// Sends the kernel timings collected so far, followed by `line` unless that is empty.
    pub fn say(&self, line: &str) {
        let mut stream = locked(&self.writing);
        let mut lines = self.tally().take_lines();
        if !line.is_empty() {
            lines.extend([line, "\n"]);
        }
        let _ = stream.write_all(lines.as_bytes());
    }

    /// Waits briefly for a one-letter command from bench, and records it. Returns false once bench
    /// is gone.
    fn listen(&self) -> bool {
        let mut command = [0];
        let mut stream = locked(&self.reading);
        match stream.read(&mut command) {
            Ok(1) if command == [GO] => self.is_released.store(true, SeqCst),
            Ok(1) => self.wants_a_flush.store(command == [FLUSH], SeqCst),
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) => {}
            _ => return false,
        }
        true
    }

    /// If `point` is where this program is to be paused, blocks until bench releases it. The
    /// process exits if bench disappears meanwhile.
    pub fn wait_at(&self, point: Hold) {
        if self.hold != point || self.is_released.load(SeqCst) {
            return;
        }
        self.say("waiting");
        while !self.is_released.load(SeqCst) {
            if !self.listen() {
                system::_exit(1);
            }
        }
    }

    /// Starts a thread that regularly sends kernel timings to bench, and arranges a last flush at
    /// exit. `collect` is called before each send to bring the totals up to date.
    pub fn keep_sending(&'static self, collect: fn(Flush)) {
        if self.collect.set(collect).is_err() {
            return;
        }
        system::atexit(at_exit);
        let sending = system::spawn_deaf(move || {
            while self.listen() {
                if self.wants_a_flush.swap(false, SeqCst) {
                    self.flush();
                } else {
                    collect(Flush::Soft);
                    self.say("");
                }
            }
        });
        if let Err(error) = sending {
            self.say(&format!("problem it cannot start a thread: {error}"));
        }
    }

    fn flush(&self) {
        if let Some(collect) = self.collect.get() {
            collect(Flush::Last);
            self.say("flushed");
        }
    }
}

extern "C" fn at_exit() {
    // A forked child inherits this handler, and perhaps a locked mutex that no thread will unlock.
    // So the lock is only tried.
    let connection = (0..100).find_map(|_| {
        std::thread::yield_now();
        LINK.try_lock().ok().map(|connection| *connection)
    });
    if let Some(connection) = connection
        .flatten()
        .filter(|connection| connection.process == std::process::id())
    {
        connection.flush();
    }
}
