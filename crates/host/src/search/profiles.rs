//! Classifies the measured changes along a chain of commits as steps, gradual slopes or level
//! ranges. It also recognises scatter, the random differences in speed between builds, so that no
//! commit is blamed for it. The result is the answer of a bisection or a history.

use super::map::{Gap, Map};
use bench_core::model::{Course, Doubt, Link, Profile, SearchKind, Stretch};
use std::ops::Range;

/// A gradual slope needs at least this many gaps between measured commits that move in its
/// direction.
const GAPS_IN_A_SLOPE: usize = 4;
/// In a slope, each gap's change is proportional to its number of commits. It may miss that by this
/// share, on top of its measurement error.
const UNEVEN: f64 = 0.5;
/// Where builds differ in speed at random, a real step must be this many times the typical
/// difference between neighbouring commits.
const ABOVE_THE_SCATTER: f64 = 10.0;
/// A real step must be this many times the largest change that was put down to random differences
/// between builds.
const ABOVE_THE_WORST: f64 = 4.0;
/// A change is more than measurement noise if it exceeds this many half-widths of its confidence
/// interval.
const BEYOND_NOISE: f64 = 1.2;
/// The number of gaps between neighbouring commits that it takes to show that builds differ at
/// random. Fewer might be a few real steps side by side.
const NEIGHBOURS_THAT_SHOW_SCATTER: usize = 7;
/// A change counts as gradual if no single gap between measured commits can hold this share of it.
const MOST_IN_ONE_GAP: f64 = 0.75;

/// Whether `gaps` change at a roughly constant rate per commit.
fn is_a_slope(gaps: &[Gap]) -> bool {
    let commits = gaps[gaps.len() - 1].to - gaps[0].from;
    let rate = gaps.iter().map(|gap| gap.link.change()).sum::<f64>() / commits as f64;
    let fits = |gap: &Gap| {
        let expected = rate * (gap.to - gap.from) as f64;
        let misfit = (gap.link.change() - expected).abs();
        gap.link.doubt.is_none() && misfit <= gap.link.leeway() + UNEVEN * expected.abs()
    };
    let follows = |gap: &&Gap| gap.link.moves() && gap.link.change() * rate > 0.0;
    gaps.iter().all(fits) && gaps.iter().filter(follows).count() >= GAPS_IN_A_SLOPE
}

/// Returns, for each gap that is part of a gradual slope, the index of that slope's first gap.
fn slopes(gaps: &[Gap]) -> Vec<Option<usize>> {
    let mut sloped = Vec::new();
    while sloped.len() < gaps.len() {
        let start = sloped.len();
        match (start + 1..=gaps.len()).rfind(|end| is_a_slope(&gaps[start..*end])) {
            Some(end) => sloped.resize(end, Some(start)),
            None => sloped.push(None),
        }
    }
    sloped
}

/// Returns the lower median of the sizes of the gaps' changes.
fn typical_size(gaps: &[&Gap]) -> f64 {
    let mut sizes = Vec::from_iter(gaps.iter().map(|gap| gap.link.size()));
    sizes.sort_by(f64::total_cmp);
    sizes
        .get(sizes.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0.0)
}

/// Classifies the gaps of a `ChangeMap` as steps, gradual slopes, level or undecided.
pub struct Profiles<'a> {
    map: &'a Map,
    /// For each gap that is part of a slope, the index of that slope's first gap.
    slopes: Vec<Option<usize>>,
}

impl<'a> Profiles<'a> {
    pub fn of(map: &'a Map) -> Profiles<'a> {
        Profiles {
            map,
            slopes: slopes(&map.gaps),
        }
    }

    fn unsloped(&self) -> impl Iterator<Item = &'a Gap> {
        let gaps = self.map.gaps.iter().zip(&self.slopes);
        gaps.filter(|(_, slope)| slope.is_none())
            .map(|(gap, _)| gap)
    }

    /// Whether the change across `gap` could be mere scatter between builds. Code layout gives each
    /// build its own speed, so even commits that change nothing relevant can differ.
    fn is_lost_in_scatter(&self, gap: &Gap) -> bool {
        let is_narrow = self.map.is_narrow(gap);
        let others = Vec::from_iter(self.unsloped().filter(|it| {
            it.from != gap.from && it.link.doubt.is_none() && (is_narrow || self.map.is_narrow(it))
        }));
        // Scatter goes both ways. Steps that all go one way are real, however many there are.
        let goes_against = |it: &&Gap| {
            it.link.change() * gap.link.change() < 0.0 && it.link.size() > it.link.leeway() / 2.0
        };
        let exceeds_noise = |it: &&Gap| {
            it.link.size() > BEYOND_NOISE * it.link.leeway()
                && (goes_against(it) || !self.map.is_clear(it) || !self.map.is_narrow(it))
        };
        (is_narrow || others.len() >= NEIGHBOURS_THAT_SHOW_SCATTER)
            && others.iter().any(exceeds_noise)
            && others.iter().any(goes_against)
            && gap.link.size() < ABOVE_THE_SCATTER * typical_size(&others)
    }

