//! What to drop and what to measure of a cell's launches: found from first launches, and held to
//! the measured ones.

use super::launcher::Launcher;
use super::lineup::Lineup;
use super::session::{CutShort, Session, rounded};
use crate::launch::Observed;
use crate::model::{Change, Round, SideId};
use crate::readers::Timing;
use crate::stats;
use std::collections::BTreeMap;
use std::time::Duration;

/// A longer rise may be the card warming up once, which later launches need not wait for.
const WARMUP_WORTH_A_SECOND_LOOK: Duration = Duration::from_secs(2);
/// A measured launch casts doubt on the warm-up if its speed moves this much inside it,
const MOVING: f64 = 0.02;
/// or is this far from where its side's first launch settled.
const UNLIKE_THE_PROBE: f64 = 0.05;
const DOUBTS_IN_A_ROW: u8 = 2;
const LATER_PROBES_A_SIDE: u8 = 2;
/// A probe's own figure for one warm-up wavers by less.
const CLEARLY_LONGER: f64 = 1.25;

pub struct Rhythm {
    pub timing: Timing,
    /// Empty where the warm-up is not ours to choose.
    watches: BTreeMap<SideId, Watch>,
}

#[derive(Default)]
struct Watch {
    /// Where the first launch settled. Forgotten once a later probe has looked into it.
    probed_speed: Option<f64>,
    doubts: u8,
    later_probes: u8,
}

/// As printed: a reader may count in a measured launch what it only reads in a probe, and a
/// program's timer may be far off.
fn speed(observed: &Observed) -> Option<f64> {
    let figures = &observed.figures;
    (figures.printed_speed).or(Some(figures.readings.first()?.sample.value))
}

impl Rhythm {
    /// On the adaptive schedule this launches each side, and suits the slowest.
    pub async fn find(
        session: &mut Session<'_, impl Launcher>,
        lineup: &mut Lineup<'_>,
        time_left: Duration,
    ) -> Result<Rhythm, CutShort> {
        let spec = session.plan().spec.clone();
        let mut watches = BTreeMap::new();
        let (mut warmup, mut window) = (spec.fixed_warmup(), spec.fixed_window());
        if !spec.schedule.is_fixed() {
            (warmup, window) = (Duration::ZERO, Duration::ZERO);
            let deadline = session.launcher.now() + time_left;
            let mut slowest = f64::INFINITY;
            let turns = lineup
                .sides()
                .into_iter()
                .map(|side| (side, Round::BEFORE_THE_FIRST));
            lineup.stage(session, &Vec::from_iter(turns)).await?;
            for side in lineup.sides() {
                let Some(observed) = prime(session, lineup, side, deadline).await? else {
                    continue;
                };
                let pace = observed.pace.unwrap_or_default();
                warmup = warmup.max(pace.warmup);
                window = window.max(pace.window);
                slowest = slowest.min(speed(&observed).unwrap_or(slowest));
                if observed.pace.is_some() && spec.warmup.is_none() {
                    let watch = Watch {
                        probed_speed: speed(&observed),
                        ..Watch::default()
                    };
                    watches.insert(side, watch);
                }
            }
            window = window.max(tune(session, lineup, slowest, deadline));
        }
        let mut rhythm = Rhythm {
            timing: Timing::Whole,
            watches,
        };
        if session.recipe.runs_until_stopped() && lineup.is_worthwhile(session) {
            let (warmup, length) = (spec.warmup.unwrap_or(warmup), spec.window.unwrap_or(window));
            rhythm.set(session, lineup, warmup, length);
        }
        Ok(rhythm)
    }

    fn set<L>(
        &mut self,
        session: &mut Session<L>,
        lineup: &Lineup,
        warmup: Duration,
        length: Duration,
    ) {
        self.timing = Timing::Window { warmup, length };
        session.change_cell(lineup.cell, |state| {
            state.warmup_s = Some(rounded(warmup));
            state.window_s = Some(rounded(length));
        });
    }

