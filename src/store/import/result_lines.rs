//! A record without launches, from our own result lines, for a log whose record is absent or damaged.

use super::{losses, subject_name};
use crate::analysis;
use crate::model::{
    Better, Cell, CellId, CellState, Clock, Comparison, Completion, Conclusion, Ending, Failure,
    Interval, LineFields, MAX_SIDES, Measurements, Metric, MetricId, Outcome, Plan, Record, Row,
    Scope, Side, SideId, Subject, Summary, UserText, Vars, Verdict,
};
use crate::store::result_line::{self, BLOCK_TITLE, COUNTING_FIELDS, Fields, MARK};
use crate::text;
use indexmap::{IndexMap, IndexSet};
use std::collections::BTreeSet;

/// Stands for the cells that a block lists as not reached.
const NOT_REACHED: &str = "cells=others";
/// A line of this length may have been cut by the log.
const MAY_BE_CUT: usize = 480;

/// Adjacent result lines from one machine, and what stood above them.
struct Run<'a> {
    at: usize,
    name: &'a str,
    block: &'a [&'a str],
    lines: Vec<Fields>,
}

/// The shell tool's lines have the same mark, and no verdict.
pub fn fields_of_ours(line: &str) -> Option<Fields> {
    result_line::fields(line).filter(|fields| fields.contains_key("verdict"))
}

/// One record for each run, with the number of its first line; `None` for one that cannot be read.
/// Lines whose [`essence`] is `known` are left out.
pub fn read(lines: &[&str], known: &BTreeSet<String>) -> Vec<(usize, Option<Record>)> {
    runs(lines, known)
        .into_iter()
        .map(|run| (run.at, record(&run)))
        .collect()
}

/// A result line without its prefix, and without the fields that depend on the report it stands in.
pub fn essence(line: &str) -> String {
    let words = line[line.find(MARK).unwrap_or(0)..]
        .trim_end_matches(['`', ' '])
        .split(' ');
    let is_of_the_report = |word: &&str| {
        word.split_once('=')
            .is_some_and(|(name, _)| name == "machine" || COUNTING_FIELDS.contains(&name))
    };
    words
        .filter(|word| !is_of_the_report(word))
        .collect::<Vec<_>>()
        .join(" ")
}

fn is_known(line: &str, known: &BTreeSet<String>, is_last: bool) -> bool {
    let own = essence(line);
    let Some(next) = known.range(own.clone()..).next() else {
        return false;
    };
    *next == own || ((is_last || line.len() >= MAY_BE_CUT) && next.starts_with(&own))
}

/// Whether a line carries on a run whose lines count themselves, whatever came between them.
fn is_a_later_part(run: &Run, fields: &Fields) -> bool {
    let part = |fields: &Fields| {
        let (number, count) = fields.get("part")?.split_once('/')?;
        Some((count.parse::<usize>().ok()?, number.parse::<usize>().ok()?))
    };
    match (run.lines.last().and_then(part), part(fields)) {
        (Some((count, earlier)), Some((same_count, later))) => {
            count == same_count && earlier < later
        }
        _ => false,
    }
}

fn runs<'a>(lines: &'a [&'a str], known: &BTreeSet<String>) -> Vec<Run<'a>> {
    let mut runs: Vec<Run> = Vec::new();
    let mut name = subject_name::UNKNOWN;
    let mut block_start = 0;
    let mut follows_a_result = false;
    for (at, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        name = subject_name::in_line(line).unwrap_or(name);
        let is_new = line.contains(MARK) && !is_known(line, known, at + 1 == lines.len());
        let fields = if is_new { fields_of_ours(line) } else { None };
        let is_a_result = fields.is_some();
        if let Some(fields) = fields {
            let is_alike = |run: &Run| {
                ["machine", "a"]
                    .iter()
                    .all(|key| run.lines[0].get(*key) == fields.get(*key))
            };
            match runs.last_mut() {
                Some(run) if is_alike(run) && is_a_later_part(run, &fields) => {
                    run.lines.push(fields)
                }
                Some(run) if is_alike(run) && follows_a_result && !fields.contains_key("part") => {
                    run.lines.push(fields)
                }
                _ => runs.push(Run {
                    at,
                    name,
                    block: &lines[block_start..at],
                    lines: vec![fields],
                }),
            }
        }
        follows_a_result = is_a_result;
        if line.contains(BLOCK_TITLE) || line.contains(MARK) {
            block_start = at + 1;
        }
    }
    runs
}

fn text_of<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).map_or("", String::as_str)
}

