//! Calibration scenarios for `--require-faster 1`. They measure how often an attempt is kept that should
//! not be, beside the usual rule of keeping it if one run gains 1%, and how soon the answer comes.

use super::calibration::{changed_by, simulate_run};
use super::noise::NoiseModel;
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::analysis::gate;
use bench_core::exit;
use bench_core::model::{Record, RunSpec, SideId};

fn attempts(trials: u64, noise: NoiseModel, gain_pct: f64) -> impl Iterator<Item = Record> {
    let spec = RunSpec {
        require_faster_pct: Some(1.0),
        ..RunSpec::default()
    };
    (0..trials).map(move |seed| simulate_run(seed, 2, spec.clone(), noise, changed_by(gain_pct)))
}

fn is_kept(record: Record) -> bool {
    gate::exit_code(&record, record.plan().spec.gate()) == exit::SUCCESS
}

fn first_run_gains(record: Record) -> bool {
    let [a, b] = [SideId::A, SideId::B].map(|side| {
        let mut launches = record.measurements.measured();
        launches
            .find(|it| it.side == side)
            .expect("each side ran")
            .samples[0]
            .value
    });
    b > 1.01 * a
}

fn kept(
    trials: u64,
    noise: NoiseModel,
    gain_pct: f64,
    target: CalibrationTarget,
) -> CalibrationStatistic {
    CalibrationStatistic::percentage(target, attempts(trials, noise, gain_pct).map(is_kept))
}

fn rounds(trials: u64, gain_pct: f64, most: f64) -> CalibrationStatistic {
    let attempts = attempts(trials, NoiseModel::Normal(0.001), gain_pct);
    CalibrationStatistic::median(
        most,
        attempts.map(|it| it.measurements.measured().count() as f64 / 2.0),
    )
}

pub const REQUIRED_GAIN_SCENARIOS: &[(&str, CalibrationFn)] = &[
    ("An attempt changes nothing, at 1% noise: kept", |trials| {
        kept(
            trials,
            NoiseModel::Normal(0.01),
            0.0,
            CalibrationTarget::AtMost(2.0),
        )
    }),
    (
        "The same attempts, kept if their first round gains 1%",
        |trials| {
            let attempts = attempts(trials, NoiseModel::Normal(0.01), 0.0);
            CalibrationStatistic::percentage(
                CalibrationTarget::AtLeast(15.0),
                attempts.map(first_run_gains),
            )
        },
    ),
    (
        "An attempt gains exactly 1%, at 0.5% noise: kept",
        |trials| {
            kept(
                trials,
                NoiseModel::Normal(0.005),
                1.0,
                CalibrationTarget::AtMost(5.0),
            )
        },
    ),
    (
        "An attempt gains exactly 1%, at heavy-tailed noise: kept",
        |trials| {
            kept(
                trials,
                NoiseModel::HeavyTailed,
                1.0,
                CalibrationTarget::AtMost(5.0),
            )
        },
    ),
    ("An attempt gains 2%, at 0.5% noise: kept", |trials| {
        kept(
            trials,
            NoiseModel::Normal(0.005),
            2.0,
            CalibrationTarget::AtLeast(95.0),
        )
    }),
    (
        "An attempt changes nothing, at 0.1% noise: the median number of rounds",
        |trials| rounds(trials, 0.0, 4.0),
    ),
    (
        "An attempt gains 20%, at 0.1% noise: the median number of rounds",
        |trials| rounds(trials, 20.0, 2.0),
    ),
];
