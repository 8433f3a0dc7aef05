//! Builds the tables that set the results of several machines next to each other, one row for each
//! machine. Results are never pooled across machines, because a change may help one GPU and hurt
//! another.

use crate::table::ReportTable;
use crate::view::{RecordView, RowView};
use bench_core::model::{RecordStatus, SideId, Verdict};
use indexmap::IndexMap;

/// The most cross-machine tables that a report on a suite shows. If there would be more, only the
/// metrics that changed on some machine are kept, slowdowns first.
const MAX_TABLES: usize = 10;

/// A titled table that shows the same comparison on several machines, one row for each.
pub struct CrossMachineTable {
    pub title: String,
    pub table: ReportTable,
    /// A warning that the change is faster on some machines and slower on others, if it is.
    pub warning: Option<String>,
}

/// Returns one table for each combination of compared sides, mode and metric. A report with a
/// single record gets none.
pub fn tables(views: &[RecordView]) -> Vec<CrossMachineTable> {
    let mut by_title: IndexMap<String, Vec<(&RecordView, RowView)>> = IndexMap::new();
    for view in views {
        if view.is_one_of_several && view.record.status() == RecordStatus::Complete {
            for result in view.headline_results() {
                by_title
                    .entry(title(view, &result))
                    .or_default()
                    .push((view, result));
            }
        }
    }
    if by_title.len() > MAX_TABLES && views.iter().any(|view| view.measurements.is_a_suite()) {
        let has = |results: &[(&RecordView, RowView)], verdict| {
            results.iter().any(|(_, it)| it.verdict() == verdict)
        };
        by_title
            .retain(|_, results| has(results, Verdict::Slower) || has(results, Verdict::Faster));
        by_title.sort_by_cached_key(|_, results| {
            (
                !has(results, Verdict::Slower),
                !has(results, Verdict::Faster),
            )
        });
        by_title.truncate(MAX_TABLES);
    }
    by_title
        .into_iter()
        .map(|(title, results)| build_table(title, &results))
        .collect()
}

fn title(view: &RecordView, result: &RowView) -> String {
    let (a, b) = (
        view.plan.sides[SideId::A].name(),
        view.plan.sides[result.row.side].name(),
    );
    let (metric, machine) = (&result.metric().name, &view.measurements.machine.name);
    match view.plan.mode() {
        "default" if view.is_part_of_a_trend => format!("{metric} on {machine}"),
        mode if view.is_part_of_a_trend => {
            format!("{metric} on {machine}, {mode} mode")
        }
        "default" => format!("{b} against {a}: {metric}"),
        mode => format!("{b} against {a}: {metric}, {mode} mode"),
    }
}

fn build_table(title: String, results: &[(&RecordView, RowView)]) -> CrossMachineTable {
    if results[0].0.is_part_of_a_trend {
        return CrossMachineTable {
            title,
            table: crate::trend::table(results),
            warning: None,
        };
    }
    let mut table = ReportTable::with_header([
        "machine",
        "verdict",
        "change",
        "95% interval",
        "A",
        "candidate",
        "hardware",
    ]);
    let mut helps = Vec::new();
    let mut hurts = Vec::new();
    for (view, result) in results {
        table.push(
            [view.machine_name.clone()]
                .into_iter()
                .chain(result.table_cells())
                .chain([view.hardware()]),
        );
        match result.verdict() {
            Verdict::Faster => helps.push(view.machine_name.as_str()),
            Verdict::Slower => hurts.push(view.machine_name.as_str()),
            _ => {}
        }
    }
    let warning = (!helps.is_empty() && !hurts.is_empty()).then(|| {
        format!(
            "the machines disagree: this change helps {} and hurts {}",
            helps.join(", "),
            hurts.join(", ")
        )
    });
    CrossMachineTable {
        title,
        table,
        warning,
    }
}
