//! Follows one launch: when to stop it, and whether it gave figures or a fault.

use super::checks::Checks;
use super::pace::SHORTEST_PROBE;
use super::{Fault, FaultKind, Observed, Pace, QUOTE, Reader, Timing, Window, redacted};
use crate::process::{self, End, Watcher};
use crate::recipe::{Ends, Kind, Recipe};
use crate::text;
use std::collections::VecDeque;
use std::time::Duration;

const LAST_LINES: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Until the first reading.
    pub startup: Duration,
    /// For a launch that should end by itself.
    pub launch: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { startup: Duration::from_secs(15 * 60), launch: Duration::from_secs(60 * 60) }
    }
}

pub struct Observer<'r> {
    recipe: &'r Recipe,
    /// Absent for a `verify` command, which only has to succeed.
    reader: Option<Box<dyn Reader + 'r>>,
    checks: Checks<'r>,
    window: Window,
    limits: Limits,
    last_lines: VecDeque<String>,
    fault: Option<Fault>,
    saw_the_end: bool,
    stopping: bool,
    next_look: Duration,
    pace: Option<Pace>,
}

impl<'r> Observer<'r> {
    pub fn new(
        recipe: &'r Recipe,
        reader: Option<Box<dyn Reader + 'r>>,
        timing: Timing,
        limits: Limits,
    ) -> Observer<'r> {
        let (checks, window, next_look) = (Checks::new(recipe), Window::new(timing), SHORTEST_PROBE);
        let (last_lines, fault, saw_the_end, stopping, pace) = Default::default();
        Observer { recipe, reader, checks, window, limits, last_lines, fault, saw_the_end, stopping, next_look, pace }
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    fn is_last_line(&self, line: &str) -> bool {
        matches!(&self.recipe.ends, Ends::After(pattern) if self.reader.is_some() && pattern.is_match(line))
    }

    fn is_over(&mut self, now: Duration) -> Result<bool, Fault> {
        let awaits_reading = self.window.first_status().is_none();
        if awaits_reading && now > self.limits.startup {
            let waited = text::duration(self.limits.startup);
            let primary = &self.recipe.metrics[0];
            return Err(Fault::failed(
                match self.reader.is_some() && primary.kind != Kind::Wall && primary.file.is_none() {
                    true => format!(
                        "printed no speed within {waited} (--startup-timeout). If it buffers its output, set terminal = true; \
                     `bench try` shows what the recipe reads"
                    ),
                    false => format!("did not end within {waited} (--startup-timeout)"),
                },
            ));
        }
        if !awaits_reading && self.window.closes().is_none() && now > self.limits.launch {
            return Err(Fault::failed(format!(
                "did not end or report again within {} (--launch-timeout); if it runs until stopped, set ends = \"window\"",
                text::duration(self.limits.launch)
            )));
        }
        Ok(self.saw_the_end || self.window.is_over(now)? || self.probe_is_over(now)?)
    }

    fn probe_is_over(&mut self, now: Duration) -> Result<bool, Fault> {
        let (Timing::Probe { limit }, Some(first)) = (self.window.timing, self.window.first_status()) else {
            return Ok(false);
        };
        let probed = now.saturating_sub(first);
        if probed < self.next_look {
            return Ok(false);
        }
        self.next_look = probed.mul_f64(1.2).min(probed + Duration::from_secs(2));
        let traces = self.reader.as_ref().and_then(|reader| reader.traces());
        self.pace = traces.as_deref().and_then(Pace::find);
        match self.pace {
            Some(pace) => Ok(pace.settled || probed >= limit),
            // A metric is missing, which finishing will say.
            None if traces.is_none() => Ok(probed >= limit),
            None if probed >= limit.max(Duration::from_secs(30)).min(self.limits.startup) => {
                Err(Fault::failed(format!(
                    "stalled: too few usable readings in {}; if it reports that rarely, raise --max-time",
                    text::duration(probed)
                )))
            }
            None => Ok(false),
        }
    }

