//! Follows one launch: when to stop it, and whether it gave figures or a fault.

use super::process::{self, End, Watcher};
use crate::model::{GpuReadings, Purpose, Timeouts, Usage};
use crate::readers::{
    Checks, Fault, FaultKind, Figures, KernelReader, Pace, Reader, ReaderKind, Redactor,
    SHORTEST_PROBE, Seen, Setup, Timing, Window,
};
use crate::recipe::{Ends, MetricRule, Recipe};
use crate::text::{self, LastLines};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

const LAST_LINES: usize = 8;

/// All that is known of a launch that went well.
#[derive(Debug, Clone, Default)]
pub struct Observed {
    pub figures: Figures,
    pub seen: Seen,
    pub startup: Duration,
    pub pace: Option<Pace>,
    pub gpu: Option<GpuReadings>,
    pub usage: Usage,
    /// From its start until it reached the driver, where the probe saw that.
    pub before_the_gpu: Option<Duration>,
    /// Where it was held, and before its first reading.
    pub held_for: Option<Duration>,
    /// It started beside the other sides, which its recipe may not expect.
    pub had_company: bool,
}

pub struct Observer<'r> {
    recipe: &'r Recipe,
    /// Absent for a `verify` command, which only has to succeed.
    reader: Option<Box<dyn Reader + 'r>>,
    checks: Checks<'r>,
    redactor: Redactor<'r>,
    window: Window,
    timeouts: Timeouts,
    last_lines: LastLines,
    fault: Option<Fault>,
    saw_the_end: bool,
    stopping: bool,
    next_look: Duration,
    pace: Option<Pace>,
}

