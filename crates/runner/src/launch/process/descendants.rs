//! Finds and kills the processes that a program leaves running, and no others. A leftover process
//! could keep using the GPU and disturb the next launch. Linux and macOS need different ways to
//! find them.

use anyhow::{Result, bail};
use bench_core::model::ResourceUsage;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::time::{Duration, Instant};

/// The processes that one launched program has started, directly or indirectly.
pub struct Descendants {
    tracker: system::DescendantTracker,
    /// The CPU time and peak memory of the program's processes that have ended.
    pub usage: ResourceUsage,
}

impl Descendants {
    /// Starts tracking. Call this before the program starts.
    pub fn adopt() -> Descendants {
        Descendants {
            tracker: system::DescendantTracker::adopt(),
            usage: ResourceUsage::default(),
        }
    }

    /// Registers `group` as this program's process group, so that cleaning up after another program
    /// does not mistake its members for orphans.
    pub fn claim(&mut self, group: Pid) {
        self.tracker.claim(group);
    }

    /// Records the program's descendants on systems that cannot find them later. Call this before
    /// the program is stopped.
    pub fn snapshot(&mut self, group: Pid) {
        self.tracker.snapshot(group);
    }

    /// Sends SIGKILL to every descendant that is still alive, and returns how many there were.
    pub fn kill_remaining(&mut self, group: Pid) -> usize {
        let alive = self.tracker.remaining(group, &mut self.usage);
        for process in &alive {
            let _ = kill(*process, Signal::SIGKILL);
        }
        alive.len()
    }

    /// Kills descendants until none is left. Fails if some survive for a minute.
    pub async fn kill_all(&mut self, group: Pid) -> Result<()> {
        let started = Instant::now();
        while self.kill_remaining(group) > 0 {
            if started.elapsed() > Duration::from_secs(60) {
                bail!("process {group} left others that survive SIGKILL");
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }
}

/// On Linux bench becomes a subreaper, so it inherits every orphan, even one that started its own
/// session.
#[cfg(target_os = "linux")]
mod system {
    use crate::launch::process::usage;
    use bench_core::model::ResourceUsage;
    use nix::errno::Errno;
    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    use nix::unistd::{Pid, getpgid};
    use std::cell::RefCell;

    thread_local! {
        /// The process groups of all the programs that are currently launched.
        static CLAIMED_GROUPS: RefCell<Vec<Pid>> = const { RefCell::new(Vec::new()) };
    }

    /// Finds a program's leftover processes among the orphans that bench has inherited.
    pub struct DescendantTracker {
        /// The children that bench already had before the launch, as after `sleep 9 & exec bench`.
        unrelated: Vec<Pid>,
        group: Option<Pid>,
    }

    impl DescendantTracker {
        pub fn adopt() -> DescendantTracker {
            let _ = nix::sys::prctl::set_child_subreaper(true);
            DescendantTracker {
                unrelated: children(),
                group: None,
            }
        }

        pub fn claim(&mut self, group: Pid) {
            self.group = Some(group);
            CLAIMED_GROUPS.with_borrow_mut(|claimed| claimed.push(group));
        }

        pub fn snapshot(&mut self, _group: Pid) {}

        /// Reaps the orphans that have exited, adding their resource use to `used`, and returns the
        /// rest.
        pub fn remaining(&mut self, our_group: Pid, used: &mut ResourceUsage) -> Vec<Pid> {
            let is_of_another_program = |group| {
                group != our_group && CLAIMED_GROUPS.with_borrow(|claimed| claimed.contains(&group))
            };
            let is_an_orphan = |child: &Pid| {
                !self.unrelated.contains(child)
                    && !getpgid(Some(*child)).is_ok_and(is_of_another_program)
            };
            let orphans = || children().into_iter().filter(is_an_orphan);
            for orphan in orphans() {
                let _ = usage::reap(orphan, used);
            }
            orphans().collect()
        }
    }

    impl Drop for DescendantTracker {
        fn drop(&mut self) {
            CLAIMED_GROUPS
                .with_borrow_mut(|claimed| claimed.retain(|group| Some(*group) != self.group));
        }
    }

    fn children() -> Vec<Pid> {
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        if waitid(Id::All, peek) == Err(Errno::ECHILD) {
            return Vec::new();
        }
        let our_pid = Pid::this();
        crate::cleanup::parent_ids()
            .filter(|(_, parent)| *parent == our_pid)
            .map(|(id, _)| id)
            .collect()
    }
}

/// macOS has no subreaper, so a program's descendants are listed while the program is still alive.
#[cfg(target_os = "macos")]
mod system {
    use bench_core::model::ResourceUsage;
    use nix::libc;
    use nix::sys::signal::kill;
    use nix::unistd::Pid;

    /// Finds a program's leftover processes from a list made before it was stopped.
    pub struct DescendantTracker {
        noted: Vec<Pid>,
    }

    impl DescendantTracker {
        pub fn adopt() -> DescendantTracker {
            DescendantTracker { noted: Vec::new() }
        }

        pub fn claim(&mut self, _group: Pid) {}

        pub fn snapshot(&mut self, parent: Pid) {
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
                self.snapshot(child);
            }
        }

        pub fn remaining(&mut self, group: Pid, _used: &mut ResourceUsage) -> Vec<Pid> {
            self.noted.retain(|process| kill(*process, None).is_ok());
            let whole_group =
                Some(Pid::from_raw(-group.as_raw())).filter(|group| kill(*group, None).is_ok());
            self.noted.iter().copied().chain(whole_group).collect()
        }
    }
}
