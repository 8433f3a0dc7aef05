//! Collects what a search has measured along its chain of commits. Only surveys go in, which
//! measure several commits in shared rounds on fresh launches. The comparisons that only steered a
//! bisection are left out, so that they cannot bias the answer.

use super::line::Line;
use bench_core::analysis;
use bench_core::model::{Commit, Link, Measurements, MetricId, SideId, Waypoint};
use std::collections::BTreeSet;

/// The changes in one metric that have been measured so far along a chain of commits.
pub struct Map {
    pub line: Line,
    /// The smallest change that matters, in percent.
    pub margin_pct: f64,
    /// The ranges between consecutive measured commits, in order. They cover the whole chain once
    /// its ends have been measured.
    pub gaps: Vec<Gap>,
    /// The positions to which a bisection in progress has narrowed a change, before a survey
    /// confirms it.
    pub likely: Option<[usize; 2]>,
    surveys: Vec<Survey>,
}

/// The range between two consecutive measured commits, and the change in the metric across it.
/// `from` and `to` are positions in the chain of commits.
#[derive(Debug, Clone)]
pub struct Gap {
    pub from: usize,
    pub to: usize,
    pub link: Link,
    /// The measurement was stopped by the time limit, before it had reached its goal.
    pub lacked_time: bool,
}

/// The result of measuring several commits in shared rounds, with each commit as one side.
pub struct Survey {
    /// Each side's position in the chain of commits, in ascending order.
    pub points: Vec<usize>,
    pub measurements: Measurements,
    pub metric: MetricId,
}

impl Survey {
    /// Returns the change from the commit at position `from` to the one at `to`, or `None` unless
    /// both were measured here.
    pub fn link(&self, chain: &Line, from: usize, to: usize) -> Option<Link> {
        let side = |position| self.points.binary_search(&position).ok().map(SideId);
        let sides = [side(from)?, side(to)?];
        analysis::link(
            &self.measurements,
            sides,
            self.metric,
            chain.changed_timers(from, to),
        )
    }
}

impl Map {
    pub fn new(commits: Vec<Commit>, margin_pct: f64) -> Map {
        Map {
            line: Line::new(commits),
            margin_pct,
            gaps: Vec::new(),
            likely: None,
            surveys: Vec::new(),
        }
    }

    pub fn points(&self) -> BTreeSet<usize> {
        self.gaps
            .iter()
            .flat_map(|gap| [gap.from, gap.to])
            .collect()
    }

    /// Extends `positions` with both ends of each gap that they overlap, so that measuring them
    /// replaces whole gaps.
    pub fn completed(&self, mut positions: BTreeSet<usize>) -> BTreeSet<usize> {
        if let (Some(&first), Some(&last)) = (positions.first(), positions.last()) {
            let touched = self
                .gaps
                .iter()
                .filter(|gap| gap.to > first && gap.from < last);
            positions.extend(touched.flat_map(|gap| [gap.from, gap.to]));
        }
        positions
    }

    /// Replaces the gaps that `survey` covers with its results. A survey that was interrupted
    /// before it finished one round of all its commits changes nothing.
    pub fn take_in(&mut self, survey: Survey) {
        let gap = |pair: &[usize]| {
            let (from, to) = (pair[0], pair[1]);
            let link = survey.link(&self.line, from, to)?;
            Some(Gap {
                from,
                to,
                link,
                lacked_time: survey.measurements.ran_out_of_time(),
            })
        };
        let Some(new) = survey
            .points
            .windows(2)
            .map(gap)
            .collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let (first, last) = (new[0].from, new[new.len() - 1].to);
        self.gaps.retain(|gap| gap.to <= first || gap.from >= last);
        self.gaps.extend(new);
        self.gaps.sort_by_key(|gap| gap.from);
        self.surveys.push(survey);
        self.likely = None;
    }

    /// Whether the change across `gap` is beyond the margin, and too large to be chance.
    pub fn is_clear(&self, gap: &Gap) -> bool {
        gap.link.is_clear(self.margin_pct)
    }

    /// Whether `gap` cannot be narrowed, because no commit inside it is left to try.
    pub fn is_narrow(&self, gap: &Gap) -> bool {
        self.line.between(gap.from, gap.to).is_none()
    }

    /// Returns the most precise estimate of the total change across consecutive `gaps`: either a
    /// direct measurement of the two ends, or the sum of the gaps' changes.
    pub fn link_over(&self, gaps: &[Gap]) -> Link {
        let [first, rest @ ..] = gaps else {
            unreachable!("callers pass at least one gap")
        };
        let Some(last) = rest.last() else {
            return first.link.clone();
        };
        let chained = rest
            .iter()
            .fold(first.link.clone(), |sum, gap| sum.followed_by(&gap.link));
        let direct = self
            .surveys
            .iter()
            .filter_map(|it| it.link(&self.line, first.from, last.to));
        direct
            .chain([chained])
            .min_by(|one, other| one.leeway().total_cmp(&other.leeway()))
            .expect("the chained estimate is always there")
    }

    /// Returns each measured commit with its value, and its change since the first and the previous
    /// one.
    pub fn waypoints(&self) -> Vec<Waypoint> {
        let first = self.gaps.first().map(|gap| Waypoint {
            commit: self.line.commits[gap.from].clone(),
            position: gap.from,
            value: gap.link.values[0],
            since_the_first: None,
            since_the_last: None,
        });
        let later = self.gaps.iter().enumerate().map(|(index, gap)| Waypoint {
            commit: self.line.commits[gap.to].clone(),
            position: gap.to,
            value: gap.link.values[1],
            since_the_first: Some(self.link_over(&self.gaps[..=index])),
            since_the_last: Some(gap.link.clone()),
        });
        first.into_iter().chain(later).collect()
    }
}
