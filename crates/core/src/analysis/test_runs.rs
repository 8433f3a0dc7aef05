//! Made-up runs of two sides, for the unit tests of the analysis. Their noise is a fixed pattern,
//! so a test can work out what the result must be.

use super::assess;
use crate::model::{
    BetterDirection, CellEnding, CellId, Comparison, Launch, Measurements, Metric, MetricId, Plan,
    Round, RunCompletion, RunSpec, Sample, Schedule, Side, SideId, SideOrder, TimerSource,
};

pub const ROUNDS: usize = 8;
pub const FIXED: Schedule = Schedule::Fixed { repeats: ROUNDS };

/// Returns the values of `ROUNDS` launches, which lie in turn `noise_pct` above and below `level`.
/// Against a steady baseline, their interval's half-width is about `noise_pct` too.
pub fn around(level: f64, noise_pct: f64) -> Vec<f64> {
    let factor = 1.0 + noise_pct / 100.0;
    [level * factor, level / factor].repeat(ROUNDS / 2)
}

/// Returns a finished run in which the sides alternate, with a margin of 1%. Each of `rows` is one
/// metric's values in the candidate's launches, where NaN means that it reported none. The baseline
/// always gives 100, and higher is better.
pub fn run_of(schedule: Schedule, rows: &[Vec<f64>]) -> Measurements {
    let spec = RunSpec {
        schedule,
        order: Some(SideOrder::Alternate),
        ..RunSpec::default()
    };
    let mut run = Measurements::new(Plan::new(spec, vec![Side::default(); 2].into(), None));
    run.completion = RunCompletion::Finished;
    run.cells[CellId::FIRST].ending = CellEnding::Done;
    run.metrics.extend((0..rows.len()).map(|index| Metric {
        name: format!("row{index}"),
        unit: "H/s".into(),
        better: BetterDirection::Higher,
        timer_source: TimerSource::Program,
        primary: true,
    }));
    for position in 0..2 * rows[0].len() {
        let (round, side) = (position / 2, SideId(position % 2));
        let samples = rows.iter().enumerate().map(|(index, values)| Sample {
            metric: MetricId(index),
            value: [100.0, values[round]][side.0],
            ..Sample::default()
        });
        run.launches.push(Launch {
            side,
            round: Round(round + 1),
            seconds: 1.0,
            samples: samples.filter(|it| !it.value.is_nan()).collect(),
            ..Launch::default()
        });
    }
    run
}

/// Returns the first metric's sample in each launch of `side`, for a test to change.
pub fn samples_of(run: &mut Measurements, side: SideId) -> impl Iterator<Item = &mut Sample> {
    let launches = run.launches.iter_mut().filter(move |it| it.side == side);
    launches.map(|launch| &mut launch.samples[0])
}

pub fn first_comparison(run: Measurements) -> Comparison {
    let record = assess(run);
    record.assessment.rows[0].comparison().unwrap().clone()
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-6, "{actual} ≠ {expected}");
}
