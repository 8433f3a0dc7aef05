//! What the surveys so far say of a line. Nothing that only steered the search is in it.

use super::line::Line;
use crate::analysis;
use crate::model::{Commit, Link, Measurements, MetricId, SideId, Waypoint};
use std::collections::BTreeSet;

pub struct Map {
    pub line: Line,
    pub margin_pct: f64,
    /// From the line's start to its end, once that has been surveyed.
    pub gaps: Vec<Gap>,
    /// How far a descent has come.
    pub likely: Option<[usize; 2]>,
    surveys: Vec<Survey>,
}

/// Between two surveyed commits.
#[derive(Debug, Clone)]
pub struct Gap {
    pub from: usize,
    pub to: usize,
    pub link: Link,
    /// Its survey was ended by the clock, and not by what it had seen.
    pub lacked_time: bool,
}

/// Commits that were measured in shared rounds.
pub struct Survey {
    pub points: Vec<usize>,
    pub measurements: Measurements,
    pub metric: MetricId,
}

impl Survey {
    /// `None` unless it holds both.
    pub fn link(&self, line: &Line, from: usize, to: usize) -> Option<Link> {
        let side = |position| self.points.binary_search(&position).ok().map(SideId);
        let sides = [side(from)?, side(to)?];
        analysis::link(
            &self.measurements,
            sides,
            self.metric,
            line.changed_timers(from, to),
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

    /// With the ends of each gap that they touch, so that a survey of them replaces whole gaps.
    pub fn completed(&self, mut points: BTreeSet<usize>) -> BTreeSet<usize> {
        if let (Some(&first), Some(&last)) = (points.first(), points.last()) {
            let touched = self
                .gaps
                .iter()
                .filter(|gap| gap.to > first && gap.from < last);
            points.extend(touched.flat_map(|gap| [gap.from, gap.to]));
        }
        points
    }

    /// One that was cut short before it had a round of all its points changes nothing.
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

    pub fn is_clear(&self, gap: &Gap) -> bool {
        gap.link.is_clear(self.margin_pct)
    }

    /// Whether it cannot be narrowed.
    pub fn is_narrow(&self, gap: &Gap) -> bool {
        self.line.between(gap.from, gap.to).is_none()
    }

    /// Over neighbouring gaps: the most precise that is known.
    pub fn link_over(&self, gaps: &[Gap]) -> Link {
        let [first, rest @ ..] = gaps else {
            unreachable!("a stretch has a gap")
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
            .expect("the chain is one")
    }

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
