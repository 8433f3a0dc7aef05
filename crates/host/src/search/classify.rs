//! Classifies the measured changes along a chain of commits as steps, gradual slopes or level
//! ranges. It also recognises scatter, the random differences in speed between builds, so that no
//! commit is blamed for it. The result is the answer of a bisection or a history.

use super::change_map::{ChangeMap, MeasuredGap};
use bench_core::model::{
    ChangePattern, CommitDelta, CommitSpan, CommitTimeline, SearchKind, UndecidedReason,
};
use std::ops::Range;

/// A gradual slope needs at least this many gaps between measured commits that move in its
/// direction.
const MIN_GAPS_IN_SLOPE: usize = 4;
/// In a slope, each gap's change is proportional to its number of commits. It may miss that by this
/// share, on top of its measurement error.
const SLOPE_TOLERANCE: f64 = 0.5;
/// Where builds differ in speed at random, a real step must be this many times the typical
/// difference between neighbouring commits.
pub(super) const MIN_STEP_OVER_TYPICAL_SCATTER: f64 = 10.0;
/// A real step must be this many times the largest change that was attributed to random differences
/// between builds.
const MIN_STEP_OVER_WORST_SCATTER: f64 = 4.0;
/// A change is more than measurement noise if it exceeds this many half-widths of its confidence
/// interval.
const NOISE_HALF_WIDTHS: f64 = 1.2;
/// The number of gaps between neighbouring commits that it takes to show that builds differ at
/// random. Fewer might be a few real steps side by side.
const MIN_GAPS_TO_SHOW_SCATTER: usize = 7;
/// The number of gaps that are level beside a step which it takes to rule out scatter.
pub(super) const MIN_GAPS_TO_RULE_OUT_SCATTER: usize = 2;
/// A change counts as gradual if no single gap between measured commits can hold this share of it.
const MAX_SHARE_IN_ONE_GAP: f64 = 0.75;

/// Whether `gaps` change at a roughly constant rate per commit.
fn is_a_slope(gaps: &[MeasuredGap]) -> bool {
    let commits = gaps[gaps.len() - 1].to - gaps[0].from;
    let rate = gaps.iter().map(|gap| gap.delta.log_ratio()).sum::<f64>() / commits as f64;
    let fits = |gap: &MeasuredGap| {
        let expected = rate * (gap.to - gap.from) as f64;
        let misfit = (gap.delta.log_ratio() - expected).abs();
        gap.delta.undecided_reason.is_none()
            && misfit <= gap.delta.log_half_width() + SLOPE_TOLERANCE * expected.abs()
    };
    let moves_with_slope =
        |gap: &&MeasuredGap| gap.delta.excludes_zero() && gap.delta.log_ratio() * rate > 0.0;
    gaps.iter().all(fits) && gaps.iter().filter(moves_with_slope).count() >= MIN_GAPS_IN_SLOPE
}

/// Returns, for each gap that is part of a gradual slope, the index of that slope's first gap.
fn find_slopes(gaps: &[MeasuredGap]) -> Vec<Option<usize>> {
    let mut slope_starts = Vec::new();
    while slope_starts.len() < gaps.len() {
        let start = slope_starts.len();
        match (start + 1..=gaps.len()).rfind(|end| is_a_slope(&gaps[start..*end])) {
            Some(end) => slope_starts.resize(end, Some(start)),
            None => slope_starts.push(None),
        }
    }
    slope_starts
}

/// Returns the lower median of the sizes of the gaps' changes.
fn median_change_size(gaps: &[&MeasuredGap]) -> f64 {
    let mut sizes = Vec::from_iter(gaps.iter().map(|gap| gap.delta.abs_log_ratio()));
    sizes.sort_by(f64::total_cmp);
    sizes
        .get(sizes.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0.0)
}

/// Classifies the gaps of a `ChangeMap` as steps, gradual slopes, level or undecided.
pub struct ChangeClassifier<'a> {
    map: &'a ChangeMap,
    /// For each gap that is part of a slope, the index of that slope's first gap.
    slope_start_by_gap: Vec<Option<usize>>,
}

impl<'a> ChangeClassifier<'a> {
    pub fn of(map: &'a ChangeMap) -> ChangeClassifier<'a> {
        ChangeClassifier {
            map,
            slope_start_by_gap: find_slopes(&map.gaps),
        }
    }

    fn gaps_outside_slopes(&self) -> impl Iterator<Item = &'a MeasuredGap> {
        let gaps = self.map.gaps.iter().zip(&self.slope_start_by_gap);
        gaps.filter(|(_, slope)| slope.is_none())
            .map(|(gap, _)| gap)
    }

