//! Forecasts how many rounds the `PrecisionRule` will need before it stops. The forecast feeds only
//! the progress display, and never decides what is launched.

use super::CellProgress;
use super::estimates::InterimRow;
use super::precision::{
    has_gate_failed, max_imprecise_rows, min_rounds_to_pass_gate, must_reach_precision,
};
use bench_core::model::Measurements;
use bench_core::stats::{IntervalMethod, PrecisionGoal, RatioEstimate};

/// Fewer rounds than this say too little about the noise to forecast when the run will end.
const MIN_ROUNDS_FOR_FORECAST: usize = 4;
/// An interval's width fluctuates, and a run ends the first time it dips below the target.
/// Forecasts allow for that by widening the target by this factor.
const FORECAST_WIDTH_FACTOR: f64 = 1.06;

/// Forecasts the total rounds needed for one candidate's `rows`, or `None` if it has none yet.
pub fn rounds_needed(rows: &[InterimRow], progress: &CellProgress) -> Option<usize> {
    let gate_has_failed = has_gate_failed(rows, progress);
    let for_gate = rows
        .iter()
        .map(|row| rounds_for_gate(row, gate_has_failed, progress));
    let mut for_precision: Vec<usize> = rows
        .iter()
        .map(|row| rounds_for_precision(progress.measurements, row))
        .collect();
    for_precision.sort_unstable();
    for_precision.truncate(rows.len() - max_imprecise_rows(progress.measurements, rows));
    for_gate.chain(for_precision).max()
}

/// Forecasts the total rounds needed for the interval to shrink to `half_width`, if the estimate
/// and the noise stay as they are. Returns 0 if it is too early to tell.
fn rounds_for_half_width(
    measurements: &Measurements,
    estimate: &RatioEstimate,
    half_width: f64,
) -> usize {
    let rounds = IntervalMethod::of(measurements)
        .without_suite_correction()
        .rounds_for(estimate, FORECAST_WIDTH_FACTOR * half_width);
    rounds
        .filter(|_| estimate.rounds >= MIN_ROUNDS_FOR_FORECAST)
        .unwrap_or(0)
}

fn rounds_for_precision(measurements: &Measurements, row: &InterimRow) -> usize {
    if !must_reach_precision(measurements, row) {
        return 0;
    }
    rounds_for_half_width(
        measurements,
        &row.estimate,
        PrecisionGoal::of(&measurements.plan).half_width(&row.estimate),
    )
}

/// Forecasts the total rounds needed for the gate to decide on this row, or 0 if the gate does not
/// wait for it.
fn rounds_for_gate(row: &InterimRow, gate_has_failed: bool, progress: &CellProgress) -> usize {
    let measurements = progress.measurements;
    let Some(gate) = measurements.plan.spec.gate().filter(|_| !gate_has_failed) else {
        return 0;
    };
    let threshold_pct = gate.min_gain_pct.map_or(gate.max_loss_pct, |it| -it);
    let sign = measurements.metrics[row.metric].better.sign();
    let distance_to_threshold =
        sign * (row.estimate.log_ratio - (-sign * threshold_pct / 100.0).ln_1p());
    let min_rounds = if distance_to_threshold > 0.0 {
        min_rounds_to_pass_gate(progress)
    } else {
        0
    };
    rounds_for_half_width(measurements, &row.estimate, distance_to_threshold.abs()).max(min_rounds)
}
