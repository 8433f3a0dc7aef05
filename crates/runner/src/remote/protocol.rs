//! Defines how the host talks to the runner on another machine. The host passes arguments and
//! environment variables, and the runner answers through its log. Images that are already published
//! keep using this protocol, so it must stay compatible.

use bench_core::exit;
use bench_core::model::{Plan, Record, RecordStatus, RunSpec, Secret, SideOrder, UserText};
use bench_core::store::{self, import, packed, result_line, steps};
use bench_core::text::{self, LastLines};
use bench_core::words::options::{self, RunOption};

/// The environment variable that tells the runner that it is in an image or a remote job. The image
/// or the bootstrap script sets it.
pub const IN_IMAGE_VARIABLE: &str = "BENCH_IN_IMAGE";
/// The environment variable with the Unix time at which a rented instance destroys itself. The time
/// is absolute so that a restart does not reset it.
pub const DEADLINE_VARIABLE: &str = "BENCH_DEADLINE";
/// The environment variable with the Unix time by which an adaptive run must report, to keep a
/// rental within its budget.
pub const FINISH_BY_VARIABLE: &str = "BENCH_FINISH_BY";

/// Starts the last line of a log that has no result line, so that the host can stop waiting.
const FAILURE_MARK: &str = "BENCH_FAILED";
const NO_GPU_FIELD: &str = "cause=no-gpu";
/// Starts each of the runner's progress lines.
const STATUS_PREFIX: &str = "bench: ";
/// The number of lines that a platform can be expected to keep from the end of a log.
const LOG_LINES_KEPT: usize = 1000;
const LINES_PER_VERDICT: usize = 8;

/// The arguments and environment variables with which to start the runner in an image. Any of them
/// may contain a secret.
#[derive(Debug, Default)]
pub struct RunnerInvocation {
    arguments: Vec<Secret>,
    variables: Vec<(&'static str, Secret)>,
}

impl RunnerInvocation {
    /// Encodes `spec` for an image's runner. `spec_format` is the newest spec format that the
    /// runner reads, according to the image's label. An image without that label gets command-line
    /// options.
    pub fn for_spec(spec: &RunSpec, spec_format: Option<u32>) -> RunnerInvocation {
        if spec_format.is_none() {
            // A runner this old knows none of the newer options. It always alternates the sides,
            // and the host applies `allow_missing` itself when the record arrives.
            return RunnerInvocation::as_options(&RunSpec {
                allow_missing: Vec::new(),
                order: spec.order.filter(|order| *order != SideOrder::Alternate),
                ..spec.clone()
            });
        }
        RunnerInvocation {
            arguments: vec![Secret::new("--spec"), store::spec::encode(spec)],
            variables: Vec::new(),
        }
    }

    /// Encodes `spec` as command-line options. A platform may split an argument at its spaces, so
    /// values that are empty or contain whitespace go in environment variables instead.
    fn as_options(spec: &RunSpec) -> RunnerInvocation {
        let may_split = |value: &UserText| {
            value.expose().is_empty() || value.expose().contains(char::is_whitespace)
        };
        // A `--sweep` flag would override `BENCH_SWEEP`, so if one sweep needs the variable, all of
        // them must use it.
        let sweeps_need_variable = spec.sweep.iter().any(|axis| may_split(&axis.assignment()));
        let mut invocation = RunnerInvocation::default();
        let mut sets = Vec::new();
        let mut sweeps = Vec::new();
        for option in options::of_spec(spec) {
            match option {
                RunOption::Set { name, value } if may_split(&value) => {
                    sets.push(format!("{name}={}", value.expose()))
                }
                RunOption::Sweep(axis) if sweeps_need_variable => {
                    sweeps.push(axis.expose().to_owned())
                }
                option => invocation.arguments.extend(
                    option
                        .arguments()
                        .iter()
                        .map(|word| Secret::new(word.expose())),
                ),
            }
        }
        for (name, values) in [("BENCH_SET", sets), ("BENCH_SWEEP", sweeps)] {
            if !values.is_empty() {
                invocation
                    .variables
                    .push((name, Secret::new(text::shell_words(values))));
            }
        }
        invocation
    }

    pub fn exposed_arguments(&self) -> Vec<String> {
        self.arguments
            .iter()
            .map(|word| word.expose().to_owned())
            .collect()
    }

    pub fn exposed_variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.variables
            .iter()
            .map(|(name, value)| (*name, value.expose()))
    }
}

/// The failure that the runner reports in its last log line when it has no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunnerFailure {
    pub exit_code: u8,
    /// The runner found no usable GPU, so a retry on another machine may succeed.
    pub lacks_a_gpu: bool,
}

impl RunnerFailure {
    pub fn line(self) -> String {
        let cause = if self.lacks_a_gpu { NO_GPU_FIELD } else { "" };
        format!("{FAILURE_MARK} exit={} {cause}", self.exit_code)
            .trim_end()
            .to_owned()
    }

    fn parse(line: &str) -> Option<RunnerFailure> {
        let fields = line.strip_prefix(FAILURE_MARK)?;
        let exit_code = if fields.contains("exit=2") {
            exit::REFUSED
        } else {
            exit::NO_RESULT
        };
        Some(RunnerFailure {
            exit_code,
            lacks_a_gpu: fields.contains(NO_GPU_FIELD),
        })
    }
}

/// The state of a remote run, as far as its log shows.
#[derive(Debug)]
pub enum LogState {
    Running,
    Ended(Box<Record>),
    Failed(RunnerFailure),
}

