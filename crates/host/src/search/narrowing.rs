//! Narrows a change down to a few suspected commits, by repeatedly measuring the middle commit.
//! These quick comparisons only steer the search. The reported values come from measuring the
//! suspects again afterwards, which is called a survey.

use super::change_map::{ChangeMap, MeasuredGap};
use super::classify::{
    ChangeClassifier, MIN_GAPS_TO_RULE_OUT_SCATTER, MIN_STEP_OVER_TYPICAL_SCATTER,
};
use super::searcher::{SearchLab, SearchStopReason, Searcher};
use bench_core::model::{CommitTimeline, RunCompletion, Search, SearchKind, SearchQuestion};
use std::collections::BTreeSet;

/// The share of the remaining time that one halving step of a bisection may take.
pub const HALVING_TIME_SHARE: f64 = 0.25;
/// The number of standard errors beyond which a measured change is taken to be real. When a range
/// is split, its smaller half holds a change of its own if that exceeds both this and half of the
/// margin.
const SIGNIFICANT_STD_ERRORS: f64 = 2.5;
/// The baseline of the halving steps stays while the start of the remaining range is within this many
/// margins of it. A looser limit lets the parts of a slope add up, until they pass for a step.
const MAX_BASELINE_OFFSET_MARGINS: f64 = 0.2;
/// The most middle commits that are measured again with a bisection's suspects, because the halves
/// on both sides of them held a change.
const MAX_EXTRA_MIDPOINTS: usize = 12;
/// The most suspected commits that are confirmed in one measurement.
const MAX_SUSPECTS: usize = 3;

/// A change smaller than this many margins may be a gradual slope, which halving would lose in the
/// noise. If the first middle commit splits such a change about evenly, the range's quarters are
/// measured at once instead.
const FAINT_SLOPE_MARGINS: f64 = 8.0;
/// A middle commit splits a change evenly if its share of the change is within this distance of
/// 0.5.
const EVEN_SPLIT_TOLERANCE: f64 = 0.25;

/// A change must be at least this many margins to be obvious, meaning that single rounds can follow
/// it.
const OBVIOUS_CHANGE_MARGINS: f64 = 3.0;
/// A change must be at least this many standard deviations of one round's result to be obvious,
/// meaning that single rounds can follow it.
const OBVIOUS_CHANGE_STD_DEVS: f64 = 5.0;

/// A change that seems to lie between the commits at positions `from` and `to`. The change and its
/// standard error are log ratios.
#[derive(Clone, Copy)]
struct SuspectedChange {
    from: usize,
    to: usize,
    change: f64,
    std_error: f64,
}

/// A significant change that was seen in the half of a range that the bisection did not follow.
struct ChangeInOtherHalf {
    /// The position of the commit at which the range was split.
    middle: usize,
    suspected: SuspectedChange,
}

/// The outcome of narrowing one change down by halving.
struct NarrowingResult {
    /// The positions of the commits to measure next, to confirm the outcome.
    positions_to_confirm: BTreeSet<usize>,
    /// The change, if it was narrowed down to one suspect.
    suspect: Option<SuspectedChange>,
    /// The changes seen in halves that were not followed, the most recent first.
    other_changes: Vec<ChangeInOtherHalf>,
}

/// Returns the margin, the smallest change that matters, as a log ratio.
fn log_margin(map: &ChangeMap) -> f64 {
    (map.margin_pct / 100.0).ln_1p()
}

