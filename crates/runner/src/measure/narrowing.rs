//! Narrows the later rounds of a benchmark suite to the rows that are still undecided, using the
//! harness's own filter. This saves the time that decided rows would take. Every side runs the same
//! rows, so the sides stay comparable.

use super::session::MeasurementSession;
use bench_core::model::{Cell, CellId, MetricId, SideOrder};
use std::collections::BTreeSet;

/// Rows are skipped only if at least one in this many can be, because the geometric mean can use
/// only rounds in which all rows ran.
const ROWS_PER_SKIPPED_ROW: usize = 4;
/// Limits the total length of the row names in a filter, because a harness compiles them into one
/// pattern.
const MAX_FILTER_BYTES: usize = 16_000;

/// Returns whether later rounds of `cell` may skip decided rows. They may not in alternating order,
/// which would compare a full launch with a filtered neighbour. Nor may they if a check or another
/// metric might need a skipped row's output, or if launches are staged and so have already started.
/// Under a gate all rows always run, since one row may be slowed by what another leaves behind.
pub fn is_possible<L>(session: &MeasurementSession<L>, cell: CellId) -> bool {
    let (plan, recipe) = (session.plan(), session.recipe);
    plan.order() == SideOrder::Shuffled
        && plan.spec.gate().is_none()
        && !plan.is_staged
        && plan.cells[cell] == Cell::Only
        && session.measurements().is_a_suite()
        && session.selectors().iter().all(Option::is_some)
        && recipe.metrics.len() == 1
        && recipe.checks.require.is_empty()
        && recipe.checks.agree.is_empty()
}

/// Returns the harness's names for the `undecided` rows, or an empty list if all rows are to run.
pub fn rows_to_run<L>(
    session: &MeasurementSession<L>,
    undecided: &BTreeSet<MetricId>,
) -> Vec<String> {
    let selectors = session.selectors();
    let rows: BTreeSet<&String> = undecided.iter().flat_map(|id| &selectors[*id]).collect();
    let skipped = selectors.len() - undecided.len();
    let bytes: usize = rows.iter().map(|row| row.len()).sum();
    if skipped * ROWS_PER_SKIPPED_ROW < selectors.len() || bytes > MAX_FILTER_BYTES {
        return Vec::new();
    }
    rows.into_iter().cloned().collect()
}
