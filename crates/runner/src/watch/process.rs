//! Inspects a watched process through `/proc`, while it waits in a system call. The call's
//! arguments are only numbers, so paths have to be read from the process's memory and made absolute.

use super::syscalls::PathArgument;
use super::{MemoryOpener, StartedProgram, WatchedProgram};
use nix::libc;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One thread of a watched program. It is valid until that thread executes another program.
pub struct WatchedThread {
    proc_folder: PathBuf,
    memory: File,
    pub program: Arc<Path>,
}

impl WatchedThread {
    pub fn open(id: u32, opener: Option<&MemoryOpener>) -> io::Result<WatchedThread> {
        let proc_folder = PathBuf::from(format!("/proc/{id}"));
        let mut options = File::options();
        Ok(WatchedThread {
            memory: match opener {
                Some(open) => open(id)?,
                None => (options.read(true).write(true)).open(proc_folder.join("mem"))?,
            },
            program: proc_folder.join("exe").read_link()?.into(),
            proc_folder,
        })
    }

    /// Whether the thread's memory is gone, so that its id may now be another thread's.
    pub fn has_ended(&self) -> bool {
        // Nothing is mapped at address 0, which is an error only while the memory exists.
        self.memory.read_at(&mut [0], 0).is_ok()
    }

    pub fn parent_id(&self) -> Option<u32> {
        let id = self.proc_folder.file_name()?.to_str()?;
        crate::cleanup::stat_fields(id)?.get(1)?.parse().ok()
    }

    pub fn describe(&self, is_starting: bool) -> WatchedProgram<'_> {
        let list = |name: &str| {
            let bytes = std::fs::read(self.proc_folder.join(name)).unwrap_or_default();
            let items = bytes.strip_suffix(b"\0").unwrap_or_default();
            Vec::from_iter(items.split(|byte| *byte == 0).map(<[u8]>::to_vec))
        };
        let variable = |mut name: Vec<u8>| {
            let value = name.split_off(memchr::memchr(b'=', &name)?).split_off(1);
            Some((OsString::from_vec(name), OsString::from_vec(value)))
        };
        WatchedProgram {
            path: &self.program,
            arguments: list("cmdline")
                .into_iter()
                .map(OsString::from_vec)
                .collect(),
            environment: list("environ").into_iter().filter_map(variable).collect(),
            folder: self.open_path(libc::AT_FDCWD).unwrap_or_default(),
            is_starting,
        }
    }

    pub fn as_started(&self) -> StartedProgram {
        let stream = |name: &str| {
            self.proc_folder
                .join(name)
                .read_link()
                .ok()
                .filter(|it| !is_virtual(it))
        };
        let parent = self
            .parent_id()
            .and_then(|id| std::fs::read_link(format!("/proc/{id}/exe")).ok());
        StartedProgram {
            program: self.program.clone(),
            parent: parent.map(Arc::from),
            input: stream("fd/0"),
            output: stream("fd/1"),
        }
    }

    /// Returns the name of the protocol of one of the process's sockets, such as `TCP`.
    pub fn socket_protocol(&self, descriptor: u64) -> [u8; 32] {
        let (path, mut name) = (
            format!("{}/fd/{}\0", self.proc_folder.display(), descriptor as i32),
            [0; 32],
        );
        let attribute = c"system.sockprotoname";
        // SAFETY: both strings end in NUL, and the length passed is the buffer's own.
        unsafe {
            libc::getxattr(
                path.as_ptr().cast(),
                attribute.as_ptr(),
                name.as_mut_ptr().cast(),
                name.len(),
            )
        };
        name
    }

    /// Whether anything on this machine may listen on the TCP `port`.
    pub fn has_listener_on(&self, port: u16) -> bool {
        const LISTENING: &str = "0A";
        let Ok(v4) = std::fs::read_to_string(self.proc_folder.join("net/tcp")) else {
            return true;
        };
        let v6 = std::fs::read_to_string(self.proc_folder.join("net/tcp6")).unwrap_or_default();
        let port = format!(":{port:04X}");
        v4.lines().chain(v6.lines()).any(|line| {
            let fields = Vec::from_iter(line.split_whitespace());
            matches!(fields[..], [_, local, _, LISTENING, ..] if local.ends_with(&port))
        })
    }

    pub fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        let _ = self.memory.write_all_at(bytes, address);
    }

    pub fn read_text(&self, address: u64) -> Option<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        // Most paths are short, and a long read costs more.
        [256, buffer.len()].into_iter().find_map(|limit| {
            let length = self.memory.read_at(&mut buffer[..limit], address).ok()?;
            let end = memchr::memchr(0, &buffer[..length])?;
            Some(OsStr::from_bytes(&buffer[..end]).into())
        })
    }

    /// Returns the path of one of the process's open files, or of its working folder.
    pub fn open_path(&self, descriptor: i32) -> Option<PathBuf> {
        let link = match descriptor {
            libc::AT_FDCWD => "cwd".to_owned(),
            _ => format!("fd/{descriptor}"),
        };
        let target = self.proc_folder.join(link).read_link().ok()?;
        target.is_absolute().then_some(target)
    }

    /// Returns the absolute path that a call's arguments name. It is `None` for a path that is no
    /// ordinary file, and for arguments that the call itself will reject.
    pub fn path(&self, argument: PathArgument, arguments: &[u64; 6]) -> Option<PathBuf> {
        let folder = (argument.folder).map_or(libc::AT_FDCWD, |index| arguments[index] as i32);
        self.absolute(self.read_text(arguments[argument.name])?, folder)
    }

    pub fn absolute(&self, mut path: PathBuf, folder: i32) -> Option<PathBuf> {
        if path.is_relative() {
            path = self.open_path(folder)?.join(path);
        }
        if is_virtual(&path) {
            // A path such as /proc/self/cwd/FILE is another spelling of an ordinary one.
            let own = ["/proc/self", "/proc/thread-self", "/dev"].iter();
            let inside = own.filter_map(|it| path.strip_prefix(it).ok()).next();
            let path = inside.map_or(path.clone(), |it| self.proc_folder.join(it));
            let link = path.iter().nth(3)?;
            let is_a_link =
                path.starts_with("/proc") && ["cwd", "root", "fd"].iter().any(|it| link == *it);
            let real = is_a_link.then(|| path.canonicalize().ok())??;
            return (!is_virtual(&real)).then_some(real);
        }
        Some(path.components().collect())
    }
}

/// Whether the kernel makes up the content at `path`.
pub fn is_virtual(path: &Path) -> bool {
    let is_under = |folder: &&str| path.starts_with(folder);
    ["/proc", "/sys", "/dev"].iter().any(is_under) && !path.starts_with("/dev/shm")
}
