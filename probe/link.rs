//! One process's connection to bench. We send lines; bench sends single letters.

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

#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Never,
    AtTheStart,
    AtTheFirstWork,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    /// Of what is ready.
    Soft,
    /// The program is about to end.
    Last,
}

pub struct Link {
    process: u32,
    pub traces: bool,
    pub hold: Hold,
    reading: Mutex<UnixStream>,
    writing: Mutex<UnixStream>,
    tally: Mutex<Tally>,
    is_released: AtomicBool,
    wants_a_flush: AtomicBool,
    collect: OnceLock<fn(Flush)>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    /// `None` where no bench listens. A forked child gets its own.
    pub fn open() -> Option<&'static Link> {
        let mut link = locked(&LINK);
        if link.is_none_or(|link| link.process != std::process::id()) {
            *link = Link::connect().map(|link| &*Box::leak(Box::new(link)));
        }
        *link
    }

    fn connect() -> Option<Link> {
        let setting = |name| std::env::var(name).unwrap_or_default();
        let address = SocketAddr::from_abstract_name(setting("PROBE_ADDRESS")).ok()?;
        let stream = UnixStream::connect_addr(&address).ok()?;
        stream.set_read_timeout(Some(SEND_EVERY)).ok()?;
        let link = Link {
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
        link.say("hello");
        Some(link)
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }

    /// After whatever the tally holds.
    pub fn say(&self, line: &str) {
        let mut stream = locked(&self.writing);
        let mut lines = self.tally().take_lines();
        if !line.is_empty() {
            lines.extend([line, "\n"]);
        }
        let _ = stream.write_all(lines.as_bytes());
    }

    /// Waits a moment for a letter. False once bench is gone.
    fn listen(&self) -> bool {
        let mut letter = [0];
        let mut stream = locked(&self.reading);
        match stream.read(&mut letter) {
            Ok(1) if letter == [GO] => self.is_released.store(true, SeqCst),
            Ok(1) => self.wants_a_flush.store(letter == [FLUSH], SeqCst),
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) => {}
            _ => return false,
        }
        true
    }

    /// Returns when it is this program's turn, if it is to be held at this `place`.
    pub fn wait_at(&self, place: Hold) {
        if self.hold != place || self.is_released.load(SeqCst) {
            return;
        }
        self.say("waiting");
        while !self.is_released.load(SeqCst) {
            if !self.listen() {
                system::_exit(1);
            }
        }
    }

    /// Sends the tally from now on. `collect` brings it up to date.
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
    // A forked child inherits this handler, and perhaps a lock that nobody will open.
    let link = (0..100).find_map(|_| {
        std::thread::yield_now();
        LINK.try_lock().ok().map(|link| *link)
    });
    if let Some(link) = link
        .flatten()
        .filter(|link| link.process == std::process::id())
    {
        link.flush();
    }
}
