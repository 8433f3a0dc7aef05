//! Calibration scenarios for the per-kernel table of `--kernels`. That table rests on only a few
//! traced rounds, so these measure how often it reports a false change or misses a real one.

use super::figure::{Calibrate, Figure, Target};
use super::launches::{LAUNCH, planned_with_seed, run_with};
use super::noise::{normal, seeded};
use bench_core::model::{
    Kernel, KernelRow, KernelTime, KernelVerdict, Order, Purpose, RunSpec, Sample, Shape, Verdict,
};
use bench_read::output::Observed;
use bench_read::readers::{Fault, Reading};
use bench_runner::measure::{Launcher, Request};
use std::time::Duration;

const KERNELS: u64 = 20;

/// A fake `Launcher` for a GPU program whose traced launches report the times of 20 kernels.
struct Traced {
    clock: Duration,
    random: fastrand::Rng,
    /// The true change in the first kernel's time on the candidate side, in percent.
    change_pct: f64,
}

impl Launcher for Traced {
    fn now(&self) -> Duration {
        self.clock
    }

    /// Simulates one launch. The noise in the kernels' times rises from 0.03% for the first to 0.6%
    /// for the last, and all the times drift by 0.01% a second.
    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault> {
        self.clock += LAUNCH;
        let mut observed = Observed::default();
        let sample = Sample {
            value: 1.0,
            ..Sample::default()
        };
        observed.figures.readings.push(Reading {
            sample,
            primary: true,
            ..Reading::default()
        });
        for index in (0..KERNELS).filter(|_| request.purpose == Purpose::Trace) {
            let change = if index == 0 {
                request.side.0 as f64 * self.change_pct / 100.0
            } else {
                0.0
            };
            let noise = 3e-4 * (index + 1) as f64 * normal(&mut self.random);
            let seconds = (1.0 + change) * (noise + 1e-4 * self.clock.as_secs_f64()).exp();
            let kernel = Kernel {
                name: format!("k{index}"),
                parameters: String::new(),
                shape: Shape::Bytes(1),
                resources: None,
            };
            observed.figures.kernels.push((
                kernel,
                KernelTime {
                    calls: 1,
                    seconds,
                    total_s: seconds,
                    ..KernelTime::default()
                },
            ));
        }
        Ok(observed)
    }
}

/// Returns the kernel table of each of `trials` simulated runs. Half of the runs launch the sides
/// in shuffled order, and half alternate them.
fn tables(trials: u64, change_pct: f64) -> impl Iterator<Item = Vec<KernelRow>> {
    (0..trials).map(move |seed| {
        let order = Some([Order::Shuffled, Order::Alternate][seed as usize % 2]);
        let planned = planned_with_seed(
            2,
            RunSpec {
                kernels: true,
                order,
                ..RunSpec::default()
            },
            seed,
        );
        let mut launcher = Traced {
            clock: Duration::ZERO,
            random: seeded(seed),
            change_pct,
        };
        run_with(planned, &mut launcher, |_, _| {})
            .assessment
            .kernels
    })
}

pub const TABLES: &[(&str, Calibrate)] = &[
    ("20 unchanged kernels: any is called different", |trials| {
        let differs = |row: &KernelRow| matches!(row.verdict, KernelVerdict::Compared(it) if it.is_a_change());
        Figure::share(
            Target::AtMost(5.0),
            tables(trials, 0.0).map(|rows| rows.iter().any(differs)),
        )
    }),
    (
        "The steadiest loses 2%: it heads the table as slower",
        |trials| {
            let heads = |rows: Vec<KernelRow>| {
                (&*rows[0].name, rows[0].verdict)
                    == ("k0", KernelVerdict::Compared(Verdict::Slower))
            };
            Figure::share(Target::AtLeast(95.0), tables(trials, 2.0).map(heads))
        },
    ),
];