/// Works out the state of a run from its log. After a restart the log may hold several runs, and
/// the first one that is not partial is used.
pub fn parse_log(log: &str) -> LogState {
    let failure = log.lines().rev().find_map(RunnerFailure::parse);
    if failure.is_none()
        && !log
            .lines()
            .any(|line| line.starts_with(result_line::MARKER))
    {
        return LogState::Running;
    }
    let mut records = import::from_log(log).records.into_iter();
    match (
        records.find(|record| record.status() != RecordStatus::Partial),
        failure,
    ) {
        (Some(record), _) => LogState::Ended(record.into()),
        (None, Some(failure)) => LogState::Failed(failure),
        (None, None) => LogState::Running,
    }
}

/// Whether the log contains a packed record that can be read in full. A result line is not enough
/// to show that the log is complete, because more result lines may follow it.
pub fn has_complete_record(log: &str) -> bool {
    log.contains(packed::MARKER) && import::from_log(log).problems.is_empty()
}

/// Appends advice to a launch's failure message if it suggests that the program was built for a
/// different machine, as a missing library or an illegal instruction does.
pub fn append_portability_advice(failure: &mut String) {
    let signs = bench_core::regex!(
        r"error while loading shared|version `\w+_[\d.]+' not found|Exec format|SIGILL|Illegal instruction|No module named|No such file|not found"
    );
    if signs.is_match(failure) {
        failure.push_str(
"\nThe bundle was built on another machine, and may need what the one that ran it lacks. Install that there, choose a --pod-image that has it, point to it with \
 --env PATH=… or --env LD_LIBRARY_PATH=…, link statically and without -march=native, or run an image.",
);
    }
}

/// Recovers the last record, which may be partial, from the log of a run that will print no more.
pub fn salvage_record(log: &str) -> Option<Record> {
    import::from_log(log).records.pop()
}

/// Returns the runner's latest progress line without its prefix. `None` means that the runner has
/// not started.
pub fn latest_status(log: &str) -> Option<&str> {
    log.lines()
        .rev()
        .find_map(|line| line.strip_prefix(STATUS_PREFIX))
}

/// Whether `line` is machine-readable output, which ends the header. From that line on, the
/// runner's standard output is meant for the host and is not shown to the user.
pub fn ends_the_header(line: &str) -> bool {
    [steps::MARKER, packed::MARKER, FAILURE_MARK]
        .iter()
        .any(|mark| line.starts_with(mark))
}

/// Whether `line` is the runner's "record saved" message. The file that it names is on the remote
/// machine and will be deleted, so the line is not shown.
pub fn is_record_path_line(line: &str) -> bool {
    line.strip_prefix(STATUS_PREFIX)
        .is_some_and(|status| status.starts_with("record saved"))
}

/// Returns the part of the log between the header and the result block. The host shows those two
/// parts itself.
pub fn without_header_and_result(log: &str) -> &str {
    let rest = &log[log.find(steps::MARKER).unwrap_or(0)..];
    &rest[..rest.find(packed::MARKER).unwrap_or(rest.len())]
}

/// Returns the log's last human-readable lines, quoted for appending to an error message.
pub fn quoted_tail(log: &str) -> String {
    let mut last = LastLines::keeping(12);
    log.lines()
        .filter(|line| !line.starts_with("BENCH_") && !is_record_path_line(line))
        .for_each(|line| last.push(line));
    last.quoted()
}

/// Warns if the record and results would not fit in a log of which only the end is kept.
/// `record_lines` is the expected or actual number of lines in the packed record.
pub fn warn_if_too_long(plan: &Plan, metrics: usize, record_lines: usize) {
    let verdicts = plan.candidates().count() * metrics;
    let lines = record_lines + verdicts * (LINES_PER_VERDICT + plan.cells.len()) + plan.cells.len();
    if lines > LOG_LINES_KEPT {
        tracing::warn!(
            "the record and result take about {lines} lines, too large for a log that keeps only \
             its last 1,000; split the run, or keep the record with --json"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bench_core::model::{Schedule, VariableAxis, Vars};

    #[test]
    fn an_image_without_a_spec_label_gets_command_line_options() {
        let spec = RunSpec {
            vars: Vars::from_user_input([
                ("mode", "exact"),
                ("n", "1"),
                ("extra-args", "-a 'b c'"),
            ]),
            sweep: vec![VariableAxis::new("batch", ["1M", "4M"])],
            schedule: Schedule::Fixed { repeats: 3 },
            pin: Some(false),
            ..RunSpec::default()
        };
        let invocation = RunnerInvocation::for_spec(&spec, None);
        assert_eq!(
            invocation.exposed_arguments().join(" "),
            "--repeats 3 --sweep batch=1M,4M --mode exact --set n=1 --no-pin"
        );
        assert_eq!(
            Vec::from_iter(invocation.exposed_variables()),
            [("BENCH_SET", r"'extra-args=-a '\''b c'\'''")]
        );
        assert_eq!(
            RunnerInvocation::for_spec(&spec, Some(1)).exposed_arguments()[0],
            "--spec"
        );
    }

    #[test]
    fn a_failure_line_round_trips() {
        for (exit_code, lacks_a_gpu) in [(1, true), (1, false), (2, false)] {
            let failure = RunnerFailure {
                exit_code,
                lacks_a_gpu,
            };
            assert!(
                matches!(parse_log(&format!("x\n{}\n", failure.line())), LogState::Failed(parsed) if parsed == failure)
            );
        }
        assert!(matches!(
            parse_log("bench: run 1, revision A"),
            LogState::Running
        ));
    }
}
