//! Runs one launch to its end, passing the program's output and the probe's messages to a
//! `LaunchEvaluator`. Both `bench compare` and `bench try` launch programs through here, so they
//! read a program in the same way.

use super::probe::{ProbeConfig, ProbeServer};
use super::process::{ProcessCommand, pinning};
use super::started::StartedLaunch;
use crate::interrupt::Interrupt;
use crate::watch::Watch;
use bench_core::model::LaunchError;
use bench_read::output::OutputHandler;
use bench_read::output::{LaunchEvaluator, LaunchResult};
use bench_read::readers::MeasurementWindow;
use nix::unistd::Pid;
use std::time::{Duration, SystemTime};

const PROBE_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The longest that stopping a program is put off while the probe sends its last kernel timings.
const PROBE_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// CPU time is counted in ticks, so a program's use of CPUs on the GPU is known only from this long.
const MIN_TIME_ON_GPU: Duration = Duration::from_millis(100);

/// Callbacks that are told how a launch is going. They cannot stop it or change its result.
pub trait LaunchHooks {
    /// Called with each line that the program prints.
    fn on_line(&mut self, _line: &str) {}

    /// Called regularly with the time since the launch began, and the state of its measured window.
    fn on_tick(&mut self, _now: Duration, _window: &MeasurementWindow) {}

    /// Whether the launch only prepares for measured ones, so that bench may inspect it meanwhile.
    fn is_priming(&self) -> bool {
        false
    }

    /// Called after the launch, if the program loaded the probe.
    fn on_probe_loaded(&mut self) {}

    /// Called when the program is about to be stopped, and again once it has ended.
    fn on_end(&mut self) {}
}

/// Whether a launch's process still has to be started, or was started ahead of its turn.
pub enum LaunchStart {
    /// Start the process now, injecting the probe library if there is a configuration for it,
    /// and watching it if there is a watch.
    Now(Option<ProbeConfig>, Option<Watch>),
    /// Continue a process that was started earlier, and that the probe has normally paused.
    AlreadyStarted(Box<StartedLaunch>),
}

/// Starts or resumes the program, runs it to its end, and returns what `evaluator` makes of it.
pub async fn execute(
    command: &ProcessCommand,
    start: LaunchStart,
    mut evaluator: LaunchEvaluator<'_>,
    hooks: &mut impl LaunchHooks,
    interrupt: &Interrupt,
) -> Result<LaunchResult, LaunchError> {
    // A result file left by an earlier launch must not be mistaken for this launch's.
    for file in evaluator
        .result_files()
        .iter()
        .map(|file| command.folder.join(file))
    {
        match &start {
            LaunchStart::Now(..) => bench_core::folders::remove_file(&file)?,
            // The paused program may already have the file open, so it is emptied rather than
            // removed.
            LaunchStart::AlreadyStarted(launch) if launch.is_paused() && file.is_file() => {
                bench_core::folders::write_empty_file(&file)?
            }
            // Either there is no file, or this launch was not paused and will not be measured.
            LaunchStart::AlreadyStarted(_) => {}
        }
    }
    let mut started = match start {
        LaunchStart::Now(probe_config, watch) => {
            StartedLaunch::new(command, probe_config, watch.as_ref())
                .map_err(LaunchError::not_started)?
        }
        LaunchStart::AlreadyStarted(started) => *started,
    };
    let paused_for = started.release(&command.cpus);
    let started_at = SystemTime::now() - started.clock_start.elapsed();
    let ran_for = started.ran_for;
    for (at, line) in &started.early_output.lines {
        evaluator.on_line(ran_for.map_or(Duration::ZERO, |end| end.min(*at)), line);
    }
    for (process, line) in &started.early_output.probe_lines {
        evaluator.on_probe_line(started_at, *process, line);
    }
    let had_reading_before_release = evaluator.window().first_status().is_some();
    let mut router = LaunchEventRouter {
        evaluator,
        hooks,
        probe: started.probe,
        started_at,
        time_to_gpu_driver: started.time_to_gpu_driver,
        next_probe_poll: Duration::ZERO,
        flush_deadline: None,
        group: started.process.group(),
        cpu_before_gpu: (ran_for.and(started.time_to_gpu_driver))
            .map(|it| (it, started.ticks_before_gpu)),
    };
    let outcome = started.process.run_to_end(&mut router, interrupt).await;
    router.hooks.on_end();
    let (end, elapsed, usage) = outcome?;
    let elapsed = ran_for.unwrap_or(elapsed);
    router.poll_probe(elapsed);
    if router.time_to_gpu_driver.is_some() {
        router.hooks.on_probe_loaded();
    }
    let (since, ticks) = (router
        .cpu_before_gpu
        .filter(|it| it.0 + MIN_TIME_ON_GPU < elapsed))
    .unwrap_or_default();
    let cpu_s = usage.cpu_s.unwrap_or(0.0) - ticks as f64 / 100.0;
    Ok(LaunchResult {
        usage,
        busy_cpus: cpu_s / (elapsed - since).as_secs_f64(),
        gpu_api: router.probe.as_ref().and_then(|it| it.api_in_use),
        time_to_gpu_driver: router.time_to_gpu_driver,
        paused_for: paused_for.filter(|_| !had_reading_before_release),
        ..router.evaluator.finish(end, elapsed)?
    })
}

