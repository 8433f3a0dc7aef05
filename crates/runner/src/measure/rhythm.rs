//! Chooses the warm-up and the measured window for a cell's launches. Both are calibrated from each
//! side's priming launch, which is not measured. The warm-up is calibrated again if later launches
//! have not settled.

use super::launcher::Launcher;
use super::lineup::Lineup;
use super::session::{CutShort, Session, rounded};
use bench_core::model::{Change, Round, SideId};
use bench_core::stats;
use bench_read::output::Observed;
use bench_read::readers::Timing;
use std::collections::BTreeMap;
use std::time::Duration;

/// A calibrated warm-up longer than this is calibrated a second time. It may be due to the GPU
/// warming up once, which later launches need not wait for.
const WARMUP_WORTH_A_SECOND_LOOK: Duration = Duration::from_secs(2);
/// A measured launch counts as unsettled if its speed changes by more than this fraction within its
/// window.
const MOVING: f64 = 0.02;
/// A measured launch counts as unsettled if its speed differs by more than this fraction from the
/// speed at which its side's priming launch settled.
const UNLIKE_THE_PROBE: f64 = 0.05;
const DOUBTS_IN_A_ROW: u8 = 2;
const LATER_PROBES_A_SIDE: u8 = 2;
/// A new calibration replaces the warm-up only if it is longer by more than this factor. Repeated
/// calibrations of the same warm-up vary by less.
const CLEARLY_LONGER: f64 = 1.25;

/// The warm-up and measured window that a cell's launches use, with the state needed to notice that
/// the warm-up is too short.
pub struct Rhythm {
    pub timing: Timing,
    /// The check of the warm-up for each side. This is empty if bench does not choose the warm-up.
    watches: BTreeMap<SideId, Watch>,
}

/// Tracks whether one side's measured launches suggest that the warm-up is too short.
#[derive(Default)]
struct Watch {
    /// The speed at which the side's priming launch settled. It is cleared when the side is
    /// calibrated again.
    probed_speed: Option<f64>,
    /// The number of measured launches in a row that had not settled.
    doubts: u8,
    later_probes: u8,
}

/// Returns the launch's speed as the program printed it. In a measured launch a reader may
/// substitute its own count, which cannot be compared with a priming launch's printed speed, since
/// the program's timer may be far off.
fn speed(result: &Observed) -> Option<f64> {
    let values = &result.figures;
    (values.printed_speed).or(Some(values.readings.first()?.sample.value))
}

impl Rhythm {
    /// Chooses the warm-up and window. On the adaptive schedule this makes a priming launch of each
    /// side, and takes the longest that any side needs.
    pub async fn find(
        session: &mut Session<'_, impl Launcher>,
        active_sides: &mut Lineup<'_>,
        time_left: Duration,
    ) -> Result<Rhythm, CutShort> {
        let spec = session.plan().spec.clone();
        let mut checks = BTreeMap::new();
        let (mut warmup, mut window) = (spec.fixed_warmup(), spec.fixed_window());
        if !spec.schedule.is_fixed() {
            (warmup, window) = (Duration::ZERO, Duration::ZERO);
            let deadline = session.launcher.now() + time_left;
            let mut slowest = f64::INFINITY;
            let turns = active_sides
                .sides()
                .into_iter()
                .map(|side| (side, Round::BEFORE_THE_FIRST));
            active_sides.stage(session, &Vec::from_iter(turns)).await?;
            for side in active_sides.sides() {
                let Some(result) = prime(session, active_sides, side, deadline).await? else {
                    continue;
                };
                let pace = result.pace.unwrap_or_default();
                warmup = warmup.max(pace.warmup);
                window = window.max(pace.window);
                slowest = slowest.min(speed(&result).unwrap_or(slowest));
                if result.pace.is_some() && spec.warmup.is_none() {
                    let check = Watch {
                        probed_speed: speed(&result),
                        ..Watch::default()
                    };
                    checks.insert(side, check);
                }
            }
            window = window.max(tune(session, active_sides, slowest, deadline));
        }
        let mut warmup_plan = Rhythm {
            timing: Timing::Whole,
            watches: checks,
        };
        if session.recipe.runs_until_stopped() && active_sides.is_worthwhile(session) {
            let (warmup, length) = (spec.warmup.unwrap_or(warmup), spec.window.unwrap_or(window));
            warmup_plan.set(session, active_sides, warmup, length);
        }
        Ok(warmup_plan)
    }

