//! Evaluates one launch from its output. It applies the recipe's checks and the timeouts, decides
//! when the program has run for long enough, and finally produces either the measured values or an
//! error. It starts no process itself, so it can also be fed recorded output.

use super::lines::OVERLONG;
use super::process_end::{End, describe};
use super::watcher::Watcher;
use crate::readers::{
    Checks, Fault, FaultKind, Figures, KernelReader, Pace, Reader, ReaderKind, Redactor,
    SHORTEST_PROBE, Seen, Setup, Timing, Window,
};
use crate::recipe::{Ends, MetricRule, Recipe};
use bench_core::model::{GpuReadings, Purpose, Timeouts, Usage};
use bench_core::text::{self, LastLines};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

/// How many of the program's last lines are quoted in an error.
const LAST_LINES: usize = 8;

/// Everything that is known about a launch that succeeded.
#[derive(Debug, Clone, Default)]
pub struct Observed {
    pub figures: Figures,
    /// What the recipe's checks found in the output, such as device names and answers to compare.
    pub seen: Seen,
    pub startup: Duration,
    /// The warm-up and window that the program needs, if this launch was used to calibrate them.
    pub pace: Option<Pace>,
    pub gpu: Option<GpuReadings>,
    pub usage: Usage,
    /// The time from the program's start until it loaded the GPU driver, if the probe saw that.
    pub before_the_gpu: Option<Duration>,
    /// How long the probe kept the program paused. `None` if it was not paused, or if it printed a
    /// reading before the pause.
    pub held_for: Option<Duration>,
    /// Whether the program initialised the GPU at the same time as the other sides' programs, which
    /// its recipe may not expect.
    pub had_company: bool,
}

/// Consumes the output of one launch, decides when to stop the program, and turns what it printed
/// into a `LaunchResult` or a `LaunchError`.
pub struct Observer<'r> {
    recipe: &'r Recipe,
    /// Extracts readings from the output. It is absent for a `verify` command, which only has to
    /// succeed.
    reader: Option<Box<dyn Reader + 'r>>,
    checks: Checks<'r>,
    redactor: Redactor<'r>,
    window: Window,
    timeouts: Timeouts,
    last_lines: LastLines,
    /// The first error that was found. It ends the launch.
    fault: Option<Fault>,
    saw_the_end: bool,
    /// Whether the program is being stopped. From then on its lines are checked but not measured.
    stopping: bool,
    /// When next to test whether the speed has settled, counted from the first reading.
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

    /// Returns the files that results will be read from when the launch has ended.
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

    /// Passes a message from the probe to the reader. `process` numbers the process that sent it,
    /// and `began` is when the launch began.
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

    /// Returns whether a launch that calibrates the warm-up can end, because its speed has settled
    /// or its time is up. It returns false for any other launch.
    fn probe_is_over(&mut self, now: Duration) -> Result<bool, Fault> {
        let (Timing::Probe { limit }, Some(first)) =
            (self.window.timing, self.window.first_status())
        else {
            return Ok(false);
        };
        let observed_for = now.saturating_sub(first);
        if observed_for < self.next_look {
            return Ok(false);
        }
        self.next_look = observed_for
            .mul_f64(1.2)
            .min(observed_for + Duration::from_secs(2));
        let Some(traces) = self.reader.as_ref().and_then(|reader| reader.traces()) else {
            // A metric has no readings yet. If it still has none at the end, `finish` reports that.
            return Ok(observed_for >= limit);
        };
        self.pace = Pace::find(&traces);
        if let Some(pace) = self.pace {
            return Ok(pace.settled || observed_for >= limit);
        }
        if observed_for
            >= limit
                .max(Duration::from_secs(30))
                .min(self.timeouts.startup)
        {
            return Err(Fault::failed(format!(
                "stalled: too few usable readings in {}; if it reports that rarely, raise --max-time",
                text::duration(observed_for)
            )));
        }
        Ok(false)
    }

    /// Returns the launch's result once the program has ended. An error quotes the program's last
    /// lines unless it already quotes others, and always has its secrets redacted.
    pub fn finish(mut self, end: End, elapsed: Duration) -> Result<Observed, Fault> {
        let last_lines = std::mem::replace(&mut self.last_lines, LastLines::keeping(0));
        let redactor = self.redactor.clone();
        self.judge(end, elapsed).map_err(|mut error| {
            if error.quoted.is_empty() {
                error.quoted = last_lines.lines().map(String::from).collect();
                error.message += if error.quoted.is_empty() {
                    "\nit printed nothing"
                } else {
                    "\nits last output:"
                };
            }
            redactor.fault(error)
        })
    }

    fn judge(mut self, end: End, elapsed: Duration) -> Result<Observed, Fault> {
        match (end, self.fault.take()) {
            (End::Interrupted(_), _) => return Err(Fault::interrupted()),
            (_, Some(error)) => return Err(error),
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

    /// Checks that a program which exited by itself did so when and how the recipe expects.
    fn judge_exit(&self, status: ExitStatus) -> Result<(), Fault> {
        let how = describe(status);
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
        let mut outcome = if line == OVERLONG {
            self.checks.unread_line()
        } else {
            self.checks.line(line)
        };
        if self.stopping {
            self.fault = outcome.err().filter(|error| error.kind == FaultKind::Wrong);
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
        self.is_over(now).unwrap_or_else(|error| {
            self.fault = Some(error);
            true
        })
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.is_last_line(prompt)
    }

    fn may_doze(&self, now: Duration) -> bool {
        // A counter's trend is computed from the time of every reading, so its lines must be read
        // promptly.
        self.window.is_far_from_an_edge(now)
            && !self.recipe.metrics.iter().any(MetricRule::is_counter)
    }

    fn stopping(&mut self) {
        self.stopping = true;
    }
}
