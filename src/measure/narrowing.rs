//! Later rounds of a suite run only the rows that are undecided, the same ones on every side.

use super::session::Session;
use crate::model::{Cell, CellId, MetricId, Order};
use std::collections::BTreeSet;

/// Unless one row in so many can rest, all run: the geometric mean needs rounds that have them all.
const ROWS_PER_RESTING_ROW: usize = 4;
/// A harness compiles the names into one pattern.
const MOST_BYTES_OF_NAMES: usize = 16_000;

/// Alternating rounds would set a launch of all rows against a neighbour of some. A check, or
/// another metric, may need a line that a resting row prints. Staged launches have already started.
pub fn is_possible<L>(session: &Session<L>, cell: CellId) -> bool {
    let (plan, recipe) = (session.plan(), session.recipe);
    plan.order() == Order::Shuffled
        && !plan.is_staged
        && plan.cells[cell] == Cell::Only
        && session.measurements().is_a_suite()
        && session.selectors().iter().all(Option::is_some)
        && recipe.metrics.len() == 1
        && recipe.checks.require.is_empty()
        && recipe.checks.agree.is_empty()
}

/// What the harness calls the `undecided` rows. Empty if all are to run.
pub fn rows_to_run<L>(session: &Session<L>, undecided: &BTreeSet<MetricId>) -> Vec<String> {
    let selectors = session.selectors();
    let rows: BTreeSet<&String> = undecided.iter().flat_map(|id| &selectors[*id]).collect();
    let resting = selectors.len() - undecided.len();
    let bytes: usize = rows.iter().map(|row| row.len()).sum();
    if resting * ROWS_PER_RESTING_ROW < selectors.len() || bytes > MOST_BYTES_OF_NAMES {
        return Vec::new();
    }
    rows.into_iter().cloned().collect()
}