    fn set<L>(
        &mut self,
        session: &mut Session<L>,
        active_sides: &Lineup,
        warmup: Duration,
        length: Duration,
    ) {
        self.timing = Timing::Window { warmup, length };
        session.change_cell(active_sides.cell, |state| {
            state.warmup_s = Some(rounded(warmup));
            state.window_s = Some(rounded(length));
        });
    }

    /// Notes whether a measured launch of `side` had settled.
    pub fn watch(&mut self, side: SideId, result: &Observed) {
        let (Some(check), Some(reading)) =
            (self.watches.get_mut(&side), result.figures.readings.first())
        else {
            return;
        };
        let differs_from_calibration = (check.probed_speed.zip(speed(result)))
            .is_some_and(|(calibrated, now)| (now / calibrated).ln().abs() > UNLIKE_THE_PROBE);
        if differs_from_calibration || reading.sample.trend.abs() > MOVING {
            check.doubts = check.doubts.saturating_add(1);
        } else {
            check.doubts = 0;
        }
    }

    /// Calibrates a side again if its launches keep failing to settle, since its priming launch may
    /// have warmed up while it compiled. Returns whether the warm-up grew, which discards the
    /// cell's rounds so far.
    pub async fn reconsider(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        active_sides: &mut Lineup<'_>,
        time_left: Duration,
    ) -> Result<bool, CutShort> {
        let Timing::Window { warmup, length } = self.timing else {
            return Ok(false);
        };
        let deadline = session.launcher.now() + time_left;
        let mut needed = warmup;
        for (side, check) in &mut self.watches {
            if check.doubts >= DOUBTS_IN_A_ROW && check.later_probes < LATER_PROBES_A_SIDE {
                *check = Watch {
                    later_probes: check.later_probes + 1,
                    ..Watch::default()
                };
                let result = prime_once(session, active_sides, *side, deadline).await?;
                needed = needed.max(result.and_then(|it| it.pace).unwrap_or_default().warmup);
            }
        }
        if needed <= warmup.mul_f64(CLEARLY_LONGER) {
            return Ok(false);
        }
        session.change(Change::Restart(active_sides.cell));
        self.set(session, active_sides, needed, length);
        Ok(true)
    }
}

/// Lets the program's reader choose variables that suit `speed`. Returns the window that they need,
/// as far as the time before `deadline` allows.
fn tune(
    session: &mut Session<impl Launcher>,
    active_sides: &mut Lineup,
    speed: f64,
    deadline: Duration,
) -> Duration {
    let Some(vars) = active_sides.first_vars().filter(|_| speed.is_finite()) else {
        return Duration::ZERO;
    };
    let tuning = session
        .launcher
        .tune(vars, speed, session.plan().precision_pct);
    if !tuning.vars.is_empty() {
        active_sides.add_vars(&tuning.vars);
        session.change_cell(active_sides.cell, |state| state.tuned = tuning.vars);
    }
    let launches = 2 * stats::min_rounds(session.plan().order()) * active_sides.sides().len();
    let affordable = deadline.saturating_sub(session.launcher.now()) / launches as u32;
    tuning.shortest_window.min(affordable)
}

/// Makes a priming launch of `side`, and a second one if the first needed a long warm-up.
async fn prime(
    session: &mut Session<'_, impl Launcher>,
    active_sides: &mut Lineup<'_>,
    side: SideId,
    deadline: Duration,
) -> Result<Option<Observed>, CutShort> {
    let first = prime_once(session, active_sides, side, deadline).await?;
    let pace = first.as_ref().and_then(|result| result.pace);
    let rose_for_long = pace.is_some_and(|pace| pace.warmup > WARMUP_WORTH_A_SECOND_LOOK);
    if rose_for_long && session.plan().spec.warmup.is_none() {
        return prime_once(session, active_sides, side, deadline).await;
    }
    Ok(first)
}

async fn prime_once(
    session: &mut Session<'_, impl Launcher>,
    active_sides: &mut Lineup<'_>,
    side: SideId,
    deadline: Duration,
) -> Result<Option<Observed>, CutShort> {
    let spec = &session.plan().spec;
    let time_left = deadline.saturating_sub(session.launcher.now());
    let timing = match (spec.warmup, spec.window) {
        _ if !session.recipe.runs_until_stopped() => Timing::Whole,
        (Some(warmup), Some(length)) => Timing::Window { warmup, length },
        _ => Timing::Probe {
            limit: time_left / (2 * active_sides.sides().len() + 1) as u32,
        },
    };
    active_sides
        .launch(session, side, Round::BEFORE_THE_FIRST, timing)
        .await
}
