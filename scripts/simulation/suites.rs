//! Calibration scenarios for suites, in which each launch reports many benchmarks (rows). Testing
//! many rows at once invites false alarms, so these measure how often bench's verdicts on a suite
//! are wrong, and how long it takes to reach them.

use super::calibration::{gated_spec, passes_gate};
use super::launches::{LAUNCH_DURATION, empty_measurements_with_seed, run_with_launcher};
use super::noise::{seeded_rng, standard_normal};
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::analysis::gate;
use bench_core::exit;
use bench_core::model::{CellEnding, Gate, LaunchError, Record, RunSpec, Sample, Verdict};
use bench_read::output::LaunchResult;
use bench_read::readers::{LaunchValues, NamedSample};
use bench_report::ReportFormat;
use bench_runner::measure::{LaunchRequest, Launcher};
use std::time::Duration;

const ROW_COUNT: usize = 50;

/// A fake `Launcher` for a program that runs many benchmarks (rows) in each launch. A tenth of a
/// full launch's time is start-up, and the rest is divided equally among the rows.
pub struct SimulatedSuite {
    clock: Duration,
    random: fastrand::Rng,
    /// For each row, its relative standard deviation and its true change in percent.
    row_noise_and_change: Vec<(f64, f64)>,
    /// Whether the program can be asked to run only some of its rows.
    can_filter: bool,
}

impl SimulatedSuite {
    /// Creates a suite in which `change_pct` gives each row's true change. The rows' noise levels
    /// are log-normal: the median is 0.5%, and one standard deviation doubles or halves it. With an
    /// odd `seed`, the suite can be asked to run only some of its rows.
    pub fn new(seed: u64, rows: usize, change_pct: impl Fn(usize) -> f64) -> SimulatedSuite {
        let mut random = seeded_rng(seed);
        SimulatedSuite {
            clock: Duration::ZERO,
            row_noise_and_change: (0..rows)
                .map(|row| (0.005 * standard_normal(&mut random).exp2(), change_pct(row)))
                .collect(),
            random,
            can_filter: seed % 2 == 1,
        }
    }

    pub fn run(mut self, spec: RunSpec) -> Record {
        run_with_launcher(
            empty_measurements_with_seed(2, spec, self.random.u64(..)),
            &mut self,
            |_, _| {},
        )
    }
}

impl Launcher for SimulatedSuite {
    fn now(&self) -> Duration {
        self.clock
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let mut values = LaunchValues::default();
        // Model a side effect of running only some rows: the GPU stays cooler, so they run 3%
        // faster.
        let level = if request.row_filter.is_empty() {
            1e9
        } else {
            1.03e9
        };
        for (index, (deviation, change_pct)) in self.row_noise_and_change.iter().enumerate() {
            let name = format!("row{index}");
            if request.row_filter.is_empty() || request.row_filter.contains(&name) {
                let change = 1.0 + request.side.0 as f64 * change_pct / 100.0;
                values.samples.push(NamedSample {
                    harness_filter_name: self.can_filter.then(|| name.clone()),
                    name,
                    unit: "H/s".into(),
                    primary: true,
                    sample: Sample {
                        value: level
                            * change
                            * (deviation * standard_normal(&mut self.random)).exp(),
                        ..Sample::default()
                    },
                    ..NamedSample::default()
                });
            }
        }
        self.clock += LAUNCH_DURATION.mul_f64(
            0.1 + 0.9 * values.samples.len() as f64 / self.row_noise_and_change.len() as f64,
        );
        Ok(LaunchResult {
            values,
            ..LaunchResult::default()
        })
    }
}

/// Simulates runs of a 50-row suite. Each costs as much as 50 single-row runs, so only a tenth of
/// `trials` are made.
fn run_suites(
    trials: u64,
    spec: fn() -> RunSpec,
    change_pct: fn(usize) -> f64,
) -> impl Iterator<Item = Record> {
    (0..trials.div_ceil(10))
        .map(move |seed| SimulatedSuite::new(seed, ROW_COUNT, change_pct).run(spec()))
}

fn unchanged_suites(trials: u64) -> impl Iterator<Item = Record> {
    run_suites(trials, RunSpec::default, |_| 0.0)
}

fn suites_with_a_tenth_slower(trials: u64) -> impl Iterator<Item = Record> {
    run_suites(trials, RunSpec::default, |row| {
        if row % 10 == 7 { -2.0 } else { 0.0 }
    })
}

