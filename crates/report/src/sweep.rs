//! Summarises a sweep, which is a run that measures several combinations of settings (cells). It
//! gives the grid of the primary metric by cell and side, and each side's best cell, for the text,
//! Markdown and HTML reports.

use crate::table::ReportTable;
use crate::view::{RecordView, RowView};
use bench_core::model::units::DisplayScale;
use bench_core::model::{CellEnding, CellId, CellLaunches, Metric, MetricId, PerCell, SideId};
use bench_core::stats;
use std::collections::HashMap;

/// A view of a parameter sweep for reports: the primary metric's results by cell (combination of
/// settings) and side.
pub struct SweepView<'a> {
    view: &'a RecordView<'a>,
    by_cell: PerCell<CellLaunches<'a>>,
    primary_metric_rows: HashMap<(CellId, SideId), RowView<'a>>,
}

impl<'a> SweepView<'a> {
    /// Returns `None` if the run is not a sweep.
    pub fn of(view: &'a RecordView<'a>) -> Option<SweepView<'a>> {
        if !view.plan.is_sweep() {
            return None;
        }
        let primary = view
            .results()
            .filter(|result| result.row.metric == MetricId::FIRST);
        let primary_metric_rows = primary
            .map(|result| ((result.row.cell, result.row.side), result))
            .collect();
        Some(SweepView {
            view,
            by_cell: view.measurements.by_cell(),
            primary_metric_rows,
        })
    }

    pub fn metric(&self) -> Option<&'a Metric> {
        self.view.measurements.metrics.first()
    }

    /// Returns a side's median of the primary metric in a cell, unless the side failed or was not
    /// measured there.
    pub fn median(&self, cell: CellId, side: SideId) -> Option<f64> {
        let median = stats::median(self.by_cell[cell].values(side, MetricId::FIRST));
        (median.is_finite() && !self.view.measurements.has_failed(side, cell)).then_some(median)
    }

    /// Returns the text to show where a side has no value in a cell: `failed`, `not reached` or
    /// `-`.
    pub fn missing_reason(&self, cell: CellId, side: SideId) -> &'static str {
        if self.view.measurements.has_failed(side, cell) {
            "failed"
        } else if self.view.measurements.cells[cell].ending == CellEnding::NotReached {
            "not reached"
        } else {
            "-"
        }
    }

    /// Formats a candidate's change and verdict in one cell, as in `+4.8% faster`.
    pub fn change(&self, cell: CellId, side: SideId) -> Option<String> {
        let result = self.primary_metric_rows.get(&(cell, side))?;
        Some(format!("{} {}", result.delta(), result.verdict()))
    }

    /// Returns the cell in which the side did best.
    pub fn winner(&self, side: SideId) -> Option<CellId> {
        *self.view.measurements.cells[self.view.best_cell()?]
            .best_cells
            .get(side)?
    }

    /// Returns a line such as `best for A: batch=4M,width=64` for each side that has a best cell.
    pub fn winner_lines(&self) -> Vec<String> {
        let plan = self.view.plan;
        let winner = |side| {
            Some(format!(
                "best for {side}: {}",
                plan.cells[self.winner(side)?].name()
            ))
        };
        plan.sides.keys().filter_map(winner).collect()
    }

    /// Says after how many rounds the cell was dropped for being clearly behind. It is empty for a
    /// cell that was not dropped.
    fn dropped_note(&self, cell: CellId) -> String {
        match (
            self.view.measurements.cells[cell].ending,
            self.by_cell[cell].iter().last(),
        ) {
            (CellEnding::Dropped, Some(launch)) => format!("dropped after {} rounds", launch.round),
            _ => String::new(),
        }
    }

    /// Builds the table that has a row for each swept cell, with every side's median and every
    /// candidate's change.
    pub fn grid(&self) -> ReportTable {
        let plan = self.view.plan;
        let mut table = ReportTable::with_header([match self.metric() {
            Some(metric) if self.view.measurements.metrics.len() > 1 => {
                format!("{} by cell", metric.name)
            }
            _ => "cell".to_owned(),
        }]);
        table
            .header
            .extend(plan.sides.keys().map(|side| side.to_string()));
        table
            .header
            .extend(plan.candidates().map(|side| format!("{side} vs A")));
        let mut cells = self.view.measurements.cells.iter();
        let has_dropped = cells.any(|state| state.ending == CellEnding::Dropped);
        table.header.extend(has_dropped.then(String::new));
        let unit = self.metric().map_or("", |metric| &metric.unit);
        for (id, cell) in plan
            .cells
            .iter_enumerated()
            .filter(|(_, cell)| cell.is_swept())
        {
            let medians = plan.sides.keys().map(|side| match self.median(id, side) {
                Some(median) => DisplayScale::fitting(median, unit).show(median),
                None => self.missing_reason(id, side).to_owned(),
            });
            let changes = plan
                .candidates()
                .map(|side| self.change(id, side).unwrap_or("-".to_owned()));
            let dropped = has_dropped.then(|| self.dropped_note(id));
            table.push(
                [cell.name()]
                    .into_iter()
                    .chain(medians)
                    .chain(changes)
                    .chain(dropped),
            );
        }
        table
    }
}
