//! Computes confidence intervals from estimates. The width is corrected for multiple comparisons
//! and for the rule by which the run stops, so that the overall false positive rate stays within
//! 5%.

use super::estimate::{Estimate, Fit};
use super::quantile::{anytime_t, two_sided_t};
use crate::model::{Better, Interval, Measurements, Order, Plan, Schedule};

const ERROR_RATE: f64 = 0.05;
const MOST_ROUNDS_FORESEEN: usize = 100_000_000;

/// Returns the number of rounds that the adaptive schedule makes before it first considers
/// stopping.
pub fn min_rounds(order: Order) -> usize {
    match order {
        Order::Alternate => 6,
        Order::Shuffled => 8,
    }
}

/// Returns the significance level for a run that stops once its interval is narrow. That rule
/// favours runs whose sample variance is low by chance, so the level is below 5%. Alternating
/// rounds need less correction as the run goes on, because two neighbours per launch estimate the
/// variance better.
fn error_rate_stopping_on_width(order: Order, rounds: usize) -> f64 {
    match order {
        Order::Alternate => 0.025 + 0.015 * ((rounds as f64 - 10.0) / 15.0).clamp(0.0, 1.0),
        Order::Shuffled => 0.025,
    }
}

/// The rule that ends a run's sampling, for which its confidence intervals must be corrected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopping {
    /// The number of launches is fixed in advance, so an ordinary t interval is valid.
    Planned,
    /// The run stops once the interval is narrow enough.
    OnWidth,
    /// The run stops once the gate is decided, which needs an anytime-valid confidence sequence.
    OnDecision,
}

/// How to compute a confidence interval from an estimate: the stopping rule and the multiple
/// comparisons to correct for.
#[derive(Debug, Clone, Copy)]
pub struct Confidence {
    pub order: Order,
    pub stopping: Stopping,
    /// The number of comparisons among which the significance level is divided (the Bonferroni
    /// correction).
    pub comparisons: usize,
    /// A further divisor of the significance level for the many metrics of a suite, or 1 outside a
    /// suite. It applies only to rows that are reported as changed.
    pub rows: f64,
}

impl Confidence {
    pub fn of(measurements: &Measurements) -> Confidence {
        let plan = &measurements.plan;
        let stopping = match (plan.spec.schedule, plan.spec.fail_if_slower_pct) {
            (Schedule::Fixed { .. }, _) => Stopping::Planned,
            (Schedule::Adaptive { .. }, None) => Stopping::OnWidth,
            (Schedule::Adaptive { .. }, Some(_)) => Stopping::OnDecision,
        };
        let (metrics, others) = (
            measurements.metrics.len(),
            plan.candidates().count() * plan.cells.len(),
        );
        let (comparisons, rows) = if measurements.is_a_suite() {
            (others, metrics as f64)
        } else {
            (others * metrics, 1.0)
        };
        Confidence {
            order: plan.order(),
            stopping,
            comparisons,
            rows,
        }
    }

    /// Returns the method for a search, which compares each side with the one before it on one
    /// metric.
    pub fn of_links(plan: &Plan) -> Confidence {
        Confidence {
            order: plan.order(),
            stopping: if plan.spec.schedule.is_fixed() {
                Stopping::Planned
            } else {
                Stopping::OnWidth
            },
            comparisons: plan.candidates().count(),
            rows: 1.0,
        }
    }

    /// Applies the Benjamini–Hochberg procedure to a suite's estimates, and returns the method
    /// whose intervals match it. The more rows have changed, the less strict the level is for each.
    pub fn among(self, estimates: &[Estimate]) -> Confidence {
        let mut changed = estimates.len();
        loop {
            let eased = Confidence {
                rows: (self.rows / changed.max(1) as f64).max(1.0),
                ..self
            };
            let has_changed = |it: &&Estimate| eased.shared(it).is_some_and(|it| !it.contains(0.0));
            match estimates.iter().filter(has_changed).count() {
                fewer if fewer < changed => changed = fewer,
                _ => return eased,
            }
        }
    }

    pub fn of_one_row(self) -> Confidence {
        Confidence { rows: 1.0, ..self }
    }

