//! Watches which files a program and all its descendants execute, read and write. The result is a
//! `Footprint`, from which bench decides whether a side ran its own code and whether a stored build
//! is still valid. Builds and first launches are watched, and measured launches never are.
//!
//! On Linux a seccomp filter hands the relevant system calls to a thread of bench before they run.
//! That needs no privilege, and covers static programs. Other systems cannot be watched.

pub mod any_path;
mod footprint;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod recorder;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
mod servers;
mod stamp;
#[cfg(target_os = "linux")]
mod syscalls;

pub use footprint::{Access, AccessKind, Footprint, StartedProgram, digest_of_small_file};
pub use stamp::{FileStamp, PathKind};

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

/// Opens the memory of the thread with this id, for reading and writing.
pub type MemoryOpener = Box<dyn Fn(u32) -> io::Result<std::fs::File> + Send>;

/// A running program, as `WatchRules` sees it.
pub struct WatchedProgram<'a> {
    pub path: &'a Path,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub folder: PathBuf,
    /// Whether the program has only just been executed, and has not opened any file yet.
    pub is_starting: bool,
}

/// Decides what a watched program may do, and how its processes are grouped. The program waits
/// while one of these methods runs.
pub trait WatchRules: Send {
    /// Whether the access may go ahead. Otherwise the program is told that permission is denied.
    fn allows(&mut self, _access: &Access) -> bool {
        true
    }

    /// Whether an access that is not allowed merely fails, and is not held against the program.
    fn can_do_without(&self, _access: &Access) -> bool {
        false
    }

    /// Whether to watch as closely as a build needs. This adds lookups such as `stat`, listings of
    /// folders, and units.
    fn is_for_a_build(&self) -> bool {
        false
    }

    /// Whether to watch the C library's `realpath`, which asks about every folder on a path. gcc
    /// calls it for each header, and that would be most of the calls of a build.
    fn sees_realpath(&self) -> bool {
        true
    }

    /// Names the unit of work, such as one compilation, that a program and its descendants do. It
    /// is not asked about a program whose parent already belongs to a unit.
    fn unit_of(&mut self, _program: &WatchedProgram) -> Option<String> {
        None
    }
}

/// Rules that allow everything.
pub struct NoRules;

impl WatchRules for NoRules {}

/// Collects one footprint from the programs that are started through it. Clones share the
/// footprint.
#[derive(Clone)]
pub struct Watch(Arc<Mutex<WatchState>>);

/// The footprint that a `Watch` has collected so far, and the rules that it applies.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
struct WatchState {
    rules: Box<dyn WatchRules>,
    footprint: Footprint,
    latest_writes: VecDeque<(SystemTime, PathBuf)>,
}

/// Keeps the threads that serve a watched program alive. Drop it only once the program has ended.
pub struct WatchThreads {
    #[cfg(target_os = "linux")]
    _threads: seccomp::FilterThreads,
}

impl Watch {
    /// Returns `None` where programs cannot be watched.
    pub fn new(rules: impl WatchRules + 'static) -> Option<Watch> {
        obstacle().is_none().then(|| Watch::unchecked(rules))
    }

    fn unchecked(rules: impl WatchRules + 'static) -> Watch {
        Watch(Arc::new(Mutex::new(WatchState {
            rules: Box::new(rules),
            footprint: Footprint::default(),
            latest_writes: VecDeque::new(),
        })))
    }

    /// Starts `command`, and returns its process id. The watching thread may also run on `cpus`,
    /// because it answers fastest on the program's own CPU.
    #[cfg(target_os = "linux")]
    pub fn spawn(&self, command: Command, cpus: &[usize]) -> io::Result<(u32, WatchThreads)> {
        let filter = seccomp::filter(&*self.0.lock().expect("no rule panics").rules);
        let recorder = recorder::AccessRecorder::new(self.0.clone(), None);
        let (id, _threads) = seccomp::spawn(command, cpus, filter, recorder)?;
        Ok((id, WatchThreads { _threads }))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn spawn(&self, _command: Command, _cpus: &[usize]) -> io::Result<(u32, WatchThreads)> {
        Err(io::Error::other("only Linux can be watched"))
    }

    /// Describes the filter that a process which bench did not start must install to be watched.
    pub fn filter_to_install(&self) -> serde_json::Value {
        #[cfg(target_os = "linux")]
        return seccomp::describe(&*self.0.lock().expect("no rule panics").rules);
        #[cfg(not(target_os = "linux"))]
        serde_json::Value::Null
    }

    /// Watches such a process and its descendants, given the file from which their `calls` are read.
    /// bench is not their ancestor, and so may need one to open their memory for it.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn answer(&self, calls: OwnedFd, opener: MemoryOpener, cpus: &[usize]) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        seccomp::answer_in_a_thread(
            move || Some(calls),
            recorder::AccessRecorder::new(self.0.clone(), Some(opener)),
            cpus,
        )?;
        Ok(())
    }

    /// Returns the real path of the first file so far that was opened, and that `matters`.
    pub fn find_opened(&self, matters: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let state = self.0.lock().expect("no rule panics");
        let accesses = state.footprint.accesses.iter();
        let mut opened = accesses.filter(|it| it.kind != AccessKind::Look);
        Some(opened.find(|it| matters(&it.real))?.real.clone())
    }

    /// Returns the latest times at which a program opened a file for writing, removed one or made a
    /// folder, each with the path.
    pub fn latest_writes(&self) -> VecDeque<(SystemTime, PathBuf)> {
        self.0.lock().expect("no rule panics").latest_writes.clone()
    }

    pub fn has_denied(&self) -> bool {
        let state = self.0.lock().expect("no rule panics");
        state.footprint.denied.is_some()
    }

    /// Takes what has been collected. Call this when the watched programs have ended.
    pub fn finish(self) -> Footprint {
        std::mem::take(&mut self.0.lock().expect("no rule panics").footprint)
    }
}

/// Returns why programs cannot be watched on this machine, or `None` if they can. It finds out by
/// watching a shell, since a sandbox may forbid any one of the steps.
pub fn obstacle() -> Option<&'static str> {
    static OBSTACLE: LazyLock<Option<String>> = LazyLock::new(|| {
        let watch = Watch::unchecked(NoRules);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", ":"]).env_clear().stderr(Stdio::null());
        let (id, _threads) = match watch.spawn(shell, &[]) {
            Ok(started) => started,
            Err(error) => return Some(error.to_string()),
        };
        let shell = nix::unistd::Pid::from_raw(id as i32);
        while nix::sys::wait::waitpid(shell, None) == Err(nix::errno::Errno::EINTR) {}
        let footprint = watch.finish();
        let has_worked = !footprint.is_incomplete && !footprint.accesses.is_empty();
        (!has_worked).then(|| "the system does not let bench inspect its child processes".into())
    });
    OBSTACLE.as_deref()
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
