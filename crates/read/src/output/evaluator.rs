//! Evaluates one launch from its output. It applies the recipe's checks and the timeouts, decides
//! when the program has run for long enough, and finally produces either the measured values or an
//! error. It starts no process itself, so it can also be fed recorded output.

use super::lines::OVERLONG_PLACEHOLDER;
use super::output_handler::OutputHandler;
use super::process_end::{ProcessEnd, describe_exit};
use crate::printed::PrintedOutput;
use crate::readers::{
    GpuTrace, KernelReader, LaunchValues, MIN_CALIBRATION_TIME, MeasurementWindow, OutputChecker,
    OutputToCompare, Reader, ReaderKind, ReaderSetup, Redactor, WarmupEstimate, WindowMode,
};
use crate::recipe::{EndCondition, GpuApi, MetricRule, Recipe};
use bench_core::model::{
    GpuReadings, LaunchAdvice, LaunchError, LaunchErrorKind, LaunchPurpose, LaunchTimeouts,
    ResourceUsage,
};
use bench_core::text::{self, LastLines};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// How many of the program's last lines are quoted in an error.
const QUOTED_LINE_COUNT: usize = 8;

/// Everything that is known about a launch that succeeded.
#[derive(Debug, Clone, Default)]
pub struct LaunchResult {
    pub values: LaunchValues,
    /// What the recipe's checks found in the output, such as device names and answers to compare.
    pub output_to_compare: OutputToCompare,
    /// A folder with the files that the recipe's `outputs` names, each under its number in that list.
    pub outputs: Option<Arc<TempDir>>,
    /// What a measured launch printed, for the checks that need no recipe.
    pub printed: PrintedOutput,
    /// All that a priming launch had the GPU do, if it was traced.
    pub gpu_trace: GpuTrace,
    /// How long the launch ran, not counting a pause before its turn.
    pub duration: Duration,
    pub time_to_first_reading: Duration,
    /// The warm-up and window that the program needs, if this launch was used to calibrate them.
    pub calibration: Option<WarmupEstimate>,
    pub gpu: Option<GpuReadings>,
    pub usage: ResourceUsage,
    /// The time from the program's start until it loaded the GPU driver, if the probe saw that.
    pub time_to_gpu_driver: Option<Duration>,
    /// The API through which the program loaded the probe, if it did.
    pub gpu_api: Option<GpuApi>,
    /// How many CPUs the program kept busy on average. For a priming launch that loaded the probe,
    /// this counts from then.
    pub busy_cpus: f64,
    /// How long the probe kept the program paused. `None` if it was not paused, or if it printed a
    /// reading before the pause.
    pub paused_for: Option<Duration>,
    /// Whether the program initialised the GPU at the same time as the other sides' programs, which
    /// its recipe may not expect.
    pub started_concurrently: bool,
}

/// Consumes the output of one launch, decides when to stop the program, and turns what it printed
/// into a `LaunchResult` or a `LaunchError`.
pub struct LaunchEvaluator<'r> {
    recipe: &'r Recipe,
    /// Extracts readings from the output. It is absent for a `verify` command, which only has to
    /// succeed.
    reader: Option<Box<dyn Reader + 'r>>,
    checker: OutputChecker<'r>,
    redactor: Redactor<'r>,
    window: MeasurementWindow,
    timeouts: LaunchTimeouts,
    last_lines: LastLines,
    printed: Option<PrintedOutput>,
    /// Collects a priming launch's GPU work, or holds what went wrong with that. Such an error
    /// does not fail the launch.
    work_reader: Option<Result<KernelReader<'r>, LaunchError>>,
    /// The first error that was found. It ends the launch.
    error: Option<LaunchError>,
    saw_end_pattern: bool,
    /// Whether the program is being stopped. From then on its lines are checked but not measured.
    is_stopping: bool,
    /// When next to test whether the speed has settled, counted from the first reading.
    next_calibration_check: Duration,
    calibration: Option<WarmupEstimate>,
}

