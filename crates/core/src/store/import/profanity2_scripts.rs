//! Imports the result blocks that profanity2's benchmark shell scripts print. A block lists the
//! speed of every launch, which is enough for bench to compute the confidence interval that the
//! scripts do not give.

use super::{program_name, result_lines};
use crate::model::{
    BetterDirection, CellEnding, Finding, Launch, MeasuredProgram, Measurements, Metric, Plan,
    Record, ResultLineStyle, Round, RunCompletion, RunSpec, Sample, Schedule, Side, SideId,
    TimerSource, Vars, units,
};
use crate::store::result_line::{self, BLOCK_TITLE, MARKER};
use crate::{analysis, text};
use regex::Regex;
use std::sync::LazyLock;

/// The source file of profanity2's speed timer. The shell scripts mention it when it differs
/// between the two revisions.
const TIMER_FILE: &str = "SpeedSample.cpp";
/// Phrases that appear in bench's own result block, but never in that of profanity2's shell
/// scripts.
const SIGNS_OF_BENCH_BLOCK: [&str; 3] = ["95% interval:", "Partial: the run", "No result"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid")
}

static SIDE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|\W)([AB]) +(\S+) \(([0-9a-f]{4,40})\) +median"));
static SPEED: LazyLock<Regex> = LazyLock::new(|| regex(r"([0-9][0-9.,]*) *([KMGT]?H/s)"));
static WINDOW: LazyLock<Regex> = LazyLock::new(|| regex(r"window: +\d+ x ([0-9.]+)s"));
static MASK: LazyLock<Regex> = LazyLock::new(|| regex(r"workload:.*--exact (\S+)"));

/// Returns a record for each of the shell scripts' result blocks in the log, with the index of the
/// block's first line. Each unreadable block adds a message to `problems`.
pub fn read(lines: &[&str], problems: &mut Vec<String>) -> Vec<(usize, Record)> {
    let starts: Vec<usize> = (0..lines.len())
        .filter(|at| lines[*at].contains(BLOCK_TITLE))
        .collect();
    let mut records = Vec::new();
    for (index, &start) in starts.iter().enumerate() {
        let rest = &lines[start..starts.get(index + 1).copied().unwrap_or(lines.len())];
        let length = rest
            .iter()
            .position(|line| line.contains(MARKER))
            .map_or(rest.len(), |at| at + 1);
        let block = &rest[..length];
        if block.iter().any(|line| is_from_bench(line)) {
            continue;
        }
        let previous = if index == 0 { 0 } else { starts[index - 1] };
        match Profanity2ScriptResult::read(block) {
            Some(result) => {
                records.push((start, result.into_record(block, &lines[previous..start])))
            }
            None => problems.push(format!(
                "result block {} is cut short or changed, and was left out",
                index + 1
            )),
        }
    }
    records
}

fn is_from_bench(line: &str) -> bool {
    result_lines::bench_result_fields(line).is_some()
        || SIGNS_OF_BENCH_BLOCK.iter().any(|sign| line.contains(sign))
}

fn any_line_contains(lines: &[&str], text: &str) -> bool {
    lines.iter().any(|line| line.contains(text))
}

fn last_capture<'a>(lines: &[&'a str], pattern: &Regex) -> Option<&'a str> {
    lines
        .iter()
        .rev()
        .find_map(|line| Some(pattern.captures(line)?.get(1)?.as_str()))
}

/// What one result block of profanity2's shell scripts reports: the two revisions, and the speed of
/// each of their launches.
struct Profanity2ScriptResult {
    sides: [Side; 2],
    samples: [Vec<Sample>; 2],
}

impl Profanity2ScriptResult {
    fn read(lines: &[&str]) -> Option<Profanity2ScriptResult> {
        let mut sides = Vec::new();
        let mut samples: Vec<Vec<Sample>> = Vec::new();
        for line in lines {
            if let Some(found) = SIDE.captures(line) {
                let (_, [_, revision, commit]) = found.extract();
                sides.push(Side {
                    revision: revision.into(),
                    commit: commit.into(),
                    ..Side::default()
                });
            } else if let Some((_, listed)) = line.split_once("runs:") {
                samples.push(
                    SPEED
                        .find_iter(listed)
                        .map(|speed| sample(speed.as_str()))
                        .collect::<Option<_>>()?,
                );
            }
        }
        let mut block = Profanity2ScriptResult {
            sides: sides.try_into().ok()?,
            samples: samples.try_into().ok()?,
        };
        if any_line_contains(lines, TIMER_FILE) {
            block.sides[1].changed_timers.push(TIMER_FILE.into());
        }
        let [a, b] = &block.samples;
        (!a.is_empty() && a.len() == b.len() && any_line_contains(lines, "B vs A")).then_some(block)
    }

