//! Turns the system calls of a watched program into the accesses of its footprint. Each call waits
//! for this code, so a repeated access costs only one `stat` and a lookup in a table.

use super::footprint::{Access, AccessKind, digest_of_small_file, real_path, with_real_parent};
use super::process::{WatchedThread, is_virtual};
use super::servers::OwnServers;
use super::stamp::{FileStamp, PathKind};
use super::syscalls::{self, PathArgument, SyscallMeaning};
use super::{MemoryOpener, WatchState};
use nix::libc;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

/// Each remembered thread holds an open file, so all are forgotten when there are this many.
const MAX_KNOWN_THREADS: usize = 128;
/// Linux gives out all other ids before it reuses one, which takes far longer than this.
const MIN_TIME_TO_REUSE_AN_ID: Duration = Duration::from_millis(20);
const MAX_ACCESSES: usize = 2_000_000;
const MAX_LATEST_WRITES: usize = 100;

/// A thread that has made a watched call, and the unit of work that it belongs to.
struct KnownThread {
    thread: WatchedThread,
    unit: Option<Arc<str>>,
}

/// What makes an access a repeat of an earlier one.
#[derive(PartialEq, Eq, Hash)]
struct AccessIdentity {
    kind: AccessKind,
    path: OsString,
    program: OsString,
    found: Option<PathKind>,
    /// A unit's result may be reused, so it matters which version of a file the unit read.
    version: Option<FileStamp>,
}

/// Records the accesses of one watched program and its descendants.
pub struct AccessRecorder {
    state: Arc<Mutex<WatchState>>,
    opener: Option<MemoryOpener>,
    is_for_a_build: bool,
    /// The known threads, each with the time at which it was last found to be alive.
    threads: HashMap<u32, (Arc<KnownThread>, Instant)>,
    /// The threads whose last call was to execute a program.
    executing: HashSet<u32>,
    positions: HashMap<AccessIdentity, usize>,
    servers: OwnServers,
    /// Whether the thread that made the current call could not be inspected.
    has_missed_call: bool,
}

impl AccessRecorder {
    pub fn new(state: Arc<Mutex<WatchState>>, opener: Option<MemoryOpener>) -> AccessRecorder {
        let is_for_a_build = state.lock().expect("no rule panics").rules.is_for_a_build();
        AccessRecorder {
            state,
            opener,
            is_for_a_build,
            threads: HashMap::new(),
            executing: HashSet::new(),
            positions: HashMap::new(),
            servers: OwnServers::default(),
            has_missed_call: false,
        }
    }

    /// Records a system call of the thread `id`, and returns whether it may go ahead.
    pub fn on_call(&mut self, id: u32, number: libc::c_long, arguments: [u64; 6]) -> bool {
        let Some(meaning) = syscalls::meaning_of(number) else {
            return true;
        };
        let executes = matches!(meaning, SyscallMeaning::Follow(AccessKind::Execute, _));
        let is_starting = self.executing.remove(&id) && !executes;
        let caller = self.thread(id, is_starting);
        self.has_missed_call = caller.is_none();
        if let Some(caller) = caller.as_ref().filter(|_| is_starting) {
            self.on_start(caller);
        }
        if let Some(caller) = caller.as_ref().filter(|_| executes) {
            // Executing ends all of a process's threads, and the new program gets the first one's id.
            self.threads
                .retain(|_, (it, _)| it.thread.program != caller.thread.program);
            self.executing.insert(id);
        }
        caller.is_none_or(|caller| self.decode(&caller, meaning, &arguments).unwrap_or(true))
    }

    fn on_start(&mut self, caller: &KnownThread) {
        if caller.unit.is_some() {
            // The call that executed a unit's first program was made before the unit began.
            self.record(caller, AccessKind::Execute, &caller.thread.program, true);
        }
        let started = &mut self.state.lock().expect("no rule panics").footprint.started;
        if started.len() < MAX_ACCESSES {
            started.push(caller.thread.as_started());
        }
    }

    /// Called when the caller was still alive to be answered. Only then has a call been missed.
    pub fn on_answered(&mut self) {
        if self.has_missed_call {
            let mut state = self.state.lock().expect("no rule panics");
            state.footprint.is_incomplete = true;
        }
    }

    fn thread(&mut self, id: u32, is_starting: bool) -> Option<Arc<KnownThread>> {
        if let Some((known, checked_at)) = self.threads.get_mut(&id).filter(|_| !is_starting) {
            if checked_at.elapsed() < MIN_TIME_TO_REUSE_AN_ID {
                return Some(known.clone());
            } else if !known.thread.has_ended() {
                *checked_at = Instant::now();
                return Some(known.clone());
            }
        }
        let thread = WatchedThread::open(id, self.opener.as_ref()).ok()?;
        let mut unit = None;
        if self.is_for_a_build {
            let parent = thread.parent_id().filter(|it| *it != std::process::id());
            unit = parent.and_then(|parent| self.thread(parent, false)?.unit.clone());
            if unit.is_none() {
                let rules = &mut self.state.lock().expect("no rule panics").rules;
                unit = rules.unit_of(&thread.describe(is_starting)).map(Arc::from);
            }
        }
        if self.threads.len() >= MAX_KNOWN_THREADS {
            self.threads.clear();
        }
        let known = Arc::new(KnownThread { thread, unit });
        self.threads.insert(id, (known.clone(), Instant::now()));
        Some(known)
    }