impl<'r> LaunchEvaluator<'r> {
    pub fn new(
        reader_kind: &dyn ReaderKind,
        setup: ReaderSetup<'r>,
        window_mode: WindowMode,
        timeouts: LaunchTimeouts,
    ) -> LaunchEvaluator<'r> {
        let redactor = Redactor::new(setup.recipe, setup.vars);
        let reader: Option<Box<dyn Reader>> = match setup.purpose {
            LaunchPurpose::Verify => None,
            LaunchPurpose::Profile if setup.recipe.times_kernels() => None,
            LaunchPurpose::Trace => {
                Some(Box::new(KernelReader::wrapping(reader_kind.reader(setup))))
            }
            _ if setup.recipe.times_kernels() => {
                Some(Box::new(KernelReader::for_metrics(&setup.recipe.metrics)))
            }
            LaunchPurpose::Prime | LaunchPurpose::Measure | LaunchPurpose::Profile => {
                Some(reader_kind.reader(setup))
            }
        };
        LaunchEvaluator {
            recipe: setup.recipe,
            reader,
            checker: OutputChecker::new(&setup.recipe.checks, redactor.clone()),
            redactor,
            window: MeasurementWindow::new(window_mode),
            timeouts,
            last_lines: LastLines::keeping(QUOTED_LINE_COUNT),
            printed: (setup.purpose == LaunchPurpose::Measure).then(PrintedOutput::default),
            work_reader: None,
            error: None,
            saw_end_pattern: false,
            is_stopping: false,
            next_calibration_check: MIN_CALIBRATION_TIME,
            calibration: None,
        }
    }

    /// Has the result hold all the GPU work that the probe reports.
    pub fn collect_gpu_work(&mut self) {
        self.work_reader = Some(Ok(KernelReader::default()));
    }

    pub fn window(&self) -> &MeasurementWindow {
        &self.window
    }

    /// Returns the files that results will be read from when the launch has ended.
    pub fn result_files(&self) -> Vec<&'r str> {
        if self.reader.is_none() {
            return Vec::new();
        }
        let outputs = self.recipe.checks.outputs.iter().map(|it| it.file.as_str());
        let results = self
            .recipe
            .metrics
            .iter()
            .filter_map(MetricRule::result_file);
        results.chain(outputs).collect()
    }

    /// Passes a message from the probe to the reader. `process` numbers the process that sent it,
    /// and `began` is when the launch began.
    pub fn on_probe_line(&mut self, began: SystemTime, process: usize, line: &str) {
        if let Some(Ok(reader)) = &mut self.work_reader {
            let whole_launch = &mut MeasurementWindow::new(WindowMode::WholeLaunch);
            if let Err(error) = reader.read_probe_line(began, process, line, whole_launch) {
                self.work_reader = Some(Err(error));
            }
        }
        if let (None, Some(reader)) = (&self.error, &mut self.reader) {
            self.error = reader
                .read_probe_line(began, process, line, &mut self.window)
                .err();
        }
    }

    fn matches_end_pattern(&self, line: &str) -> bool {
        match &self.recipe.run.ends {
            EndCondition::After(pattern) => self.reader.is_some() && pattern.is_match(line),
            EndCondition::Exit | EndCondition::Window => false,
        }
    }

    fn check_timeouts(&self, now: Duration) -> Result<(), LaunchError> {
        let awaits_reading = self.window.first_status().is_none();
        if awaits_reading && now > self.timeouts.startup {
            let waited = text::duration(self.timeouts.startup);
            if self.recipe.times_kernels() && self.recipe.runs_until_stopped() {
                let cause = self
                    .reader
                    .as_ref()
                    .and_then(|reader| reader.explain_exit())
                    .unwrap_or_default();
                return Err(LaunchError::failed(format!(
                    "gave no kernel's time within {waited} (--startup-timeout): {cause}"
                )));
            }
            if self.reader.is_none() || !self.recipe.metrics[0].reads_output() {
                return Err(LaunchError::failed(format!(
                    "did not end within {waited} (--startup-timeout)"
                )));
            }
            return Err(LaunchError::failed(format!(
                "printed no speed within {waited} (--startup-timeout). If it buffers its output, \
                 set terminal = true"
            ))
            .advising(LaunchAdvice::TryRecipe));
        }
        let launch_timeout_applies =
            self.window.closes_at().is_none() || self.timeouts.launch_limit_covers_windowed;
        if launch_timeout_applies && now > self.timeouts.launch {
            let advice = if self.recipe.runs_until_stopped() || awaits_reading {
                "raise it, if it needs longer"
            } else {
                "if it runs until stopped, set ends = \"window\""
            };
            let limit = text::duration(self.timeouts.launch);
            return Err(LaunchError::failed(format!(
                "did not end within {limit} (--launch-timeout); {advice}"
            )));
        }
        Ok(())
    }

    fn is_over(&mut self, now: Duration) -> Result<bool, LaunchError> {
        self.check_timeouts(now)?;
        Ok(self.saw_end_pattern || self.window.is_over(now)? || self.calibration_is_over(now)?)
    }

    /// Returns whether a launch that calibrates the warm-up can end, because its speed has settled
    /// or its time is up. It returns false for any other launch.
    fn calibration_is_over(&mut self, now: Duration) -> Result<bool, LaunchError> {
        let (WindowMode::Calibration { limit }, Some(first_status)) =
            (self.window.mode, self.window.first_status())
        else {
            return Ok(false);
        };
        let observed_for = now.saturating_sub(first_status);
        if observed_for < self.next_calibration_check {
            return Ok(false);
        }
        self.next_calibration_check = observed_for
            .mul_f64(1.2)
            .min(observed_for + Duration::from_secs(2));
        let Some(series) = self.reader.as_ref().and_then(|reader| reader.time_series()) else {
            // A metric has no readings yet. If it still has none at the end, `finish` reports that.
            return Ok(observed_for >= limit);
        };
        self.calibration = WarmupEstimate::from_series(&series, now);
        if let Some(estimate) = self.calibration {
            return Ok(estimate.settled || observed_for >= limit);
        }
        if observed_for
            >= limit
                .max(Duration::from_secs(30))
                .min(self.timeouts.startup)
        {
            return Err(LaunchError::failed(format!(
                "stalled: too few usable readings in {}; if it reports that rarely, raise --max-time",
                text::duration(observed_for)
            )));
        }
        Ok(false)
    }

    /// Returns the launch's result once the program has ended. An error quotes the program's last
    /// lines unless it already quotes others, and always has its secrets redacted.
    pub fn finish(
        mut self,
        end: ProcessEnd,
        elapsed: Duration,
    ) -> Result<LaunchResult, LaunchError> {
        let last_lines = std::mem::replace(&mut self.last_lines, LastLines::keeping(0));
        let redactor = self.redactor.clone();
        self.into_result(end, elapsed, &last_lines)
            .map_err(|mut error| {
                if error.quoted.is_empty() {
                    error.quoted = last_lines.lines().map(String::from).collect();
                    error.quotes_last_lines = true;
                }
                if let ProcessEnd::Exited(status) = end {
                    error.signal = status.signal();
                }
                redactor.redact_error(error)
            })
    }

    fn into_result(
        mut self,
        end: ProcessEnd,
        elapsed: Duration,
        last_lines: &LastLines,
    ) -> Result<LaunchResult, LaunchError> {
        match (end, self.error.take()) {
            (ProcessEnd::Interrupted(_), _) => return Err(LaunchError::interrupted()),
            (_, Some(error)) => return Err(error),
            (ProcessEnd::Exited(status), None) => self.check_exit_status(status, last_lines)?,
            (ProcessEnd::Stopped, None) => {}
        }
        let is_measured = !matches!(self.window.mode, WindowMode::Unmeasured { .. });
        let Some(reader) = self.reader.filter(|_| is_measured) else {
            return Ok(LaunchResult::default());
        };
        Ok(LaunchResult {
            values: reader.finish(&self.window, elapsed)?,
            output_to_compare: self.checker.finish(self.recipe.builtin_reader.is_none())?,
            printed: self.printed.unwrap_or_default(),
            gpu_trace: match self.work_reader {
                None => GpuTrace::None,
                Some(Ok(reader)) => reader.into_trace(),
                Some(Err(error)) => GpuTrace::Failed(error.cause),
            },
            duration: elapsed,
            time_to_first_reading: self.window.first_status().unwrap_or_default(),
            calibration: self.calibration,
            ..LaunchResult::default()
        })
    }

    /// Checks that a program which exited by itself did so when and how the recipe expects.
    fn check_exit_status(
        &self,
        status: ExitStatus,
        last_lines: &LastLines,
    ) -> Result<(), LaunchError> {
        let exit_description = describe_exit(status);
        let Some(reader) = &self.reader else {
            if status.success() {
                return Ok(());
            }
            return Err(LaunchError::wrong_output(format!(
                "its verify command {exit_description}"
            )));
        };
        let run = &self.recipe.run;
        let is_expected_code = status
            .code()
            .is_some_and(|code| run.exit_codes.contains(&code));
        let mut problem = match &run.ends {
            EndCondition::Window => format!("{exit_description} before its window closed"),
            EndCondition::After(pattern) if !self.saw_end_pattern => {
                format!(
                    "{exit_description} before it printed `{}`",
                    pattern.as_str()
                )
            }
            _ if is_expected_code => return Ok(()),
            _ if status.code().is_some() && self.window.first_status().is_some() => {
                format!(
                    "{exit_description}; if that is its normal end, list the code in exit_codes"
                )
            }
            _ => exit_description,
        };
        // What a crashed program says about itself comes before what a reader has missed.
        let names_an_error = bench_core::regex!(r"^(?:\w+\.)*\w*(?:Error|Exception)\b");
        let own_cause = (last_lines
            .lines()
            .filter(|it| names_an_error.is_match(it) && !it.trim_end().ends_with(':'))
            .last())
        .filter(|_| !is_expected_code);
        if let Some(cause) = own_cause
            .map(|it| text::shorten(it, 200))
            .or(reader.explain_exit())
        {
            problem = format!("{problem}: {cause}");
        }
        Err(LaunchError::failed(problem))
    }
}