    /// Whether the change across `gap` could be mere scatter between builds. Code layout gives each
    /// build its own speed, so even commits that change nothing relevant can differ.
    fn may_be_scatter(&self, gap: &MeasuredGap) -> bool {
        let is_indivisible = self.map.is_indivisible(gap);
        let others = Vec::from_iter(self.gaps_outside_slopes().filter(|it| {
            it.from != gap.from
                && it.delta.undecided_reason.is_none()
                && (is_indivisible || self.map.is_indivisible(it))
        }));
        // Scatter goes both ways. Steps that all go one way are real, however many there are.
        let goes_against = |it: &&MeasuredGap| {
            it.delta.log_ratio() * gap.delta.log_ratio() < 0.0
                && it.delta.abs_log_ratio() > it.delta.log_half_width() / 2.0
        };
        let exceeds_noise = |it: &&MeasuredGap| {
            it.delta.abs_log_ratio() > NOISE_HALF_WIDTHS * it.delta.log_half_width()
                && (goes_against(it)
                    || !self.map.has_clear_change(it)
                    || !self.map.is_indivisible(it))
        };
        self.map.may_scatter
            && (is_indivisible || others.len() >= MIN_GAPS_TO_SHOW_SCATTER)
            && others.iter().any(exceeds_noise)
            && others.iter().any(goes_against)
            && gap.delta.abs_log_ratio()
                < MIN_STEP_OVER_TYPICAL_SCATTER * median_change_size(&others)
    }

    /// Whether other gaps already show that builds differ far less at random than across `gap`.
    pub fn stands_out(&self, gap: &MeasuredGap) -> bool {
        let level = self.gaps_outside_slopes().filter(|it| {
            it.delta.undecided_reason.is_none()
                && !it.ran_out_of_time
                && MIN_STEP_OVER_TYPICAL_SCATTER * it.delta.abs_log_ratio()
                    < gap.delta.abs_log_ratio()
        });
        !self.map.depends_on_cpu_layout() && level.count() >= MIN_GAPS_TO_RULE_OUT_SCATTER
    }

