//! Builds the table that `bench list` prints. Each saved run, bisection or history gets one row,
//! with its start time, a short result and the path of its file.

use crate::overview::MultiMetricOverview;
use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::model::{Record, RecordStatus, Search};
use std::path::Path;

pub fn table() -> ReportTable {
    ReportTable::with_header(["started", "program", "sides", "result", "file"])
}

pub fn add_search(table: &mut ReportTable, search: &Search, file: &Path) {
    let [old, new] = &search.ends;
    table.push([
        search.started.clone(),
        search.program.clone(),
        format!("{} of {}..{}", search.kind, old.name, new.name),
        crate::search::headline(search),
        file.display().to_string(),
    ]);
}

pub fn add_records(table: &mut ReportTable, records: &[Record], file: &Path) {
    for view in &RecordView::all(records) {
        let result = match (
            view.record.status(),
            MultiMetricOverview::of(view),
            view.headline_results().next(),
        ) {
            (RecordStatus::Partial, ..) => "unfinished".to_owned(),
            (RecordStatus::Complete, Some(overview), _) => overview.counts(),
            (RecordStatus::Complete, None, Some(_)) => Vec::from_iter(
                view.headline_results()
                    .map(|it| format!("{} {}", it.verdict(), it.delta())),
            )
            .join(", "),
            _ => "no result".to_owned(),
        };
        let sides = Vec::from_iter(view.plan.sides.iter().map(|side| side.title())).join(", ");
        table.push([
            view.plan.started.clone(),
            view.plan.program.name.clone(),
            sides,
            result,
            file.display().to_string(),
        ]);
    }
}