    /// No message leaves here without passing through the recipe's `redact`.
    pub fn finish(mut self, end: End, elapsed: Duration) -> Result<Observed, Fault> {
        let (recipe, last_lines) = (self.recipe, std::mem::take(&mut self.last_lines));
        self.judge(end, elapsed).map_err(|mut fault| {
            if !fault.message.contains(QUOTE) {
                fault.message += if last_lines.is_empty() { "\nit printed nothing" } else { "\nits last output:" };
                fault = last_lines.iter().fold(fault, |fault, line| fault.quoting(line));
            }
            let shown = |line: &str| match line.strip_prefix(QUOTE) {
                Some(quoted) => format!("{QUOTE}{}", redacted(recipe, quoted)),
                None => redacted(recipe, line),
            };
            Fault { message: fault.message.lines().map(shown).collect::<Vec<_>>().join("\n"), ..fault }
        })
    }

    fn judge(self, end: End, elapsed: Duration) -> Result<Observed, Fault> {
        match (end, self.fault.clone()) {
            (End::Interrupted(_), _) => return Err(Fault::interrupted()),
            (_, Some(fault)) => return Err(fault),
            (End::Exited(status), None) => self.judge_exit(status)?,
            (End::Stopped, None) => {}
        }
        let Some(reader) = self.reader else { return Ok(Observed::default()) };
        let mut figures = reader.finish(&self.window, elapsed)?;
        for reading in &mut figures.readings {
            (reading.name, reading.line) = (redacted(self.recipe, &reading.name), redacted(self.recipe, &reading.line));
        }
        let startup = self.window.first_status().unwrap_or_default();
        Ok(Observed { figures, seen: self.checks.finish()?, startup, pace: self.pace, gpu: None })
    }

    fn judge_exit(&self, status: std::process::ExitStatus) -> Result<(), Fault> {
        let how = process::describe(status);
        let Some(reader) = &self.reader else {
            return if status.success() { Ok(()) } else { Err(Fault::wrong(format!("its verify command {how}"))) };
        };
        let expected = status.code().is_some_and(|code| self.recipe.exit_codes.contains(&code));
        let problem = match &self.recipe.ends {
            Ends::Window => format!("{how} before its window closed"),
            Ends::After(pattern) if !self.saw_the_end => format!("{how} before it printed `{}`", pattern.as_str()),
            _ if expected => return Ok(()),
            _ if status.code().is_some() && self.window.first_status().is_some() => {
                format!("{how}; if that is its normal end, list the code in exit_codes")
            }
            _ => how,
        };
        Err(Fault::failed(reader.explain_exit().map_or(problem.clone(), |cause| format!("{problem}: {cause}"))))
    }
}

impl Watcher for Observer<'_> {
    fn line(&mut self, at: Duration, line: &str) {
        if self.fault.is_some() {
            return;
        }
        let mut outcome = self.checks.line(line);
        if self.stopping {
            self.fault = outcome.err().filter(|fault| fault.kind == FaultKind::Wrong);
            return;
        }
        let mut kept = if self.last_lines.len() == LAST_LINES {
            self.last_lines.pop_front().unwrap_or_default()
        } else {
            String::new()
        };
        line.clone_into(&mut kept);
        self.last_lines.push_back(kept);
        if let (Ok(()), Some(reader)) = (&outcome, &mut self.reader) {
            outcome = reader.line(at, line, &mut self.window);
        }
        self.fault = outcome.err();
        self.saw_the_end |= self.is_last_line(line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        self.fault.is_some()
            || self.is_over(now).unwrap_or_else(|fault| {
                self.fault = Some(fault);
                true
            })
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.is_last_line(prompt)
    }

    fn may_doze(&self, now: Duration) -> bool {
        // A counter's trend is taken from the time of every reading.
        self.window.is_far_from_an_edge(now) && self.recipe.metrics.iter().all(|metric| metric.kind != Kind::Counter)
    }

    fn stopping(&mut self) {
        self.stopping = true;
    }
}
