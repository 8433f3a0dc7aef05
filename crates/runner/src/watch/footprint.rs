//! Defines `Footprint`, the list of what a watched program and its descendants did with files. It
//! holds plain observations. What they mean for a comparison is decided elsewhere.

use super::stamp::FileStamp;
use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a program set out to do with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum AccessKind {
    Execute,
    Read,
    /// It asked whether the path exists, or where it leads.
    Look,
    /// It listed a folder.
    List,
    /// It opened the file so that it could change it in place, which it may or may not have done.
    Update,
    Append,
    /// It created the file, emptied it, or moved another into its place.
    Replace,
    Remove,
    MakeFolder,
    /// It connected to a server that it did not start. The path is empty, or names a socket.
    Connect,
}

impl AccessKind {
    pub fn reads_content(self) -> bool {
        matches!(self, AccessKind::Execute | AccessKind::Read)
    }

    pub fn may_write(self) -> bool {
        use AccessKind::*;
        matches!(self, Update | Append | Replace | Remove | MakeFolder)
    }
}

/// One program's attempt to use a path. Repeats of the same attempt are recorded once.
#[derive(Debug, Clone)]
pub struct Access {
    pub kind: AccessKind,
    /// The path as the program spelt it, made absolute.
    pub path: PathBuf,
    /// The path with symbolic links resolved, as far as it exists.
    pub real: PathBuf,
    /// What was at the path just before the attempt, or `None` if nothing was.
    pub found: Option<FileStamp>,
    /// The executable of the process that made the attempt.
    pub program: Arc<Path>,
    /// For an update of a file that is not large, a digest of its content before.
    pub(super) digest_before: Option<u128>,
}

/// Returns a digest of the file at `path`, unless it is large or no regular file.
pub fn digest_of_small_file(path: &Path) -> Option<u128> {
    const MAX_BYTES: u64 = 16 << 20;
    FileStamp::of(path).filter(|it| it.is_file() && it.size <= MAX_BYTES)?;
    Some(twox_hash::XxHash3_128::oneshot(&std::fs::read(path).ok()?))
}

impl Access {
    /// Whether a file that was opened for update holds something else now. Locking it, touching it
    /// and reading a database all leave it as it was.
    pub fn has_changed_the_file(&self) -> bool {
        match (
            FileStamp::of(&self.real).zip(self.found),
            self.digest_before,
        ) {
            (Some((now, found)), _) if now == found => false,
            (_, Some(before)) => digest_of_small_file(&self.real) != Some(before),
            (Some((now, found)), None) => !now.has_content_of(&found),
            (None, None) => true,
        }
    }

    /// Describes an attempt on `path` as the file system is now.
    pub fn now(kind: AccessKind, path: PathBuf, program: Arc<Path>) -> Access {
        Access {
            kind,
            real: real_path(&path),
            found: FileStamp::of(&path),
            path,
            program,
            digest_before: None,
        }
    }
}

/// Resolves the symbolic links in `path`. Any part at its end that does not exist stays as it is.
pub(super) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| with_real_parent(path))
}

/// Resolves the symbolic links in `path`, except in its last component.
pub(super) fn with_real_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.to_owned(),
    }
}

/// One start of a program, with the pipes or files that its standard streams lead to.
#[derive(Debug)]
pub struct StartedProgram {
    pub program: Arc<Path>,
    /// The executable of the process that started it.
    pub parent: Option<Arc<Path>>,
    /// A pipe is named as in `/proc`, such as `pipe:[1234]`. Devices are left out.
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
}

/// Everything that a watched build or launch did with files, outside `/proc`, `/sys` and `/dev`.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The accesses that went ahead, in the order in which each first occurred.
    pub accesses: Vec<Access>,
    /// For each unit of work that `WatchRules` named, the positions of its accesses.
    pub units: HashMap<String, BTreeSet<usize>>,
    pub started: Vec<StartedProgram>,
    /// The first access that `WatchRules` did not allow.
    pub denied: Option<Access>,
    /// Whether some accesses were missed, because a process hid its memory or there were too many.
    pub is_incomplete: bool,
    /// Whether a program set a signal's handler after which an interrupted call fails.
    pub(super) has_interrupting_handler: bool,
    /// Whether a signal interrupted a call that was waiting for bench.
    pub(super) was_interrupted: bool,
}

impl Footprint {
    pub fn has_connected(&self) -> bool {
        let mut accesses = self.accesses.iter();
        accesses.any(|access| access.kind == AccessKind::Connect)
    }

    /// Says how being watched may have changed what the program did, if it may have. A call that
    /// was interrupted counts only if the program `has_failed`, since most programs repeat it.
    pub fn disturbance(&self, has_failed: bool) -> Option<String> {
        let by_signal = has_failed && self.was_interrupted && self.has_interrupting_handler;
        match self.privileged_program() {
            Some(program) => Some(format!("{} needs privileges", program.display())),
            None => by_signal.then(|| "signals interrupt the program's watched calls".into()),
        }
    }

    /// Returns a program such as `sudo` that was executed, and that needs privileges which a
    /// watched process cannot gain.
    fn privileged_program(&self) -> Option<&Path> {
        const SET_USER_ID: u32 = 0o4000;
        let our_user = nix::unistd::geteuid();
        let gains_privileges = |path: &&Path| {
            path.metadata()
                .is_ok_and(|file| file.mode() & SET_USER_ID != 0 && file.uid() != our_user.as_raw())
        };
        let executed = self.accesses.iter();
        executed
            .filter(|access| access.kind == AccessKind::Execute && !our_user.is_root())
            .map(|access| access.real.as_path())
            .find(gains_privileges)
    }
}
