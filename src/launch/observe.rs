//! Follows a program and reads it. `compare` and `try` both come through here.

use super::observer::{Observed, Observer};
use super::probe::{Errand, Link};
use super::process::{Command, Watcher};
use super::started::Started;
use crate::interrupt::Interrupt;
use crate::readers::{Fault, Window};
use std::time::{Duration, SystemTime};

const READ_THE_PROBE_EVERY: Duration = Duration::from_millis(10);
const PATIENCE_WITH_A_FLUSH: Duration = Duration::from_millis(500);

/// Follows a launch, and has no say in it.
pub trait Onlooker {
    fn line(&mut self, _line: &str) {}

    fn tick(&mut self, _now: Duration, _window: &Window) {}

    /// The program has been told to stop, or has ended.
    fn ending(&mut self) {}
}

pub enum Beginning {
    Now(Option<Errand>),
    Earlier(Box<Started>),
}

pub async fn observe(
    command: &Command,
    beginning: Beginning,
    mut observer: Observer<'_>,
    onlooker: &mut impl Onlooker,
    interrupt: &Interrupt,
) -> Result<Observed, Fault> {
    // A file that an earlier launch left must not pass for this one's result.
    for file in observer
        .result_files()
        .iter()
        .map(|file| command.folder.join(file))
    {
        match &beginning {
            Beginning::Now(_) => crate::folders::remove_file(&file)?,
            // The program may have it open already.
            Beginning::Earlier(it) if it.is_held() && file.is_file() => {
                crate::folders::empty_file(&file)?
            }
            // Nothing is measured of one that was not held.
            Beginning::Earlier(_) => {}
        }
    }
    let mut started = match beginning {
        Beginning::Now(errand) => Started::new(command, errand)?,
        Beginning::Earlier(started) => *started,
    };
    let held_for = started.release(&command.cpus);
    let began = SystemTime::now() - started.at.elapsed();
    for line in &started.early.lines {
        observer.line(Duration::ZERO, line);
    }
    for (process, line) in &started.early.of_the_probe {
        observer.probe_line(began, *process, line);
    }
    let was_read_early = observer.window().first_status().is_some();
    let mut both = Both {
        observer,
        onlooker,
        link: started.link,
        began,
        start_up: started.start_up,
        next_read: Duration::ZERO,
        stop_by: None,
    };
    let outcome = started.running.follow(&mut both, interrupt).await;
    both.onlooker.ending();
    let (end, elapsed, usage) = outcome?;
    both.read_the_probe(elapsed);
    Ok(Observed {
        usage,
        before_the_gpu: both.start_up,
        held_for: held_for.filter(|_| !was_read_early),
        ..both.observer.finish(end, elapsed)?
    })
}

struct Both<'a, O> {
    observer: Observer<'a>,
    onlooker: &'a mut O,
    link: Option<Link>,
    began: SystemTime,
    start_up: Option<Duration>,
    next_read: Duration,
    /// Once the launch is over, while the probe's last records are awaited.
    stop_by: Option<Duration>,
}

impl<O> Both<'_, O> {
    fn read_the_probe(&mut self, now: Duration) {
        let Some(link) = &mut self.link else { return };
        link.read(|process, line| self.observer.probe_line(self.began, process, line));
        if link.has_entered() {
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
        let tracing = self.link.as_mut().filter(|link| link.errand.traces);
        self.stop_by
            .is_some_and(|limit| tracing.is_none_or(Link::flush) || now > limit)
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