    /// A measured launch has ended.
    pub fn watch(&mut self, side: SideId, observed: &Observed) {
        let (Some(watch), Some(reading)) = (
            self.watches.get_mut(&side),
            observed.figures.readings.first(),
        ) else {
            return;
        };
        let is_unlike = (watch.probed_speed.zip(speed(observed)))
            .is_some_and(|(probed, now)| (now / probed).ln().abs() > UNLIKE_THE_PROBE);
        if is_unlike || reading.sample.trend.abs() > MOVING {
            watch.doubts = watch.doubts.saturating_add(1);
        } else {
            watch.doubts = 0;
        }
    }

    /// Probes a side again if its launches keep casting doubt: its first may have warmed up while it
    /// compiled. Returns whether the warm-up grew, which voids the cell's rounds so far.
    pub async fn reconsider(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        lineup: &mut Lineup<'_>,
        time_left: Duration,
    ) -> Result<bool, CutShort> {
        let Timing::Window { warmup, length } = self.timing else {
            return Ok(false);
        };
        let deadline = session.launcher.now() + time_left;
        let mut needed = warmup;
        for (side, watch) in &mut self.watches {
            if watch.doubts >= DOUBTS_IN_A_ROW && watch.later_probes < LATER_PROBES_A_SIDE {
                *watch = Watch {
                    later_probes: watch.later_probes + 1,
                    ..Watch::default()
                };
                let observed = prime_once(session, lineup, *side, deadline).await?;
                needed = needed.max(observed.and_then(|it| it.pace).unwrap_or_default().warmup);
            }
        }
        if needed <= warmup.mul_f64(CLEARLY_LONGER) {
            return Ok(false);
        }
        session.change(Change::Restart(lineup.cell));
        self.set(session, lineup, needed, length);
        Ok(true)
    }
}

/// Lets the program's reader choose variables from the `speed`. Returns the window that they need.
fn tune(
    session: &mut Session<impl Launcher>,
    lineup: &mut Lineup,
    speed: f64,
    deadline: Duration,
) -> Duration {
    let Some(vars) = lineup.first_vars().filter(|_| speed.is_finite()) else {
        return Duration::ZERO;
    };
    let tuning = session
        .launcher
        .tune(vars, speed, session.plan().precision_pct);
    if !tuning.vars.is_empty() {
        lineup.add_vars(&tuning.vars);
        session.change_cell(lineup.cell, |state| state.tuned = tuning.vars);
    }
    let launches = 2 * stats::min_rounds(session.plan().order()) * lineup.sides().len();
    let affordable = deadline.saturating_sub(session.launcher.now()) / launches as u32;
    tuning.shortest_window.min(affordable)
}

async fn prime(
    session: &mut Session<'_, impl Launcher>,
    lineup: &mut Lineup<'_>,
    side: SideId,
    deadline: Duration,
) -> Result<Option<Observed>, CutShort> {
    let first = prime_once(session, lineup, side, deadline).await?;
    let pace = first.as_ref().and_then(|observed| observed.pace);
    let rose_for_long = pace.is_some_and(|pace| pace.warmup > WARMUP_WORTH_A_SECOND_LOOK);
    if rose_for_long && session.plan().spec.warmup.is_none() {
        return prime_once(session, lineup, side, deadline).await;
    }
    Ok(first)
}

async fn prime_once(
    session: &mut Session<'_, impl Launcher>,
    lineup: &mut Lineup<'_>,
    side: SideId,
    deadline: Duration,
) -> Result<Option<Observed>, CutShort> {
    let spec = &session.plan().spec;
    let time_left = deadline.saturating_sub(session.launcher.now());
    let timing = match (spec.warmup, spec.window) {
        _ if !session.recipe.runs_until_stopped() => Timing::Whole,
        (Some(warmup), Some(length)) => Timing::Window { warmup, length },
        _ => Timing::Probe {
            limit: time_left / (2 * lineup.sides().len() + 1) as u32,
        },
    };
    lineup
        .launch(session, side, Round::BEFORE_THE_FIRST, timing)
        .await
}