    /// Records the accesses that a call amounts to. Returns whether they are allowed, or `None` if
    /// the call concerns no file.
    fn decode(
        &mut self,
        caller: &KnownThread,
        meaning: SyscallMeaning,
        arguments: &[u64; 6],
    ) -> Option<bool> {
        use AccessKind::{Execute, List, Look, Read, Remove, Replace};
        let thread = &caller.thread;
        let path = |argument: PathArgument| thread.path(argument, arguments);
        let mut open = |argument, flags: u64| {
            let path = path(argument)?;
            let mut kinds = syscalls::kinds_of_open(flags as i32, || path.exists()).iter();
            Some(kinds.all(|kind| self.record(caller, *kind, &path, true)))
        };
        match meaning {
            SyscallMeaning::Open(argument) => open(argument, arguments[argument.name + 1]),
            SyscallMeaning::OpenHow(argument) => {
                let flags = thread.read(arguments[argument.name + 1])?;
                open(argument, u64::from_ne_bytes(flags))
            }
            SyscallMeaning::Follow(kind, argument) => {
                let path = path(argument)?;
                // The kernel starts a script's interpreter without another system call.
                if kind == Execute
                    && let Some(interpreter) = interpreter_of(&path)
                {
                    self.record(caller, Execute, &interpreter, true);
                }
                Some(self.record(caller, kind, &path, true))
            }
            SyscallMeaning::LookUnlessOpen(argument, _) => {
                Some(self.record(caller, Look, &path(argument)?, true))
            }
            SyscallMeaning::ReadLink(argument) if self.is_for_a_build => {
                let path = path(argument)?;
                // A folder on the way to a file is of no interest unless it is a link.
                let is_a_folder = path.symlink_metadata().is_ok_and(|it| it.is_dir());
                Some(is_a_folder || self.record(caller, Look, &path, true))
            }
            SyscallMeaning::ReadLink(argument) => {
                let link = path(argument).filter(|it| it.is_symlink())?;
                Some(match link.exists() {
                    true => self.record(caller, Look, &link, true),
                    // A cache may keep a value as the target of a link.
                    false => self.record(caller, Read, &link, false),
                })
            }
            SyscallMeaning::EnterFolder => {
                Some(self.record(caller, Look, &path(syscalls::plain(0))?, true))
            }
            SyscallMeaning::Entry(kind, argument) => {
                Some(self.record(caller, kind, &path(argument)?, false))
            }
            SyscallMeaning::Rename(from, to) => {
                let (from, to) = (path(from)?, path(to)?);
                let steps = [(Read, &from), (Replace, &to), (Remove, &from)];
                Some((steps.into_iter()).all(|(kind, path)| self.record(caller, kind, path, false)))
            }
            SyscallMeaning::Link(from, to) => {
                if let Some(from) = path(from) {
                    self.record(caller, Read, &from, true);
                }
                Some(self.record(caller, Replace, &path(to)?, false))
            }
            SyscallMeaning::ListFolder => {
                let folder = thread.absolute(PathBuf::new(), arguments[0] as i32)?;
                Some(self.record(caller, List, &folder, true))
            }
            SyscallMeaning::Connect => {
                let server = self.servers.other_at(thread, arguments[0], arguments[1])?;
                Some(self.record(caller, AccessKind::Connect, &server, true))
            }
            SyscallMeaning::Bind => {
                self.servers.on_bind(thread, arguments[1]);
                None
            }
            SyscallMeaning::Listen => {
                self.servers.on_listen();
                None
            }
            SyscallMeaning::HandleSignal => self.on_signal_handler(thread, arguments[1]),
        }
    }

    /// Looks at the signal handler that is described at `address`. A call that waits for bench can
    /// be interrupted by a signal, although it never is otherwise, and then fails unless the handler
    /// has `SA_RESTART`. A shell whose child ends at that moment would take a file that exists for
    /// missing, so shells get that flag. Other programs may rely on its absence.
    fn on_signal_handler(&self, thread: &WatchedThread, address: u64) -> Option<bool> {
        let handler = u64::from_ne_bytes(thread.read(address)?);
        let (flags, restart) = (
            u64::from_ne_bytes(thread.read(address + 8)?),
            libc::SA_RESTART as u64,
        );
        if handler <= libc::SIG_IGN as u64 || flags & restart != 0 {
            return None;
        }
        if ["dash", "busybox", "bash", "zsh", "sh"]
            .iter()
            .any(|it| thread.program.ends_with(it))
        {
            thread.write(address + 8, &(flags | restart).to_ne_bytes());
        } else {
            self.state
                .lock()
                .expect("no rule panics")
                .footprint
                .has_interrupting_handler = true;
        }
        None
    }

