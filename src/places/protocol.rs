//! What a host and the runner on another machine say to each other. The host sends arguments and
//! variables; the runner answers in its log. Published images keep speaking what is here.

use crate::exit;
use crate::model::{Order, Plan, Record, RunSpec, Secret, Status, UserText};
use crate::store::{self, import, packed, result_line, steps};
use crate::text::{self, LastLines};
use crate::words::options::{self, RunOption};

/// Set by the image.
pub const INSIDE: &str = "BENCH_IN_IMAGE";
/// When an instance destroys itself, in seconds since 1970, so that a restart does not start the
/// clock again.
pub const DEADLINE: &str = "BENCH_DEADLINE";
/// When an adaptive run must have reported, for its renter to stay within budget.
pub const FINISH_BY: &str = "BENCH_FINISH_BY";

/// Ends a log that has no result line, so that whoever follows it can stop.
const FAILED: &str = "BENCH_FAILED";
const NO_GPU: &str = "cause=no-gpu";
const STATUS: &str = "bench: ";
/// A platform may keep only the end of a log.
const LINES_KEPT: usize = 1000;
const LINES_OF_A_VERDICT: usize = 8;

/// How to start the runner. Any of it may hold a secret.
#[derive(Debug, Default)]
pub struct Invocation {
    arguments: Vec<Secret>,
    variables: Vec<(&'static str, Secret)>,
}

impl Invocation {
    /// `spec_format` is what the image's label says that its runner reads.
    pub fn of(spec: &RunSpec, spec_format: Option<u32>) -> Invocation {
        if spec_format.is_none() {
            // Such a runner knows no later option. It always alternates, and we excuse rows
            // ourselves when its record is here.
            return Invocation::in_words(&RunSpec {
                allow_missing: Vec::new(),
                order: spec.order.filter(|order| *order != Order::Alternate),
                ..spec.clone()
            });
        }
        Invocation {
            arguments: vec![Secret::new("--spec"), store::spec::encode(spec)],
            variables: Vec::new(),
        }
    }

