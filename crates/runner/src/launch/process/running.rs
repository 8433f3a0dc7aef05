//! Starts a program as the leader of a new process group, and owns it from then on. The group can
//! be paused and resumed as a whole. It is killed if its handle is dropped or bench dies, so that
//! it cannot keep the GPU.

use super::command::ProcessCommand;
use super::descendants::Descendants;
use super::output::{self, ProcessOutput};
use super::pinning;
use super::usage;
use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use crate::watch::{Watch, WatchThreads};
use anyhow::{Context, Result};
use bench_read::output::OutputHandler;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tokio::signal::unix::{self, SignalKind};

const KILL_TIMEOUT: Duration = Duration::from_secs(60);

/// A program that has been started, with its process group and output. Dropping it kills the
/// program.
pub struct RunningProcess {
    pub(super) group: Pid,
    pub(super) output: ProcessOutput,
    pub(super) descendants: Descendants,
    /// Receives SIGCHLD. Bench reaps the program itself, because only the caller of `wait4` learns
    /// its resource use.
    pub(super) child_signals: unix::Signal,
    pub(super) status: Option<ExitStatus>,
    /// Set once `run_to_end` takes over killing the processes, so that `drop` does not wait for
    /// them again.
    pub(super) skip_kill_on_drop: bool,
    _cleanup_guard: CleanupRegistration,
    _watch_threads: Option<WatchThreads>,
}

impl RunningProcess {
    /// Starts `command`. If there is a `watch`, it collects what the program does with files.
    pub fn start(command: &ProcessCommand, watch: Option<&Watch>) -> Result<RunningProcess> {
        let child_signals = unix::signal(SignalKind::child())?;
        let mut descendants = Descendants::adopt();
        let (group, output, _watch_threads) = spawn(command, watch)?;
        descendants.claim(group);
        Ok(RunningProcess {
            group,
            output,
            descendants,
            child_signals,
            status: None,
            _watch_threads,
            skip_kill_on_drop: false,
            _cleanup_guard: cleanup::register(CleanupItem::Group(group.as_raw())),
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

    pub fn drain(&mut self, handler: &mut impl OutputHandler) {
        self.output.drain(handler);
    }

    pub fn group(&self) -> Pid {
        self.group
    }

    pub fn pause(&self) {
        let _ = killpg(self.group, Signal::SIGSTOP);
    }

    /// Pins the paused program to `cpus` and lets it continue. The times of its output are counted
    /// from this moment.
    pub fn resume(&mut self, cpus: &[usize]) {
        pinning::move_group(self.group, cpus);
        self.output.reset_clock();
        let _ = killpg(self.group, Signal::SIGCONT);
    }
}

impl Drop for RunningProcess {
    fn drop(&mut self) {
        if self.skip_kill_on_drop {
            return;
        }
        let _ = killpg(self.group, Signal::SIGKILL);
        let killed = Instant::now();
        while killed.elapsed() < KILL_TIMEOUT
            && (self.status().is_none() || self.descendants.kill_remaining(self.group) > 0)
        {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn spawn(
    command: &ProcessCommand,
    watch: Option<&Watch>,
) -> Result<(Pid, ProcessOutput, Option<WatchThreads>)> {
    let (name, arguments) = command.argv.split_first().context("the command is empty")?;
    let program = if name.contains('/') {
        command.folder.join(name)
    } else {
        name.into()
    };
    let mut builder = tokio::process::Command::new(program);
    builder
        .arg0(name)
        .args(arguments)
        .env(cleanup::OWNER_VARIABLE, cleanup::owner_id())
        .stdin(Stdio::null())
        .process_group(0);
    command.apply_environment(&mut builder);
    let streams = output::connect(&mut builder, command)
        .context("cannot make the program's pipes or terminal")?;
    #[cfg(not(target_os = "linux"))]
    builder.current_dir(&command.folder);
    #[cfg(target_os = "linux")]
    {
        let cpus = super::pinning::cpu_set(&command.cpus);
        let folder = std::ffi::CString::new(command.folder.as_os_str().as_encoded_bytes())?;
        let bench = Pid::this();
        // SAFETY: the closure only makes system calls, with no allocation and no lock.
        unsafe {
            builder.pre_exec(move || {
                // If bench is killed outright, the program must die too and not keep the GPU. This
                // comes before the first watched call, which a dead bench would never answer.
                let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
                if Pid::parent() != bench {
                    return Err(nix::errno::Errno::ESRCH.into());
                }
                nix::errno::Errno::result(nix::libc::chdir(folder.as_ptr()))?;
                cpus.iter()
                    .try_for_each(|cpus| nix::sched::sched_setaffinity(Pid::from_raw(0), cpus))?;
                Ok(())
            })
        };
    }
    let started = Instant::now();
    let mut builder = builder.into_std();
    let spawned = match watch {
        Some(watch) => watch
            .spawn(builder, &command.cpus)
            .map(|(id, threads)| (id, Some(threads))),
        None => builder.spawn().map(|child| (child.id(), None)),
    };
    let (id, watch_threads) = spawned.with_context(|| {
        let fix = match bench_core::regex!(r"^\w+=").is_match(name) {
            true => "no shell runs the command, so put `env` before its variables",
            false => "check the command, and that the recipe's build makes it; with no recipe yet, build it first",
        };
        format!("cannot start `{name}` in {}; {fix}", command.folder.display())
    })?;
    Ok((
        Pid::from_raw(id as i32),
        ProcessOutput::new(streams, started),
        watch_threads,
    ))
}
