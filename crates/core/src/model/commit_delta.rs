//! The measured change in a metric between two commits. Bisections and histories are built from
//! these changes, and combine them as log ratios so that consecutive changes add up.

use super::check::Evidence;
use super::verdict::Interval;
use serde::{Deserialize, Serialize};

/// The smallest ratio used, because a count that falls to 0 has no logarithm.
const MIN_RATIO: f64 = 1e-6;

/// The measured change in one metric from an earlier commit to a later one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommitDelta {
    /// The medians of the earlier and the later commit.
    pub values: [f64; 2],
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    /// Why the change cannot be trusted, if there is a reason.
    #[serde(rename = "doubt")]
    pub undecided_reason: Option<UndecidedReason>,
    /// The variance of one round's log ratio.
    #[serde(skip)]
    pub variance: f64,
}

/// Why a search cannot attribute a measured change to a commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndecidedReason {
    /// There was too little time to measure precisely enough, or the program prints too few digits.
    #[serde(rename = "time")]
    TooImprecise,
    /// Neighbouring commits differ up and down, as if each build had a random speed of its own.
    #[serde(rename = "scatter")]
    ErraticNeighbours,
    /// These files of the program's timer changed, and bench's clock does not confirm the values.
    #[serde(rename = "timer")]
    TimerChanged(Vec<String>),
    /// bench's clock contradicts the program's timer, and gives this change in percent.
    #[serde(rename = "clock")]
    ClockDisagrees(f64),
    /// The program's speed was still changing within its launches.
    Unsettled,
    /// The readings hide stalls: their time-weighted mean gives this change in percent.
    #[serde(rename = "stalls")]
    HiddenStalls(f64),
    /// A check found that the two commits may not do the same work.
    #[serde(rename = "check")]
    Doubted(Box<Evidence>),
}

fn log_ratio_of(pct: f64) -> f64 {
    (1.0 + pct / 100.0).max(MIN_RATIO).ln()
}

impl CommitDelta {
    /// Returns the change as ln(later / earlier).
    pub fn log_ratio(&self) -> f64 {
        log_ratio_of(self.delta_pct)
    }

    pub fn abs_log_ratio(&self) -> f64 {
        self.log_ratio().abs()
    }

    /// Returns half the width of the confidence interval on the log scale, or infinity if there is
    /// no interval.
    pub fn log_half_width(&self) -> f64 {
        self.interval.map_or(f64::INFINITY, |it| {
            (log_ratio_of(it.high_pct) - log_ratio_of(it.low_pct)) / 2.0
        })
    }

    pub fn excludes_zero(&self) -> bool {
        self.interval.is_some_and(|it| !it.contains(0.0))
    }

    /// Whether the change exceeds the margin, and its interval stays well away from zero. Merely
    /// excluding zero is not enough: a search tests so many pairs that a few do so by chance.
    pub fn is_clear_change(&self, margin_pct: f64) -> bool {
        let nearest = |it: Interval| it.low_pct.abs().min(it.high_pct.abs());
        self.excludes_zero()
            && self.delta_pct.abs() > margin_pct
            && self
                .interval
                .is_some_and(|it| nearest(it) >= 0.45 * self.delta_pct.abs())
    }

    /// Returns the largest change in either direction that the interval allows, in percent.
    pub fn max_change_pct(&self) -> f64 {
        self.interval
            .map_or(f64::INFINITY, |it| it.high_pct.max(-it.low_pct))
    }

    /// Whether the interval still allows a change well beyond the margin.
    pub fn may_hide_change(&self, margin_pct: f64) -> bool {
        self.max_change_pct() > 1.5 * margin_pct
    }

    /// Combines this change with the one that follows it. The two must have been measured
    /// independently, since their errors are added in quadrature.
    pub fn followed_by(&self, next: &CommitDelta) -> CommitDelta {
        let total = self.log_ratio() + next.log_ratio();
        let half_width = self.log_half_width().hypot(next.log_half_width());
        let to_pct = |log_ratio: f64| 100.0 * log_ratio.exp_m1();
        let interval = Interval {
            low_pct: to_pct(total - half_width),
            high_pct: to_pct(total + half_width),
        };
        CommitDelta {
            values: [self.values[0], next.values[1]],
            delta_pct: to_pct(total),
            interval: interval.high_pct.is_finite().then_some(interval),
            undecided_reason: self
                .undecided_reason
                .clone()
                .or(next.undecided_reason.clone()),
            variance: self.variance.max(next.variance),
        }
    }
}
