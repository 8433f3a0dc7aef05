//! Imports the result blocks that profanity2's benchmark shell scripts print. A block lists the
//! speed of every launch, which is enough for bench to compute the confidence interval that the
//! scripts do not give.

use super::{result_lines, subject_name};
use crate::model::{
    Better, Clock, Completion, Ending, Finding, Launch, LineFields, Measurements, Metric, Plan,
    Record, Round, RunSpec, Sample, Schedule, Side, SideId, Subject, Vars, units,
};
use crate::store::result_line::{self, BLOCK_TITLE, MARK};
use crate::{analysis, text};
use regex::Regex;
use std::sync::LazyLock;

/// The source file of profanity2's speed timer. The shell scripts mention it when it differs
/// between the two revisions.
const TIMER: &str = "SpeedSample.cpp";
/// Phrases that appear in bench's own result block, but never in that of profanity2's shell
/// scripts.
const SIGNS_OF_OUR_BLOCK: [&str; 3] = ["95% interval:", "Partial: the run", "No result"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid")
}

static SIDE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|\W)([AB]) +(\S+) \(([0-9a-f]{4,40})\) +median"));
static RUN: LazyLock<Regex> = LazyLock::new(|| regex(r"([0-9][0-9.,]*) *([KMGT]?H/s)"));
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
            .position(|line| line.contains(MARK))
            .map_or(rest.len(), |at| at + 1);
        let block = &rest[..length];
        if block.iter().any(|line| is_ours(line)) {
            continue;
        }
        let previous = if index == 0 { 0 } else { starts[index - 1] };
        match Block::read(block) {
            Some(read) => records.push((start, read.record(block, &lines[previous..start]))),
            None => problems.push(format!(
                "result block {} is cut short or changed, and was left out",
                index + 1
            )),
        }
    }
    records
}

fn is_ours(line: &str) -> bool {
    result_lines::fields_of_ours(line).is_some()
        || SIGNS_OF_OUR_BLOCK.iter().any(|sign| line.contains(sign))
}

fn holds(lines: &[&str], text: &str) -> bool {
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
struct Block {
    sides: [Side; 2],
    runs: [Vec<Sample>; 2],
}

impl Block {
    fn read(lines: &[&str]) -> Option<Block> {
        let mut sides = Vec::new();
        let mut runs: Vec<Vec<Sample>> = Vec::new();
        for line in lines {
            if let Some(found) = SIDE.captures(line) {
                let (_, [_, revision, commit]) = found.extract();
                sides.push(Side {
                    revision: revision.into(),
                    commit: commit.into(),
                    ..Side::default()
                });
            } else if let Some((_, listed)) = line.split_once("runs:") {
                runs.push(
                    RUN.find_iter(listed)
                        .map(|run| sample(run.as_str()))
                        .collect::<Option<_>>()?,
                );
            }
        }
        let mut block = Block {
            sides: sides.try_into().ok()?,
            runs: runs.try_into().ok()?,
        };
        if holds(lines, TIMER) {
            block.sides[1].changed_timers.push(TIMER.into());
        }
        let [a, b] = &block.runs;
        (!a.is_empty() && a.len() == b.len() && holds(lines, "B vs A")).then_some(block)
    }

    fn plan(&self, mode: &str, header: &[&str]) -> Plan {
        let spec = RunSpec {
            schedule: Schedule::Fixed {
                repeats: self.runs[0].len(),
            },
            ..RunSpec::default()
        };
        let name = header
            .iter()
            .rev()
            .find_map(|line| subject_name::in_line(line));
        Plan {
            id: text::digest(format!("{:?} {:?}", self.runs, self.sides)),
            started: String::new(),
            counts_its_lines: false,
            turns: None,
            subject: Subject {
                name: name.unwrap_or(subject_name::UNKNOWN).to_owned(),
                reader: Some("profanity2".into()),
                line_fields: LineFields::HashRates,
                timer_advice: Some("--mode exact".into()),
                ..Subject::default()
            },
            vars: Vars::typed([("mode", mode)]),
            ..Plan::new(
                spec,
                self.sides.to_vec().into(),
                (mode == "exact").then_some(1.0),
            )
        }
    }

    /// Builds and assesses the record. `lines` is the result block, and `header` is the part of the
    /// log before it.
    fn record(self, lines: &[&str], header: &[&str]) -> Record {
        let stated_mode = lines
            .last()
            .and_then(|line| result_line::fields(line)?.shift_remove("mode"));
        let mode = stated_mode
            .as_deref()
            .unwrap_or(if holds(header, "--exact") {
                "exact"
            } else {
                "leading"
            });
        let is_exact = mode == "exact";
        let mut measurements = Measurements::new(self.plan(mode, header));
        measurements.completion = Completion::Finished;
        // A block without its closing `BENCH_RESULT` line may be the remains of a larger block that
        // bench printed.
        measurements.lacks_results = stated_mode.is_none();
        measurements
            .cells
            .iter_mut()
            .for_each(|cell| cell.ending = Ending::Done);
        measurements.metrics.push(Metric {
            name: "speed".into(),
            unit: "H/s".into(),
            better: Better::Higher,
            clock: if is_exact {
                Clock::Ours
            } else {
                Clock::Program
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
        for index in 0..self.runs[0].len() {
            for side in [SideId::A, SideId::B] {
                let mut sample = self.runs[side.0][index];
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
        step: number.step / number.value,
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
