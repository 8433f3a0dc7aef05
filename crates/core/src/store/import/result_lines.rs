//! Rebuilds records from the `BENCH_RESULT` lines in a log. This is the fallback when the log's
//! packed record is absent or damaged. Such a record has results, but no individual launches.

use super::{lost_results, program_name};
use crate::analysis;
use crate::model::{
    BetterDirection, Cell, CellEnding, CellId, CellState, Comparison, Conclusion, FailureReason,
    FailureScope, Interval, MAX_SIDES, MeasuredProgram, Measurements, Metric, MetricId, Plan,
    Record, ResultLineStyle, Row, RowOutcome, RunCompletion, Side, SideFailure, SideId,
    SideSummary, TimerSource, UserText, Vars, Verdict,
};
use crate::store::result_line::{self, BLOCK_TITLE, COMPLETENESS_FIELDS, MARKER, ResultLineFields};
use crate::text;
use indexmap::{IndexMap, IndexSet};
use std::collections::BTreeSet;

/// The name of a placeholder cell, which stands for all the sweep cells that the log's result block
/// lists as not reached.
const NOT_REACHED: &str = "cells=others";
/// A log line of at least this length may have been truncated.
const MIN_TRUNCATED_LENGTH: usize = 480;

/// The `BENCH_RESULT` lines of one run on one machine, as found in a log, with their context.
struct LoggedBenchRun<'a> {
    /// The index in the log of the run's first result line.
    first_line: usize,
    program_name: &'a str,
    /// The log lines just above the result lines, which hold the human-readable result block.
    human_readable_block: &'a [&'a str],
    result_lines: Vec<ResultLineFields>,
}

/// Parses a `BENCH_RESULT` line that bench printed. The lines of profanity2's shell scripts have
/// the same marker but no `verdict` field, and give `None`.
pub fn bench_result_fields(line: &str) -> Option<ResultLineFields> {
    result_line::fields(line).filter(|fields| fields.contains_key("verdict"))
}

/// Returns, for each run in the log, the index of its first result line and its record. The record
/// is `None` if the lines cannot be read. Result lines whose `normalised` form is in `known` are
/// skipped.
pub fn read(lines: &[&str], known: &BTreeSet<String>) -> Vec<(usize, Option<Record>)> {
    group_into_runs(lines, known)
        .into_iter()
        .map(|run| (run.first_line, record(&run)))
        .collect()
}

