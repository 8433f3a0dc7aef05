//! Calibration scenarios for the per-kernel table of `--kernels`. That table rests on only a few
//! traced rounds, so these measure how often it reports a false change or misses a real one.

use super::launches::{LAUNCH_DURATION, empty_measurements_with_seed, run_with_launcher};
use super::noise::{seeded_rng, standard_normal};
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::model::{
    Kernel, KernelRow, KernelShape, KernelTime, KernelVerdict, LaunchError, LaunchPurpose, RunSpec,
    Sample, SideOrder, Verdict,
};
use bench_read::output::LaunchResult;
use bench_read::readers::NamedSample;
use bench_runner::measure::{LaunchRequest, Launcher};
use std::time::Duration;

const KERNEL_COUNT: u64 = 20;

/// A fake `Launcher` for a GPU program whose traced launches report the times of 20 kernels.
struct KernelTraceLauncher {
    clock: Duration,
    random: fastrand::Rng,
    /// The true change in the first kernel's time on the candidate side, in percent.
    first_kernel_change_pct: f64,
}

impl Launcher for KernelTraceLauncher {
    fn now(&self) -> Duration {
        self.clock
    }

    /// Simulates one launch. The noise in the kernels' times rises from 0.03% for the first to 0.6%
    /// for the last, and all the times drift by 0.01% a second.
    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        self.clock += LAUNCH_DURATION;
        let mut result = LaunchResult::default();
        let sample = Sample {
            value: 1.0,
            ..Sample::default()
        };
        result.values.samples.push(NamedSample {
            sample,
            unit: "H/s".into(),
            primary: true,
            ..NamedSample::default()
        });
        for index in (0..KERNEL_COUNT).filter(|_| request.purpose == LaunchPurpose::Trace) {
            let change = if index == 0 {
                request.side.0 as f64 * self.first_kernel_change_pct / 100.0
            } else {
                0.0
            };
            let noise = 3e-4 * (index + 1) as f64 * standard_normal(&mut self.random);
            let seconds = (1.0 + change) * (noise + 1e-4 * self.clock.as_secs_f64()).exp();
            let kernel = Kernel {
                name: format!("k{index}"),
                parameters: String::new(),
                shape: KernelShape::Bytes(1),
                resources: None,
            };
            result.values.kernels.push((
                kernel,
                KernelTime {
                    calls: 1,
                    seconds,
                    total_s: seconds,
                    ..KernelTime::default()
                },
            ));
        }
        Ok(result)
    }
}

/// Returns the kernel table of each of `trials` simulated runs. Half of the runs launch the sides
/// in shuffled order, and half alternate them.
fn kernel_tables(
    trials: u64,
    first_kernel_change_pct: f64,
) -> impl Iterator<Item = Vec<KernelRow>> {
    (0..trials).map(move |seed| {
        let order = Some([SideOrder::Shuffled, SideOrder::Alternate][seed as usize % 2]);
        let planned = empty_measurements_with_seed(
            2,
            RunSpec {
                kernels: true,
                order,
                ..RunSpec::default()
            },
            seed,
        );
        let mut launcher = KernelTraceLauncher {
            clock: Duration::ZERO,
            random: seeded_rng(seed),
            first_kernel_change_pct,
        };
        run_with_launcher(planned, &mut launcher, |_, _| {})
            .assessment
            .kernels
    })
}

pub const KERNEL_SCENARIOS: &[(&str, CalibrationFn)] = &[
    ("20 unchanged kernels: any is called different", |trials| {
        let differs = |row: &KernelRow| matches!(row.verdict, KernelVerdict::Compared(it) if it.is_a_change());
        CalibrationStatistic::percentage(
            CalibrationTarget::AtMost(5.0),
            kernel_tables(trials, 0.0).map(|rows| rows.iter().any(differs)),
        )
    }),
    (
        "The steadiest loses 2%: it heads the table as slower",
        |trials| {
            let is_first_and_slower = |rows: Vec<KernelRow>| {
                (&*rows[0].name, rows[0].verdict)
                    == ("k0", KernelVerdict::Compared(Verdict::Slower))
            };
            CalibrationStatistic::percentage(
                CalibrationTarget::AtLeast(95.0),
                kernel_tables(trials, 2.0).map(is_first_and_slower),
            )
        },
    ),
];
