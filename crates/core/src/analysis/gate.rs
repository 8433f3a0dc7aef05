//! Decides the gate of `--fail-if-slower` and `--require-faster`, and from it the exit code. A gate
//! passes only on what the record shows, so missing or unreliable results leave it undecided.

use crate::exit;
use crate::model::{
    Gate, GateOutcome, Interval, Record, RecordStatus, Row, RunCompletion, Verdict,
};

/// Returns whether one row has lost no more than the threshold, or `None` if the row was not compared.
pub fn of_row(record: &Record, row: &Row, threshold_pct: f64) -> Option<GateOutcome> {
    let comparison = row.comparison()?;
    if record.measurements.completion == RunCompletion::CutShort
        || comparison.verdict == Verdict::Unreliable
    {
        return Some(GateOutcome::Undecided);
    }
    let better = record.measurements.metrics[row.metric].better;
    let by_interval = GateOutcome::of(
        comparison.gate_interval.or(comparison.interval),
        better,
        threshold_pct,
    );
    Some(match by_interval {
        GateOutcome::Passed if record.is_missing_result(row) => GateOutcome::Undecided,
        // A row that `--allow-missing` names may have too few launches ever to be decided, so it
        // does not block the gate.
        GateOutcome::Undecided if row.rounds_missing > 0 && !record.is_missing_result(row) => {
            GateOutcome::Passed
        }
        gate => gate,
    })
}

/// Returns the interval by which a row's gain is judged, unless the row cannot be trusted.
pub fn gain_interval(record: &Record, row: &Row) -> Option<Interval> {
    let comparison = row
        .comparison()
        .filter(|it| it.verdict != Verdict::Unreliable)?;
    let interval = comparison.interval?;
    (record.measurements.completion != RunCompletion::CutShort && !record.is_missing_result(row))
        .then(|| interval.covering(comparison.gate_interval.unwrap_or(interval)))
}

/// Returns whether every candidate has a row that gains more than the threshold.
pub fn on_gains(record: &Record, threshold_pct: f64) -> GateOutcome {
    let metrics = &record.measurements.metrics;
    let best_of = |side| {
        let rows = record.assessment.rows.iter();
        let rows = rows.filter(|row| row.side == side && metrics[row.metric].primary);
        let outcome = |row: &Row| {
            GateOutcome::of_gain(
                gain_interval(record, row),
                metrics[row.metric].better,
                threshold_pct,
            )
        };
        rows.map(outcome).min().unwrap_or(GateOutcome::Undecided)
    };
    let candidates = record.plan().candidates();
    candidates
        .map(best_of)
        .max()
        .unwrap_or(GateOutcome::Undecided)
}

pub fn of_record(record: &Record, gate: Gate) -> GateOutcome {
    let gains = gate.min_gain_pct.map(|it| on_gains(record, it));
    on_losses(record, gate.max_loss_pct).max(gains.unwrap_or(GateOutcome::Passed))
}

fn on_losses(record: &Record, threshold_pct: f64) -> GateOutcome {
    let rows = record
        .assessment
        .rows
        .iter()
        .filter_map(|row| of_row(record, row, threshold_pct));
    let worst = rows.max().unwrap_or(GateOutcome::Undecided);
    if record.missing_results() > 0 {
        worst.max(GateOutcome::Undecided)
    } else {
        worst
    }
}

