//! Chooses the warm-up and the measured window for a cell's launches. Both are calibrated from each
//! side's priming launch, which is not measured. The warm-up is calibrated again if later launches
//! have not settled.

use super::active_sides::ActiveSides;
use super::launcher::Launcher;
use super::level_check::LevelCheck;
use super::session::{MeasurementSession, RunInterrupted, rounded_seconds};
use bench_core::model::{MeasurementUpdate, Round, SideId};
use bench_core::stats;
use bench_read::output::LaunchResult;
use bench_read::readers::WindowMode;
use std::collections::BTreeMap;
use std::time::Duration;

/// A calibrated warm-up longer than this is calibrated a second time. It may be due to the GPU
/// warming up once, which later launches need not wait for.
const LONG_WARMUP: Duration = Duration::from_secs(2);
/// A measured launch counts as unsettled if its speed changes by more than this fraction within its
/// window.
const MAX_SETTLED_TREND: f64 = 0.02;
/// A measured launch counts as unsettled if its speed differs by more than this fraction from the
/// speed at which its side's priming launch settled.
const MAX_CALIBRATION_MISMATCH: f64 = 0.05;
const UNSETTLED_LAUNCHES_TO_RECALIBRATE: u8 = 2;
const MAX_RECALIBRATIONS_PER_SIDE: u8 = 2;
/// A new calibration replaces the warm-up only if it is longer by more than this factor. Repeated
/// calibrations of the same warm-up vary by less.
const MIN_WARMUP_GROWTH: f64 = 1.25;

/// On the fixed schedule, a priming launch is made only to be watched. A program that runs until
/// it is stopped has loaded its code by this long after its first reading.
const WATCHED_LENGTH: Duration = Duration::from_secs(1);

/// The warm-up and measured window that a cell's launches use, with the state needed to notice that
/// the warm-up is too short.
pub struct WarmupPlan {
    pub window_mode: WindowMode,
    /// The check of the warm-up for each side. This is empty if bench does not choose the warm-up.
    checks: BTreeMap<SideId, SideWarmupCheck>,
    pub levels: LevelCheck,
}

/// Tracks whether one side's measured launches suggest that the warm-up is too short.
#[derive(Default)]
struct SideWarmupCheck {
    /// The speed at which the side's priming launch settled. It is cleared when the side is
    /// calibrated again.
    calibrated_speed: Option<f64>,
    /// The number of measured launches in a row that had not settled.
    unsettled_streak: u8,
    recalibrations: u8,
}

/// Returns the launch's speed as the program printed it. In a measured launch a reader may
/// substitute its own count, which cannot be compared with a priming launch's printed speed, since
/// the program's timer may be far off.
fn printed_speed(result: &LaunchResult) -> Option<f64> {
    let values = &result.values;
    let first_value = values.samples.first()?.sample.value;
    Some(values.printed_speed.unwrap_or(first_value))
}

impl WarmupPlan {
    /// Chooses the warm-up and window. On the adaptive schedule this makes a priming launch of each
    /// side, and takes the longest that any side needs.
    pub async fn calibrate(
        session: &mut MeasurementSession<'_, impl Launcher>,
        active_sides: &mut ActiveSides<'_>,
        time_left: Duration,
    ) -> Result<WarmupPlan, RunInterrupted> {
        let spec = session.plan().spec.clone();
        let (mut checks, mut levels) = (BTreeMap::new(), LevelCheck::default());
        let (mut warmup, mut window) = (spec.fixed_warmup(), spec.fixed_window());
        let deadline = session.launcher.now() + time_left;
        // An earlier step has watched the baseline of a halving step.
        let is_halving = spec.is_a_halving_step();
        let mut sides = active_sides.sides();
        sides.retain(|it| !(is_halving && *it == SideId::A && active_sides.is_warm(session, *it)));
        let primed = loop {
            let primed = prime_all(session, active_sides, sides, deadline).await?;
            if !active_sides.review_priming(session).await? {
                break primed;
            }
            sides = active_sides.sides();
        };
        session.adapt_machine().await;
        if !spec.schedule.is_fixed() {
            (warmup, window) = (Duration::ZERO, Duration::ZERO);
            let mut slowest = f64::INFINITY;
            for (side, result) in primed {
                let estimate = result.calibration.unwrap_or_default();
                let needed = estimate.for_precision(session.plan().precision_pct);
                (warmup, window) = (warmup.max(needed.0), window.max(needed.1));
                if let Some(speed) = printed_speed(&result) {
                    slowest = slowest.min(speed);
                    levels.add(side, speed);
                }
                if result.calibration.is_some() && spec.warmup.is_none() {
                    let check = SideWarmupCheck {
                        calibrated_speed: printed_speed(&result),
                        ..SideWarmupCheck::default()
                    };
                    checks.insert(side, check);
                }
            }
            window = window.max(tune(session, active_sides, slowest, deadline));
        }
        let mut warmup_plan = WarmupPlan {
            window_mode: WindowMode::WholeLaunch,
            checks,
            levels,
        };
        if session.recipe.runs_until_stopped() && active_sides.is_worth_measuring(session) {
            let (warmup, length) = (spec.warmup.unwrap_or(warmup), spec.window.unwrap_or(window));
            warmup_plan.set_window(session, active_sides, warmup, length);
        }
        Ok(warmup_plan)
    }