    fn plan(&self, mode: &str, header: &[&str]) -> Plan {
        let spec = RunSpec {
            schedule: Schedule::Fixed {
                repeats: self.samples[0].len(),
            },
            ..RunSpec::default()
        };
        let name = header
            .iter()
            .rev()
            .find_map(|line| program_name::in_line(line));
        Plan {
            id: text::digest(format!("{:?} {:?}", self.samples, self.sides)),
            started: String::new(),
            result_lines_carry_counts: false,
            ordering: None,
            program: MeasuredProgram {
                name: name.unwrap_or(program_name::UNKNOWN).to_owned(),
                reader: Some("profanity2".into()),
                result_line_style: ResultLineStyle::HashRates,
                timer_advice: Some("--mode exact".into()),
                ..MeasuredProgram::default()
            },
            vars: Vars::from_user_input([("mode", mode)]),
            ..Plan::new(
                spec,
                self.sides.to_vec().into(),
                (mode == "exact").then_some(1.0),
            )
        }
    }

    /// Builds and assesses the record. `lines` is the result block, and `header` is the part of the
    /// log before it.
    fn into_record(self, lines: &[&str], header: &[&str]) -> Record {
        let stated_mode = lines
            .last()
            .and_then(|line| result_line::fields(line)?.shift_remove("mode"));
        let mode = stated_mode
            .as_deref()
            .unwrap_or(if any_line_contains(header, "--exact") {
                "exact"
            } else {
                "leading"
            });
        let is_exact = mode == "exact";
        let mut measurements = Measurements::new(self.plan(mode, header));
        measurements.completion = RunCompletion::Finished;
        // A block without its closing `BENCH_RESULT` line may be the remains of a larger block that
        // bench printed.
        measurements.is_from_incomplete_log = stated_mode.is_none();
        measurements
            .cells
            .iter_mut()
            .for_each(|cell| cell.ending = CellEnding::Done);
        measurements.metrics.push(Metric {
            name: "speed".into(),
            unit: "H/s".into(),
            better: BetterDirection::Higher,
            timer_source: if is_exact {
                TimerSource::Bench
            } else {
                TimerSource::Program
            },
            primary: true,
        });
        let seconds: Option<f64> =
            last_capture(header, &WINDOW).and_then(|seconds| seconds.parse().ok());
        let mut matches_per_speed = None;
        if is_exact {
            matches_per_speed = seconds
                .zip(keys_per_match(header))
                .map(|(seconds, keys)| seconds / keys);
            if matches_per_speed.is_none() {
                measurements.findings.push(Finding::UnknownMatchCount);
            }
        }
        for index in 0..self.samples[0].len() {
            for side in [SideId::A, SideId::B] {
                let mut sample = self.samples[side.0][index];
                sample.events =
                    matches_per_speed.map(|factor| (sample.value * factor).round() as u64);
                measurements.launches.push(Launch {
                    side,
                    round: Round(index + 1),
                    seconds: seconds.unwrap_or(0.0),
                    samples: vec![sample],
                    ..Launch::default()
                });
            }
        }
        analysis::assess(measurements)
    }
}

fn sample(text: &str) -> Option<Sample> {
    let number = units::parse(text).filter(|number| number.value.is_normal())?;
    Some(Sample {
        value: number.value,
        step: number.resolution / number.value,
        ..Sample::default()
    })
}

/// Returns how many keys profanity2 tries on average for each match of the `--exact` mask in the
/// log's header. Each fixed hexadecimal digit multiplies that by 16.
fn keys_per_match(header: &[&str]) -> Option<f64> {
    let fixed_digits = last_capture(header, &MASK)?
        .bytes()
        .filter(u8::is_ascii_hexdigit)
        .count();
    Some(16f64.powi(fixed_digits as i32))
}
