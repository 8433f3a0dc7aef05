//! Builds the table that `bench list` prints. Each saved run, bisection or history gets one row,
//! with its start time, a short result and the path of its file.

use crate::overview::Overview;
use crate::table::Table;
use crate::view::View;
use bench_core::model::{Record, Search, Status};
use std::path::Path;

pub fn table() -> Table {
    Table::headed(["started", "program", "sides", "result", "file"])
}

pub fn add_a_search(table: &mut Table, search: &Search, file: &Path) {
    let [old, new] = &search.ends;
    table.push([
        search.started.clone(),
        search.program.clone(),
        format!("{} of {}..{}", search.kind, old.name, new.name),
        crate::search::headline(search),
        file.display().to_string(),
    ]);
}

pub fn add(table: &mut Table, records: &[Record], file: &Path) {
    for view in &View::all(records) {
        let result = match (
            view.record.status(),
            Overview::of(view),
            view.headline_results().next(),
        ) {
            (Status::Partial, ..) => "unfinished".to_owned(),
            (Status::Complete, Some(overview), _) => overview.counts(None),
            (Status::Complete, None, Some(_)) => Vec::from_iter(
                view.headline_results()
                    .map(|it| format!("{} {}", it.verdict(), it.delta())),
            )
            .join(", "),
            _ => "no result".to_owned(),
        };
        let sides = Vec::from_iter(view.plan.sides.iter().map(|side| side.title())).join(", ");
        table.push([
            view.plan.started.clone(),
            view.plan.subject.name.clone(),
            sides,
            result,
            file.display().to_string(),
        ]);
    }
}
