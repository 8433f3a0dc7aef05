//! Runs the event loop for one program, from its start until all its processes are gone. The loop
//! delivers the program's output, and stops the program when the `OutputHandler` asks or bench is
//! interrupted.

use super::command::ProcessCommand;
use super::running::RunningProcess;
use super::suspension::SuspendForwardingTarget;
use crate::interrupt::Interrupt;
use crate::watch::Watch;
use anyhow::Result;
use bench_core::model::ResourceUsage;
use bench_read::output::OutputHandler;
use bench_read::output::ProcessEnd;
use nix::sys::signal::{Signal, killpg};
use std::time::Duration;

/// How often a program's output and state are checked when nothing else wakes bench.
const TICK: Duration = Duration::from_millis(50);
/// How long bench sleeps to let output accumulate, when lines need not be read promptly.
const READ_DELAY: Duration = Duration::from_millis(40);
const SIGTERM_GRACE: Duration = Duration::from_secs(1);

/// Starts `command` and runs it to its end. Returns how the program ended, and how long it ran.
pub async fn supervise(
    command: &ProcessCommand,
    watch: Option<&Watch>,
    handler: &mut impl OutputHandler,
    interrupt: &Interrupt,
) -> Result<(ProcessEnd, Duration)> {
    let (end, elapsed, _) = RunningProcess::start(command, watch)?
        .run_to_end(handler, interrupt)
        .await?;
    Ok((end, elapsed))
}

impl RunningProcess {
    /// Delivers the program's output until it exits or has to be stopped, and then kills whatever
    /// it left running. Returns how it ended, how long it ran, and the resources that it used.
    pub async fn run_to_end(
        mut self,
        handler: &mut impl OutputHandler,
        interrupt: &Interrupt,
    ) -> Result<(ProcessEnd, Duration, ResourceUsage)> {
        let _job_control = SuspendForwardingTarget::forward_to(self.group);
        let started = self.output.clock_start;
        let mut ticks = tokio::time::interval_at((started + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let signal = interrupt.wait();
        tokio::pin!(signal);

        let end = loop {
            if let Some(status) = self.status {
                break ProcessEnd::Exited(status);
            }
            let may_have_ended = tokio::select! {
                biased;
                signal = &mut signal => break ProcessEnd::Interrupted(signal),
                _ = self.child_signals.recv() => true,
                _ = ticks.tick() => {
                    self.output.drain_with_prompts(handler);
                    true
                }
                () = self.output.read(handler) => false,
            };
            if may_have_ended && let Some(status) = self.status() {
                break ProcessEnd::Exited(status);
            }
            if handler.wants_stop(started.elapsed()) {
                break ProcessEnd::Stopped;
            }
            if self.output.can_delay_reading() && handler.may_delay_reading(started.elapsed()) {
                // Waking for every line costs more than reading it. This blocks the thread, because
                // during an async sleep the runtime would still wake for output.
                std::thread::sleep(READ_DELAY);
            }
        };
        let elapsed = started.elapsed();
        // Stopping and killing wait for the processes even when they fail, so `drop` need not wait
        // again.
        self.skip_kill_on_drop = true;
        if !matches!(end, ProcessEnd::Exited(_)) {
            self.output.drain(handler);
            handler.on_stop();
            self.descendants.snapshot(self.group);
            self.stop(handler).await?;
        }
        self.descendants.kill_all(self.group).await?;
        self.output.drain(handler);
        if matches!(end, ProcessEnd::Exited(_)) {
            self.output.flush(handler);
        }
        Ok((end, elapsed, self.descendants.usage))
    }

    /// Stops the program with SIGTERM, and then with SIGKILL. Output is read meanwhile, because a
    /// program that is blocked on a full pipe cannot act on the signal.
    async fn stop(&mut self, handler: &mut impl OutputHandler) -> Result<()> {
        for (signal, timeout) in [
            (Signal::SIGTERM, SIGTERM_GRACE),
            (Signal::SIGKILL, Duration::from_secs(60)),
        ] {
            let _ = killpg(self.group, signal);
            let deadline = tokio::time::sleep(timeout);
            tokio::pin!(deadline);
            loop {
                if self.status().is_some() {
                    return Ok(());
                }
                tokio::select! {
                    biased;
                    _ = self.child_signals.recv() => {}
                    () = &mut deadline => break,
                    () = self.output.read(handler) => {}
                    () = tokio::time::sleep(TICK) => self.output.drain(handler),
                }
            }
        }
        anyhow::bail!(
            "process {} survives SIGKILL; the GPU's driver may have hung",
            self.group
        )
    }
}
