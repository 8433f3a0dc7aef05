//! Builds what `bench list` prints. Each saved run, bisection or history gets a row of a table, or a JSON
//! object, with its start time, a short result and the path of its file.

use crate::overview::MultiMetricOverview;
use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::analysis::gate;
use bench_core::model::{Record, RecordStatus, Search};
use serde_json::{Value, json};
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
        let mut sides = Vec::from_iter(view.plan.sides.iter().map(|side| side.title())).join(", ");
        if let Some(label) = &view.plan.spec.label {
            sides = format!("{label}: {sides}");
        }
        table.push([
            view.plan.started.clone(),
            view.plan.program.name.clone(),
            sides,
            result,
            file.display().to_string(),
        ]);
    }
}

pub fn search_as_json(search: &Search, file: &Path) -> Value {
    json!({
        "kind": search.kind.to_string(),
        "started": search.started,
        "program": search.program,
        "summary": crate::search::headline(search),
        "file": file.to_string_lossy(),
    })
}

pub fn records_as_json(records: &[Record], file: &Path) -> Vec<Value> {
    let as_json = |view: &RecordView| {
        let (record, plan) = (view.record, view.plan);
        let results = view.results().map(|it| {
            let interval = it.comparison.interval;
            json!({
                "side": it.row.side.to_string(),
                "metric": it.metric().name,
                "cell": it.cell().vars().shown(),
                "verdict": it.verdict(),
                "delta_pct": it.comparison.delta_pct,
                "ci_low_pct": interval.map(|it| it.low_pct),
                "ci_high_pct": interval.map(|it| it.high_pct),
                "gain_pct": it.comparison.delta_pct * it.metric().better.sign(),
            })
        });
        let sides = (plan.sides.iter())
            .map(|it| json!({ "revision": it.revision, "commit": it.commit, "name": it.name() }));
        json!({
            "kind": "comparison",
            "id": plan.id,
            "label": plan.spec.label,
            "started": plan.started,
            "program": plan.program.name,
            "sides": Vec::from_iter(sides),
            "exit_code": gate::exit_code(record, plan.spec.gate()),
            "results": Vec::from_iter(results),
            "file": file.to_string_lossy(),
        })
    };
    RecordView::all(records).iter().map(as_json).collect()
}
