//! Calibration scenarios for comparisons of a single metric. They measure how often bench's
//! verdicts are wrong under each noise model, and under disturbances that affect one side or one
//! sweep cell more than the others.

use super::launches::{
    empty_measurements_with_seed, first_comparison, run_with_printed_rates, run_with_readings,
    sweep_spec,
};
use super::noise::{NoiseModel, seeded_rng, standard_normal};
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::analysis::gate;
use bench_core::exit;
use bench_core::model::{Gate, Record, RunEvent, RunSpec, Schedule, SideId, Verdict};
use bench_runner::measure::LaunchRequest;

/// Simulates one run. `true_speed` gives each launch's relative speed, to which `noise` is applied.
pub(super) fn simulate_run(
    seed: u64,
    sides: usize,
    spec: RunSpec,
    noise: NoiseModel,
    mut true_speed: impl FnMut(LaunchRequest) -> f64,
) -> Record {
    let mut noise_factor = noise.stream(seed);
    let readings = |request: LaunchRequest| Ok(vec![1e9 * noise_factor() * true_speed(request)]);
    run_with_readings(
        empty_measurements_with_seed(sides, spec, seed),
        readings,
        |_, _| {},
    )
}

/// Returns the true speeds for a run in which every candidate is `pct` percent faster than the
/// baseline.
pub(super) fn changed_by(pct: f64) -> impl Fn(LaunchRequest) -> f64 {
    move |request| {
        if request.side.is_candidate() {
            1.0 + pct / 100.0
        } else {
            1.0
        }
    }
}

/// Returns the options for a run with `--fail-if-slower 2`.
pub fn gated_spec() -> RunSpec {
    RunSpec {
        fail_if_slower_pct: Some(2.0),
        ..RunSpec::default()
    }
}

pub(super) fn fixed_spec(repeats: usize) -> RunSpec {
    RunSpec {
        schedule: Schedule::Fixed { repeats },
        ..RunSpec::default()
    }
}

pub fn passes_gate(record: &Record) -> bool {
    gate::exit_code(record, Gate::new(Some(2.0), None)) == exit::SUCCESS
}

fn is_called_different(record: &Record) -> bool {
    first_comparison(record).verdict.is_a_change()
}

fn interval_contains(record: &Record, pct: f64) -> bool {
    first_comparison(record)
        .interval
        .is_some_and(|interval| interval.contains(pct))
}

pub const NOISE_COLUMNS: [&str; 5] = [
    "Identical, called different",
    "Interval holds the truth",
    "1% found",
    "Gate fails at its threshold",
    "Median seconds",
];

/// Simulates `trials` runs of each kind under `noise`. Returns one statistic for each of
/// `NOISE_COLUMNS`, in that order.
pub fn statistics_under_noise(noise: NoiseModel, trials: u64) -> [CalibrationStatistic; 5] {
    let runs = |offset, spec: fn() -> RunSpec, pct| {
        (0..trials)
            .map(move |seed| simulate_run(3 * seed + offset, 2, spec(), noise, changed_by(pct)))
    };
    let changed: Vec<_> = runs(1, RunSpec::default, 1.0)
        .map(|it| {
            (
                interval_contains(&it, 1.0),
                first_comparison(&it).verdict,
                it.measurements.seconds,
            )
        })
        .collect();
    let fails =
        |record: Record| gate::exit_code(&record, Gate::new(Some(2.0), None)) == exit::SLOWER;
    [
        CalibrationStatistic::percentage(
            CalibrationTarget::AtMost(5.0),
            runs(0, RunSpec::default, 0.0).map(|it| is_called_different(&it)),
        ),
        CalibrationStatistic::percentage(
            CalibrationTarget::AtLeast(94.0),
            changed.iter().map(|(contains_truth, _, _)| *contains_truth),
        ),
        CalibrationStatistic::percentage(
            CalibrationTarget::AtLeast(95.0),
            changed
                .iter()
                .map(|(_, verdict, _)| *verdict == Verdict::Faster),
        ),
        CalibrationStatistic::percentage(
            CalibrationTarget::AtMost(5.0),
            runs(2, gated_spec, -2.0).map(fails),
        ),
        CalibrationStatistic::median(300.0, changed.iter().map(|(_, _, seconds)| *seconds)),
    ]
}