/// Routes the events of a running launch. The program's output goes to both the evaluator and the
/// hooks, and the probe's messages go to the evaluator.
struct LaunchEventRouter<'a, H> {
    evaluator: LaunchEvaluator<'a>,
    hooks: &'a mut H,
    probe: Option<ProbeServer>,
    started_at: SystemTime,
    /// How long the program took to load the GPU driver, once the probe has connected.
    time_to_gpu_driver: Option<Duration>,
    next_probe_poll: Duration,
    /// Set once the launch is over: the time at which to stop waiting for the probe's last kernel
    /// timings.
    flush_deadline: Option<Duration>,
    group: Pid,
    /// When a priming launch was first seen on the GPU, and the CPU ticks that it had used by then.
    cpu_before_gpu: Option<(Duration, u64)>,
}

impl<H: LaunchHooks> LaunchEventRouter<'_, H> {
    fn poll_probe(&mut self, now: Duration) {
        let Some(probe) = &mut self.probe else { return };
        probe.read(|process, line| self.evaluator.on_probe_line(self.started_at, process, line));
        if probe.is_probe_loaded() {
            self.time_to_gpu_driver.get_or_insert(now);
            if self.cpu_before_gpu.is_none() && self.hooks.is_priming() {
                self.cpu_before_gpu = Some((now, pinning::cpu_ticks(self.group)));
            }
        }
        self.next_probe_poll = now + PROBE_POLL_INTERVAL;
    }
}

impl<H: LaunchHooks> OutputHandler for LaunchEventRouter<'_, H> {
    fn on_line(&mut self, at: Duration, line: &str) {
        self.evaluator.on_line(at, line);
        self.hooks.on_line(line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        if now >= self.next_probe_poll {
            self.poll_probe(now);
        }
        self.hooks.on_tick(now, self.evaluator.window());
        if self.flush_deadline.is_none() && self.evaluator.wants_stop(now) {
            self.flush_deadline = Some(now + PROBE_FLUSH_TIMEOUT);
        }
        let tracing_probe = self
            .probe
            .as_mut()
            .filter(|probe| probe.config.traces_kernels);
        self.flush_deadline
            .is_some_and(|deadline| tracing_probe.is_none_or(ProbeServer::flush) || now > deadline)
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.evaluator.accepts_prompt(prompt)
    }

    fn may_delay_reading(&self, now: Duration) -> bool {
        self.evaluator.may_delay_reading(now)
    }

    fn on_stop(&mut self) {
        self.hooks.on_end();
        self.evaluator.on_stop();
    }
}
