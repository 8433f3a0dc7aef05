//! A sweep's grid of the primary metric, and each side's best cell.

use super::table::Table;
use crate::record::{self, Comparison, Ending, Record, letter};
use crate::stats;
use crate::units::Scale;
use std::collections::HashMap;

/// The primary metric's results, by cell and side.
pub fn primary_results(record: &Record) -> HashMap<(usize, usize), &Comparison> {
    record
        .results
        .iter()
        .filter(|result| result.metric == 0)
        .map(|result| ((result.cell, result.side), result))
        .collect()
}

/// Why a side has no figure in a cell.
pub fn gap(record: &Record, cell: usize, side: usize) -> &'static str {
    match &record.cells[cell] {
        _ if record.has_failed(side, cell) => "failed",
        cell if cell.unsupported.contains(&side) => "-",
        cell if cell.ending == Ending::NotReached => "not reached",
        _ => "-",
    }
}

pub fn grid(record: &Record) -> Option<Table> {
    if !record.is_sweep() {
        return None;
    }
    let (by_cell, results, sides) = (record.launches_by_cell(), primary_results(record), record.sides.len());
    let mut table = Table::headed(["cell"]);
    if record.metrics.len() > 1 {
        table.head[0] = format!("{} by cell", record.metrics[0].name);
    }
    table.head.extend((0..sides).map(|side| letter(side).to_string()));
    table.head.extend((1..sides).map(|side| format!("{} vs A", letter(side))));
    let unit = record.metrics.first().map_or("", |metric| &metric.unit);
    for (index, cell) in record.cells.iter().enumerate().filter(|(_, cell)| cell.winners.is_empty()) {
        let figure = |side: usize| match stats::median(record::values(&by_cell[index], side, 0)) {
            median if median.is_finite() && !record.has_failed(side, index) => {
                Scale::fitting(median, unit).show(median)
            }
            _ => gap(record, index, side).to_owned(),
        };
        let change = |side| {
            results
                .get(&(index, side))
                .map_or("-".to_owned(), |it| format!("{} {}", it.shown_delta(), it.verdict.word()))
        };
        table
            .rows
            .push([cell.name()].into_iter().chain((0..sides).map(figure)).chain((1..sides).map(change)).collect());
    }
    Some(table)
}

/// `best for A: batch=4M,width=64`, for each side that has one.
pub fn winners(record: &Record) -> Vec<String> {
    let winners = record.cells.last().into_iter().flat_map(|cell| cell.winners.iter().enumerate());
    winners
        .filter_map(|(side, cell)| Some(format!("best for {}: {}", letter(side), record.cells[(*cell)?].name())))
        .collect()
}
