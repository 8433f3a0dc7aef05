//! The shell tool's result block. Its runs are all that is needed to give it an interval.

use super::result_lines::{fields, is_ours};
use crate::recipe::{Better, Vars};
use crate::record::{Cell, Ending, Launch, Metric, Record, Sample, Settings, Side, Status};
use crate::units::{self, Decimal};
use crate::{analysis, report::line};
use regex::Regex;
use std::sync::LazyLock;

static SIDE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|\W)([AB]) +(\S+) \(([0-9a-f]{4,40})\) +median").expect("valid"));
static RUN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([0-9][0-9.,]*) *([KMGT]?H/s)").expect("valid"));

/// Each block with the number of its first line.
pub fn shell_tool_runs(lines: &[&str], problems: &mut Vec<String>) -> Vec<(usize, Record)> {
    let starts: Vec<usize> = (0..lines.len()).filter(|at| lines[*at].contains("= BENCHMARK RESULT =")).collect();
    let mut records = Vec::new();
    for (index, &start) in starts.iter().enumerate() {
        let rest = &lines[start..starts.get(index + 1).copied().unwrap_or(lines.len())];
        let block = &rest[..rest.iter().position(|it| it.contains(line::MARK)).map_or(rest.len(), |at| at + 1)];
        let marks_of_ours = ["95% interval:", "Partial: the run", "No result"];
        if block.iter().any(|line| is_ours(line) || marks_of_ours.iter().any(|mark| line.contains(mark))) {
            continue;
        }
        match record(block, &lines[index.checked_sub(1).map_or(0, |previous| starts[previous])..start]) {
            Some(record) => records.push((start, record)),
            None => problems.push(format!("result block {} is cut short or changed, and was left out", index + 1)),
        }
    }
    records
}

fn record(block: &[&str], before: &[&str]) -> Option<Record> {
    let (mut sides, mut runs) = (Vec::new(), Vec::new());
    for line in block {
        if let Some((_, [_, revision, commit])) = SIDE.captures(line).map(|found| found.extract()) {
            sides.push(Side { revision: revision.into(), commit: commit.into(), ..Side::default() });
        } else if let Some((_, listed)) = line.split_once("runs:") {
            runs.push(RUN.find_iter(listed).map(|run| sample(run.as_str())).collect::<Option<Vec<_>>>()?);
        }
    }
    let has = |lines: &[&str], text: &str| lines.iter().any(|line| line.contains(text));
    if sides.len() != 2
        || runs.len() != 2
        || runs[0].is_empty()
        || runs[0].len() != runs[1].len()
        || !has(block, "B vs A")
    {
        return None;
    }
    if has(block, "SpeedSample.cpp") {
        sides[1].changed_timers.push("SpeedSample.cpp".into());
    }
    let stated = block.last().and_then(|line| fields(line)?.shift_remove("mode"));
    let mode = stated.unwrap_or(if has(before, "--exact") { "exact" } else { "leading" }.to_owned());
    let is_exact = mode == "exact";
    let mut record = Record { sides, status: Status::Complete, started: String::new(), ..Record::new() };
    record.id = crate::text::digest(format!("{runs:?} {:?}", record.sides));
    (record.subject.name, record.subject.hash_rate_fields) = (name(before), true);
    record.subject.timer_advice = Some("--mode exact".into());
    let (precision_pct, vars) = (if is_exact { 1.0 } else { 0.5 }, Vars::from([("mode".into(), mode)]));
    record.settings = Settings {
        repeats: Some(runs[0].len()),
        precision_pct,
        margin_pct: 2.0 * precision_pct,
        vars,
        ..Settings::default()
    };
    record.metrics = vec![Metric {
        name: "speed".into(),
        unit: "H/s".into(),
        better: Better::Higher,
        our_clock: is_exact,
        primary: true,
    }];
    record.cells = vec![Cell { ending: Ending::Done, ..Cell::default() }];
    let (seconds, keys_per_match) = (window(before), keys_per_match(before));
    if is_exact && seconds.zip(keys_per_match).is_none() {
        record.warnings.push("the log lacks its header, so the interval cannot allow for the number of matches".into());
    }
    for (round, side) in (0..runs[0].len()).flat_map(|round| [(round, 0), (round, 1)]) {
        let sample = runs[side][round];
        let events = seconds
            .zip(keys_per_match)
            .filter(|_| is_exact)
            .map(|(seconds, keys)| (sample.value * seconds / keys).round() as u64);
        record.launches.push(Launch {
            side,
            seconds: seconds.unwrap_or(0.0),
            samples: vec![Sample { events, ..sample }],
            ..Launch::default()
        });
    }
    analysis::conclude(&mut record);
    Some(record)
}

fn sample(text: &str) -> Option<Sample> {
    let quantity = units::parse(text, Decimal::Point).ok()?.filter(|it| it.value.is_normal())?;
    Some(Sample { value: quantity.value, step: quantity.step / quantity.value, ..Sample::default() })
}

fn last_capture(lines: &[&str], pattern: &str) -> Option<String> {
    let pattern = Regex::new(pattern).expect("valid");
    lines.iter().rev().find_map(|line| Some(pattern.captures(line)?[1].to_owned()))
}

pub fn name(before: &[&str]) -> String {
    last_capture(before, r"([A-Za-z][\w.-]*) benchmark\s*$").unwrap_or("benchmark".into())
}

fn window(before: &[&str]) -> Option<f64> {
    last_capture(before, r"window: +\d+ x ([0-9.]+)s")?.parse().ok()
}

fn keys_per_match(before: &[&str]) -> Option<f64> {
    let mask = last_capture(before, r"workload:.*--exact (\S+)")?;
    Some(16f64.powi(mask.bytes().filter(u8::is_ascii_hexdigit).count() as i32))
}
