//! A record without launches, from our own `BENCH_RESULT` lines, for a log whose record is absent or damaged.

use crate::recipe::Better;
use crate::record::{Cell, Comparison, Ending, Failure, MAX_SIDES, Metric, Record, Side, Status, Summary};
use crate::report::line::MARK;
use crate::stats::{Interval, Verdict};
use indexmap::IndexMap;
use std::collections::HashSet;

const NOT_REACHED: &str = "cells=others";

type Fields = IndexMap<String, String>;

pub fn is_ours(line: &str) -> bool {
    fields(line).is_some_and(|fields| fields.contains_key("verdict"))
}

pub fn fields(line: &str) -> Option<Fields> {
    let words =
        line.split_once(MARK)?.1.trim_end_matches(['`', ' ']).split_whitespace().map_while(|word| word.split_once('='));
    Some(
        words
            .map(|(name, value)| {
                (name.to_owned(), percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned())
            })
            .collect(),
    )
}

/// One record for each run of adjacent lines from one machine, unless they are `known`.
pub fn read(lines: &[&str], known: &HashSet<&str>) -> Vec<(usize, Record)> {
    let is_known = |line: &str| {
        let own = &line[line.find(MARK).unwrap_or(0)..];
        known.contains(own.split(" machine=").next().unwrap_or(own).trim_end_matches(['`', ' ']))
            || (line.len() >= 480 && known.iter().any(|it| it.starts_with(own)))
    };
    let numbered = lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()).enumerate();
    let ours = numbered.filter(|(_, (_, line))| is_ours(line) && !is_known(line));
    let ours: Vec<(usize, usize, Fields)> =
        ours.filter_map(|(order, (at, line))| Some((order, at, fields(line)?))).collect();
    let runs = ours.chunk_by(|one, next| {
        one.0 + 1 == next.0 && ["machine", "a"].iter().all(|key| one.2.get(*key) == next.2.get(*key))
    });
    let placed = |run: &[(usize, usize, Fields)]| {
        Some((run[0].1, record(run.iter().map(|it| &it.2).collect(), &lines[..run[0].1])?))
    };
    runs.filter_map(placed).collect()
}

fn record(lines: Vec<&Fields>, before: &[&str]) -> Option<Record> {
    let text = |fields: &Fields, name: &str| fields.get(name).cloned().unwrap_or_default();
    let side = |name: String| match name.len() == 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Side { revision: name.clone(), commit: name, ..Side::default() },
        false => Side { variant: [("variant".to_owned(), name)].into(), ..Side::default() },
    };
    let mut record = Record {
        status: Status::Complete,
        started: String::new(),
        sides: vec![side(text(lines[0], "a"))],
        ..Record::new()
    };
    record.id = crate::text::digest(format!("{lines:?}"));
    (record.subject.name, record.subject.hash_rate_fields) =
        (super::block::name(before), lines[0].contains_key("a_hs"));
    record.machine.name = text(lines[0], "machine");
    record.settings.vars.insert("mode".into(), text(lines[0], "mode"));
    let mut cells = indexmap::IndexSet::new();
    let block =
        before.rsplit(|line| line.contains("= BENCHMARK RESULT =") || line.contains(MARK)).next().unwrap_or_default();
    cells.extend(block.iter().any(|line| line.contains("not reached")).then(|| NOT_REACHED.to_owned()));
    cells.extend(lines.iter().map(|fields| text(fields, "cell")));
    record.cells = cells.iter().map(|name| cell(name)).collect();
    // Backwards, since the first candidate's primary metric is printed last.
    for fields in lines.iter().rev() {
        let number = |name: &str| fields.get(name)?.parse::<f64>().ok().filter(|number| number.is_finite());
        let summary = |side: &str| {
            let median = number(&format!("{side}_hs")).or(number(&format!("{side}_value")))?;
            Some(Summary { median, spread_pct: number(&format!("{side}_spread_pct"))?, launches: 0 })
        };
        let (delta_pct, verdict) =
            (number("delta_pct")?, Verdict::ALL.into_iter().find(|it| it.word() == fields["verdict"])?);
        let name = fields.get("metric").map_or("speed", String::as_str);
        let unit = fields.get("unit").map_or("H/s", String::as_str);
        let better = match (verdict, delta_pct > 0.0) {
            (Verdict::Faster, true) | (Verdict::Slower, false) => Better::Higher,
            (Verdict::Faster, false) | (Verdict::Slower, true) => Better::Lower,
            _ => Better::usual_for(unit),
        };
        let new = Metric {
            name: name.into(),
            unit: unit.into(),
            better,
            our_clock: false,
            primary: record.metrics.is_empty(),
        };
        let metric = place(&mut record.metrics, 0, new, |one, other| one.name == other.name);
        let changed_timers = Vec::from_iter((text(fields, "timer") == "differs").then(|| "a timer file".to_owned()));
        let candidate = Side { changed_timers, ..side(fields.get("b")?.clone()) };
        record.results.push(Comparison {
            cell: cells.get_index_of(&text(fields, "cell"))?,
            metric,
            side: place(&mut record.sides, 1, candidate, Side::eq),
            a: summary("a")?,
            b: summary("b")?,
            delta_pct,
            interval: number("ci_low_pct")
                .zip(number("ci_high_pct"))
                .map(|(low_pct, high_pct)| Interval { low_pct, high_pct }),
            decimals: ["delta_pct", "ci_low_pct", "ci_high_pct"]
                .iter()
                .filter_map(|name| Some(fields.get(*name)?.split_once('.')?.1.len()))
                .max()
                .unwrap_or(1),
            verdict,
            conclusion: "Read from the result line alone, without its launches.".to_owned(),
            notes: Vec::new(),
            warnings: Vec::new(),
        });
    }
    // A side that failed has no result line, and must not pass a gate by its absence.
    for (_, message) in block.iter().filter_map(|line| line.split_once("failed: ")) {
        let side = place(&mut record.sides, 1, Side { revision: "failed".into(), ..Side::default() }, Side::eq);
        record.failures.push(Failure { side, cell: None, message: message.to_owned() });
    }
    record.results.sort_by_key(|result| (result.cell, result.metric, result.side));
    (record.sides.len() <= MAX_SIDES).then_some(record)
}

fn cell(name: &str) -> Cell {
    let vars = name
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    Cell {
        vars,
        winners: if name == "best" { vec![None] } else { Vec::new() },
        ending: if name == NOT_REACHED { Ending::NotReached } else { Ending::Done },
        ..Cell::default()
    }
}

/// The index of `item` among those from `first` on, adding it if it is new.
fn place<T>(list: &mut Vec<T>, first: usize, item: T, alike: impl Fn(&T, &T) -> bool) -> usize {
    (first..list.len()).find(|index| alike(&list[*index], &item)).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