    /// Returns the confidence interval to report, or `None` if there is too little data. A suite's
    /// row that is not significant after the suite's correction gets its interval without that
    /// correction, extended to include 0.
    pub fn interval(&self, estimate: &Estimate) -> Option<Interval> {
        match self.shared(estimate) {
            Some(shared) if self.rows == 1.0 || !shared.contains(0.0) => Some(shared),
            _ if self.rows == 1.0 => None,
            _ => Some(self.of_one_row().shared(estimate)?.widened_to(0.0)),
        }
    }

    /// Returns the interval that decides the `--fail-if-slower` gate. Any one row can fail the
    /// gate, so the favourable bound is corrected for the suite's many rows. A pass needs every row
    /// to pass, so the other bound needs no such correction.
    pub fn for_a_gate(&self, estimate: &Estimate, better: Better) -> Option<Interval> {
        let single_row = self.of_one_row().shared(estimate)?;
        let favourable_bound = self.shared(estimate).map_or(0.0, |shared| match better {
            Better::Higher => shared.high_pct,
            Better::Lower => shared.low_pct,
        });
        Some(single_row.widened_to(favourable_bound))
    }

    /// Returns the interval at the fully corrected significance level, widened to cover rounding
    /// and any alternative fit.
    fn shared(&self, estimate: &Estimate) -> Option<Interval> {
        let around = |centre: f64, half: f64| Interval {
            low_pct: estimate.percent(centre - half),
            high_pct: estimate.percent(centre + half),
        };
        let half = self.scatter(estimate, estimate.rounds)?;
        let mut interval = around(estimate.fit?.centre, half.max(estimate.rounding));
        if let Some(rival) = estimate.rival {
            let half = self.half(&rival, estimate.rounds, estimate.rounds);
            interval = interval.covering(around(rival.centre, half));
        }
        interval
            .high_pct
            .is_finite()
            .then(|| interval.widened_to(estimate.percent(estimate.log_ratio)))
    }

    /// Whether the interval's width is set by the rounding of printed values, so that more launches
    /// cannot narrow it.
    pub fn is_limited_by_digits(&self, estimate: &Estimate) -> bool {
        self.scatter(estimate, estimate.rounds)
            .is_some_and(|half| half <= estimate.rounding)
    }

    /// Estimates the total number of rounds that would reduce the interval's half-width to
    /// `wanted`, on the log scale. Returns `None` if that is out of reach.
    pub fn rounds_for(&self, estimate: &Estimate, wanted: f64) -> Option<usize> {
        estimate.fit.filter(|_| estimate.rounding <= wanted)?;
        let is_enough = |rounds: &usize| {
            self.scatter(estimate, *rounds)
                .is_some_and(|half| half <= wanted)
        };
        std::iter::successors(Some(estimate.rounds), |rounds| {
            Some(rounds + 1 + rounds / 16)
        })
        .take_while(|rounds| *rounds < MOST_ROUNDS_FORESEEN)
        .find(is_enough)
    }

    /// Returns the interval's half-width after a total of `rounds`, assuming that the variance
    /// stays the same.
    fn scatter(&self, estimate: &Estimate, rounds: usize) -> Option<f64> {
        let [observed, minimum] =
            [estimate.fit?, estimate.floor?].map(|fit| self.half(&fit, estimate.rounds, rounds));
        Some(observed.max(minimum)).filter(|half| half.is_finite())
    }

    fn half(&self, fit: &Fit, rounds_made: usize, rounds: usize) -> f64 {
        let corrected = |rate: f64| rate / self.comparisons.max(1) as f64 / self.rows;
        let degrees_of_freedom = fit.freedom + rounds - rounds_made;
        let multiplier = match self.stopping {
            Stopping::Planned => two_sided_t(corrected(ERROR_RATE), degrees_of_freedom),
            Stopping::OnDecision if rounds >= min_rounds(self.order) => {
                anytime_t(corrected(ERROR_RATE), degrees_of_freedom)
            }
            _ => two_sided_t(
                corrected(error_rate_stopping_on_width(self.order, rounds)),
                degrees_of_freedom,
            ),
        };
        multiplier * fit.std_error() * (rounds_made as f64 / rounds as f64).sqrt()
    }
}