    fn set_window<L>(
        &mut self,
        session: &mut MeasurementSession<L>,
        active_sides: &ActiveSides,
        warmup: Duration,
        length: Duration,
    ) {
        self.window_mode = WindowMode::Fixed { warmup, length };
        session.change_cell(active_sides.cell, |state| {
            state.warmup_s = Some(rounded_seconds(warmup));
            state.window_s = Some(rounded_seconds(length));
        });
    }

    /// Notes whether a measured launch of `side` had settled.
    pub fn check_launch(&mut self, side: SideId, result: &LaunchResult) {
        if let Some(speed) = printed_speed(result) {
            self.levels.add(side, speed);
        }
        let (Some(check), Some(first)) =
            (self.checks.get_mut(&side), result.values.samples.first())
        else {
            return;
        };
        let differs_from_calibration = (check.calibrated_speed.zip(printed_speed(result)))
            .is_some_and(|(calibrated, measured)| {
                (measured / calibrated).ln().abs() > MAX_CALIBRATION_MISMATCH
            });
        if differs_from_calibration || first.sample.trend.abs() > MAX_SETTLED_TREND {
            check.unsettled_streak = check.unsettled_streak.saturating_add(1);
        } else {
            check.unsettled_streak = 0;
        }
    }

    /// Calibrates a side again if its launches keep failing to settle, since its priming launch may
    /// have warmed up while it compiled. Returns whether the warm-up grew, which discards the
    /// cell's rounds so far.
    pub async fn recalibrate_if_needed(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        active_sides: &mut ActiveSides<'_>,
        time_left: Duration,
    ) -> Result<bool, RunInterrupted> {
        let WindowMode::Fixed { warmup, length } = self.window_mode else {
            return Ok(false);
        };
        let deadline = session.launcher.now() + time_left;
        let mut needed = warmup;
        for (side, check) in &mut self.checks {
            if check.unsettled_streak >= UNSETTLED_LAUNCHES_TO_RECALIBRATE
                && check.recalibrations < MAX_RECALIBRATIONS_PER_SIDE
            {
                *check = SideWarmupCheck {
                    recalibrations: check.recalibrations + 1,
                    ..SideWarmupCheck::default()
                };
                let result = prime_once(session, active_sides, *side, deadline).await?;
                let estimate = result.and_then(|it| it.calibration).unwrap_or_default();
                needed = needed.max(estimate.for_precision(session.plan().precision_pct).0);
            }
        }
        if needed <= warmup.mul_f64(MIN_WARMUP_GROWTH) {
            return Ok(false);
        }
        tracing::info!(
            "later launches need a longer warm-up than the first, so the rounds start again"
        );
        session.change(MeasurementUpdate::Restart(active_sides.cell));
        self.set_window(session, active_sides, needed, length);
        Ok(true)
    }
}

/// Lets the program's reader choose variables that suit `speed`. Returns the window that they need,
/// as far as the time before `deadline` allows.
fn tune(
    session: &mut MeasurementSession<impl Launcher>,
    active_sides: &mut ActiveSides,
    speed: f64,
    deadline: Duration,
) -> Duration {
    let Some(vars) = active_sides.first_vars().filter(|_| speed.is_finite()) else {
        return Duration::ZERO;
    };
    let tuned = session
        .launcher
        .tune(vars, speed, session.plan().precision_pct);
    if !tuned.vars.is_empty() {
        active_sides.add_vars(&tuned.vars);
        session.change_cell(active_sides.cell, |state| state.tuned_vars = tuned.vars);
    }
    let launches = 2 * stats::min_rounds(session.plan().order()) * active_sides.sides().len();
    let affordable = deadline.saturating_sub(session.launcher.now()) / launches as u32;
    tuned.min_window.min(affordable)
}