impl OutputHandler for LaunchEvaluator<'_> {
    fn on_line(&mut self, at: Duration, line: &str) {
        if self.error.is_some() {
            return;
        }
        let mut outcome = if line == OVERLONG_PLACEHOLDER {
            self.checker.check_overlong_line()
        } else {
            self.checker.check_line(line)
        };
        if self.is_stopping {
            self.error = outcome
                .err()
                .filter(|error| error.kind == LaunchErrorKind::WrongOutput);
            return;
        }
        self.last_lines.push(line);
        if let Some(printed) = &mut self.printed {
            printed.push(line);
        }
        if let (Ok(()), Some(reader)) = (&outcome, &mut self.reader) {
            outcome = reader.read_line(at, line, &mut self.window);
        }
        if let Err(error) = outcome {
            self.error = Some(error);
        }
        self.saw_end_pattern |= self.matches_end_pattern(line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        if self.error.is_some() {
            return true;
        }
        self.is_over(now).unwrap_or_else(|error| {
            self.error = Some(error);
            true
        })
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.matches_end_pattern(prompt)
    }

    fn may_delay_reading(&self, now: Duration) -> bool {
        // A counter's trend is computed from the time of every reading, so its lines must be read
        // promptly.
        self.window.is_far_from_an_edge(now)
            && !self.recipe.metrics.iter().any(MetricRule::is_counter)
    }

    fn on_stop(&mut self) {
        self.is_stopping = true;
    }
}
