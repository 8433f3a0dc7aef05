//! Summarises a run that has several metrics. It counts the rows by verdict and ranks them by
//! importance, so that a report can lead with the regressions and fold the unchanged rows away.

use crate::table::ReportTable;
use crate::view::{RecordView, RowView};
use bench_core::model::{GateOutcome, GeometricMean, RowOutcome, SideId, Verdict};
use bench_core::text::and_more;
use bench_core::words::{self, FormattedChange};
use indexmap::IndexMap;

/// The most rows that a results table lists before the rest are hidden or collapsed.
pub const MAX_ROWS_SHOWN: usize = 20;
/// The most rows whose warnings and notes a report spells out. The record holds all of them.
const MAX_ROWS_WITH_REMARKS: usize = 5;

/// The results of a run with several metrics, ranked by importance for a report.
pub struct MultiMetricOverview<'a> {
    view: &'a RecordView<'a>,
    /// The results in order: gate failures, slowdowns, unreliable results and undecided gates,
    /// speed-ups, inconclusive results, and unchanged ones. Within each group the largest change is
    /// first.
    pub rows_by_importance: Vec<RowView<'a>>,
}

/// Returns the importance of a result in a report, from 0 for a gate failure to 5 for an unchanged
/// result that the gate does not object to.
fn rank(result: &RowView) -> u8 {
    match (result.gate(), result.verdict()) {
        (Some(GateOutcome::Failed), _) => 0,
        (_, Verdict::Slower) => 1,
        (Some(GateOutcome::Undecided), _) | (_, Verdict::Unreliable) => 2,
        (_, Verdict::Faster) => 3,
        (_, Verdict::Inconclusive) => 4,
        (_, Verdict::Same) => 5,
    }
}