impl<'r> Observer<'r> {
    pub fn new(
        kind: &dyn ReaderKind,
        setup: Setup<'r>,
        timing: Timing,
        timeouts: Timeouts,
    ) -> Observer<'r> {
        let redactor = Redactor::new(setup.recipe, setup.values);
        let reader: Option<Box<dyn Reader>> = match setup.purpose {
            Purpose::Verify => None,
            Purpose::Trace => Some(Box::new(KernelReader::beside(kind.reader(setup)))),
            _ if setup.recipe.times_kernels() => {
                Some(Box::new(KernelReader::of(&setup.recipe.metrics)))
            }
            Purpose::Prime | Purpose::Measure => Some(kind.reader(setup)),
        };
        Observer {
            recipe: setup.recipe,
            reader,
            checks: Checks::new(&setup.recipe.checks, redactor.clone()),
            redactor,
            window: Window::new(timing),
            timeouts,
            last_lines: LastLines::keeping(LAST_LINES),
            fault: None,
            saw_the_end: false,
            stopping: false,
            next_look: SHORTEST_PROBE,
            pace: None,
        }
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Those that will be read when the launch has ended.
    pub fn result_files(&self) -> Vec<&'r str> {
        if self.reader.is_none() {
            return Vec::new();
        }
        self.recipe
            .metrics
            .iter()
            .filter_map(MetricRule::result_file)
            .collect()
    }

    /// A line from the probe in one `process` of a launch that `began` then.
    pub fn probe_line(&mut self, began: SystemTime, process: usize, line: &str) {
        if let (None, Some(reader)) = (&self.fault, &mut self.reader) {
            self.fault = reader
                .probe_line(began, process, line, &mut self.window)
                .err();
        }
    }

    fn is_last_line(&self, line: &str) -> bool {
        match &self.recipe.run.ends {
            Ends::After(pattern) => self.reader.is_some() && pattern.is_match(line),
            Ends::Exit | Ends::Window => false,
        }
    }

    fn check_timeouts(&self, now: Duration) -> Result<(), Fault> {
        let awaits_reading = self.window.first_status().is_none();
        if awaits_reading && now > self.timeouts.startup {
            let waited = text::duration(self.timeouts.startup);
            if self.recipe.times_kernels() && self.recipe.runs_until_stopped() {
                let cause = self
                    .reader
                    .as_ref()
                    .and_then(|reader| reader.explain_exit())
                    .unwrap_or_default();
                return Err(Fault::failed(format!(
                    "gave no kernel's time within {waited} (--startup-timeout): {cause}"
                )));
            }
            if self.reader.is_none() || !self.recipe.metrics[0].reads_the_output() {
                return Err(Fault::failed(format!(
                    "did not end within {waited} (--startup-timeout)"
                )));
            }
            return Err(Fault::failed(format!(
                "printed no speed within {waited} (--startup-timeout). If it buffers its output, \
                 set terminal = true; `bench try` shows what the recipe reads"
            )));
        }
        let is_bounded = self.window.closes().is_none() || self.timeouts.launch_bounds_a_window;
        if is_bounded && now > self.timeouts.launch {
            let advice = if self.recipe.runs_until_stopped() || awaits_reading {
                "raise it, if it needs longer"
            } else {
                "if it runs until stopped, set ends = \"window\""
            };
            let limit = text::duration(self.timeouts.launch);
            return Err(Fault::failed(format!(
                "did not end within {limit} (--launch-timeout); {advice}"
            )));
        }
        Ok(())
    }

    fn is_over(&mut self, now: Duration) -> Result<bool, Fault> {
        self.check_timeouts(now)?;
        Ok(self.saw_the_end || self.window.is_over(now)? || self.probe_is_over(now)?)
    }

    fn probe_is_over(&mut self, now: Duration) -> Result<bool, Fault> {
        let (Timing::Probe { limit }, Some(first)) =
            (self.window.timing, self.window.first_status())
        else {
            return Ok(false);
        };
        let probed = now.saturating_sub(first);
        if probed < self.next_look {
            return Ok(false);
        }
        self.next_look = probed.mul_f64(1.2).min(probed + Duration::from_secs(2));
        let Some(traces) = self.reader.as_ref().and_then(|reader| reader.traces()) else {
            // A metric is missing, which finishing will say.
            return Ok(probed >= limit);
        };
        self.pace = Pace::find(&traces);
        if let Some(pace) = self.pace {
            return Ok(pace.settled || probed >= limit);
        }
        if probed
            >= limit
                .max(Duration::from_secs(30))
                .min(self.timeouts.startup)
        {
            return Err(Fault::failed(format!(
                "stalled: too few usable readings in {}; if it reports that rarely, raise --max-time",
                text::duration(probed)
            )));
        }
        Ok(false)
    }

    /// No fault leaves here without passing through the redactor.
    pub fn finish(mut self, end: End, elapsed: Duration) -> Result<Observed, Fault> {
        let last_lines = std::mem::replace(&mut self.last_lines, LastLines::keeping(0));
        let redactor = self.redactor.clone();
        self.judge(end, elapsed).map_err(|mut fault| {
            if fault.quoted.is_empty() {
                fault.quoted = last_lines.lines().map(String::from).collect();
                fault.message += if fault.quoted.is_empty() {
                    "\nit printed nothing"
                } else {
                    "\nits last output:"
                };
            }
            redactor.fault(fault)
        })
    }

    fn judge(mut self, end: End, elapsed: Duration) -> Result<Observed, Fault> {
        match (end, self.fault.take()) {
            (End::Interrupted(_), _) => return Err(Fault::interrupted()),
            (_, Some(fault)) => return Err(fault),
            (End::Exited(status), None) => self.judge_exit(status)?,
            (End::Stopped, None) => {}
        }
        let Some(reader) = self.reader else {
            return Ok(Observed::default());
        };
        Ok(Observed {
            figures: reader.finish(&self.window, elapsed)?,
            seen: self.checks.finish()?,
            startup: self.window.first_status().unwrap_or_default(),
            pace: self.pace,
            ..Observed::default()
        })
    }

    fn judge_exit(&self, status: ExitStatus) -> Result<(), Fault> {
        let how = process::describe(status);
        let Some(reader) = &self.reader else {
            if status.success() {
                return Ok(());
            }
            return Err(Fault::wrong(format!("its verify command {how}")));
        };
        let run = &self.recipe.run;
        let is_normal = status
            .code()
            .is_some_and(|code| run.exit_codes.contains(&code));
        let mut problem = match &run.ends {
            Ends::Window => format!("{how} before its window closed"),
            Ends::After(pattern) if !self.saw_the_end => {
                format!("{how} before it printed `{}`", pattern.as_str())
            }
            _ if is_normal => return Ok(()),
            _ if status.code().is_some() && self.window.first_status().is_some() => {
                format!("{how}; if that is its normal end, list the code in exit_codes")
            }
            _ => how,
        };
        if let Some(cause) = reader.explain_exit() {
            problem = format!("{problem}: {cause}");
        }
        Err(Fault::failed(problem))
    }
}

impl Watcher for Observer<'_> {
    fn line(&mut self, at: Duration, line: &str) {
        if self.fault.is_some() {
            return;
        }
        let mut outcome = if line == process::OVERLONG {
            self.checks.unread_line()
        } else {
            self.checks.line(line)
        };
        if self.stopping {
            self.fault = outcome.err().filter(|fault| fault.kind == FaultKind::Wrong);
            return;
        }
        self.last_lines.push(line);
        if let (Ok(()), Some(reader)) = (&outcome, &mut self.reader) {
            outcome = reader.line(at, line, &mut self.window);
        }
        self.fault = outcome.err();
        self.saw_the_end |= self.is_last_line(line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        if self.fault.is_some() {
            return true;
        }
        self.is_over(now).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            true
        })
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.is_last_line(prompt)
    }

    fn may_doze(&self, now: Duration) -> bool {
        // A counter's trend is taken from the time of every reading.
        self.window.is_far_from_an_edge(now)
            && !self.recipe.metrics.iter().any(MetricRule::is_counter)
    }

    fn stopping(&mut self) {
        self.stopping = true;
    }
}