/// Normalises a result line for comparison. It drops the log's prefix, and the fields that depend
/// on which report printed the line, such as `machine` and `part`.
pub fn normalised(line: &str) -> String {
    let words = line[line.find(MARKER).unwrap_or(0)..]
        .trim_end_matches(['`', ' '])
        .split(' ');
    let depends_on_report = |word: &&str| {
        word.split_once('=')
            .is_some_and(|(name, _)| name == "machine" || COMPLETENESS_FIELDS.contains(&name))
    };
    words
        .filter(|word| !depends_on_report(word))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns whether the normalised result line is in `known`. A line that may have been truncated,
/// because it is long or is the log's last, need only match the start of a known line.
fn is_known(line: &str, known: &BTreeSet<String>, is_last: bool) -> bool {
    let wanted = normalised(line);
    let Some(next) = known.range(wanted.clone()..).next() else {
        return false;
    };
    *next == wanted
        || ((is_last || line.len() >= MIN_TRUNCATED_LENGTH) && next.starts_with(&wanted))
}

/// Returns whether a result line's `part=n/count` field continues the run's numbering. If so, it
/// belongs to the run even when other output came between.
fn continues_run(run: &LoggedBenchRun, fields: &ResultLineFields) -> bool {
    let part = |fields: &ResultLineFields| {
        let (number, count) = fields.get("part")?.split_once('/')?;
        Some((count.parse::<usize>().ok()?, number.parse::<usize>().ok()?))
    };
    match (run.result_lines.last().and_then(part), part(fields)) {
        (Some((count, earlier)), Some((same_count, later))) => {
            count == same_count && earlier < later
        }
        _ => false,
    }
}

fn group_into_runs<'a>(lines: &'a [&'a str], known: &BTreeSet<String>) -> Vec<LoggedBenchRun<'a>> {
    let mut runs: Vec<LoggedBenchRun> = Vec::new();
    let mut name = program_name::UNKNOWN;
    let mut block_start = 0;
    let mut follows_a_result = false;
    for (first_line, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        name = program_name::in_line(line).unwrap_or(name);
        let is_new = line.contains(MARKER) && !is_known(line, known, first_line + 1 == lines.len());
        let fields = if is_new {
            bench_result_fields(line)
        } else {
            None
        };
        let is_a_result = fields.is_some();
        if let Some(fields) = fields {
            let has_same_machine_and_baseline = |run: &LoggedBenchRun| {
                ["machine", "a"]
                    .iter()
                    .all(|key| run.result_lines[0].get(*key) == fields.get(*key))
            };
            match runs.last_mut() {
                Some(run) if has_same_machine_and_baseline(run) && continues_run(run, &fields) => {
                    run.result_lines.push(fields)
                }
                Some(run)
                    if has_same_machine_and_baseline(run)
                        && follows_a_result
                        && !fields.contains_key("part") =>
                {
                    run.result_lines.push(fields)
                }
                _ => runs.push(LoggedBenchRun {
                    first_line,
                    program_name: name,
                    human_readable_block: &lines[block_start..first_line],
                    result_lines: vec![fields],
                }),
            }
        }
        follows_a_result = is_a_result;
        if line.contains(BLOCK_TITLE) || line.contains(MARKER) {
            block_start = first_line + 1;
        }
    }
    runs
}

fn field_or_empty<'a>(fields: &'a ResultLineFields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
}

fn record(run: &LoggedBenchRun) -> Option<Record> {
    let first = &run.result_lines[0];
    let mut cells = IndexSet::new();
    if run
        .human_readable_block
        .iter()
        .any(|line| line.contains("not reached"))
    {
        cells.insert(NOT_REACHED);
    }
    cells.extend(
        run.result_lines
            .iter()
            .map(|fields| field_or_empty(fields, "cell")),
    );

    let mut measurements = Measurements::new(Plan {
        id: text::digest(format!("{:?}", run.result_lines)),
        bench_version: env!("CARGO_PKG_VERSION").to_owned(),
        program: MeasuredProgram {
            name: run.program_name.to_owned(),
            result_line_style: if first.contains_key("a_hs") {
                ResultLineStyle::HashRates
            } else {
                ResultLineStyle::Values
            },
            ..MeasuredProgram::default()
        },
        sides: vec![side(field_or_empty(first, "a"))].into(),
        cells: cells.iter().map(|name| cell(name)).collect(),
        vars: Vars::from_iter([("mode", UserText::public(field_or_empty(first, "mode")))]),
        result_lines_carry_counts: COMPLETENESS_FIELDS
            .iter()
            .any(|name| first.contains_key(*name)),
        ..Plan::default()
    });
    measurements.is_from_incomplete_log = lost_results::detected_in_run(&run.result_lines);
    measurements.completion = RunCompletion::Finished;
    measurements.machine.name = field_or_empty(first, "machine").to_owned();
    for (name, state) in cells.iter().zip(&mut measurements.cells) {
        let ending = if *name == NOT_REACHED {
            CellEnding::NotReached
        } else {
            CellEnding::Done
        };
        *state = CellState {
            ending,
            ..CellState::default()
        };
    }

    let mut metrics: IndexMap<&str, Metric> = IndexMap::new();
    let mut rows = Vec::new();
    // Read the lines backwards, since the first candidate's primary metric is printed last.
    for fields in run.result_lines.iter().rev() {
        let comparison = comparison(fields)?;
        let name = fields.get("metric").map_or("speed", String::as_str);
        let new = metric(name, fields, &comparison, metrics.is_empty());
        metrics.entry(name).or_insert(new);
        let mut candidate = side(fields.get("b")?);
        if field_or_empty(fields, "timer") == "differs" {
            candidate.changed_timers.push("a timer file".to_owned());
        }
        rows.push(Row {
            cell: CellId(cells.get_index_of(field_or_empty(fields, "cell"))?),
            metric: MetricId(metrics.get_index_of(name)?),
            side: find_or_add_candidate(&mut measurements.plan, candidate)?,
            outcome: RowOutcome::Compared(Box::new(comparison)),
            rounds_missing: 0,
        });
    }
    measurements.metrics = metrics.into_values().collect();
    // A side that failed has no result line, and must not pass a gate by its absence.
    for (_, message) in run
        .human_readable_block
        .iter()
        .filter_map(|line| line.split_once("failed: "))
    {
        let failed = Side {
            revision: "failed".into(),
            ..Side::default()
        };
        let side = find_or_add_candidate(&mut measurements.plan, failed)?;
        measurements.failures.push(SideFailure {
            side,
            scope: FailureScope::Run,
            reason: FailureReason::Sentence(message.to_owned()),
        });
    }
    Some(analysis::with_stored_rows(measurements, rows))
}

/// Rebuilds a side from its name in a result line, which is a short commit id or a variant.
fn side(name: &str) -> Side {
    if name.len() == 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Side {
            revision: name.to_owned(),
            commit: name.to_owned(),
            ..Side::default()
        };
    }
    Side {
        variant: Vars::from_iter([("variant", UserText::public(name))]),
        ..Side::default()
    }
}

