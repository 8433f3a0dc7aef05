//! What goes into an estimate of one candidate against A, and what comes out.

use super::quantile::two_sided_t;
use crate::model::{Launch, Round, Sample, SideId};

/// Below this many rounds their scatter is too poorly known to fit anything to.
pub const FEW_ROUNDS: usize = 4;

/// Stands for a count of 0 where only the direction of a change matters.
const NEXT_TO_NOTHING: f64 = 1e-6;

pub fn logarithm(value: f64) -> f64 {
    if value == 0.0 { NEXT_TO_NOTHING } else { value }.ln()
}

/// One launch's figure.
#[derive(Debug, Clone, Copy, Default)]
pub struct Point {
    pub side: SideId,
    pub round: Round,
    /// Its place among all of the run's launches.
    pub position: usize,
    /// The side that ran just before it.
    pub follows: Option<SideId>,
    pub log_value: f64,
    /// The last printed digit, relative to the value.
    pub step: f64,
    /// Relative variance from counting random events.
    pub counting_variance: f64,
}

impl Point {
    /// `sample` belongs to the launch at `position`.
    pub fn new(launches: &[Launch], position: usize, sample: &Sample) -> Point {
        Point {
            side: launches[position].side,
            round: launches[position].round,
            position,
            follows: launches[..position].last().map(|launch| launch.side),
            log_value: logarithm(sample.value),
            step: sample.step,
            counting_variance: sample
                .events
                .map_or(0.0, |events| 1.0 / events.max(1) as f64),
        }
    }

    /// The same launch, where `baseline` and A have changed places.
    pub fn against(self, baseline: SideId) -> Point {
        Point {
            side: self.side.against(baseline),
            follows: self.follows.map(|side| side.against(baseline)),
            ..self
        }
    }

    /// The same launch, with a figure that is exact.
    pub fn holding(self, log_value: f64) -> Point {
        Point {
            log_value,
            step: 0.0,
            counting_variance: 0.0,
            ..self
        }
    }
}

/// A difference in logarithms, and how far chance may have moved it.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub centre: f64,
    /// Of a single launch.
    pub variance: f64,
    /// The centre's variance is this many times a launch's.
    pub weight: f64,
    pub freedom: usize,
}

impl Fit {
    pub fn std_error(&self) -> f64 {
        (self.variance * self.weight).sqrt()
    }

    /// Whether chance would put the centre this far from `level` less often than `error_rate`.
    pub fn excludes(&self, level: f64, error_rate: f64) -> bool {
        (self.centre - level).abs() > two_sided_t(error_rate, self.freedom) * self.std_error()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Estimate {
    pub rounds: usize,
    /// ln(B/A), free of steady drift.
    pub log_ratio: f64,
    /// `None` with a single launch on a side.
    pub(super) fit: Option<Fit>,
    /// With the least scatter that the printed digits and the count of events allow.
    pub(super) floor: Option<Fit>,
    /// Another that the interval must cover, while it is unclear which is right.
    pub(super) rival: Option<Fit>,
    /// What rounding may hide, however many launches are made.
    pub(super) rounding: f64,
    /// How much higher a figure is after the candidate than after A, in logarithms, where that
    /// was shown and removed.
    pub carry_over: Option<f64>,
    /// Its points were shares of A's figure, since a count of 0 has no logarithm.
    pub is_linear: bool,
}

impl Estimate {
    /// A difference on its scale, as a change in percent.
    pub fn percent(&self, difference: f64) -> f64 {
        if self.is_linear {
            (100.0 * difference).max(-100.0)
        } else {
            percent(difference)
        }
    }
    /// Of a single round's difference. 0 while there is just one.
    pub fn round_variance(&self) -> f64 {
        let fits = [self.fit, self.floor].into_iter().flatten();
        fits.map(|fit| 2.0 * fit.variance).fold(0.0, f64::max)
    }

    pub(super) fn excludes(&self, level: f64, error_rate: f64) -> bool {
        self.fit.is_some_and(|fit| fit.excludes(level, error_rate))
    }
}

/// A ratio's logarithm as a change in percent.
pub fn percent(log_ratio: f64) -> f64 {
    log_ratio.exp_m1() * 100.0
}
