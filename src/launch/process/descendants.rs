//! Ends what a program left running, and nothing else.

use anyhow::{Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

pub use system::Descendants;

impl Descendants {
    pub async fn end(&mut self, group: Pid) -> Result<()> {
        let started = Instant::now();
        loop {
            let left = self.remaining(group);
            if left.is_empty() {
                return Ok(());
            }
            if started.elapsed() > Duration::from_secs(60) {
                bail!("the program left processes that survive SIGKILL: {left:?}");
            }
            for process in left {
                let _ = kill(process, Signal::SIGKILL);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// As a subreaper we inherit every orphan, also one that started its own session.
#[cfg(target_os = "linux")]
mod system {
    use nix::errno::Errno;
    use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
    use nix::unistd::Pid;

    pub struct Descendants {
        /// Children that we had before the launch, as after `sleep 9 & exec bench`.
        unrelated: Vec<Pid>,
    }

    impl Descendants {
        pub fn adopt() -> Descendants {
            let _ = nix::sys::prctl::set_child_subreaper(true);
            Descendants {
                unrelated: children(),
            }
        }

        pub fn note(&mut self, _group: Pid) {}

        pub(super) fn remaining(&mut self, _group: Pid) -> Vec<Pid> {
            let orphans = || {
                children()
                    .into_iter()
                    .filter(|child| !self.unrelated.contains(child))
            };
            for orphan in orphans() {
                let _ = waitpid(orphan, Some(WaitPidFlag::WNOHANG));
            }
            orphans().collect()
        }
    }

    fn children() -> Vec<Pid> {
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        if waitid(Id::All, peek) == Err(Errno::ECHILD) {
            return Vec::new();
        }
        let us = std::process::id().to_string();
        let child = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let id = name.parse().ok()?;
            let is_ours = *crate::guardian::stat_of(&name)?.get(1)? == us;
            is_ours.then(|| Pid::from_raw(id))
        };
        std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(child)
            .collect()
    }
}

/// macOS has no subreaper, so the family is listed while its head still lives.
#[cfg(target_os = "macos")]
mod system {
    use nix::libc;
    use nix::sys::signal::kill;
    use nix::unistd::Pid;

    pub struct Descendants {
        noted: Vec<Pid>,
    }

    impl Descendants {
        pub fn adopt() -> Descendants {
            Descendants { noted: Vec::new() }
        }

        pub fn note(&mut self, parent: Pid) {
            let mut children = [0 as libc::pid_t; 1024];
            // SAFETY: the size passed is the buffer's own, in bytes.
            unsafe {
                libc::proc_listchildpids(
                    parent.as_raw(),
                    children.as_mut_ptr().cast(),
                    size_of_val(&children) as i32,
                )
            };
            for child in children.into_iter().filter(|id| *id > 0).map(Pid::from_raw) {
                self.noted.push(child);
                self.note(child);
            }
        }

        pub(super) fn remaining(&mut self, group: Pid) -> Vec<Pid> {
            self.noted.retain(|process| kill(*process, None).is_ok());
            let whole_group =
                Some(Pid::from_raw(-group.as_raw())).filter(|group| kill(*group, None).is_ok());
            self.noted.iter().copied().chain(whole_group).collect()
        }
    }
}