/// Returns the candidate's id in the plan, adding the candidate if it is new. Returns `None` if
/// that would exceed `MAX_SIDES`.
fn find_or_add_candidate(plan: &mut Plan, candidate: Side) -> Option<SideId> {
    if let Some(id) = plan.candidates().find(|id| plan.sides[*id] == candidate) {
        return Some(id);
    }
    (plan.sides.len() < MAX_SIDES).then(|| plan.sides.push_and_get_key(candidate))
}

fn cell(name: &str) -> Cell {
    let pairs = name.split(',').filter_map(|pair| pair.split_once('='));
    let vars: Vars = pairs
        .map(|(name, value)| (name, UserText::public(value)))
        .collect();
    match name {
        "best" => Cell::Best,
        _ if vars.is_empty() => Cell::Only,
        _ => Cell::Swept(vars),
    }
}

/// Rebuilds a metric from a result line. The line does not say whether higher is better, so that is
/// inferred from the verdict and the sign of the change, or else from the unit.
fn metric(name: &str, fields: &ResultLineFields, comparison: &Comparison, primary: bool) -> Metric {
    let unit = fields.get("unit").map_or("H/s", String::as_str);
    let better = match (comparison.verdict, comparison.delta_pct > 0.0) {
        (Verdict::Faster, true) | (Verdict::Slower, false) => BetterDirection::Higher,
        (Verdict::Faster, false) | (Verdict::Slower, true) => BetterDirection::Lower,
        _ => BetterDirection::default_for(unit),
    };
    Metric {
        name: name.into(),
        unit: unit.into(),
        better,
        timer_source: TimerSource::Program,
        primary,
    }
}

fn comparison(fields: &ResultLineFields) -> Option<Comparison> {
    let number = |name: &str| {
        fields
            .get(name)?
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite())
    };
    let summary = |side: &str| {
        Some(SideSummary {
            median: number(&format!("{side}_hs")).or(number(&format!("{side}_value")))?,
            spread_pct: number(&format!("{side}_spread_pct"))?,
            launches: 0,
        })
    };
    let decimals_of = |name: &str| Some(fields.get(name)?.split_once('.')?.1.len());
    let decimals = ["delta_pct", "ci_low_pct", "ci_high_pct"]
        .into_iter()
        .filter_map(decimals_of)
        .max();
    let interval = |name: &str| {
        Some(Interval {
            low_pct: number(&format!("{name}_low_pct"))?,
            high_pct: number(&format!("{name}_high_pct"))?,
        })
    };
    Some(Comparison {
        a: summary("a")?,
        b: summary("b")?,
        delta_pct: number("delta_pct")?,
        interval: interval("ci"),
        gate_interval: interval("gate"),
        stored_decimals: Some(decimals.unwrap_or(1)),
        verdict: field_or_empty(fields, "verdict").parse().ok()?,
        conclusion: Conclusion::FromResultLine,
        notes: Vec::new(),
        warnings: Vec::new(),
    })
}
