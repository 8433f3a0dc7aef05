//! How a later commit's figure differs from an earlier one's.

use super::verdict::Interval;
use serde::{Deserialize, Serialize};

/// A count that falls to 0 has no logarithm, and is taken to keep this share.
const LEAST_RATIO: f64 = 1e-6;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The medians of the earlier and the later.
    pub values: [f64; 2],
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub doubt: Option<Doubt>,
    /// Of one round's change, in logarithms.
    #[serde(skip)]
    pub variance: f64,
}

/// Why a change cannot be laid to a commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Time,
    /// Builds differ from their neighbours as if by chance.
    Scatter,
    /// These files changed, and no clock of ours confirms the figures.
    Timer(Vec<String>),
    /// Our clock gives this change instead, in percent.
    Clock(f64),
    Unsettled,
    /// The readings' mean over time gives this change instead.
    Stalls(f64),
}

fn logarithm(pct: f64) -> f64 {
    (1.0 + pct / 100.0).max(LEAST_RATIO).ln()
}

impl Link {
    /// In logarithms, as are the next two.
    pub fn change(&self) -> f64 {
        logarithm(self.delta_pct)
    }

    pub fn size(&self) -> f64 {
        self.change().abs()
    }

    /// How far the truth may lie from the change.
    pub fn leeway(&self) -> f64 {
        self.interval.map_or(f64::INFINITY, |it| {
            (logarithm(it.high_pct) - logarithm(it.low_pct)) / 2.0
        })
    }

    pub fn moves(&self) -> bool {
        self.interval.is_some_and(|it| !it.contains(0.0))
    }

    /// Beyond the margin, and far beyond chance: a search looks at so many links that a few will just move.
    pub fn is_clear(&self, margin_pct: f64) -> bool {
        let nearest = |it: Interval| it.low_pct.abs().min(it.high_pct.abs());
        self.moves()
            && self.delta_pct.abs() > margin_pct
            && self
                .interval
                .is_some_and(|it| nearest(it) >= 0.45 * self.delta_pct.abs())
    }

    /// The largest change either way that is not excluded, in percent.
    pub fn bound_pct(&self) -> f64 {
        self.interval
            .map_or(f64::INFINITY, |it| it.high_pct.max(-it.low_pct))
    }

    /// Whether a change well beyond the margin is not excluded.
    pub fn leaves_room(&self, margin_pct: f64) -> bool {
        self.bound_pct() > 1.5 * margin_pct
    }

    /// For links that were measured apart.
    pub fn followed_by(&self, next: &Link) -> Link {
        let change = self.change() + next.change();
        let leeway = self.leeway().hypot(next.leeway());
        let percent = |log_ratio: f64| 100.0 * log_ratio.exp_m1();
        let interval = Interval {
            low_pct: percent(change - leeway),
            high_pct: percent(change + leeway),
        };
        Link {
            values: [self.values[0], next.values[1]],
            delta_pct: percent(change),
            interval: interval.high_pct.is_finite().then_some(interval),
            doubt: self.doubt.clone().or(next.doubt.clone()),
            variance: self.variance.max(next.variance),
        }
    }
}
