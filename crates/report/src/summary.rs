//! Builds the parts that the reports for people have in common: the table of results, the alerts
//! and the remarks. They are plain text, which each format escapes and lays out itself.

use crate::overview::MultiMetricOverview;
use crate::table::ReportTable;
use crate::view::{RecordView, RowView};
use bench_core::model::{Cell, GateOutcome, Verdict};

const MAX_ALERTS_SHOWN: usize = 12;

pub fn results_table(view: &RecordView) -> ReportTable {
    let mut table =
        ReportTable::with_header(["", "verdict", "change", "95% interval", "A", "candidate"]);
    for result in view.headline_results() {
        table.push([result.caption()].into_iter().chain(result.table_cells()));
    }
    table
}

/// Describes the results that are slower or do not pass the gate, among those for which `is_shown`
/// is false. This keeps a good headline from hiding a regression elsewhere.
pub fn alerts(view: &RecordView, is_shown: impl Fn(&RowView) -> bool) -> Vec<String> {
    let is_bad = |result: &RowView| {
        result
            .gate()
            .is_some_and(|gate| gate != GateOutcome::Passed)
            || result.verdict() == Verdict::Slower
    };
    let mut bad: Vec<RowView> = view
        .final_results()
        .filter(|result| !is_shown(result) && is_bad(result))
        .collect();
    bad.sort_by_key(|result| result.gate() != Some(GateOutcome::Failed));
    let mut alerts: Vec<String> = bad.iter().take(MAX_ALERTS_SHOWN).map(alert).collect();
    if bad.len() > MAX_ALERTS_SHOWN {
        alerts.push(format!(
            "{} more results are slower or undecided",
            bad.len() - MAX_ALERTS_SHOWN
        ));
    }
    alerts
}

/// Describes the results that are slower or do not pass the gate, and that the report's headline
/// does not cover.
pub fn alerts_outside_headline(view: &RecordView) -> Vec<String> {
    let first = view.headline_results().next().map(|first| first.row.key());
    let has_an_overview = view.measurements.metrics.len() > 1;
    alerts(view, |result| {
        first.is_some_and(|first| {
            first == result.row.key() || (has_an_overview && first.0 == result.row.cell)
        })
    })
}

fn alert(result: &RowView) -> String {
    let mut alert = result.caption();
    if *result.cell() != Cell::Only {
        alert += &format!(" at {}", result.cell().name());
    }
    alert += &format!(" is {}, {}", result.delta(), result.verdict());
    if let Some(sentence) = result.gate_sentence() {
        alert += &format!("; gate {sentence}");
    }
    alert
}

/// Collects a report's gate outcomes, warnings and notes as sentences. If there are several
/// results, each sentence names the one that it is about.
pub fn remarks(view: &RecordView, overview: Option<&MultiMetricOverview>) -> Vec<String> {
    let mut remarks = match overview {
        Some(overview) if view.measurements.is_a_suite() => {
            let row_remarks = overview.remarks().into_iter().map(|(kind, row, remark)| {
                format!(
                    "{}{} ({row}): {remark}",
                    kind[..1].to_uppercase(),
                    &kind[1..]
                )
            });
            overview
                .gate_sentence()
                .map(|sentence| format!("Gate: {sentence}"))
                .into_iter()
                .chain(row_remarks)
                .collect()
        }
        Some(overview) => remarks_per_row(view, overview.rows_by_importance.iter().copied()),
        None => remarks_per_row(view, view.headline_results()),
    };
    remarks.extend(
        view.overall_gate_note()
            .map(|sentence| format!("Gate: {sentence}")),
    );
    remarks.extend(
        view.warnings()
            .iter()
            .map(|warning| format!("Warning: {warning}")),
    );
    remarks.extend(view.notes().iter().map(|note| format!("Note: {note}")));
    remarks
}

fn remarks_per_row<'a>(
    view: &RecordView,
    results: impl Iterator<Item = RowView<'a>>,
) -> Vec<String> {
    let has_several = view.results().nth(1).is_some();
    let mut remarks = Vec::new();
    for (index, result) in results.enumerate() {
        let about = if has_several {
            format!(" ({})", result.caption())
        } else {
            String::new()
        };
        remarks.extend(
            result
                .gate_sentence()
                .map(|sentence| format!("Gate{about}: {sentence}")),
        );
        remarks.extend(
            result
                .warnings()
                .map(|warning| format!("Warning{about}: {warning}")),
        );
        // The first result's conclusion already opens the report, so it is not repeated.
        if index > 0 && result.verdict() == Verdict::Unreliable {
            remarks.push(format!("Warning{about}: {}", result.conclusion()));
        }
        remarks.extend(result.notes().map(|note| format!("Note{about}: {note}")));
    }
    remarks
}
