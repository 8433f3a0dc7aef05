//! Calibration scenarios for programs that tune themselves once and keep their pick. They measure
//! how often that luck is taken for a change, and how often it hides a real one.

use super::launches::{
    SimulatedLauncher, empty_measurements_with_seed, first_comparison, run_with_launcher,
};
use super::noise::{seeded_rng, standard_normal};
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::model::{LaunchError, RunSpec, Verdict};
use bench_read::output::LaunchResult;
use bench_runner::measure::{KeptFile, LaunchRequest, Launcher};
use std::time::Duration;

/// A fake `Launcher` for a program whose speed depends on what its autotuner picked.
struct TunedLauncher {
    clock: Duration,
    random: fastrand::Rng,
    /// Draws the relative speed of a pick.
    tune: fn(&mut fastrand::Rng) -> f64,
    /// The speed of each side's kept pick.
    picks: [Option<f64>; 2],
    change_pct: f64,
}

impl Launcher for TunedLauncher {
    fn now(&self) -> Duration {
        self.clock
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let side = request.side.0;
        let pick = *self.picks[side].get_or_insert_with(|| (self.tune)(&mut self.random));
        let noise = (0.002 * standard_normal(&mut self.random)).exp();
        let speed = pick * noise * (1.0 + side as f64 * self.change_pct / 100.0);
        let mut once = SimulatedLauncher {
            clock: self.clock,
            readings: |_: LaunchRequest| Ok(vec![speed]),
        };
        let result = once.launch(request).await;
        self.clock = once.clock;
        result
    }

    fn kept_file(&self) -> Option<KeptFile> {
        Some(KeptFile {
            path: "autotune.json".into(),
            holds_picks: true,
            was_read: true,
            time_to_make: Duration::from_secs(10),
        })
    }

    fn remove_kept_files(&mut self) -> anyhow::Result<()> {
        self.picks = [None; 2];
        Ok(())
    }
}

fn two_picks(random: &mut fastrand::Rng) -> f64 {
    if random.bool() { 1.0 } else { 0.95 }
}

fn many_picks(random: &mut fastrand::Rng) -> f64 {
    (0.02 * standard_normal(random)).exp()
}

fn verdicts(
    trials: u64,
    tune: fn(&mut fastrand::Rng) -> f64,
    change_pct: f64,
) -> impl Iterator<Item = Verdict> {
    (0..trials).map(move |seed| {
        let mut launcher = TunedLauncher {
            clock: Duration::ZERO,
            random: seeded_rng(seed),
            tune,
            picks: [None; 2],
            change_pct,
        };
        let planned = empty_measurements_with_seed(2, RunSpec::default(), seed);
        first_comparison(&run_with_launcher(planned, &mut launcher, |_, _| {})).verdict
    })
}

fn false_alarms(trials: u64, tune: fn(&mut fastrand::Rng) -> f64) -> CalibrationStatistic {
    let are_changes = verdicts(trials, tune, 0.0).map(Verdict::is_a_change);
    CalibrationStatistic::percentage(CalibrationTarget::AtMost(5.0), are_changes)
}

pub const TUNING_SCENARIOS: &[(&str, CalibrationFn)] = &[
    (
        "Each side keeps one of two picks 5% apart: called different",
        |trials| false_alarms(trials, two_picks),
    ),
    ("Picks that scatter by 2%: called different", |trials| {
        false_alarms(trials, many_picks)
    }),
    ("The same picks, and B gains 10%: called faster", |trials| {
        let are_faster = verdicts(trials, many_picks, 10.0).map(|it| it == Verdict::Faster);
        CalibrationStatistic::percentage(CalibrationTarget::AtLeast(90.0), are_faster)
    }),
];
