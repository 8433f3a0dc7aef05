//! Simulated launches for the real schedule, shared by the calibration, the benchmarks and the tests.
#![allow(dead_code)] // Each of those uses a part.

use futures_util::FutureExt;
use revbench::analysis::{self, gate};
use revbench::exit;
use revbench::launch::Observed;
use revbench::measure::{self, Launcher, Request};
use revbench::model::{
    Axis, Comparison, Measurements, Plan, Record, RunSpec, Sample, Side, Verdict,
};
use revbench::readers::{Fault, Figures, Reading, Workload};
use std::sync::LazyLock;
use std::time::Duration;

/// About what one launch of a GPU program takes.
pub const LAUNCH: Duration = Duration::from_millis(2300);

/// Gives each launch the readings that a function makes of the request, on a clock that only launches advance.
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
            primary: index == 0,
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

/// Before the first launch.
pub fn planned(sides: usize, spec: RunSpec) -> Measurements {
    let side = |index| Side {
        revision: format!("rev{index}"),
        commit: format!("{index:07}"),
        ..Side::default()
    };
    Measurements::new(Plan::new(spec, (0..sides).map(side).collect(), None))
}

/// Sweeps `n` from 1 to `count`.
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
    static WORKLOAD: LazyLock<Workload> =
        LazyLock::new(|| Workload::parse("run = 'x'\n[[metric]]\nkind = 'wall'", "").unwrap());
    let mut launcher = Simulated {
        clock: Duration::ZERO,
        readings,
    };
    let measurements = measure::measure(
        planned(sides, spec),
        &WORKLOAD.recipe,
        &mut launcher,
        &mut |_, _| {},
    )
    .now_or_never()
    .expect("nothing here waits");
    analysis::assess(measurements)
}

pub fn first_result(record: &Record) -> &Comparison {
    record.assessment.compared().next().expect("a result").1
}

#[derive(Debug, Clone, Copy)]
pub enum Noise {
    RecordedPinned,
    RecordedUnpinned,
    /// With this standard deviation.
    Normal(f64),
    HeavyTailed,
    Drifting,
    Warming,
    RandomWalk,
    Dipping,
    TwoLevel,
}

pub const NOISES: [(&str, Noise); 11] = [
    ("Recorded, pinned", Noise::RecordedPinned),
    ("Recorded, unpinned", Noise::RecordedUnpinned),
    ("Normal, 0.2%", Noise::Normal(0.002)),
    ("Normal, 0.5%", Noise::Normal(0.005)),
    ("Normal, 1%", Noise::Normal(0.01)),
    ("Heavy-tailed: 0.5% × t with 3 degrees", Noise::HeavyTailed),
    ("Drifting: 0.3% a launch, 0.1% noise", Noise::Drifting),
    (
        "Warming: 8% over about a minute, 0.2% noise",
        Noise::Warming,
    ),
    ("Random walk: 0.3% steps, 0.2% noise", Noise::RandomWalk),
    (
        "Dipping: 1 launch in 20 by 2 to 8%, 0.2% noise",
        Noise::Dipping,
    ),
    ("Two levels 1.5% apart, 0.2% noise", Noise::TwoLevel),
];

/// Each recorded launch against the mean of its side in its series.
fn residuals(series: &[&str]) -> Vec<f64> {
    let rows: Vec<Vec<&str>> = include_str!("../tests/data/launches.csv")
        .lines()
        .map(|row| row.split(',').collect())
        .collect();
    let of_group = |series: &str, side: &str| {
        let logs: Vec<f64> = rows
            .iter()
            .filter(|row| row[0] == series && row[2] == side)
            .map(|row| row[8].parse::<f64>().unwrap().ln())
            .collect();
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        logs.into_iter().map(move |log| log - mean)
    };
    series
        .iter()
        .flat_map(|series| of_group(series, "A").chain(of_group(series, "B")))
        .collect()
}

pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

impl Noise {
    /// The factor by which each next launch is off.
    pub fn stream(self, seed: u64) -> impl FnMut() -> f64 {
        static PINNED: LazyLock<Vec<f64>> = LazyLock::new(|| residuals(&["ab-pinned"]));
        static UNPINNED: LazyLock<Vec<f64>> = LazyLock::new(|| residuals(&["ab", "aa"]));
        let mut random = fastrand::Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mut launch = 0.0;
        let mut walk = 0.0;
        move || {
            launch += 1.0;
            let z = normal(&mut random);
            f64::exp(match self {
                Noise::RecordedPinned => PINNED[random.usize(..PINNED.len())],
                Noise::RecordedUnpinned => UNPINNED[random.usize(..UNPINNED.len())],
                Noise::Normal(deviation) => deviation * z,
                Noise::HeavyTailed => {
                    0.005 * z
                        / ((0..3).map(|_| normal(&mut random).powi(2)).sum::<f64>() / 3.0).sqrt()
                }
                Noise::Drifting => -0.003 * launch + 0.001 * z,
                Noise::Warming => 0.08 * (-launch * LAUNCH.as_secs_f64() / 30.0).exp() + 0.002 * z,
                Noise::RandomWalk => {
                    walk += 0.003 * normal(&mut random);
                    walk + 0.002 * z
                }
                Noise::Dipping => {
                    0.002 * z
                        - if random.f64() < 0.05 {
                            0.02 + 0.06 * random.f64()
                        } else {
                            0.0
                        }
                }
                Noise::TwoLevel => 0.002 * z + if random.bool() { 0.015 } else { 0.0 },
            })
        }
    }
}

/// Shares of the trials, in percent.
#[derive(Debug, Default)]
pub struct Calibration {
    pub false_alarms: f64,
    pub coverage: f64,
    pub found: f64,
    pub gate_at_threshold: f64,
    pub median_seconds: f64,
}

pub fn calibrate(noise: Noise, trials: u64) -> Calibration {
    let trial = |seed: u64, change_pct: f64, fail_if_slower_pct: Option<f64>| {
        let mut next = noise.stream(seed);
        run(
            2,
            RunSpec {
                fail_if_slower_pct,
                ..RunSpec::default()
            },
            |request| {
                Ok(vec![
                    1e9 * next() * (1.0 + request.side.0 as f64 * change_pct / 100.0),
                ])
            },
        )
    };
    let mut shares = Calibration::default();
    let mut seconds = Vec::new();
    let share = |holds: bool| f64::from(u8::from(holds)) * 100.0 / trials as f64;
    for seed in 0..trials {
        let same = trial(3 * seed, 0.0, None);
        let changed = trial(3 * seed + 1, 1.0, None);
        let gated = trial(3 * seed + 2, -2.0, Some(2.0));
        shares.false_alarms += share(first_result(&same).verdict.is_a_change());
        shares.coverage += share(
            first_result(&changed)
                .interval
                .is_some_and(|interval| interval.contains(1.0)),
        );
        shares.found += share(first_result(&changed).verdict == Verdict::Faster);
        shares.gate_at_threshold += share(gate::exit_code(&gated, Some(2.0)) == exit::SLOWER);
        seconds.push(changed.measurements.seconds);
    }
    Calibration {
        median_seconds: revbench::stats::median(seconds),
        ..shares
    }
}

impl Calibration {
    pub fn meets_the_targets(&self, slack: f64) -> bool {
        self.false_alarms.max(self.gate_at_threshold) <= 5.0 + slack
            && self.coverage >= 94.0 - slack
            && self.found >= 95.0 - slack
    }
}
