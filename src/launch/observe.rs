//! Starts a program and reads it. `compare` and `try` both come through here.

use super::observer::{Observed, Observer};
use super::process::{self, Command, Watcher};
use crate::interrupt::Interrupt;
use crate::readers::{Fault, Window};
use std::time::Duration;

/// Follows a launch, and has no say in it.
pub trait Onlooker {
    fn line(&mut self, _line: &str) {}

    fn tick(&mut self, _now: Duration, _window: &Window) {}

    /// The program has been told to stop, or has ended.
    fn ending(&mut self) {}
}

pub async fn observe(
    command: &Command,
    observer: Observer<'_>,
    onlooker: &mut impl Onlooker,
    interrupt: &Interrupt,
) -> Result<Observed, Fault> {
    // A file that an earlier launch left must not pass for this one's result.
    for file in observer.result_files() {
        crate::folders::remove_file(&command.folder.join(file))?;
    }
    let mut both = Both { observer, onlooker };
    let outcome = process::supervise(command, &mut both, interrupt).await;
    both.onlooker.ending();
    let (end, elapsed) = outcome?;
    both.observer.finish(end, elapsed)
}

struct Both<'a, O> {
    observer: Observer<'a>,
    onlooker: &'a mut O,
}

impl<O: Onlooker> Watcher for Both<'_, O> {
    fn line(&mut self, at: Duration, line: &str) {
        self.observer.line(at, line);
        self.onlooker.line(line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        self.onlooker.tick(now, self.observer.window());
        self.observer.wants_stop(now)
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
