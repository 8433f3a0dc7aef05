//! A process from its start to the end of all that it started.

use super::command::Command;
use super::running::Running;
use super::suspension::Sharing;
use super::watcher::Watcher;
use crate::interrupt::{Interrupt, Interrupted};
use crate::model::Usage;
use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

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
    let (end, elapsed, _) = Running::start(command)?.follow(watcher, interrupt).await?;
    Ok((end, elapsed))
}

impl Running {
    pub async fn follow(
        mut self,
        watcher: &mut impl Watcher,
        interrupt: &Interrupt,
    ) -> Result<(End, Duration, Usage)> {
        let (_stopped_with_us, started) = (Sharing::with(self.group), self.output.started);
        let mut ticks = tokio::time::interval_at((started + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let signal = interrupt.wait();
        tokio::pin!(signal);

        let end = loop {
            let may_have_ended = tokio::select! {
                biased;
                signal = &mut signal => break End::Interrupted(signal),
                _ = self.endings.recv() => true,
                _ = ticks.tick() => {
                    self.output.catch_up(watcher);
                    true
                }
                () = self.output.read(watcher) => false,
            };
            if may_have_ended && let Some(status) = self.status() {
                break End::Exited(status);
            }
            if watcher.wants_stop(started.elapsed()) {
                break End::Stopped;
            }
            if self.output.has_room_to_wait() && watcher.may_doze(started.elapsed()) {
                // Waking for every line costs more than reading it, and the runtime's own sleep would still wake.
                std::thread::sleep(DOZE);
            }
        };
        let elapsed = started.elapsed();
        // Whatever now fails has already been waited for.
        self.is_cleared_away = true;
        if !matches!(end, End::Exited(_)) {
            self.output.drain(watcher);
            watcher.stopping();
            self.descendants.note(self.group);
            self.stop(watcher).await?;
        }
        self.descendants.end(self.group).await?;
        self.output.drain(watcher);
        if matches!(end, End::Exited(_)) {
            self.output.flush(watcher);
        }
        Ok((end, elapsed, self.descendants.usage))
    }

    /// Keeps reading meanwhile: a program that blocks on a full pipe cannot act on the signal.
    async fn stop(&mut self, watcher: &mut impl Watcher) -> Result<()> {
        for (signal, patience) in [
            (Signal::SIGTERM, GRACE),
            (Signal::SIGKILL, Duration::from_secs(60)),
        ] {
            let _ = killpg(self.group, signal);
            let deadline = tokio::time::sleep(patience);
            tokio::pin!(deadline);
            loop {
                if self.status().is_some() {
                    return Ok(());
                }
                tokio::select! {
                    biased;
                    _ = self.endings.recv() => {}
                    () = &mut deadline => break,
                    () = self.output.read(watcher) => {}
                    () = tokio::time::sleep(TICK) => self.output.drain(watcher),
                }
            }
        }
        anyhow::bail!(
            "process {} survives SIGKILL; the GPU's driver may have hung",
            self.group
        )
    }
}
