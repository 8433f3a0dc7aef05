//! A process from its start to the end of all that it started.

use super::command::Command;
use super::descendants::Descendants;
use super::output::{self, Output};
use super::suspension::Sharing;
use super::watcher::Watcher;
use crate::guardian::{self, Charge};
use crate::interrupt::{Interrupt, Interrupted};
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tokio::process::Child;

const TICK: Duration = Duration::from_millis(50);
const DOZE: Duration = Duration::from_millis(40);
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub enum End {
    Exited(ExitStatus),
    Stopped,
    Interrupted(Interrupted),
}

pub fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(number) => {
            format!(
                "was killed by signal {number} ({})",
                Signal::try_from(number).map_or("unknown", Signal::as_str)
            )
        }
        None => format!("exited with code {}", status.code().unwrap_or_default()),
    }
}

/// Returns how the program ended, and when.
pub async fn supervise(
    command: &Command,
    watcher: &mut impl Watcher,
    interrupt: &Interrupt,
) -> Result<(End, Duration)> {
    let mut descendants = Descendants::adopt();
    let (mut child, mut output, started) = spawn(command)?;
    let group = Pid::from_raw(child.id().context("the program ended as it started")? as i32);
    let _tied_to_us = (
        guardian::watch(Charge::Group(group.as_raw())),
        Sharing::with(group),
    );
    let mut ticks = tokio::time::interval_at((started + TICK).into(), TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let signal = interrupt.wait();
    tokio::pin!(signal);

    let end = loop {
        tokio::select! {
            biased;
            signal = &mut signal => break End::Interrupted(signal),
            status = child.wait() => break End::Exited(status?),
            _ = ticks.tick() => output.catch_up(watcher),
            () = output.read(watcher) => {}
        }
        if watcher.wants_stop(started.elapsed()) {
            break End::Stopped;
        }
        if output.has_room_to_wait() && watcher.may_doze(started.elapsed()) {
            // Waking for every line costs more than reading it, and the runtime's own sleep would still wake.
            std::thread::sleep(DOZE);
        }
    };
    let elapsed = started.elapsed();
    if !matches!(end, End::Exited(_)) {
        output.drain(watcher);
        watcher.stopping();
        descendants.note(group);
        stop(&mut child, group, &mut output, watcher).await?;
    }
    descendants.end(group).await?;
    output.drain(watcher);
    if matches!(end, End::Exited(_)) {
        output.flush(watcher);
    }
    Ok((end, elapsed))
}

fn spawn(command: &Command) -> Result<(Child, Output, Instant)> {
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
        .process_group(0)
        .kill_on_drop(true);
    command.surround(&mut builder);
    let streams = output::connect(&mut builder, command)
        .context("cannot make the program's pipes or terminal")?;
    #[cfg(target_os = "linux")]
    {
        let cpus = super::pinning::cpu_set(&command.cpus);
        // SAFETY: two system calls, with no allocation and no lock.
        unsafe {
            builder.pre_exec(move || {
                // If we are killed outright, the program must not keep the GPU.
                let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
                cpus.iter()
                    .try_for_each(|cpus| nix::sched::sched_setaffinity(Pid::from_raw(0), cpus))?;
                Ok(())
            })
        };
    }
    let started = Instant::now();
    let child = builder.spawn().with_context(|| {
        format!(
            "cannot start `{name}` in {}; check the recipe's command, and that the build makes it",
            command.folder.display()
        )
    })?;
    Ok((child, Output::new(streams, started), started))
}

/// Keeps reading meanwhile: a program that blocks on a full pipe cannot act on the signal.
async fn stop(
    child: &mut Child,
    group: Pid,
    output: &mut Output,
    watcher: &mut impl Watcher,
) -> Result<()> {
    for (signal, patience) in [
        (Signal::SIGTERM, GRACE),
        (Signal::SIGKILL, Duration::from_secs(60)),
    ] {
        let _ = killpg(group, signal);
        let deadline = tokio::time::sleep(patience);
        tokio::pin!(deadline);
        loop {
            tokio::select! {
                biased;
                _ = child.wait() => return Ok(()),
                () = &mut deadline => break,
                () = output.read(watcher) => {}
                () = tokio::time::sleep(TICK) => output.drain(watcher),
            }
        }
    }
    anyhow::bail!("process {group} survives SIGKILL; the GPU's driver may have hung")
}
