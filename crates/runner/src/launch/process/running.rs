//! Starts a program as the leader of a new process group, and owns it from then on. The group can
//! be paused and resumed as a whole. It is killed if its handle is dropped or bench dies, so that
//! it cannot keep the GPU.

use super::command::Command;
use super::descendants::Descendants;
use super::output::{self, Output};
use super::pinning;
use super::usage;
use crate::guardian::{self, Charge, Watched};
use anyhow::{Context, Result};
use bench_read::output::Watcher;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tokio::signal::unix::{self, SignalKind};

const PATIENCE_WITH_THE_KILLED: Duration = Duration::from_secs(60);

/// A program that has been started, with its process group and output. Dropping it kills the
/// program.
pub struct Running {
    pub(super) group: Pid,
    pub(super) output: Output,
    pub(super) descendants: Descendants,
    /// Receives SIGCHLD. Bench reaps the program itself, because only the caller of `wait4` learns
    /// its resource use.
    pub(super) endings: unix::Signal,
    status: Option<ExitStatus>,
    /// Set once `run_to_end` takes over killing the processes, so that `drop` does not wait for
    /// them again.
    pub(super) is_cleared_away: bool,
    _tied_to_us: Watched,
}

impl Running {
    pub fn start(command: &Command) -> Result<Running> {
        let endings = unix::signal(SignalKind::child())?;
        let mut descendants = Descendants::adopt();
        let (group, output) = spawn(command)?;
        descendants.claim(group);
        Ok(Running {
            group,
            output,
            descendants,
            endings,
            status: None,
            is_cleared_away: false,
            _tied_to_us: guardian::watch(Charge::Group(group.as_raw())),
        })
    }

    /// Returns the program's exit status, or `None` while it is still running.
    pub fn status(&mut self) -> Option<ExitStatus> {
        if self.status.is_none() {
            self.status = usage::reap(self.group, &mut self.descendants.usage)
                .ok()
                .flatten();
        }
        self.status
    }

    pub fn drain(&mut self, handler: &mut impl Watcher) {
        self.output.drain(handler);
    }

    /// Returns the CPU time used by the program's live processes, in the system's clock ticks.
    pub fn ticks(&self) -> u64 {
        let processes = pinning::members(self.group).into_iter();
        let times = processes.flat_map(|(_, stat)| stat.into_iter().skip(11).take(4));
        times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
    }

    pub fn freeze(&self) {
        let _ = killpg(self.group, Signal::SIGSTOP);
    }

    /// Pins the paused program to `cpus` and lets it continue. The times of its output are counted
    /// from this moment.
    pub fn thaw(&mut self, cpus: &[usize]) {
        pinning::move_group(self.group, cpus);
        self.output.start_afresh();
        let _ = killpg(self.group, Signal::SIGCONT);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_cleared_away {
            return;
        }
        let _ = killpg(self.group, Signal::SIGKILL);
        let killed = Instant::now();
        while killed.elapsed() < PATIENCE_WITH_THE_KILLED
            && (self.status().is_none() || self.descendants.kill_remaining(self.group) > 0)
        {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn spawn(command: &Command) -> Result<(Pid, Output)> {
    let (name, arguments) = command
        .words
        .split_first()
        .context("the command is empty")?;
    let program = if name.contains('/') {
        command.folder.join(name)
    } else {
        name.into()
    };
    let mut builder = tokio::process::Command::new(program);
    builder
        .arg0(name)
        .args(arguments)
        .current_dir(&command.folder)
        .env(guardian::MARK_VARIABLE, guardian::mark())
        .stdin(Stdio::null())
        .process_group(0);
    command.surround(&mut builder);
    let streams = output::connect(&mut builder, command)
        .context("cannot make the program's pipes or terminal")?;
    #[cfg(target_os = "linux")]
    {
        let cpus = super::pinning::cpu_set(&command.cpus);
        // SAFETY: the closure only makes two system calls, with no allocation and no lock.
        unsafe {
            builder.pre_exec(move || {
                // If bench is killed outright, the program must die too and not keep the GPU.
                let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
                cpus.iter()
                    .try_for_each(|cpus| nix::sched::sched_setaffinity(Pid::from_raw(0), cpus))?;
                Ok(())
            })
        };
    }
    let started = Instant::now();
    let child = builder.as_std_mut().spawn().with_context(|| {
        format!(
            "cannot start `{name}` in {}; check the command, and that the recipe's build makes it; with no recipe yet, build it first",
            command.folder.display()
        )
    })?;
    Ok((
        Pid::from_raw(child.id() as i32),
        Output::new(streams, started),
    ))
}