    /// A platform may split an argument at its spaces, so such values go in variables.
    fn in_words(spec: &RunSpec) -> Invocation {
        let may_split = |value: &UserText| {
            value.expose().is_empty() || value.expose().contains(char::is_whitespace)
        };
        // The flag would overrule the variable, so sweeps go all one way.
        let sweeps_move = spec.sweep.iter().any(|axis| may_split(&axis.assignment()));
        let mut invocation = Invocation::default();
        let mut sets = Vec::new();
        let mut sweeps = Vec::new();
        for option in options::of_spec(spec) {
            match option {
                RunOption::Set { name, value } if may_split(&value) => {
                    sets.push(format!("{name}={}", value.expose()))
                }
                RunOption::Sweep(axis) if sweeps_move => sweeps.push(axis.expose().to_owned()),
                option => invocation
                    .arguments
                    .extend(option.words().iter().map(|word| Secret::new(word.expose()))),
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

/// The runner's last line when it has no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NoResult {
    pub exit_code: u8,
    /// Another machine might do better.
    pub lacks_a_gpu: bool,
}

impl NoResult {
    pub fn line(self) -> String {
        let cause = if self.lacks_a_gpu { NO_GPU } else { "" };
        format!("{FAILED} exit={} {cause}", self.exit_code)
            .trim_end()
            .to_owned()
    }

    fn read(line: &str) -> Option<NoResult> {
        let fields = line.strip_prefix(FAILED)?;
        let exit_code = if fields.contains("exit=2") {
            exit::REFUSED
        } else {
            exit::NO_RESULT
        };
        Some(NoResult {
            exit_code,
            lacks_a_gpu: fields.contains(NO_GPU),
        })
    }
}

/// What a log says of its run.
#[derive(Debug)]
pub enum LogState {
    GoesOn,
    Ended(Box<Record>),
    Failed(NoResult),
}

/// A restart may have put several runs in one log; the first that was not cut short counts.
pub fn read(log: &str) -> LogState {
    let failure = log.lines().rev().find_map(NoResult::read);
    if failure.is_none() && !log.lines().any(|line| line.starts_with(result_line::MARK)) {
        return LogState::GoesOn;
    }
    let mut records = import::from_log(log).records.into_iter();
    match (
        records.find(|record| record.status() != Status::Partial),
        failure,
    ) {
        (Some(record), _) => LogState::Ended(record.into()),
        (None, Some(failure)) => LogState::Failed(failure),
        (None, None) => LogState::GoesOn,
    }
}

/// Result lines alone may be only the first of several.
pub fn has_a_whole_record(log: &str) -> bool {
    log.contains(packed::MARK) && import::from_log(log).problems.is_empty()
}

/// Adds the fix to a launch's failure, if it comes of the machine not being the one that built it.
pub fn advise_on_a_foreign_build(failure: &mut String) {
    let signs = crate::regex!(
        r"error while loading shared|version `\w+_[\d.]+' not found|Exec format|SIGILL|Illegal instruction|No module named|No such file|not found"
    );
    if signs.is_match(failure) {
        failure.push_str(
"\nThe bundle was built on another machine, and may need what the one that ran it lacks. Install that there, choose a --pod-image that has it, point to it with \
 --env PATH=… or --env LD_LIBRARY_PATH=…, link statically and without -march=native, or run an image.",
);
    }
}

/// What is left of a run that will print no more.
pub fn salvage(log: &str) -> Option<Record> {
    import::from_log(log).records.pop()
}

/// The runner's latest line of progress. Without one, it has not started.
pub fn status(log: &str) -> Option<&str> {
    log.lines().rev().find_map(|line| line.strip_prefix(STATUS))
}

/// From this line on, the runner's standard output is for the host to read, and not for the user.
pub fn ends_the_header(line: &str) -> bool {
    [steps::MARK, packed::MARK, FAILED]
        .iter()
        .any(|mark| line.starts_with(mark))
}

/// Names a file that will be gone with the runner's machine.
pub fn is_of_no_use_elsewhere(line: &str) -> bool {
    line.strip_prefix(STATUS)
        .is_some_and(|status| status.starts_with("record saved"))
}

/// What lies between the header and the result block, which the host shows itself.
pub fn without_its_report(log: &str) -> &str {
    let rest = &log[log.find(steps::MARK).unwrap_or(0)..];
    &rest[..rest.find(packed::MARK).unwrap_or(rest.len())]
}

/// To append to a message.
pub fn quoted_end(log: &str) -> String {
    let mut last = LastLines::keeping(12);
    log.lines()
        .filter(|line| !line.starts_with("BENCH_") && !is_of_no_use_elsewhere(line))
        .for_each(|line| last.push(line));
    last.quoted()
}

/// `record_lines` is the packed record's length, as expected or as it turned out.
pub fn warn_if_too_long(plan: &Plan, metrics: usize, record_lines: usize) {
    let verdicts = plan.candidates().count() * metrics;
    let lines =
        record_lines + verdicts * (LINES_OF_A_VERDICT + plan.cells.len()) + plan.cells.len();
    if lines > LINES_KEPT {
        tracing::warn!(
            "the record and result take about {lines} lines, too large for a log that keeps only \
             its last 1,000; split the run, or keep the record with --json"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Axis, Schedule, Vars};

    #[test]
    fn an_image_without_the_label_gets_the_words_that_it_knows() {
        let spec = RunSpec {
            vars: Vars::typed([("mode", "exact"), ("n", "1"), ("extra-args", "-a 'b c'")]),
            sweep: vec![Axis::new("batch", ["1M", "4M"])],
            schedule: Schedule::Fixed { repeats: 3 },
            pin: Some(false),
            ..RunSpec::default()
        };
        let invocation = Invocation::of(&spec, None);
        assert_eq!(
            invocation.exposed_arguments().join(" "),
            "--repeats 3 --sweep batch=1M,4M --mode exact --set n=1 --no-pin"
        );
        assert_eq!(
            Vec::from_iter(invocation.exposed_variables()),
            [("BENCH_SET", r"'extra-args=-a '\''b c'\'''")]
        );
        assert_eq!(
            Invocation::of(&spec, Some(1)).exposed_arguments()[0],
            "--spec"
        );
    }

    #[test]
    fn a_failure_reads_back() {
        for (exit_code, lacks_a_gpu) in [(1, true), (1, false), (2, false)] {
            let failure = NoResult {
                exit_code,
                lacks_a_gpu,
            };
            assert!(
                matches!(read(&format!("x\n{}\n", failure.line())), LogState::Failed(read) if read == failure)
            );
        }
        assert!(matches!(read("bench: run 1, revision A"), LogState::GoesOn));
    }
}
