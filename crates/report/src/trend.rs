//! Sets the records that one machine has made of several commits below each other, by date, as a
//! nightly job's are read.

use crate::table::ReportTable;
use crate::view::{RecordView, RowView};
use bench_core::model::{Record, SideId};

/// Whether `records` were made on one machine, one after another, and are not all of the same commits.
pub fn is_shown_by(records: &[Record]) -> bool {
    let Some(first) = records.first() else {
        return false;
    };
    let is_on_the_same_machine = |record: &Record| {
        let [one, other] = [first, record].map(|it| &it.measurements.machine);
        !one.name.is_empty()
            && other.other_machines_in_run == 0
            && (&one.name, &one.cpu, &one.gpus) == (&other.name, &other.cpu, &other.gpus)
    };
    let commits = |it: &Record| Vec::from_iter(it.plan().sides.iter().map(|it| it.commit.clone()));
    records.iter().all(is_on_the_same_machine)
        && records.iter().any(|it| commits(it) != commits(first))
}

/// Returns when the run started, to the minute.
pub fn date(view: &RecordView) -> String {
    format!("{:.16}", view.plan.started.replace('T', " "))
}

pub fn table(results: &[(&RecordView, RowView)]) -> ReportTable {
    let mut table = ReportTable::with_header([
        "date (UTC)",
        "commits",
        "verdict",
        "change",
        "95% interval",
        "A",
        "candidate",
    ]);
    let mut by_date = Vec::from_iter(results);
    by_date.sort_by_key(|(view, _)| &view.plan.started);
    for (view, result) in by_date {
        let [a, b] = [SideId::A, result.row.side].map(|it| view.plan.sides[it].short_commit());
        let first_cells = [date(view), format!("{a}..{b}")];
        table.push(first_cells.into_iter().chain(result.table_cells()));
    }
    table
}