pub fn exit_code(record: &Record, gate: Option<Gate>) -> u8 {
    if record.status() == RecordStatus::Failed || !record.measurements.failures.is_empty() {
        return exit::NO_RESULT;
    }
    match gate.map(|gate| of_record(record, gate)) {
        None | Some(GateOutcome::Passed) => exit::SUCCESS,
        Some(GateOutcome::Undecided) => exit::UNDECIDED,
        Some(GateOutcome::Failed) => exit::SLOWER,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::assess;
    use crate::analysis::test_runs::*;
    use crate::model::{CellEnding, CellId, Measurements, SideId};

    /// Returns a run with one row at each of these levels, each known to about ±0.5%.
    fn at_levels(levels: &[f64]) -> Measurements {
        run_of(
            FIXED,
            &Vec::from_iter(levels.iter().map(|it| around(*it, 0.5))),
        )
    }

    fn gate_at_2_percent(run: Measurements) -> GateOutcome {
        on_losses(&assess(run), 2.0)
    }

    #[test]
    fn the_worst_row_decides_the_exit_code() {
        for (levels, expected) in [
            ([110.0, 99.0], exit::SUCCESS),
            ([110.0, 98.0], exit::UNDECIDED),
            ([96.0, 110.0], exit::SLOWER),
            ([98.0, 96.0], exit::SLOWER),
        ] {
            let record = assess(at_levels(&levels));
            assert_eq!(
                exit_code(&record, Gate::new(Some(2.0), None)),
                expected,
                "{levels:?}"
            );
            assert_eq!(exit_code(&record, None), exit::SUCCESS);
        }
    }

    #[test]
    fn a_required_gain_needs_one_row_that_has_it_and_none_that_loses() {
        for (levels, expected) in [
            (&[110.0][..], exit::SUCCESS),
            (&[102.0], exit::UNDECIDED),
            (&[100.0], exit::SLOWER),
            (&[110.0, 100.0], exit::SUCCESS),
            (&[110.0, 90.0], exit::SLOWER),
            (&[110.0, 98.0], exit::UNDECIDED),
            (&[100.0, 100.5], exit::SLOWER),
        ] {
            let (mut run, gate) = (at_levels(levels), Gate::new(None, Some(2.0)));
            assert_eq!(
                exit_code(&assess(run.clone()), gate),
                expected,
                "{levels:?}"
            );
            run.plan.sides[SideId::B].changed_timers = vec!["timer.c".into()];
            assert_eq!(exit_code(&assess(run), gate), exit::UNDECIDED);
        }
    }

    #[test]
    fn an_untrusted_result_neither_passes_nor_fails() {
        for level in [110.0, 90.0] {
            let (mut interrupted, mut unreliable) = (at_levels(&[level]), at_levels(&[level]));
            interrupted.completion = RunCompletion::CutShort;
            unreliable.plan.sides[SideId::B].changed_timers = vec!["timer.c".into()];
            assert_eq!(
                [interrupted, unreliable].map(gate_at_2_percent),
                [GateOutcome::Undecided; 2]
            );
        }
    }

    #[test]
    fn a_missing_result_prevents_a_pass_but_not_a_failure() {
        for (level, expected) in [(110.0, GateOutcome::Undecided), (90.0, GateOutcome::Failed)] {
            let [mut one_round, mut one_cell, mut part_of_a_log] =
                [(); 3].map(|()| at_levels(&[level]));
            one_round.launches[3].samples.clear();
            one_cell.cells[CellId::FIRST].ending = CellEnding::NotReached;
            part_of_a_log.is_from_incomplete_log = true;
            assert_eq!(
                [one_round, one_cell, part_of_a_log].map(gate_at_2_percent),
                [expected; 3]
            );
        }
    }

    #[test]
    fn a_row_allowed_to_be_missing_need_not_be_decided_but_can_still_fail() {
        let gate_allowing_missing = |mut values: Vec<f64>| {
            values[1] = f64::NAN;
            let mut run = run_of(FIXED, &[around(110.0, 0.5), values]);
            run.plan.spec.allow_missing = vec!["row1".into()];
            gate_at_2_percent(run)
        };
        assert_eq!(
            gate_allowing_missing(around(98.0, 5.0)),
            GateOutcome::Passed
        );
        assert_eq!(
            gate_allowing_missing(around(90.0, 0.5)),
            GateOutcome::Failed
        );
    }

    #[test]
    fn a_run_that_compared_nothing_has_no_result_with_or_without_a_gate() {
        let record = assess(at_levels(&[f64::NAN]));
        assert_eq!(
            [None, Some(2.0)].map(|it| exit_code(&record, Gate::new(it, None))),
            [exit::NO_RESULT; 2]
        );
    }
}
