//! Several rows as a whole: how many went which way, and which matter most.

use super::table::Table;
use super::view::{ResultView, View};
use crate::model::{Gate, Mean, Outcome, SideId, Verdict};
use crate::words::{self, Percents};
use indexmap::IndexMap;

/// A table lists so many rows before the rest are folded away.
pub const ROWS_SHOWN: usize = 20;
/// Only so many rows get their warnings spelt out; the record has all.
const ROWS_REMARKED: usize = 5;

pub struct Overview<'a> {
    view: &'a View<'a>,
    /// Losses first, then gains, doubts and the rest; the largest first among each.
    pub ranked: Vec<ResultView<'a>>,
}

fn rank(result: &ResultView) -> u8 {
    match (result.gate(), result.verdict()) {
        (Some(Gate::Failed), _) => 0,
        (_, Verdict::Slower) => 1,
        (Some(Gate::Undecided), _) | (_, Verdict::Unreliable) => 2,
        (_, Verdict::Faster) => 3,
        (_, Verdict::Inconclusive) => 4,
        (_, Verdict::Same) => 5,
    }
}

/// As a ratio, so that half the speed ranks with twice the time.
fn size(result: &ResultView) -> f64 {
    (result.comparison.delta_pct / 100.0).ln_1p().abs()
}