const LOW_NOISE: NoiseModel = NoiseModel::Normal(0.002);

/// Scenarios with a particular disturbance. Each has a description, and a function that takes the
/// number of trials and returns the statistic.
pub const DISTURBANCE_SCENARIOS: &[(&str, CalibrationFn)] = &[
    (
        "B stalls a fifth of the time: `same`, or a 2% gate passes",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(1.0),
                (0..trials).map(stalls_go_unnoticed),
            )
        },
    ),
    (
        "B warms up for 0.8 s in all launches but its first: not `same`",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(5.0),
                (0..trials).map(|seed| {
                    first_comparison(&run_with_late_warmup(seed, |_, _| {})).verdict
                        != Verdict::Same
                }),
            )
        },
    ),
    (
        "1 launch of B in 10 is 30% slower: a 2% gate passes",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(5.0),
                (0..trials).map(|seed| passes_gate(&run_with_occasional_slow_launches(seed))),
            )
        },
    ),
    ("+30% at 2% noise: over 50 launches", |trials| {
        let launches = (0..trials).map(|seed| {
            run_with_large_change(seed, 30.0)
                .measurements
                .launches
                .len()
        });
        CalibrationStatistic::percentage(
            CalibrationTarget::AtMost(0.1),
            launches.map(|count| count > 50),
        )
    }),
    (
        "+8%, +15% or +30% at 2% noise: the interval holds the truth",
        |trials| {
            let changes = (0..trials).zip([8.0, 15.0, 30.0].into_iter().cycle());
            CalibrationStatistic::percentage(
                CalibrationTarget::AtLeast(94.0),
                changes
                    .map(|(seed, pct)| interval_contains(&run_with_large_change(seed, pct), pct)),
            )
        },
    ),
    (
        "+20% at 0.03% noise: the median number of rounds",
        |trials| {
            let rounds = |seed| {
                run_with_plain_change(seed, 0.03)
                    .measurements
                    .measured()
                    .count()
                    / 2
            };
            CalibrationStatistic::median(4.0, (0..trials).map(|it| rounds(it) as f64))
        },
    ),
    (
        "+20% at 0.03% to 1.5% noise: the interval holds the truth, at the worst noise",
        |trials| {
            let at = |noise_pct| {
                let runs = (0..trials).map(move |seed| run_with_plain_change(seed, noise_pct));
                CalibrationStatistic::percentage(
                    CalibrationTarget::AtLeast(94.0),
                    runs.map(|it| interval_contains(&it, 20.0)),
                )
            };
            let all = [0.03, 0.1, 0.3, 0.6, 1.0, 1.5].into_iter().map(at);
            all.min_by(|a, b| a.value.total_cmp(&b.value))
                .expect("there are some")
        },
    ),
    (
        "1 launch in 10 of both sides is 10 to 30% slower: time runs out",
        |trials| {
            let runs = (0..trials).map(|seed| {
                simulate_run(
                    seed,
                    2,
                    RunSpec::default(),
                    NoiseModel::SlowOutliers,
                    |_| 1.0,
                )
            });
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(5.0),
                runs.map(|it| it.measurements.ran_out_of_time()),
            )
        },
    ),
    (
        "8 cells 0.4% apart on a warming card: one 1% behind is named best",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(1.0),
                (0..trials).map(|seed| names_a_worse_cell(seed, 8, 0.4, NoiseModel::Warming)),
            )
        },
    ),
    ("The same under steady drift", |trials| {
        CalibrationStatistic::percentage(
            CalibrationTarget::AtMost(1.0),
            (0..trials).map(|seed| names_a_worse_cell(seed, 8, 0.4, NoiseModel::Drifting)),
        )
    }),
    (
        "24 cells 1% apart at 1% noise: one 1% behind is named best",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(1.0),
                (0..trials).map(|seed| names_a_worse_cell(seed, 24, 1.0, NoiseModel::Normal(0.01))),
            )
        },
    ),
    (
        "That sweep's median launches a side; cell after cell takes about 2,130",
        |trials| {
            let runs =
                (0..trials).map(|seed| simulate_sweep(seed, 24, 1.0, NoiseModel::Normal(0.01)));
            CalibrationStatistic::median(
                530.0,
                runs.map(|it| it.measurements.launches.len() as f64 / 2.0),
            )
        },
    ),
    (
        "`--repeats 2`, and B scatters ten times as much: called different",
        |trials| false_alarms_with_unequal_noise(trials, 2),
    ),
    ("`--repeats 3`, likewise", |trials| {
        false_alarms_with_unequal_noise(trials, 3)
    }),
    (
        "The launch after B is 1% slower, at 0.2% noise: called different",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(5.0),
                (0..trials)
                    .map(|seed| is_called_different(&run_with_carry_over(seed, 1.0, LOW_NOISE))),
            )
        },
    ),
    (
        "The launch after B is 0.5% slower, at 0.5% noise: called different",
        |trials| {
            // An effect this small is often not detected, and so not corrected for. The bound keeps
            // this known weakness from growing.
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(12.0),
                (0..trials).map(|seed| {
                    is_called_different(&run_with_carry_over(seed, 0.5, NoiseModel::Normal(0.005)))
                }),
            )
        },
    ),
    (
        "Both sides take turns at two speeds 8% apart, out of phase: called different",
        |trials| {
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(1.0),
                (0..trials).map(|seed| is_called_different(&run_with_two_speeds(seed))),
            )
        },
    ),
    (
        "A clock whose tick is 2.5% of the time, printed to many digits: called different",
        |trials| false_alarms_at_two_levels(trials, 2.5, 0.0),
    ),
    (
        "Launches land at random on two levels 8% apart, at 0.03% noise: called different",
        |trials| false_alarms_at_two_levels(trials, 8.0, 0.03),
    ),
    (
        "Launches land at random on two levels 20% apart, at 0.03% noise: called different",
        |trials| false_alarms_at_two_levels(trials, 20.0, 0.03),
    ),
    (
        "Launches land at random on two levels 20% apart, at 0.3% noise: called different",
        |trials| false_alarms_at_two_levels(trials, 20.0, 0.3),
    ),
];