impl<'a> MultiMetricOverview<'a> {
    /// Returns `None` if the run has only one metric, or no result.
    pub fn of(view: &'a RecordView<'a>) -> Option<MultiMetricOverview<'a>> {
        let mut rows_by_importance: Vec<RowView> = view.headline_results().collect();
        rows_by_importance.sort_by_cached_key(|result| {
            (
                rank(result),
                std::cmp::Reverse(result.comparison.abs_log_ratio().to_bits()),
            )
        });
        (view.measurements.metrics.len() > 1 && !rows_by_importance.is_empty()).then_some(
            MultiMetricOverview {
                view,
                rows_by_importance,
            },
        )
    }

    pub fn top_row(&self) -> RowView<'a> {
        self.rows_by_importance[0]
    }

    /// Returns the conclusion of the top-ranked row. If that row is unchanged but others have no
    /// result, it says so instead, to avoid implying that nothing changed.
    pub fn conclusion(&self) -> String {
        if self.top_row().verdict() == Verdict::Same && self.view.record.missing_results() > 0 {
            return "No row that was compared has changed, but not every row has a result."
                .to_owned();
        }
        self.top_row().conclusion()
    }

    /// Counts the rows by verdict, as in `1 slower, 48 same, 1 undecided`, for a list of records.
    pub fn counts(&self) -> String {
        let mut counts = IndexMap::from(
            ["slower", "faster", "same", "undecided", "missing", "added"].map(|word| (word, 0)),
        );
        let rows = self.view.record.assessment.rows.iter();
        for row in rows.filter(|row| row.cell == self.top_row().row.cell) {
            let word = match &row.outcome {
                RowOutcome::Compared(comparison) => match comparison.verdict {
                    Verdict::Slower => "slower",
                    Verdict::Faster => "faster",
                    Verdict::Same => "same",
                    Verdict::Inconclusive | Verdict::Unreliable => "undecided",
                },
                RowOutcome::OnlyInBaseline => "missing",
                RowOutcome::OnlyInCandidate => "added",
                RowOutcome::Skipped(_) => continue,
            };
            counts[word] += 1;
        }
        let listed = counts.iter().filter(|(_, count)| **count > 0);
        Vec::from_iter(listed.map(|(word, count)| format!("{count} {word}"))).join(", ")
    }

    fn compared_candidates(&self) -> impl Iterator<Item = SideId> {
        self.view.plan.candidates().filter(|side| {
            self.rows_by_importance
                .iter()
                .any(|result| result.row.side == *side)
        })
    }

    /// Returns a line on each candidate's geometric mean.
    pub fn mean_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for side in self.compared_candidates() {
            let mut means = self.view.record.assessment.means.iter();
            let mean = means.find(|mean| (mean.cell, mean.side) == (self.top_row().row.cell, side));
            lines.extend(mean.map(|mean| self.geometric_mean_line(mean)));
        }
        lines
    }

    fn geometric_mean_line(&self, mean: &GeometricMean) -> String {
        let change = FormattedChange::of_mean(mean, self.view.plan.spec.schedule);
        format!(
            "{}'s geometric mean of {} rows: {}, {} (95% interval {}; {} is better)",
            mean.side,
            mean.metric_count,
            mean.verdict,
            change.delta(),
            change.interval(),
            mean.better
        )
    }

    /// Splits the ranked rows into those that a report lists and those that it hides or collapses.
    /// If not all fit, the unchanged rows are hidden, and at most `MAX_ROWS_SHOWN` are listed.
    pub fn shown_and_hidden(&self) -> (&[RowView<'a>], &[RowView<'a>]) {
        if self.rows_by_importance.len() <= MAX_ROWS_SHOWN {
            return (&self.rows_by_importance, &[]);
        }
        let notable = self
            .rows_by_importance
            .iter()
            .take_while(|result| rank(result) < 5);
        self.rows_by_importance
            .split_at(notable.count().clamp(1, MAX_ROWS_SHOWN))
    }

    /// Summarises the rows that are not listed, as in `and 480 more: 3 faster, 477 same`.
    pub fn hidden_summary(&self) -> Option<String> {
        let (_, hidden) = self.shown_and_hidden();
        let mut counts: IndexMap<String, usize> = IndexMap::new();
        hidden
            .iter()
            .for_each(|result| *counts.entry(result.verdict().to_string()).or_default() += 1);
        let counts = Vec::from_iter(
            counts
                .iter()
                .map(|(verdict, count)| format!("{count} {verdict}")),
        );
        (!hidden.is_empty()).then(|| format!("and {} more: {}", hidden.len(), counts.join(", ")))
    }

    pub fn row_name(&self, result: &RowView) -> String {
        match self.view.plan.sides.len() {
            2 => result.metric().name.clone(),
            _ => format!("{} ({})", result.metric().name, result.row.side),
        }
    }

    pub fn table(&self, results: &[RowView]) -> ReportTable {
        let mut table = ReportTable::with_header([
            "row",
            "verdict",
            "change",
            "95% interval",
            "A",
            "candidate",
        ]);
        for result in results {
            table.push(
                [self.row_name(result)]
                    .into_iter()
                    .chain(result.table_cells()),
            );
        }
        table
    }

    /// Returns one sentence on the `--fail-if-slower` gate for all rows: the worst outcome, with up
    /// to three rows that have it. A pass is reported only if every result of the run passed and
    /// none is missing.
    pub fn gate_sentence(&self) -> Option<String> {
        let gate = self.view.plan.spec.gate()?;
        let worst = self
            .rows_by_importance
            .iter()
            .filter_map(RowView::gate)
            .max()
            .filter(|it| gate.min_gain_pct.is_none() || *it == GateOutcome::Failed)?;
        let sentence = words::gate(worst, gate.max_loss_pct);
        let rows: Vec<_> = self
            .rows_by_importance
            .iter()
            .filter(|result| result.gate() == Some(worst))
            .collect();
        if worst == GateOutcome::Passed {
            let all_passed = self.view.record.missing_results() == 0
                && self.view.results().all(|it| it.gate() == Some(worst));
            return all_passed.then(|| format!("{sentence}, in any row"));
        }
        let named = Vec::from_iter(
            rows.iter()
                .take(3)
                .map(|result| format!("`{}`", self.row_name(result))),
        );
        let more = and_more(rows.len() - named.len());
        Some(format!("{sentence}, in {}{more}", named.join(", ")))
    }

    /// Returns the warnings and notes of the most important rows, without duplicates. Each is a
    /// tuple of its kind (`warning` or `note`), the row's name and the text.
    pub fn remarks(&self) -> Vec<(&'static str, String, String)> {
        let notable = self
            .rows_by_importance
            .iter()
            .enumerate()
            .filter(|(index, result)| *index == 0 || rank(result) <= 3);
        let mut remarks = Vec::new();
        for (index, result) in notable.take(MAX_ROWS_WITH_REMARKS) {
            let why_unreliable =
                (index > 0 && result.verdict() == Verdict::Unreliable).then(|| result.conclusion());
            let warnings = why_unreliable
                .into_iter()
                .chain(result.warnings())
                .map(|warning| ("warning", warning));
            for (kind, remark) in warnings.chain(result.notes().map(|note| ("note", note))) {
                if remarks.iter().all(|(_, _, earlier)| *earlier != remark) {
                    remarks.push((kind, self.row_name(result), remark));
                }
            }
        }
        remarks
    }
}
