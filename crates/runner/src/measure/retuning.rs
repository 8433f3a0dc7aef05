//! Measures a difference again on freshly made caches, if the sides keep what may be an autotuner's
//! picks. Each side tunes once, so more launches on the same caches only narrow the interval around
//! its luck. The launches here are recorded as unmeasured, and can only widen the interval.

use super::active_sides::ActiveSides;
use super::launcher::{KeptFile, Launcher};
use super::session::{MeasurementSession, RunInterrupted};
use bench_core::model::{
    CellId, Check, Evidence, Finding, LaunchPurpose, Measurements, MetricId, MetricRange, Retuning,
    Sample, SideId,
};
use bench_core::stats::{
    ChangeOverTunings, IntervalMethod, Observation, RatioEstimate, RatioEstimator,
};
use bench_read::readers::WindowMode;
use std::collections::BTreeMap;
use std::time::Duration;

/// A difference that holds on this many fresh sets of caches is confirmed. With two equally likely
/// picks, luck repeats itself so often in under 1% of runs.
pub const SETS_TO_CONFIRM: usize = 3;
/// With fewer fresh sets than this, a difference that held is not confirmed.
const MIN_SETS: usize = 2;
/// A difference that varies with the caches is measured on this many fresh sets.
const MAX_SETS: usize = 7;
const MAX_ROUNDS_PER_SET: usize = 8;
/// Making caches afresh is always worth this much time.
const NEGLIGIBLE_TIME: Duration = Duration::from_secs(5);
/// An autotuner picks among candidates that it found to be about equally fast, so its luck is
/// taken to stay below this factor where checking that would take long.
const MAX_LUCK: f64 = 1.35;

/// The clear changes between two sides, by metric.
type PairChanges = BTreeMap<MetricId, ChangeOverTunings>;

/// Returns whether a difference in `cell` would be measured again, if the sides keep picks. The
/// cells of a sweep and the halving steps of a bisection only steer.
pub fn applies_to(measurements: &Measurements, cell: CellId) -> bool {
    let plan = &measurements.plan;
    !plan.cells[cell].is_swept() && !plan.spec.is_a_halving_step()
}

/// Returns the metrics in which two sides clearly differ.
pub fn clear_changes(measurements: &Measurements, cell: CellId, sides: [SideId; 2]) -> PairChanges {
    let launches = &measurements.launches;
    let indices = Vec::from_iter((0..launches.len()).filter(|index| {
        let it = &launches[*index];
        it.purpose == LaunchPurpose::Measure && it.cell == cell && sides.contains(&it.side)
    }));
    let estimate = |metric: MetricId| {
        let samples = indices
            .iter()
            .filter_map(|index| Some((*index, launches[*index].sample(metric)?)));
        let observations = samples
            .map(|(index, it)| Observation::new(launches, index, it).with_baseline(sides[0]));
        Some((
            metric,
            RatioEstimator::estimate_of(&measurements.plan, observations)?,
        ))
    };
    let (metrics, estimates): (Vec<_>, Vec<RatioEstimate>) =
        measurements.metrics.keys().filter_map(estimate).unzip();
    let method = match measurements.plan.spec.search_goal {
        Some(_) => IntervalMethod::for_commit_deltas(&measurements.plan),
        None => IntervalMethod::of(measurements).benjamini_hochberg(&estimates),
    };
    let changed = metrics.into_iter().zip(estimates);
    let changed = changed.filter(|(_, it)| method.interval(it).is_some_and(|it| !it.contains(0.0)));
    changed
        .map(|(metric, it)| (metric, ChangeOverTunings::new(it)))
        .collect()
}

/// Whether two sides clearly differ by so little that it may be an autotuner's luck.
pub fn may_differ_by_luck(measurements: &Measurements, cell: CellId, sides: [SideId; 2]) -> bool {
    let changes = clear_changes(measurements, cell, sides);
    (changes.values()).any(|it| it.first_log_ratio().abs() < MAX_LUCK.ln())
}

/// The measuring of one cell's differences on fresh caches.
pub struct FreshCacheTrial<'t, 'a> {
    pub active_sides: &'t mut ActiveSides<'a>,
    pub window_mode: WindowMode,
    pub round_time: Duration,
    /// When it must have ended, on the launcher's clock.
    pub deadline: Duration,
}