    /// Returns the gaps whose change is clear, and is neither part of a slope nor scatter between
    /// builds. These are worth tracing to a commit.
    pub fn significant_gaps(&self) -> impl Iterator<Item = &'a MeasuredGap> {
        let indivisible_count = self
            .gaps_outside_slopes()
            .filter(|it| self.map.is_indivisible(it))
            .count();
        self.gaps_outside_slopes().filter(move |gap| {
            self.map.has_clear_change(gap)
                && (indivisible_count < MIN_GAPS_TO_SHOW_SCATTER || !self.may_be_scatter(gap))
        })
    }

    fn classify_gap(&self, index: usize, kind: SearchKind) -> ChangePattern {
        let (map, gap) = (self.map, &self.map.gaps[index]);
        match &gap.delta.undecided_reason {
            Some(doubt) => ChangePattern::Undecided(doubt.clone()),
            None if self.slope_start_by_gap[index].is_some() => ChangePattern::Gradual,
            None if !map.has_clear_change(gap) => ChangePattern::Unchanged,
            None if self.may_be_scatter(gap) => {
                ChangePattern::Undecided(UndecidedReason::ErraticNeighbours)
            }
            None if gap.to - gap.from == 1 => ChangePattern::Step,
            None if map.is_indivisible(gap) || kind == SearchKind::History => ChangePattern::Range,
            None => ChangePattern::Undecided(UndecidedReason::TooImprecise),
        }
    }

    /// Classifies consecutive gaps of which none shows a clear change by itself. Together they may
    /// be level, a gradual change, or undecided for lack of time.
    fn classify_gaps_without_clear_change(
        &self,
        gaps: &[MeasuredGap],
        kind: SearchKind,
    ) -> ChangePattern {
        let (total, margin_pct) = (self.map.delta_over(gaps), self.map.margin_pct);
        let may_hold_most = |gap: &MeasuredGap| {
            gap.delta.abs_log_ratio() + gap.delta.log_half_width()
                > MAX_SHARE_IN_ONE_GAP * total.abs_log_ratio()
        };
        let seems_to_change =
            |gap: &MeasuredGap| gap.delta.excludes_zero() && gap.delta.delta_pct.abs() > margin_pct;
        let is_inconclusive = |delta: &CommitDelta| {
            delta.delta_pct.abs() > margin_pct || delta.may_hide_change(margin_pct)
        };
        let lacked_time_to_decide =
            |gap: &MeasuredGap| gap.ran_out_of_time && is_inconclusive(&gap.delta);
        // If these gaps are the whole answer, "level" needs both an estimate within the margin and
        // a narrow interval. The same holds where a bisection ran out of time on a gap.
        let lacks_precision = is_inconclusive(&total)
            && (gaps.len() == self.map.gaps.len()
                || (kind == SearchKind::Bisection && gaps.iter().any(lacked_time_to_decide)));
        match total.is_clear_change(margin_pct) {
            true if !gaps.iter().any(may_hold_most) => ChangePattern::Gradual,
            false if !lacks_precision && !gaps.iter().any(seems_to_change) => {
                ChangePattern::Unchanged
            }
            _ => ChangePattern::Undecided(UndecidedReason::TooImprecise),
        }
    }

    /// Groups consecutive gaps of the same class, and returns each group's indices with its class.
    fn classified_ranges(&self, kind: SearchKind) -> Vec<(Range<usize>, ChangePattern)> {
        let gaps = &self.map.gaps;
        let rises = |group: &Range<usize>| {
            gaps[group.clone()]
                .iter()
                .map(|it| it.delta.log_ratio())
                .sum::<f64>()
                > 0.0
        };
        let single_gaps =
            (0..gaps.len()).map(|index| (index..index + 1, self.classify_gap(index, kind)));
        let mut groups = merge_adjacent(single_gaps.collect(), |one, next| {
            let is_same_slope =
                self.slope_start_by_gap[one.0.start] == self.slope_start_by_gap[next.0.start];
            one.1 == next.1
                && (one.1 == ChangePattern::Unchanged
                    || (one.1 == ChangePattern::Gradual && is_same_slope))
        });
        let is_scatter = |group: &ClassifiedGapRange| {
            group.1 == ChangePattern::Undecided(UndecidedReason::ErraticNeighbours)
        };
        let has_scatter = groups.iter().any(is_scatter);
        let size = |range: &Range<usize>| gaps[range.start].delta.abs_log_ratio();
        let worst_scatter = groups
            .iter()
            .filter(|it| is_scatter(it))
            .map(|it| size(&it.0))
            .fold(0.0, f64::max);
        for (range, pattern) in &mut groups {
            if matches!(pattern, ChangePattern::Step | ChangePattern::Range)
                && size(range) < MIN_STEP_OVER_WORST_SCATTER * worst_scatter
            {
                *pattern = ChangePattern::Undecided(UndecidedReason::ErraticNeighbours);
            }
            if *pattern == ChangePattern::Unchanged {
                *pattern = self.classify_gaps_without_clear_change(&gaps[range.clone()], kind);
            }
            // Where builds scatter, smaller changes cannot be told from the scatter either.
            if has_scatter
                && matches!(
                    pattern,
                    ChangePattern::Unchanged
                        | ChangePattern::Undecided(UndecidedReason::TooImprecise)
                )
            {
                *pattern = ChangePattern::Undecided(UndecidedReason::ErraticNeighbours);
            }
        }
        merge_adjacent(groups, |one, next| match (&one.1, &next.1) {
            (ChangePattern::Gradual, ChangePattern::Gradual) => rises(&one.0) == rises(&next.0),
            _ => is_scatter(one) && is_scatter(next),
        })
    }

    /// Builds the search's result: the measured commits, and the classified ranges between them.
    pub fn timeline(&self, kind: SearchKind) -> CommitTimeline {
        let map = self.map;
        let commit = |position: usize| map.chain.commits[position].clone();
        let span = |(range, pattern): ClassifiedGapRange| {
            let gaps = &map.gaps[range];
            let (from, to) = (gaps[0].from, gaps[gaps.len() - 1].to);
            let lacked_time = pattern == ChangePattern::Undecided(UndecidedReason::TooImprecise);
            let surveyed = lacked_time.then(|| map.unconfirmed_in(gaps)).flatten();
            let likely = (map.unconfirmed_range.into_iter().chain(surveyed))
                .find(|it| from <= it[0] && it[1] <= to && *it != [from, to]);
            CommitSpan {
                from: commit(from),
                to: commit(to),
                commits: to - from,
                delta: map.delta_over(gaps),
                pattern,
                likely_range: likely.map(|it| it.map(commit)),
                branch: None,
                package_steps: Vec::new(),
            }
        };
        CommitTimeline {
            measured_commits: map.measured_commits(),
            spans: self.classified_ranges(kind).into_iter().map(span).collect(),
        }
    }
}

/// A range of indices into a `ChangeMap`'s gaps, and how the change across it is classified.
type ClassifiedGapRange = (Range<usize>, ChangePattern);

fn merge_adjacent(
    groups: Vec<ClassifiedGapRange>,
    belong_together: impl Fn(&ClassifiedGapRange, &ClassifiedGapRange) -> bool,
) -> Vec<ClassifiedGapRange> {
    let merge = |parts: &[ClassifiedGapRange]| {
        (
            parts[0].0.start..parts[parts.len() - 1].0.end,
            parts[0].1.clone(),
        )
    };
    groups.chunk_by(belong_together).map(merge).collect()
}
