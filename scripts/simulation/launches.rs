//! Fake launchers, and helpers that run bench's real measuring loop and analysis on them. They
//! start no processes and their clock advances only with each launch, so a run of many minutes is
//! simulated almost instantly.

use bench_core::analysis;
use bench_core::model::{
    Axis, Comparison, Event, Measurements, Plan, Record, RunSpec, Sample, Side, Timeouts,
};
use bench_read::output::{End, Watcher};
use bench_read::output::{Observed, Observer};
use bench_read::readers::{Fault, Figures, Reading, Setup, Workload};
use bench_runner::measure::{self, Launcher, Request};
use futures_util::FutureExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

/// The simulated duration of one launch, which is typical of a GPU program.
pub const LAUNCH: Duration = Duration::from_millis(2300);

/// A fake `Launcher` that gets each launch's results from the function `readings`. Each launch
/// advances its simulated clock by a fixed time.
pub struct Simulated<F> {
    pub clock: Duration,
    pub readings: F,
}

impl<F: FnMut(Request) -> Result<Vec<f64>, Fault>> Launcher for Simulated<F> {
    fn now(&self) -> Duration {
        self.clock
    }

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault> {
        self.clock += LAUNCH;
        let reading = |(index, value): (usize, f64)| Reading {
            name: format!("speed{index}"),
            unit: "H/s".into(),
            primary: true,
            sample: Sample {
                value,
                ..Sample::default()
            },
            ..Reading::default()
        };
        let readings = (self.readings)(request)?
            .into_iter()
            .enumerate()
            .map(reading)
            .collect();
        Ok(Observed {
            figures: Figures {
                readings,
                ..Figures::default()
            },
            ..Observed::default()
        })
    }
}

/// A fake `Launcher` for a program that prints its speed every 50 ms until it is stopped. The lines
/// go through bench's real output reader. For each launch, `rates` returns a function from the
/// line's number to the speed printed on it.
pub struct Printing<F> {
    pub clock: Duration,
    pub rates: F,
}

static WINDOWED: LazyLock<Workload> = LazyLock::new(|| {
    let recipe =
        "run = 'x'\nends = 'window'\n[[metric]]\npattern = '(?P<value>\\S+) (?P<unit>\\S+)'";
    Workload::parse(recipe, "").unwrap()
});

impl<F: FnMut(Request) -> R, R: FnMut(u32) -> f64> Launcher for Printing<F> {
    fn now(&self) -> Duration {
        self.clock
    }

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault> {
        let setup = Setup {
            recipe: &WINDOWED.recipe,
            values: request.vars,
            folder: Path::new(""),
            purpose: request.purpose,
            allow_missing: &[],
            tracer: None,
        };
        let mut observer = Observer::new(WINDOWED.kind, setup, request.timing, Timeouts::default());
        let mut rate = (self.rates)(request);
        let mut at = Duration::from_secs(1);
        for number in 1.. {
            at += Duration::from_millis(50);
            observer.line(at, &format!("{:.3} H/s", rate(number)));
            if observer.wants_stop(at) {
                break;
            }
        }
        self.clock += at;
        observer.finish(End::Stopped, at)
    }
}

/// Returns the measurements of a run that has been planned but has made no launches yet.
pub fn planned(sides: usize, spec: RunSpec) -> Measurements {
    planned_with_seed(sides, spec, 1)
}

pub fn planned_with_seed(sides: usize, spec: RunSpec, seed: u64) -> Measurements {
    let side = |index| Side {
        revision: format!("rev{index}"),
        commit: format!("{index:07}"),
        ..Side::default()
    };
    let mut plan = Plan::new(spec, (0..sides).map(side).collect(), None);
    plan.turns.as_mut().expect("a new plan has them").seed = seed as u32;
    Measurements::new(plan)
}

/// Returns the options for a run that sweeps the variable `n` from 1 to `count`.
pub fn sweeping(count: usize) -> RunSpec {
    let values = (1..=count).map(|n| n.to_string());
    RunSpec {
        sweep: vec![Axis::new("n", values)],
        ..RunSpec::default()
    }
}

pub fn run(
    sides: usize,
    spec: RunSpec,
    readings: impl FnMut(Request) -> Result<Vec<f64>, Fault>,
) -> Record {
    run_planned(planned(sides, spec), readings, |_, _| {})
}

pub fn run_planned(
    planned: Measurements,
    readings: impl FnMut(Request) -> Result<Vec<f64>, Fault>,
    listener: impl FnMut(&Measurements, Event),
) -> Record {
    let mut launcher = Simulated {
        clock: Duration::ZERO,
        readings,
    };
    run_with(planned, &mut launcher, listener)
}

pub fn run_with(
    planned: Measurements,
    launcher: &mut impl Launcher,
    mut listener: impl FnMut(&Measurements, Event),
) -> Record {
    static WORKLOAD: LazyLock<Workload> =
        LazyLock::new(|| Workload::parse("run = 'x'\n[[metric]]\nkind = 'wall'", "").unwrap());
    assessed(measure::measure(
        planned,
        &WORKLOAD.recipe,
        launcher,
        &mut listener,
    ))
}

pub fn run_printing<R: FnMut(u32) -> f64>(
    planned: Measurements,
    rates: impl FnMut(Request) -> R,
    mut listener: impl FnMut(&Measurements, Event),
) -> Record {
    let mut launcher = Printing {
        clock: Duration::ZERO,
        rates,
    };
    assessed(measure::measure(
        planned,
        &WINDOWED.recipe,
        &mut launcher,
        &mut listener,
    ))
}

fn assessed(run: impl Future<Output = Measurements>) -> Record {
    analysis::assess(run.now_or_never().expect("nothing here waits"))
}

pub fn first_result(record: &Record) -> &Comparison {
    record.assessment.compared().next().expect("a result").1
}