impl<L: SearchLab> Searcher<'_, L> {
    /// Narrows down the change in `gap`, and returns the positions of the commits to measure next
    /// for confirmation. Other obvious changes that turn up are narrowed down too, because that
    /// costs less than confirming each in a measurement of its own.
    pub(super) async fn narrow_gap(
        &mut self,
        map: &mut ChangeMap,
        gap: &MeasuredGap,
        result_slot: impl Fn(&mut Search) -> &mut CommitTimeline,
    ) -> Result<BTreeSet<usize>, SearchStopReason> {
        let obvious_size = (OBVIOUS_CHANGE_MARGINS * log_margin(map))
            .max(OBVIOUS_CHANGE_STD_DEVS * gap.delta.variance.sqrt());
        let mut pending = vec![SuspectedChange {
            from: gap.from,
            to: gap.to,
            change: gap.delta.log_ratio(),
            std_error: gap.delta.log_half_width() / SIGNIFICANT_STD_ERRORS,
        }];
        let (mut positions, mut middles) = (BTreeSet::new(), Vec::new());
        let (mut suspects, mut largest_unexplained) = (Vec::new(), 0.0_f64);
        let mut suspect_count = pending.len();
        while let Some(suspected) = pending.pop() {
            let narrowed = self.halve(map, gap, suspected, &result_slot).await?;
            positions.extend(narrowed.positions_to_confirm);
            suspects.extend(narrowed.suspect);
            let size = narrowed.suspect.map_or(0.0, |it| it.change.abs());
            for ChangeInOtherHalf { middle, suspected } in narrowed.other_changes {
                // Only changes smaller than the step that was found are followed. Larger ones
                // suggest a slope, where each skipped half holds more than the one commit reached.
                if suspect_count < MAX_SUSPECTS
                    && (obvious_size..size).contains(&suspected.change.abs())
                {
                    suspect_count += 1;
                    pending.push(suspected);
                } else {
                    middles.push(middle);
                    largest_unexplained = largest_unexplained.max(suspected.change.abs());
                }
            }
        }
        // A suspect's neighbours show whether builds differ at random. If the other commits have seemed
        // level, the gaps between the suspects and the ends can show that too, with no further commit.
        let gap_count = (&positions | &[gap.from, gap.to].into()).len() - 1;
        let has_level_gaps = gap_count >= suspects.len() + MIN_GAPS_TO_RULE_OUT_SCATTER
            && largest_unexplained <= log_margin(map)
            && !map.depends_on_cpu_layout();
        let plain_size = obvious_size.max(MIN_STEP_OVER_TYPICAL_SCATTER * largest_unexplained);
        for it in suspects {
            if !has_level_gaps || it.change.abs() < plain_size {
                positions.extend(map.chain.with_neighbours(it.from, it.to));
            }
        }
        positions.extend(middles.into_iter().take(MAX_EXTRA_MIDPOINTS));
        Ok(positions)
    }

    /// Halves the range of `suspected` until it cannot be narrowed, or the change is too faint to
    /// follow. Each middle commit is compared with a baseline, in shared rounds. The baseline moves
    /// only once the start of the remaining range differs from it, since a new one has cold caches.
    async fn halve(
        &mut self,
        map: &mut ChangeMap,
        gap: &MeasuredGap,
        mut suspected: SuspectedChange,
        result_slot: impl Fn(&mut Search) -> &mut CommitTimeline,
    ) -> Result<NarrowingResult, SearchStopReason> {
        let (margin, variance) = (log_margin(map), gap.delta.variance);
        let covers_whole_gap =
            |suspected: SuspectedChange| [suspected.from, suspected.to] == [gap.from, gap.to];
        let is_main_change = covers_whole_gap(suspected);
        let (mut other_changes, mut baseline) = (Vec::new(), suspected.from);
        while let Some(middle) = map.chain.next_to_try(suspected.from, suspected.to) {
            let Some((early, late)) = self
                .split_change_at(map, suspected, [baseline, middle], variance)
                .await?
            else {
                continue;
            };
            let is_even = (early.change / suspected.change - 0.5).abs() < EVEN_SPLIT_TOLERANCE;
            if is_even
                && covers_whole_gap(suspected)
                && suspected.change.abs() < FAINT_SLOPE_MARGINS * margin
            {
                let quarters = [early, late].map(|it| map.chain.next_to_try(it.from, it.to));
                let halves = [suspected.from, middle, suspected.to];
                return Ok(NarrowingResult {
                    positions_to_confirm: quarters.into_iter().flatten().chain(halves).collect(),
                    suspect: None,
                    other_changes,
                });
            }
            let (larger, smaller) = if early.change.abs() > late.change.abs() {
                (early, late)
            } else {
                (late, early)
            };
            if larger.from == middle && early.change.abs() > MAX_BASELINE_OFFSET_MARGINS * margin {
                baseline = middle;
            }
            if smaller.change.abs() > (SIGNIFICANT_STD_ERRORS * smaller.std_error).max(margin / 2.0)
            {
                other_changes.insert(
                    0,
                    ChangeInOtherHalf {
                        middle,
                        suspected: smaller,
                    },
                );
                suspected = larger;
            } else {
                (suspected.from, suspected.to) = (larger.from, larger.to);
            }
            if is_main_change {
                map.unconfirmed_range = Some([suspected.from, suspected.to]);
            }
            *result_slot(&mut self.search) =
                ChangeClassifier::of(map).timeline(SearchKind::Bisection);
            if suspected.change.abs() <= margin
                && map
                    .chain
                    .next_to_try(suspected.from, suspected.to)
                    .is_some()
            {
                return Ok(NarrowingResult {
                    positions_to_confirm: [suspected.from, suspected.to].into(),
                    suspect: None,
                    other_changes,
                });
            }
        }
        Ok(NarrowingResult {
            positions_to_confirm: [suspected.from, suspected.to].into(),
            suspect: Some(suspected),
            other_changes,
        })
    }

    /// Measures the commit at `middle` against the one at `baseline`, and returns the parts of the
    /// change before and after it. Returns `None` if that commit is broken.
    async fn split_change_at(
        &mut self,
        map: &mut ChangeMap,
        suspected: SuspectedChange,
        [baseline, middle]: [usize; 2],
        variance: f64,
    ) -> Result<Option<(SuspectedChange, SuspectedChange)>, SearchStopReason> {
        let (from, to, change) = (suspected.from, suspected.to, suspected.change);
        tracing::info!(
            "roughly {:+.1}% seems to lie within {} {}s, which takes about {} more to try; now {}",
            bench_core::stats::log_ratio_to_pct(change),
            to - from,
            self.search.noun(),
            (to - from).next_power_of_two().ilog2(),
            map.chain.commits[middle].short()
        );
        let pair = BTreeSet::from([baseline, middle]);
        let question = SearchQuestion::WhichHalf { change, variance };
        let Some(half) = self
            .measure(&mut map.chain, &pair, question, HALVING_TIME_SHARE)
            .await?
        else {
            return Ok(None);
        };
        let delta = half.delta(&map.chain, baseline, middle);
        let Some(delta) = delta.filter(|_| half.measurements.completion == RunCompletion::Finished)
        else {
            return Err(SearchStopReason::Interrupted);
        };
        let rounds = half.measurements.measured().count() / 2;
        let early = SuspectedChange {
            from,
            to: middle,
            change: delta.log_ratio(),
            std_error: (variance / rounds as f64).sqrt(),
        };
        let late = SuspectedChange {
            from: middle,
            to,
            change: change - early.change,
            std_error: early.std_error.hypot(suspected.std_error),
        };
        Ok(Some((early, late)))
    }
}