fn record(run: &Run) -> Option<Record> {
    let first = &run.lines[0];
    let mut cells = IndexSet::new();
    if run.block.iter().any(|line| line.contains("not reached")) {
        cells.insert(NOT_REACHED);
    }
    cells.extend(run.lines.iter().map(|fields| text_of(fields, "cell")));

    let mut measurements = Measurements::new(Plan {
        id: text::digest(format!("{:?}", run.lines)),
        bench_version: env!("CARGO_PKG_VERSION").to_owned(),
        subject: Subject {
            name: run.name.to_owned(),
            line_fields: if first.contains_key("a_hs") {
                LineFields::HashRates
            } else {
                LineFields::Values
            },
            ..Subject::default()
        },
        sides: vec![side(text_of(first, "a"))].into(),
        cells: cells.iter().map(|name| cell(name)).collect(),
        vars: Vars::from_iter([("mode", UserText::open(text_of(first, "mode")))]),
        counts_its_lines: COUNTING_FIELDS.iter().any(|name| first.contains_key(*name)),
        ..Plan::default()
    });
    measurements.lacks_results = losses::in_a_run(&run.lines);
    measurements.completion = Completion::Finished;
    measurements.machine.name = text_of(first, "machine").to_owned();
    for (name, state) in cells.iter().zip(&mut measurements.cells) {
        let ending = if *name == NOT_REACHED {
            Ending::NotReached
        } else {
            Ending::Done
        };
        *state = CellState {
            ending,
            ..CellState::default()
        };
    }

    let mut metrics: IndexMap<&str, Metric> = IndexMap::new();
    let mut rows = Vec::new();
    // Backwards, since the first candidate's primary metric is printed last.
    for fields in run.lines.iter().rev() {
        let comparison = comparison(fields)?;
        let name = fields.get("metric").map_or("speed", String::as_str);
        let new = metric(name, fields, &comparison, metrics.is_empty());
        metrics.entry(name).or_insert(new);
        let mut candidate = side(fields.get("b")?);
        if text_of(fields, "timer") == "differs" {
            candidate.changed_timers.push("a timer file".to_owned());
        }
        rows.push(Row {
            cell: CellId(cells.get_index_of(text_of(fields, "cell"))?),
            metric: MetricId(metrics.get_index_of(name)?),
            side: place_candidate(&mut measurements.plan, candidate)?,
            outcome: Outcome::Compared(Box::new(comparison)),
            rounds_lacking: 0,
        });
    }
    measurements.metrics = metrics.into_values().collect();
    // A side that failed has no result line, and must not pass a gate by its absence.
    for (_, message) in run
        .block
        .iter()
        .filter_map(|line| line.split_once("failed: "))
    {
        let failed = Side {
            revision: "failed".into(),
            ..Side::default()
        };
        let side = place_candidate(&mut measurements.plan, failed)?;
        measurements.failures.push(Failure {
            side,
            scope: Scope::Run,
            message: message.to_owned(),
        });
    }
    Some(analysis::with_stored_rows(measurements, rows))
}

fn side(name: &str) -> Side {
    if name.len() == 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Side {
            revision: name.to_owned(),
            commit: name.to_owned(),
            ..Side::default()
        };
    }
    Side {
        variant: Vars::from_iter([("variant", UserText::open(name))]),
        ..Side::default()
    }
}

/// Adds it if it is new. `None` past the limit of sides.
fn place_candidate(plan: &mut Plan, candidate: Side) -> Option<SideId> {
    if let Some(id) = plan.candidates().find(|id| plan.sides[*id] == candidate) {
        return Some(id);
    }
    (plan.sides.len() < MAX_SIDES).then(|| plan.sides.push_and_get_key(candidate))
}

fn cell(name: &str) -> Cell {
    let pairs = name.split(',').filter_map(|pair| pair.split_once('='));
    let vars: Vars = pairs
        .map(|(name, value)| (name, UserText::open(value)))
        .collect();
    match name {
        "best" => Cell::Best,
        _ if vars.is_empty() => Cell::Only,
        _ => Cell::Swept(vars),
    }
}

fn metric(name: &str, fields: &Fields, comparison: &Comparison, primary: bool) -> Metric {
    let unit = fields.get("unit").map_or("H/s", String::as_str);
    let better = match (comparison.verdict, comparison.delta_pct > 0.0) {
        (Verdict::Faster, true) | (Verdict::Slower, false) => Better::Higher,
        (Verdict::Faster, false) | (Verdict::Slower, true) => Better::Lower,
        _ => Better::usual_for(unit),
    };
    Metric {
        name: name.into(),
        unit: unit.into(),
        better,
        clock: Clock::Program,
        primary,
    }
}

fn comparison(fields: &Fields) -> Option<Comparison> {
    let number = |name: &str| {
        fields
            .get(name)?
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite())
    };
    let summary = |side: &str| {
        Some(Summary {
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
        verdict: text_of(fields, "verdict").parse().ok()?,
        conclusion: Conclusion::FromResultLine {
            decimals: decimals.unwrap_or(1),
        },
        notes: Vec::new(),
        warnings: Vec::new(),
    })
}
