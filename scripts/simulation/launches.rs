//! Fake launchers, and helpers that run bench's real measuring loop and analysis on them. They
//! start no processes and their clock advances only with each launch, so a run of many minutes is
//! simulated almost instantly.

use bench_core::analysis;
use bench_core::model::{
    Comparison, LaunchError, LaunchTimeouts, Measurements, Plan, Record, RunEvent, RunSpec, Sample,
    Side, VariableAxis,
};
use bench_read::output::{LaunchEvaluator, LaunchResult};
use bench_read::output::{OutputHandler, ProcessEnd};
use bench_read::readers::{LaunchValues, NamedSample, ReaderSetup, Workload};
use bench_runner::measure::{self, LaunchRequest, Launcher};
use futures_util::FutureExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

/// The simulated duration of one launch, which is typical of a GPU program.
pub const LAUNCH_DURATION: Duration = Duration::from_millis(2300);

/// A fake `Launcher` that gets each launch's results from the function `readings`. Each launch
/// advances its simulated clock by a fixed time.
pub struct SimulatedLauncher<F> {
    pub clock: Duration,
    pub readings: F,
}

impl<F: FnMut(LaunchRequest) -> Result<Vec<f64>, LaunchError>> Launcher for SimulatedLauncher<F> {
    fn now(&self) -> Duration {
        self.clock
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        self.clock += LAUNCH_DURATION;
        let named_sample = |(index, value): (usize, f64)| NamedSample {
            name: format!("speed{index}"),
            unit: "H/s".into(),
            primary: true,
            sample: Sample {
                value,
                ..Sample::default()
            },
            ..NamedSample::default()
        };
        let samples = (self.readings)(request)?
            .into_iter()
            .enumerate()
            .map(named_sample)
            .collect();
        Ok(LaunchResult {
            values: LaunchValues {
                samples,
                ..LaunchValues::default()
            },
            ..LaunchResult::default()
        })
    }
}

/// A fake `Launcher` for a program that prints its speed every 50 ms until it is stopped. The lines
/// go through bench's real output reader. For each launch, `rates` returns a function from the
/// line's number to the speed printed on it.
pub struct PrintingLauncher<F> {
    pub clock: Duration,
    pub rates: F,
}

static WINDOWED_WORKLOAD: LazyLock<Workload> = LazyLock::new(|| {
    let recipe =
        "run = 'x'\nends = 'window'\n[[metric]]\npattern = '(?P<value>\\S+) (?P<unit>\\S+)'";
    Workload::parse(recipe, "").unwrap()
});

impl<F: FnMut(LaunchRequest) -> R, R: FnMut(u32) -> f64> Launcher for PrintingLauncher<F> {
    fn now(&self) -> Duration {
        self.clock
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let setup = ReaderSetup {
            recipe: &WINDOWED_WORKLOAD.recipe,
            vars: request.cell_vars,
            folder: Path::new(""),
            purpose: request.purpose,
            allow_missing: &[],
            on_reading: None,
        };
        let mut evaluator = LaunchEvaluator::new(
            WINDOWED_WORKLOAD.reader_kind,
            setup,
            request.window_mode,
            LaunchTimeouts::default(),
        );
        let mut rate = (self.rates)(request);
        let mut at = Duration::from_secs(1);
        for number in 1.. {
            at += Duration::from_millis(50);
            evaluator.on_line(at, &format!("{:.3} H/s", rate(number)));
            if evaluator.wants_stop(at) {
                break;
            }
        }
        self.clock += at;
        evaluator.finish(ProcessEnd::Stopped, at)
    }
}

/// Returns the measurements of a run that has been planned but has made no launches yet.
pub fn empty_measurements(sides: usize, spec: RunSpec) -> Measurements {
    empty_measurements_with_seed(sides, spec, 1)
}

pub fn empty_measurements_with_seed(sides: usize, spec: RunSpec, seed: u64) -> Measurements {
    let side = |index| Side {
        revision: format!("rev{index}"),
        commit: format!("{index:07}"),
        ..Side::default()
    };
    let mut plan = Plan::new(spec, (0..sides).map(side).collect(), None);
    plan.ordering
        .as_mut()
        .expect("a new plan has an ordering")
        .seed = seed as u32;
    Measurements::new(plan)
}

/// Returns the options for a run that sweeps the variable `n` from 1 to `count`.
pub fn sweep_spec(count: usize) -> RunSpec {
    let values = (1..=count).map(|n| n.to_string());
    RunSpec {
        sweep: vec![VariableAxis::new("n", values)],
        ..RunSpec::default()
    }
}

/// Simulates a whole run, in which `readings` gives each launch's value for every metric.
pub fn run(
    sides: usize,
    spec: RunSpec,
    readings: impl FnMut(LaunchRequest) -> Result<Vec<f64>, LaunchError>,
) -> Record {
    run_with_readings(empty_measurements(sides, spec), readings, |_, _| {})
}

pub fn run_with_readings(
    planned: Measurements,
    readings: impl FnMut(LaunchRequest) -> Result<Vec<f64>, LaunchError>,
    on_event: impl FnMut(&Measurements, RunEvent),
) -> Record {
    let mut launcher = SimulatedLauncher {
        clock: Duration::ZERO,
        readings,
    };
    run_with_launcher(planned, &mut launcher, on_event)
}

pub fn run_with_launcher(
    planned: Measurements,
    launcher: &mut impl Launcher,
    mut on_event: impl FnMut(&Measurements, RunEvent),
) -> Record {
    static WORKLOAD: LazyLock<Workload> =
        LazyLock::new(|| Workload::parse("run = 'x'\n[[metric]]\nkind = 'wall'", "").unwrap());
    finish_and_assess(measure::measure(
        planned,
        &WORKLOAD.recipe,
        launcher,
        &mut on_event,
    ))
}

pub fn run_with_printed_rates<R: FnMut(u32) -> f64>(
    planned: Measurements,
    rates: impl FnMut(LaunchRequest) -> R,
    mut on_event: impl FnMut(&Measurements, RunEvent),
) -> Record {
    let mut launcher = PrintingLauncher {
        clock: Duration::ZERO,
        rates,
    };
    finish_and_assess(measure::measure(
        planned,
        &WINDOWED_WORKLOAD.recipe,
        &mut launcher,
        &mut on_event,
    ))
}

fn finish_and_assess(run: impl Future<Output = Measurements>) -> Record {
    analysis::assess(run.now_or_never().expect("nothing here waits"))
}

/// Returns the comparison of the record's first row that has one.
pub fn first_comparison(record: &Record) -> &Comparison {
    record.assessment.compared().next().expect("a result").1
}