fn verdicts(record: &Record) -> Vec<Verdict> {
    record
        .assessment
        .compared()
        .map(|(_, it)| it.verdict)
        .collect()
}

fn slow_row_is_first_and_fails_gate(record: &Record) -> bool {
    let text = ReportFormat::TEXT.render(std::slice::from_ref(record));
    let first_row = bench_core::regex!(r"row\d+")
        .find(&text)
        .map(|it| it.as_str());
    first_row == Some("row17")
        && gate::exit_code(record, Gate::new(Some(2.0), None)) == exit::SLOWER
}

pub const SUITE_SCENARIOS: &[(&str, CalibrationFn)] = &[
    ("Unchanged rows: the run ends by itself", |trials| {
        CalibrationStatistic::percentage(
            CalibrationTarget::AtLeast(99.0),
            unchanged_suites(trials)
                .map(|it| it.measurements.cells.raw[0].ending == CellEnding::Done),
        )
    }),
    ("Unchanged rows: the median number of rounds", |trials| {
        CalibrationStatistic::median(
            40.0,
            unchanged_suites(trials).map(|it| it.measurements.measured().count() as f64 / 2.0),
        )
    }),
    ("Unchanged rows: any is called different", |trials| {
        CalibrationStatistic::percentage(
            CalibrationTarget::AtMost(5.0),
            unchanged_suites(trials).map(|it| verdicts(&it).iter().any(|it| it.is_a_change())),
        )
    }),
    ("Unchanged rows: a 2% gate passes", |trials| {
        CalibrationStatistic::percentage(
            CalibrationTarget::AtLeast(90.0),
            run_suites(trials, gated_spec, |_| 0.0).map(|it| passes_gate(&it)),
        )
    }),
    (
        "One of the rows loses 5%: it heads the report and fails a 2% gate",
        |trials| {
            let runs = run_suites(trials, gated_spec, |row| if row == 17 { -5.0 } else { 0.0 });
            CalibrationStatistic::percentage(
                CalibrationTarget::AtLeast(95.0),
                runs.map(|it| slow_row_is_first_and_fails_gate(&it)),
            )
        },
    ),
    ("Five rows lose 2%: such a row is called slower", |trials| {
        let changed = suites_with_a_tenth_slower(trials)
            .flat_map(|it| verdicts(&it).into_iter().skip(7).step_by(10));
        CalibrationStatistic::percentage(
            CalibrationTarget::AtLeast(85.0),
            changed.map(|verdict| verdict == Verdict::Slower),
        )
    }),
    (
        "Five rows lose 2%: a row that is called different is unchanged",
        |trials| {
            let all = suites_with_a_tenth_slower(trials)
                .flat_map(|it| verdicts(&it).into_iter().enumerate());
            CalibrationStatistic::percentage(
                CalibrationTarget::AtMost(5.0),
                all.filter(|(_, verdict)| verdict.is_a_change())
                    .map(|(row, _)| row % 10 != 7),
            )
        },
    ),
    (
        "All rows lose 0.3%: the geometric mean's interval holds that",
        |trials| {
            let contains_truth = |it: Record| {
                it.assessment.means[0]
                    .interval
                    .is_some_and(|it| it.contains(-0.3))
            };
            CalibrationStatistic::percentage(
                CalibrationTarget::AtLeast(94.0),
                run_suites(trials, RunSpec::default, |_| -0.3).map(contains_truth),
            )
        },
    ),
    (
        "All rows lose 0.3%: the geometric mean is called slower",
        |trials| {
            let runs = run_suites(trials, RunSpec::default, |_| -0.3);
            CalibrationStatistic::percentage(
                CalibrationTarget::AtLeast(80.0),
                runs.map(|it| it.assessment.means[0].verdict == Verdict::Slower),
            )
        },
    ),
    (
        "Only undecided rows run: the median time, in percent of that with all rows",
        |trials| {
            let seconds = |seed, can_filter| {
                SimulatedSuite {
                    can_filter,
                    ..SimulatedSuite::new(seed, ROW_COUNT, |_| 0.0)
                }
                .run(RunSpec::default())
                .measurements
                .seconds
            };
            CalibrationStatistic::median(
                80.0,
                (0..trials.div_ceil(10))
                    .map(|seed| 100.0 * seconds(seed, true) / seconds(seed, false)),
            )
        },
    ),
];