/// Makes a priming launch of each of `sides`, and returns their results. The fixed schedule makes them
/// only if the launcher is to watch them.
async fn prime_all(
    session: &mut MeasurementSession<'_, impl Launcher>,
    active_sides: &mut ActiveSides<'_>,
    sides: Vec<SideId>,
    deadline: Duration,
) -> Result<Vec<(SideId, LaunchResult)>, RunInterrupted> {
    if !session.plan().spec.schedule.is_fixed() {
        let turns = Vec::from_iter(sides.iter().map(|side| (*side, Round::BEFORE_THE_FIRST)));
        active_sides.stage(session, &turns).await?;
    } else if !session.launcher.needs_first_launches(active_sides.cell) {
        return Ok(Vec::new());
    }
    let mut primed = Vec::new();
    for side in sides {
        let result = prime(session, active_sides, side, deadline).await?;
        primed.extend(result.map(|result| (side, result)));
    }
    Ok(primed)
}

/// Makes a priming launch of `side`, and a second one if the first needed a long warm-up.
async fn prime(
    session: &mut MeasurementSession<'_, impl Launcher>,
    active_sides: &mut ActiveSides<'_>,
    side: SideId,
    deadline: Duration,
) -> Result<Option<LaunchResult>, RunInterrupted> {
    let first = prime_once(session, active_sides, side, deadline).await?;
    let estimate = first.as_ref().and_then(|result| result.calibration);
    let is_long = estimate.is_some_and(|estimate| estimate.warmup > LONG_WARMUP);
    if is_long && session.plan().spec.warmup.is_none() {
        return prime_once(session, active_sides, side, deadline).await;
    }
    Ok(first)
}

