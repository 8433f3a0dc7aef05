//! Runs one launch to its end, passing the program's output and the probe's messages to a
//! `LaunchEvaluator`. Both `bench compare` and `bench try` launch programs through here, so they
//! read a program in the same way.

use super::probe::{Errand, Link};
use super::process::Command;
use super::started::Started;
use crate::interrupt::Interrupt;
use bench_read::output::Watcher;
use bench_read::output::{Observed, Observer};
use bench_read::readers::{Fault, Window};
use std::time::{Duration, SystemTime};

const READ_THE_PROBE_EVERY: Duration = Duration::from_millis(10);
/// The longest that stopping a program is put off while the probe sends its last kernel timings.
const PATIENCE_WITH_A_FLUSH: Duration = Duration::from_millis(500);

/// Callbacks that are told how a launch is going. They cannot stop it or change its result.
pub trait Onlooker {
    /// Called with each line that the program prints.
    fn line(&mut self, _line: &str) {}

    /// Called regularly with the time since the launch began, and the state of its measured window.
    fn tick(&mut self, _now: Duration, _window: &Window) {}

    /// Called when the program is about to be stopped, and again once it has ended.
    fn ending(&mut self) {}
}

/// Whether a launch's process still has to be started, or was started ahead of its turn.
pub enum Beginning {
    /// Start the process now, injecting the probe library if there is a configuration for it.
    Now(Option<Errand>),
    /// Continue a process that was started earlier, and that the probe has normally paused.
    Earlier(Box<Started>),
}

/// Starts or resumes the program, runs it to its end, and returns what `evaluator` makes of it.
pub async fn observe(
    command: &Command,
    start: Beginning,
    mut evaluator: Observer<'_>,
    hooks: &mut impl Onlooker,
    interrupt: &Interrupt,
) -> Result<Observed, Fault> {
    // A result file left by an earlier launch must not be mistaken for this launch's.
    for file in evaluator
        .result_files()
        .iter()
        .map(|file| command.folder.join(file))
    {
        match &start {
            Beginning::Now(_) => bench_core::folders::remove_file(&file)?,
            // The paused program may already have the file open, so it is emptied rather than
            // removed.
            Beginning::Earlier(launch) if launch.is_held() && file.is_file() => {
                bench_core::folders::empty_file(&file)?
            }
            // The probe never paused this launch, so its result is discarded.
            Beginning::Earlier(_) => {}
        }
    }
    let mut started = match start {
        Beginning::Now(probe_config) => Started::new(command, probe_config)?,
        Beginning::Earlier(started) => *started,
    };
    let paused_for = started.release(&command.cpus);
    let began = SystemTime::now() - started.at.elapsed();
    for line in &started.early.lines {
        evaluator.line(Duration::ZERO, line);
    }
    for (process, line) in &started.early.of_the_probe {
        evaluator.probe_line(began, *process, line);
    }
    let had_reading_before_release = evaluator.window().first_status().is_some();
    let mut router = Both {
        observer: evaluator,
        onlooker: hooks,
        link: started.link,
        began,
        start_up: started.start_up,
        next_read: Duration::ZERO,
        stop_by: None,
    };
    let outcome = started.running.follow(&mut router, interrupt).await;
    router.onlooker.ending();
    let (end, elapsed, usage) = outcome?;
    router.read_the_probe(elapsed);
    Ok(Observed {
        usage,
        before_the_gpu: router.start_up,
        held_for: paused_for.filter(|_| !had_reading_before_release),
        ..router.observer.finish(end, elapsed)?
    })
}

/// Routes the events of a running launch. The program's output goes to both the evaluator and the
/// hooks, and the probe's messages go to the evaluator.
struct Both<'a, O> {
    observer: Observer<'a>,
    onlooker: &'a mut O,
    link: Option<Link>,
    began: SystemTime,
    /// How long the program took to load the GPU driver, once the probe has connected.
    start_up: Option<Duration>,
    next_read: Duration,
    /// Set once the launch is over: the time at which to stop waiting for the probe's last kernel
    /// timings.
    stop_by: Option<Duration>,
}

impl<O> Both<'_, O> {
    fn read_the_probe(&mut self, now: Duration) {
        let Some(probe) = &mut self.link else { return };
        probe.read(|process, line| self.observer.probe_line(self.began, process, line));
        if probe.has_entered() {
            self.start_up.get_or_insert(now);
        }
        self.next_read = now + READ_THE_PROBE_EVERY;
    }
}

impl<O: Onlooker> Watcher for Both<'_, O> {
    fn line(&mut self, at: Duration, line: &str) {
        self.observer.line(at, line);
        self.onlooker.line(line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        if now >= self.next_read {
            self.read_the_probe(now);
        }
        self.onlooker.tick(now, self.observer.window());
        if self.stop_by.is_none() && self.observer.wants_stop(now) {
            self.stop_by = Some(now + PATIENCE_WITH_A_FLUSH);
        }
        let tracing_probe = self.link.as_mut().filter(|probe| probe.errand.traces);
        self.stop_by
            .is_some_and(|deadline| tracing_probe.is_none_or(Link::flush) || now > deadline)
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.observer.accepts_prompt(prompt)
    }

    fn may_doze(&self, now: Duration) -> bool {
        self.observer.may_doze(now)
    }

    fn stopping(&mut self) {
        self.onlooker.ending();
        self.observer.stopping();
    }
}