impl<'a> Overview<'a> {
    /// `None` for a single metric, or no result.
    pub fn of(view: &'a View<'a>) -> Option<Overview<'a>> {
        let mut ranked: Vec<ResultView> = view.headline_results().collect();
        ranked
            .sort_by_cached_key(|result| (rank(result), std::cmp::Reverse(size(result).to_bits())));
        (view.measurements.metrics.len() > 1 && !ranked.is_empty())
            .then_some(Overview { view, ranked })
    }

    pub fn first(&self) -> ResultView<'a> {
        self.ranked[0]
    }

    /// The first row's, unless it would speak for rows that have no result.
    pub fn conclusion(&self) -> String {
        if self.first().verdict() == Verdict::Same && self.view.record.gaps() > 0 {
            return "No row that was compared has changed, but not every row has a result."
                .to_owned();
        }
        self.first().conclusion()
    }

    /// `1 slower, 0 faster, 48 same, 1 undecided, 0 missing`, over all candidates or for one.
    pub fn counts(&self, side: Option<SideId>) -> String {
        let mut counts = IndexMap::from(
            ["slower", "faster", "same", "undecided", "missing", "added"].map(|word| (word, 0)),
        );
        let rows = self.view.record.assessment.rows.iter();
        for row in rows.filter(|row| {
            row.cell == self.first().row.cell && side.is_none_or(|side| side == row.side)
        }) {
            let word = match &row.outcome {
                Outcome::Compared(comparison) => match comparison.verdict {
                    Verdict::Slower => "slower",
                    Verdict::Faster => "faster",
                    Verdict::Same => "same",
                    Verdict::Inconclusive | Verdict::Unreliable => "undecided",
                },
                Outcome::Missing => "missing",
                Outcome::Added => "added",
                Outcome::Skipped(_) => continue,
            };
            counts[word] += 1;
        }
        let listed = counts.iter().filter(|(_, count)| **count > 0);
        Vec::from_iter(listed.map(|(word, count)| format!("{count} {word}"))).join(", ")
    }

    fn sides(&self) -> impl Iterator<Item = SideId> {
        self.view
            .plan
            .candidates()
            .filter(|side| self.ranked.iter().any(|result| result.row.side == *side))
    }

    /// Each candidate's counts, where `with_counts` or there are several, and its geometric mean.
    pub fn lines(&self, with_counts: bool) -> Vec<String> {
        let with_counts = with_counts || self.sides().count() > 1;
        let mut lines = Vec::new();
        for side in self.sides() {
            lines.extend(
                with_counts.then(|| format!("{side} against A: {}", self.counts(Some(side)))),
            );
            let mut means = self.view.record.assessment.means.iter();
            let mean = means.find(|mean| (mean.cell, mean.side) == (self.first().row.cell, side));
            lines.extend(mean.map(|mean| self.mean(mean)));
        }
        lines
    }

    fn mean(&self, mean: &Mean) -> String {
        let percents = Percents::of_a_mean(mean, self.view.plan.spec.schedule);
        format!(
            "{}'s geometric mean of {} rows: {}, {} (95% interval {}; {} is better)",
            mean.side,
            mean.rows,
            mean.verdict,
            percents.delta(),
            percents.interval(),
            mean.better
        )
    }

    /// The rows that are listed at once, and the others. A suite's unchanged rows wait unless all fit.
    pub fn split(&self) -> (&[ResultView<'a>], &[ResultView<'a>]) {
        if self.ranked.len() <= ROWS_SHOWN {
            return (&self.ranked, &[]);
        }
        let notable = self
            .ranked
            .iter()
            .take_while(|result| result.verdict() != Verdict::Same || rank(result) < 5);
        self.ranked.split_at(notable.count().clamp(1, ROWS_SHOWN))
    }

    /// `and 480 more: 3 faster, 477 same`
    pub fn the_rest(&self) -> Option<String> {
        let (_, rest) = self.split();
        let mut counts: IndexMap<String, usize> = IndexMap::new();
        rest.iter()
            .for_each(|result| *counts.entry(result.verdict().to_string()).or_default() += 1);
        let counts = Vec::from_iter(
            counts
                .iter()
                .map(|(verdict, count)| format!("{count} {verdict}")),
        );
        (!rest.is_empty()).then(|| format!("and {} more: {}", rest.len(), counts.join(", ")))
    }

    pub fn name(&self, result: &ResultView) -> String {
        match self.view.plan.sides.len() {
            2 => result.metric().name.clone(),
            _ => format!("{} ({})", result.metric().name, result.row.side),
        }
    }

    pub fn table(&self, results: &[ResultView]) -> Table {
        let mut table =
            Table::headed(["row", "verdict", "change", "95% interval", "A", "candidate"]);
        for result in results {
            table.push([self.name(result)].into_iter().chain(result.figures()));
        }
        table
    }

    /// One sentence for all rows.
    pub fn gate(&self) -> Option<String> {
        let threshold_pct = self.view.plan.spec.fail_if_slower_pct?;
        let worst = self.ranked.iter().filter_map(ResultView::gate).max()?;
        let sentence = words::gate(worst, threshold_pct);
        let rows: Vec<_> = self
            .ranked
            .iter()
            .filter(|result| result.gate() == Some(worst))
            .collect();
        if worst == Gate::Passed {
            let is_whole = self.view.record.gaps() == 0
                && self.view.results().all(|it| it.gate() == Some(worst));
            return is_whole.then(|| format!("{sentence}, in any row"));
        }
        let named = Vec::from_iter(
            rows.iter()
                .take(3)
                .map(|result| format!("`{}`", self.name(result))),
        );
        let more = match rows.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        Some(format!("{sentence}, in {}{more}", named.join(", ")))
    }

    /// Of the rows that matter most: each with its kind, and its row.
    pub fn remarks(&self) -> Vec<(&'static str, String, String)> {
        let notable = self
            .ranked
            .iter()
            .enumerate()
            .filter(|(index, result)| *index == 0 || rank(result) <= 3);
        let mut remarks = Vec::new();
        for (index, result) in notable.take(ROWS_REMARKED) {
            let doubt =
                (index > 0 && result.verdict() == Verdict::Unreliable).then(|| result.conclusion());
            let warnings = doubt
                .into_iter()
                .chain(result.warnings())
                .map(|warning| ("warning", warning));
            for (kind, remark) in warnings.chain(result.notes().map(|note| ("note", note))) {
                if remarks.iter().all(|(_, _, earlier)| *earlier != remark) {
                    remarks.push((kind, self.name(result), remark));
                }
            }
        }
        remarks
    }
}