/// Returns the speeds that one simulated launch prints, as a function of the line's number. Each is
/// the launch's own random level, multiplied by `shape(number)` and a little noise.
fn noisy_rates<S: Fn(u32) -> f64>(
    random: &mut fastrand::Rng,
    shape: S,
) -> impl FnMut(u32) -> f64 + use<S> {
    let level = 1000.0 * (0.002 * standard_normal(random)).exp();
    let mut random = random.fork();
    move |number| level * shape(number) * (0.001 * standard_normal(&mut random)).exp()
}

/// Simulates a candidate that stalls on every fifth line of its output. Returns whether bench
/// wrongly calls it the same as the baseline, or lets it pass a 2% gate.
fn stalls_go_unnoticed(seed: u64) -> bool {
    let mut random = seeded_rng(seed);
    // With an even seed the speed during a stall is 0, and with an odd seed it is a tenth of
    // normal.
    let stalled = 0.1 * (seed % 2) as f64;
    let stalling = |request: LaunchRequest| {
        let stalls = request.side.is_candidate();
        noisy_rates(&mut random, move |number| {
            if stalls && number % 5 == 0 {
                stalled
            } else {
                1.0
            }
        })
    };
    let record = run_with_printed_rates(
        empty_measurements_with_seed(2, RunSpec::default(), seed),
        stalling,
        |_, _| {},
    );
    first_comparison(&record).verdict == Verdict::Same || passes_gate(&record)
}

/// Simulates a candidate that is 10% slower for the first 0.8 s of every launch except its first.
/// The first launch therefore suggests too short a warm-up.
pub fn run_with_late_warmup(
    seed: u64,
    on_event: impl FnMut(&bench_core::model::Measurements, RunEvent),
) -> Record {
    let mut random = seeded_rng(seed);
    let mut has_launched = false;
    let warming = |request: LaunchRequest| {
        let warms_up = request.side.is_candidate() && std::mem::replace(&mut has_launched, true);
        noisy_rates(
            &mut random,
            move |number| if warms_up && number < 16 { 0.9 } else { 1.0 },
        )
    };
    run_with_printed_rates(
        empty_measurements_with_seed(2, RunSpec::default(), seed),
        warming,
        on_event,
    )
}