impl FreshCacheTrial<'_, '_> {
    /// Measures the differences again where that is needed, and records what came of it.
    pub async fn run(
        mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
    ) -> Result<(), RunInterrupted> {
        let cell = self.active_sides.cell;
        let mut changes = BTreeMap::new();
        for sides in self.active_sides.undoubted_pairs(session) {
            changes.insert(sides, clear_changes(session.measurements(), cell, sides));
        }
        changes.retain(|_, it| !it.is_empty());
        let Some(kept) = (!changes.is_empty())
            .then(|| session.launcher.kept_file())
            .flatten()
            .filter(|it| it.was_read)
        else {
            return Ok(());
        };
        let all = || changes.values().flat_map(PairChanges::values);
        let rounds = all()
            .map(ChangeOverTunings::rounds_needed)
            .max()
            .unwrap_or(1)
            .min(MAX_ROUNDS_PER_SET);
        let set_time = kept.time_to_make.max(self.round_time) + self.round_time * rounds as u32;
        let needed = set_time * SETS_TO_CONFIRM as u32;
        if needed > NEGLIGIBLE_TIME {
            for pair_changes in changes.values_mut() {
                pair_changes.retain(|_, it| it.first_log_ratio().abs() < MAX_LUCK.ln());
            }
            changes.retain(|_, it| !it.is_empty());
        }
        let spec = &session.plan().spec;
        let is_worth_it =
            kept.holds_picks || needed <= self.active_sides.spent.max(NEGLIGIBLE_TIME);
        let may_launch = !spec.schedule.is_fixed() && !spec.accept.contains(&Check::Tuning);
        let mut sets = 0;
        while is_worth_it && may_launch && !changes.is_empty() && sets < MAX_SETS {
            let all_hold = changes
                .values()
                .flat_map(PairChanges::values)
                .all(ChangeOverTunings::holds);
            let time_needed = set_time * MIN_SETS.saturating_sub(sets).max(1) as u32;
            if (all_hold && sets >= SETS_TO_CONFIRM)
                || session.launcher.now() + time_needed > self.deadline
            {
                break;
            }
            if sets == 0 {
                tracing::info!(
                    "{} may hold an autotuner's picks, so the difference is measured again on fresh ones",
                    bench_core::text::printable(&kept.path)
                );
            }
            if !self
                .measure_fresh_set(session, &mut changes, rounds, sets)
                .await?
            {
                break;
            }
            sets += 1;
        }
        for (sides, pair_changes) in changes {
            self.record(session, sides, &pair_changes, sets, &kept);
        }
        Ok(())
    }

    /// Has every side make its caches afresh, and measures `rounds` on them. Returns false if that
    /// could not be done.
    async fn measure_fresh_set(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        changes: &mut BTreeMap<[SideId; 2], PairChanges>,
        rounds: usize,
        sets_done: usize,
    ) -> Result<bool, RunInterrupted> {
        if let Err(error) = session.launcher.remove_kept_files() {
            tracing::info!("cannot make the caches afresh: {error:#}");
            return Ok(false);
        }
        let mut log_sums: BTreeMap<(SideId, MetricId), (f64, usize)> = BTreeMap::new();
        // The first round makes the caches, and does not count.
        for round in 0..=rounds {
            let mut order = self.active_sides.sides();
            if (round + sets_done) % 2 == 1 {
                order.reverse();
            }
            for side in order {
                let launch = self
                    .active_sides
                    .launch_unmeasured(session, side, self.window_mode);
                let Some(samples) = launch.await? else {
                    return Ok(false);
                };
                for Sample { metric, value, .. } in samples.into_iter().filter(|_| round > 0) {
                    let (sum, count) = log_sums.entry((side, metric)).or_default();
                    *sum += bench_core::stats::log_allowing_zero(value);
                    *count += 1;
                }
            }
        }
        for (sides, pair_changes) in changes {
            for (metric, change) in pair_changes {
                let mean = |side| {
                    log_sums
                        .get(&(side, *metric))
                        .map(|(sum, count)| sum / *count as f64)
                };
                if let [Some(a), Some(b)] = sides.map(mean) {
                    change.push(b - a, rounds);
                }
            }
        }
        Ok(true)
    }

    fn record<L>(
        &self,
        session: &mut MeasurementSession<L>,
        sides: [SideId; 2],
        changes: &PairChanges,
        sets: usize,
        kept: &KeptFile,
    ) {
        let (cell, file) = (self.active_sides.cell, kept.path.clone());
        if sets >= MIN_SETS || !changes.values().all(ChangeOverTunings::holds) {
            let range = |(metric, change): (&MetricId, &ChangeOverTunings)| {
                Some(MetricRange {
                    metric: *metric,
                    interval: change.range()?,
                })
            };
            session.warn(Finding::Retuned(Retuning {
                cell,
                sides,
                file,
                times: sets,
                ranges: changes.iter().filter_map(range).collect(),
            }));
        } else if kept.holds_picks {
            session.doubt(cell, sides, Evidence::UnconfirmedTuning { file });
        } else {
            session.warn(Finding::NotRetuned { file });
        }
    }
}
