//! Lists the system calls that are watched, and says what each one's arguments mean. The seccomp
//! filter is generated from the same list, so that it hands over exactly these calls.

use super::footprint::AccessKind::{self, *};
use nix::libc::{self, c_long};

/// Where a path is among a system call's arguments.
#[derive(Clone, Copy)]
pub struct PathArgument {
    /// The position of the open folder from which a relative path starts, if the call takes one.
    pub folder: Option<usize>,
    pub name: usize,
}

pub const fn plain(name: usize) -> PathArgument {
    PathArgument { folder: None, name }
}

const fn at(folder: usize) -> PathArgument {
    PathArgument {
        folder: Some(folder),
        name: folder + 1,
    }
}

/// What a watched system call does.
#[derive(Clone, Copy)]
pub enum SyscallMeaning {
    /// It opens the path with the flags that the next argument holds.
    Open(PathArgument),
    /// It opens the path with the flags that the next argument points at.
    OpenHow(PathArgument),
    /// It uses what the path leads to.
    Follow(AccessKind, PathArgument),
    /// It looks the path up, unless the flags at this position say that it is given an open file.
    LookUnlessOpen(PathArgument, usize),
    /// It changes the folder's entry itself, even if that is a symbolic link.
    Entry(AccessKind, PathArgument),
    Rename(PathArgument, PathArgument),
    Link(PathArgument, PathArgument),
    ReadLink(PathArgument),
    EnterFolder,
    ListFolder,
    Connect,
    Bind,
    Listen,
    /// It sets how a signal is handled. Only calls for a few signals are watched.
    HandleSignal,
}

use SyscallMeaning::{Entry, Follow, Link, LookUnlessOpen, Open, OpenHow, Rename};

const SYSCALLS: &[(c_long, SyscallMeaning)] = &[
    (libc::SYS_openat, Open(at(0))),
    (libc::SYS_openat2, OpenHow(at(0))),
    (libc::SYS_newfstatat, LookUnlessOpen(at(0), 3)),
    (libc::SYS_statx, LookUnlessOpen(at(0), 2)),
    (libc::SYS_faccessat, Follow(Look, at(0))),
    (libc::SYS_faccessat2, Follow(Look, at(0))),
    (libc::SYS_readlinkat, SyscallMeaning::ReadLink(at(0))),
    (libc::SYS_execve, Follow(Execute, plain(0))),
    (libc::SYS_execveat, Follow(Execute, at(0))),
    (libc::SYS_fchmodat, Follow(Update, at(0))),
    (libc::SYS_truncate, Follow(Replace, plain(0))),
    (libc::SYS_chdir, SyscallMeaning::EnterFolder),
    (libc::SYS_getdents64, SyscallMeaning::ListFolder),
    (libc::SYS_mkdirat, Entry(MakeFolder, at(0))),
    (libc::SYS_unlinkat, Entry(Remove, at(0))),
    (libc::SYS_symlinkat, Entry(Replace, at(1))),
    (libc::SYS_linkat, Link(at(0), at(2))),
    (RENAMEAT, Rename(at(0), at(2))),
    (libc::SYS_renameat2, Rename(at(0), at(2))),
    (libc::SYS_connect, SyscallMeaning::Connect),
    (libc::SYS_bind, SyscallMeaning::Bind),
    (libc::SYS_listen, SyscallMeaning::Listen),
    (libc::SYS_rt_sigaction, SyscallMeaning::HandleSignal),
];

/// The libc crate lacks this number on some targets.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

/// The calls that newer architectures have dropped in favour of those that take a folder.
#[cfg(target_arch = "x86_64")]
const OLD_SYSCALLS: &[(c_long, SyscallMeaning)] = &[
    (libc::SYS_open, Open(plain(0))),
    (libc::SYS_chmod, Follow(Update, plain(0))),
    (libc::SYS_creat, Follow(Replace, plain(0))),
    (libc::SYS_stat, Follow(Look, plain(0))),
    (libc::SYS_lstat, Follow(Look, plain(0))),
    (libc::SYS_access, Follow(Look, plain(0))),
    (libc::SYS_readlink, SyscallMeaning::ReadLink(plain(0))),
    (libc::SYS_getdents, SyscallMeaning::ListFolder),
    (libc::SYS_mkdir, Entry(MakeFolder, plain(0))),
    (libc::SYS_unlink, Entry(Remove, plain(0))),
    (libc::SYS_rmdir, Entry(Remove, plain(0))),
    (libc::SYS_symlink, Entry(Replace, plain(1))),
    (libc::SYS_link, Link(plain(0), plain(1))),
    (libc::SYS_rename, Rename(plain(0), plain(1))),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_SYSCALLS: &[(c_long, SyscallMeaning)] = &[];

/// Returns the calls to watch. Lookups far outnumber the rest, and only a build needs them.
pub fn watched(is_for_a_build: bool) -> impl Iterator<Item = (c_long, SyscallMeaning)> {
    let is_a_lookup = |meaning: &SyscallMeaning| {
        matches!(
            meaning,
            Follow(Look, _) | LookUnlessOpen(..) | SyscallMeaning::ListFolder
        )
    };
    let all = SYSCALLS.iter().chain(OLD_SYSCALLS).copied();
    all.filter(move |(_, meaning)| is_for_a_build || !is_a_lookup(meaning))
}

pub fn meaning_of(number: c_long) -> Option<SyscallMeaning> {
    watched(true).find_map(|(it, meaning)| (it == number).then_some(meaning))
}

/// Returns what opening a file with these flags amounts to. An attempt to write a missing file without
/// creating it only looks for the file, as CUDA's driver does in `/dev/shm`.
pub fn kinds_of_open(flags: i32, exists: impl Fn() -> bool) -> &'static [AccessKind] {
    let has = |flag| flags & flag == flag;
    match flags & libc::O_ACCMODE {
        _ if has(libc::O_PATH) || has(libc::O_DIRECTORY) => &[Look],
        libc::O_WRONLY | libc::O_RDWR if !has(libc::O_CREAT) && !exists() => &[Read],
        _ if has(libc::O_TRUNC) || has(libc::O_CREAT | libc::O_EXCL) => &[Replace],
        libc::O_WRONLY if has(libc::O_APPEND) => &[Append],
        libc::O_RDWR if has(libc::O_APPEND) => &[Read, Append],
        libc::O_WRONLY => &[Update],
        libc::O_RDONLY if !has(libc::O_CREAT) => &[Read],
        _ => &[Read, Update],
    }
}