fn run_with_occasional_slow_launches(seed: u64) -> Record {
    let mut random = seeded_rng(!seed);
    simulate_run(seed, 2, gated_spec(), LOW_NOISE, |request| {
        if request.side.is_candidate() && random.f64() < 0.1 {
            0.7
        } else {
            1.0
        }
    })
}

fn run_with_plain_change(seed: u64, noise_pct: f64) -> Record {
    let noise = NoiseModel::Normal(noise_pct / 100.0);
    simulate_run(seed, 2, RunSpec::default(), noise, changed_by(20.0))
}

fn run_with_large_change(seed: u64, pct: f64) -> Record {
    simulate_run(
        seed,
        2,
        RunSpec::default(),
        NoiseModel::Normal(0.02),
        changed_by(pct),
    )
}

/// Simulates a sweep of `cells` settings, each `step_pct` percent faster than the one before.
pub fn simulate_sweep(seed: u64, cells: usize, step_pct: f64, noise: NoiseModel) -> Record {
    simulate_run(seed, 2, sweep_spec(cells), noise, |request| {
        let n: i32 = request.cell_vars.get("n").unwrap().shown().parse().unwrap();
        (1.0 + step_pct / 100.0).powi(n)
    })
}

/// Simulates a sweep, and returns whether the cell that bench picks as the best is really at least
/// 1% slower than the best.
fn names_a_worse_cell(seed: u64, cells: usize, step_pct: f64, noise: NoiseModel) -> bool {
    let record = simulate_sweep(seed, cells, step_pct, noise);
    let winner = record.measurements.cells.raw[cells].best_cells[SideId::A].unwrap();
    (cells - 1 - winner.0) as f64 * step_pct >= 1.0
}

/// Measures how often equally fast sides are called different after `repeats` launches each, when
/// the candidate is about ten times as noisy as the baseline.
fn false_alarms_with_unequal_noise(trials: u64, repeats: usize) -> CalibrationStatistic {
    let run = |seed: u64| {
        let mut random = seeded_rng(!seed);
        simulate_run(
            seed,
            2,
            fixed_spec(repeats),
            NoiseModel::Normal(0.001),
            |request| (0.01 * request.side.0 as f64 * standard_normal(&mut random)).exp(),
        )
    };
    CalibrationStatistic::percentage(
        CalibrationTarget::AtMost(5.0),
        (0..trials).map(|seed| is_called_different(&run(seed))),
    )
}

/// Simulates identical sides, where each launch that follows the candidate is `pct` percent slower,
/// as if the candidate had heated the GPU.
pub fn run_with_carry_over(seed: u64, pct: f64, noise: NoiseModel) -> Record {
    let mut previous_side = SideId::A;
    simulate_run(seed, 2, RunSpec::default(), noise, |request| {
        1.0 - pct / 100.0 * std::mem::replace(&mut previous_side, request.side).0 as f64
    })
}

/// Simulates identical sides whose launches are quick and slow in turn. One starts quick, and the
/// other slow.
pub fn run_with_two_speeds(seed: u64) -> Record {
    let mut launches = [0, 1];
    let noise = NoiseModel::Normal(0.001);
    simulate_run(seed, 2, RunSpec::default(), noise, |request| {
        launches[request.side.0] += 1;
        [1.0, 0.92][launches[request.side.0] % 2]
    })
}

/// Measures how often identical sides are called different if each launch has one of two speeds.
fn false_alarms_at_two_levels(trials: u64, gap_pct: f64, noise_pct: f64) -> CalibrationStatistic {
    let is_a_false_alarm = |seed: u64| {
        let (mut random, noise) = (seeded_rng(!seed), NoiseModel::Normal(noise_pct / 100.0));
        let speed = |_: LaunchRequest| 1.0 + f64::from(random.bool()) * gap_pct / 100.0;
        is_called_different(&simulate_run(seed, 2, RunSpec::default(), noise, speed))
    };
    CalibrationStatistic::percentage(
        CalibrationTarget::AtMost(5.0),
        (0..trials).map(is_a_false_alarm),
    )
}