    /// Returns the gaps whose change is clear, and is neither part of a slope nor scatter between
    /// builds. These are worth tracing to a commit.
    pub fn leads(&self) -> impl Iterator<Item = &'a Gap> {
        let neighbours = self.unsloped().filter(|it| self.map.is_narrow(it)).count();
        self.unsloped().filter(move |gap| {
            self.map.is_clear(gap)
                && (neighbours < NEIGHBOURS_THAT_SHOW_SCATTER || !self.is_lost_in_scatter(gap))
        })
    }

    fn of_a_gap(&self, index: usize, kind: SearchKind) -> Profile {
        let (map, gap) = (self.map, &self.map.gaps[index]);
        match &gap.link.doubt {
            Some(doubt) => Profile::Undecided(doubt.clone()),
            None if self.slopes[index].is_some() => Profile::Gradual,
            None if !map.is_clear(gap) => Profile::Level,
            None if self.is_lost_in_scatter(gap) => Profile::Undecided(Doubt::Scatter),
            None if gap.to - gap.from == 1 => Profile::Step,
            None if map.is_narrow(gap) || kind == SearchKind::History => Profile::Range,
            None => Profile::Undecided(Doubt::Time),
        }
    }

    /// Classifies consecutive gaps of which none shows a clear change by itself. Together they may
    /// be level, a gradual change, or undecided for lack of time.
    fn of_a_quiet_run(&self, gaps: &[Gap], kind: SearchKind) -> Profile {
        let (total, margin_pct) = (self.map.link_over(gaps), self.map.margin_pct);
        let may_hold_most =
            |gap: &Gap| gap.link.size() + gap.link.leeway() > MOST_IN_ONE_GAP * total.size();
        let is_suspect = |gap: &Gap| gap.link.moves() && gap.link.delta_pct.abs() > margin_pct;
        let is_vague =
            |delta: &Link| delta.delta_pct.abs() > margin_pct || delta.leaves_room(margin_pct);
        let lacked_time_to_decide = |gap: &Gap| gap.lacked_time && is_vague(&gap.link);
        // If these gaps are the whole answer, "level" needs both an estimate within the margin and
        // a narrow interval. The same holds where a bisection ran out of time on a gap.
        let is_unsure = is_vague(&total)
            && (gaps.len() == self.map.gaps.len()
                || (kind == SearchKind::Bisection && gaps.iter().any(lacked_time_to_decide)));
        match total.is_clear(margin_pct) {
            true if !gaps.iter().any(may_hold_most) => Profile::Gradual,
            false if !is_unsure && !gaps.iter().any(is_suspect) => Profile::Level,
            _ => Profile::Undecided(Doubt::Time),
        }
    }

    /// Groups consecutive gaps of the same class, and returns each group's indices with its class.
    fn runs(&self, kind: SearchKind) -> Vec<(Range<usize>, Profile)> {
        let gaps = &self.map.gaps;
        let rises = |run: &Range<usize>| {
            gaps[run.clone()]
                .iter()
                .map(|it| it.link.change())
                .sum::<f64>()
                > 0.0
        };
        let each = (0..gaps.len()).map(|index| (index..index + 1, self.of_a_gap(index, kind)));
        let mut runs = joined(each.collect(), |one, next| {
            let is_one_slope = self.slopes[one.0.start] == self.slopes[next.0.start];
            one.1 == next.1
                && (one.1 == Profile::Level || (one.1 == Profile::Gradual && is_one_slope))
        });
        let scatters = |run: &Run| run.1 == Profile::Undecided(Doubt::Scatter);
        let has_scatter = runs.iter().any(scatters);
        let size = |range: &Range<usize>| gaps[range.start].link.size();
        let worst = runs
            .iter()
            .filter(|it| scatters(it))
            .map(|it| size(&it.0))
            .fold(0.0, f64::max);
        for (range, profile) in &mut runs {
            if matches!(profile, Profile::Step | Profile::Range)
                && size(range) < ABOVE_THE_WORST * worst
            {
                *profile = Profile::Undecided(Doubt::Scatter);
            }
            if *profile == Profile::Level {
                *profile = self.of_a_quiet_run(&gaps[range.clone()], kind);
            }
            // Where builds scatter, smaller changes cannot be told from the scatter either.
            if has_scatter && matches!(profile, Profile::Level | Profile::Undecided(Doubt::Time)) {
                *profile = Profile::Undecided(Doubt::Scatter);
            }
        }
        joined(runs, |one, next| match (&one.1, &next.1) {
            (Profile::Gradual, Profile::Gradual) => rises(&one.0) == rises(&next.0),
            _ => scatters(one) && scatters(next),
        })
    }

    /// Builds the search's result: the measured commits, and the classified ranges between them.
    pub fn course(&self, kind: SearchKind) -> Course {
        let map = self.map;
        let commit = |position: usize| map.line.commits[position].clone();
        let stretch = |(range, profile): Run| {
            let gaps = &map.gaps[range];
            let (from, to) = (gaps[0].from, gaps[gaps.len() - 1].to);
            let likely = map
                .likely
                .filter(|it| from <= it[0] && it[1] <= to && *it != [from, to]);
            Stretch {
                from: commit(from),
                to: commit(to),
                commits: to - from,
                link: map.link_over(gaps),
                profile,
                likely: likely.map(|it| it.map(commit)),
                branch: None,
            }
        };
        Course {
            waypoints: map.waypoints(),
            stretches: self.runs(kind).into_iter().map(stretch).collect(),
        }
    }
}

/// A range of indices into a `ChangeMap`'s gaps, and how the change across it is classified.
type Run = (Range<usize>, Profile);

fn joined(runs: Vec<Run>, belong_together: impl Fn(&Run, &Run) -> bool) -> Vec<Run> {
    let whole = |parts: &[Run]| {
        (
            parts[0].0.start..parts[parts.len() - 1].0.end,
            parts[0].1.clone(),
        )
    };
    runs.chunk_by(belong_together).map(whole).collect()
}