async fn prime_once(
    session: &mut MeasurementSession<'_, impl Launcher>,
    active_sides: &mut ActiveSides<'_>,
    side: SideId,
    deadline: Duration,
) -> Result<Option<LaunchResult>, RunInterrupted> {
    let spec = &session.plan().spec;
    let time_left = deadline.saturating_sub(session.launcher.now());
    let window_mode = match (spec.warmup, spec.window) {
        _ if !session.recipe.runs_until_stopped() => WindowMode::WholeLaunch,
        _ if spec.schedule.is_fixed() => WindowMode::Unmeasured {
            length: WATCHED_LENGTH.min(spec.fixed_warmup() + spec.fixed_window()),
        },
        (Some(warmup), Some(length)) => WindowMode::Fixed { warmup, length },
        _ => WindowMode::Calibration {
            limit: time_left / (2 * active_sides.sides().len() + 1) as u32,
        },
    };
    active_sides
        .launch(session, side, Round::BEFORE_THE_FIRST, window_mode)
        .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::LaunchRequest;
    use crate::measure::test_plans::{plan_of, recipe_with};
    use bench_core::model::LaunchError;
    use bench_core::model::{CellId, Measurements, RunEvent, RunSpec, Sample, Schedule, Vars};
    use bench_read::readers::{NamedSample, WarmupEstimate};

    /// A `Launcher` whose launches ask, one after another, for these warm-ups and windows in
    /// milliseconds. It panics if there are more launches than that.
    struct ScriptedWarmupLauncher<'a>(&'a [[u64; 2]]);

    impl Launcher for ScriptedWarmupLauncher<'_> {
        fn now(&self) -> Duration {
            Duration::ZERO
        }

        async fn launch(&mut self, _: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
            let next = self.0.split_off_first().expect("no further priming launch");
            let [warmup, window] = next.map(Duration::from_millis);
            Ok(LaunchResult {
                calibration: Some(WarmupEstimate {
                    warmup,
                    window,
                    settled: true,
                    short: None,
                }),
                ..result_of(SETTLED)
            })
        }
    }

    // Each of these is a launch's speed, and its trend within the window.
    const SETTLED: [f64; 2] = [100.0, 0.0];
    const RISING: [f64; 2] = [100.0, 0.03];
    const SLOW: [f64; 2] = [90.0, 0.0];

    fn result_of([value, trend]: [f64; 2]) -> LaunchResult {
        let mut result = LaunchResult::default();
        result.values.samples.push(NamedSample {
            name: "speed".into(),
            unit: "H/s".into(),
            sample: Sample {
                value,
                trend,
                ..Sample::default()
            },
            ..NamedSample::default()
        });
        result
    }

    /// Calibrates two sides, and then checks the `measured` launches of B. Exactly the launches in
    /// `priming` must be made. Returns the final warm-up and window in milliseconds, and how often
    /// the rounds restarted.
    async fn calibrated(
        spec: RunSpec,
        priming: &[[u64; 2]],
        measured: &[[f64; 2]],
    ) -> ([u128; 2], usize) {
        let (recipe, time_left) = (recipe_with("ends = 'window'"), Duration::from_secs(600));
        let (mut launcher, mut on_event) = (
            ScriptedWarmupLauncher(priming),
            |_: &Measurements, _: RunEvent| {},
        );
        let measurements = Measurements::new(plan_of(2, spec));
        let session =
            &mut MeasurementSession::new(measurements, &recipe, &mut launcher, &mut on_event);
        let sides = [SideId::A, SideId::B].map(|side| (side, Vars::default()));
        let sides = &mut ActiveSides::new(session, CellId::FIRST, sides.into());
        let mut plan = WarmupPlan::calibrate(session, sides, time_left)
            .await
            .ok()
            .unwrap();
        let mut restarts = 0;
        for launch in measured {
            plan.check_launch(SideId::B, &result_of(*launch));
            let has_grown = plan.recalibrate_if_needed(session, sides, time_left).await;
            restarts += usize::from(has_grown.ok().unwrap());
        }
        assert!(launcher.0.is_empty(), "a priming launch was not made");
        let WindowMode::Fixed { warmup, length } = plan.window_mode else {
            panic!("{:?}", plan.window_mode);
        };
        ([warmup, length].map(|it| it.as_millis()), restarts)
    }

    #[tokio::test]
    async fn all_sides_get_the_longest_warmup_and_window_that_any_needs() {
        let chosen = calibrated(RunSpec::default(), &[[900, 700], [200, 1000]], &[]).await;
        assert_eq!(chosen, ([900, 1000], 0));
    }

    #[tokio::test]
    async fn a_long_warmup_is_calibrated_once_more() {
        let chosen = calibrated(
            RunSpec::default(),
            &[[5000, 700], [300, 700], [200, 700]],
            &[],
        )
        .await;
        assert_eq!(chosen, ([300, 700], 0));
    }

    #[tokio::test]
    async fn a_warmup_that_the_user_gave_is_never_changed() {
        let spec = RunSpec {
            warmup: Some(Duration::from_millis(50)),
            ..RunSpec::default()
        };
        assert_eq!(
            calibrated(spec, &[[5000, 700]; 2], &[RISING; 4]).await,
            ([50, 700], 0)
        );
    }

    #[tokio::test]
    async fn the_fixed_schedule_calibrates_nothing() {
        let spec = RunSpec {
            schedule: Schedule::Fixed { repeats: 4 },
            ..RunSpec::default()
        };
        assert_eq!(
            calibrated(spec, &[], &[RISING; 4]).await,
            ([30_000, 120_000], 0)
        );
    }

    #[tokio::test]
    async fn two_unsettled_launches_in_a_row_bring_a_new_calibration() {
        let priming = [[200, 700], [200, 700], [800, 999]];
        let apart = calibrated(RunSpec::default(), &priming[..2], &[RISING, SETTLED, SLOW]).await;
        let in_a_row = calibrated(RunSpec::default(), &priming, &[RISING, SLOW]).await;
        assert_eq!([apart, in_a_row], [([200, 700], 0), ([800, 700], 1)]);
    }

    #[tokio::test]
    async fn a_side_is_calibrated_again_at_most_twice_and_a_small_gain_restarts_nothing() {
        let priming = [[200, 700], [200, 700], [240, 700], [240, 700]];
        assert_eq!(
            calibrated(RunSpec::default(), &priming, &[RISING; 10]).await,
            ([200, 700], 0)
        );
    }
}