    /// Called when a signal has interrupted a call before it could be answered.
    pub fn on_interrupted(&self) {
        self.state
            .lock()
            .expect("no rule panics")
            .footprint
            .was_interrupted = true;
    }

    /// Adds an access to the footprint unless it is there already, and returns whether the rules
    /// allow it. `follows_link` says whether a symbolic link at the path's end is followed.
    fn record(
        &mut self,
        caller: &KnownThread,
        mut kind: AccessKind,
        path: &Path,
        follows_link: bool,
    ) -> bool {
        if is_bytecode_cache(path) {
            let source = source_of_bytecode(path).filter(|_| kind == AccessKind::Read);
            return source.is_none_or(|source| self.record(caller, kind, &source, true));
        }
        let found = match follows_link {
            true => FileStamp::of(path),
            false => FileStamp::of_link(path),
        };
        if kind == AccessKind::Read
            && found.is_some_and(|it| !it.is_file())
            && (follows_link || !path.is_symlink())
        {
            kind = AccessKind::Look;
        }
        // Once a launch has entered or resolved a folder, its paths no longer show the way there.
        let is_a_folder = found.is_some_and(|it| it.kind == PathKind::Folder);
        if kind == AccessKind::Look && !self.is_for_a_build && !is_a_folder {
            return true;
        }
        let is_versioned =
            caller.unit.is_some() && (kind.reads_content() || kind == AccessKind::List);
        let identity = AccessIdentity {
            kind,
            path: path.into(),
            program: caller.thread.program.as_os_str().into(),
            found: found.map(|it| it.kind),
            version: found.filter(|_| is_versioned),
        };
        let WatchState {
            rules,
            footprint,
            latest_writes,
        } = &mut *self.state.lock().expect("no rule panics");
        let position = match self.positions.get(&identity) {
            Some(position) => *position,
            None => {
                let real = match (follows_link, kind, found) {
                    // Most lookups find nothing, and nobody asks where those would have led.
                    (_, AccessKind::Look, None) => path.to_owned(),
                    (true, ..) => real_path(path),
                    (false, ..) => with_real_parent(path),
                };
                // A link such as /etc/mtab leads there.
                if is_virtual(&real) {
                    return true;
                }
                let access = Access {
                    kind,
                    path: path.to_owned(),
                    real,
                    found,
                    program: caller.thread.program.clone(),
                    digest_before: (kind == AccessKind::Update)
                        .then(|| digest_of_small_file(path))
                        .flatten(),
                };
                if !rules.allows(&access) {
                    if !rules.can_do_without(&access) {
                        footprint.denied.get_or_insert(access);
                    }
                    return false;
                }
                if footprint.accesses.len() >= MAX_ACCESSES {
                    footprint.is_incomplete = true;
                    return true;
                }
                self.positions.insert(identity, footprint.accesses.len());
                footprint.accesses.push(access);
                footprint.accesses.len() - 1
            }
        };
        if kind.may_write() {
            latest_writes.truncate(MAX_LATEST_WRITES);
            latest_writes.push_front((SystemTime::now(), path.to_owned()));
        }
        if let Some(unit) = &caller.unit {
            let positions = footprint.units.entry(unit.to_string()).or_default();
            positions.insert(position);
        }
        true
    }
}

/// Whether `path` is one of Python's caches of bytecode, or their folder. Python uses such a file
/// only if it matches its source, so reading it counts as reading the source and nothing else does.
fn is_bytecode_cache(path: &Path) -> bool {
    let is_cache_folder = |path: &Path| path.file_name() == Some("__pycache__".as_ref());
    let is_bytecode = |name: &OsStr| memchr::memmem::find(name.as_bytes(), b".pyc").is_some();
    is_cache_folder(path)
        || (path.file_name().is_some_and(is_bytecode) && path.parent().is_some_and(is_cache_folder))
}

fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let (module, _) = path.file_name()?.to_str()?.split_once('.')?;
    Some(path.parent()?.with_file_name(format!("{module}.py")))
}

/// Returns the program that the `#!` line of `script` names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    FileStamp::of(script).filter(|it| it.kind == PathKind::Executable)?;
    let mut start = [0; 256];
    let length = std::fs::File::open(script).ok()?.read(&mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.trim_ascii_start();
    let name = Path::new(OsStr::from_bytes(
        line.split(u8::is_ascii_whitespace).next()?,
    ));
    name.is_absolute().then(|| name.to_owned())
}
