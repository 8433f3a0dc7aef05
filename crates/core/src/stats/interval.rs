//! Computes confidence intervals from estimates. The width is corrected for multiple comparisons
//! and for the rule by which the run stops, so that the overall false positive rate stays within
//! 5%.

use super::estimate::{FittedDifference, RatioEstimate};
use super::quantile::{anytime_valid_t, two_sided_t};
use crate::model::{
    BetterDirection, CellEnding, Interval, Measurements, Plan, Schedule, SideOrder,
};

pub(super) const ERROR_RATE: f64 = 0.05;
const MAX_FORECAST_ROUNDS: usize = 100_000_000;

/// A run that stops of its own accord before `min_rounds` has an error rate this many times lower,
/// since it may do so at any of this many looks.
const EARLY_LOOKS: f64 = 3.0;

/// Returns the number of rounds that the adaptive schedule makes before it considers stopping,
/// unless a change is plain sooner.
pub fn min_rounds(order: SideOrder) -> usize {
    match order {
        SideOrder::Alternate => 6,
        SideOrder::Shuffled => 8,
    }
}

/// Returns the significance level for a run that stops once its interval is narrow. That rule
/// favours runs whose sample variance is low by chance, so the level is below 5%. Alternating
/// rounds need less correction as the run goes on, because two neighbours per launch estimate the
/// variance better.
fn error_rate_stopping_on_width(order: SideOrder, rounds: usize) -> f64 {
    match order {
        SideOrder::Alternate => 0.025 + 0.015 * ((rounds as f64 - 10.0) / 15.0).clamp(0.0, 1.0),
        SideOrder::Shuffled => 0.025,
    }
}

/// How a run decides to stop sampling, for which its confidence intervals must be corrected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoppingCorrection {
    /// The number of launches is fixed in advance, so an ordinary t interval is valid.
    FixedSample,
    /// The run stops once the interval is narrow enough.
    OnIntervalWidth,
    /// The run stops once the gate is decided, which needs an anytime-valid confidence sequence.
    OnGateDecision,
}

/// How to compute a confidence interval from an estimate: the stopping rule and the multiple
/// comparisons to correct for.
#[derive(Debug, Clone, Copy)]
pub struct IntervalMethod {
    pub order: SideOrder,
    pub stopping: StoppingCorrection,
    /// The number of comparisons among which the significance level is divided (the Bonferroni
    /// correction).
    pub comparison_count: usize,
    /// The factor by which the significance level is reduced because a suite tests many metrics at
    /// once. It starts as the number of metrics, and `benjamini_hochberg` lowers it. It is 1
    /// outside a suite, and applies only to rows that are reported as changed.
    pub suite_significance_divisor: f64,
    /// Whether fewer than `min_rounds` are the run's own choice, and not for lack of time.
    pub is_stopping_early: bool,
}

impl IntervalMethod {
    pub fn of(measurements: &Measurements) -> IntervalMethod {
        let plan = &measurements.plan;
        let stopping = match (plan.spec.schedule, plan.spec.gate()) {
            (Schedule::Fixed { .. }, _) => StoppingCorrection::FixedSample,
            (Schedule::Adaptive { .. }, None) => StoppingCorrection::OnIntervalWidth,
            (Schedule::Adaptive { .. }, Some(_)) => StoppingCorrection::OnGateDecision,
        };
        let metrics = measurements.metrics.len();
        let rows_per_metric = plan.candidates().count() * plan.cells.len();
        let (comparison_count, suite_significance_divisor) = if measurements.is_a_suite() {
            (rows_per_metric, metrics as f64)
        } else {
            (rows_per_metric * metrics, 1.0)
        };
        IntervalMethod {
            order: plan.order(),
            stopping,
            comparison_count,
            suite_significance_divisor,
            is_stopping_early: measurements
                .cells
                .last()
                .is_some_and(|it| it.ending == CellEnding::Done),
        }
    }

    /// Returns the method for a search, which compares each side with the one before it on one
    /// metric.
    pub fn for_commit_deltas(plan: &Plan) -> IntervalMethod {
        IntervalMethod {
            order: plan.order(),
            stopping: if plan.spec.schedule.is_fixed() {
                StoppingCorrection::FixedSample
            } else {
                StoppingCorrection::OnIntervalWidth
            },
            comparison_count: plan.candidates().count(),
            suite_significance_divisor: 1.0,
            is_stopping_early: false,
        }
    }

    /// Applies the Benjamini–Hochberg procedure to a suite's estimates, and returns the method
    /// whose intervals match it. The more rows have changed, the less strict the level is for each.
    pub fn benjamini_hochberg(self, estimates: &[RatioEstimate]) -> IntervalMethod {
        let mut changed = estimates.len();
        loop {
            let relaxed = IntervalMethod {
                suite_significance_divisor: (self.suite_significance_divisor
                    / changed.max(1) as f64)
                    .max(1.0),
                ..self
            };
            let has_changed = |it: &&RatioEstimate| {
                relaxed
                    .corrected_interval(it)
                    .is_some_and(|it| !it.contains(0.0))
            };
            match estimates.iter().filter(has_changed).count() {
                fewer if fewer < changed => changed = fewer,
                _ => return relaxed,
            }
        }
    }

    /// Returns the method that will hold if the run stops now, which is stricter before `min_rounds`.
    pub fn for_an_early_stop(self) -> IntervalMethod {
        IntervalMethod {
            is_stopping_early: true,
            ..self
        }
    }

    pub fn without_suite_correction(self) -> IntervalMethod {
        IntervalMethod {
            suite_significance_divisor: 1.0,
            ..self
        }
    }

    /// Returns the confidence interval to report, or `None` if there is too little data. A suite's
    /// row that is not significant after the suite's correction gets its interval without that
    /// correction, extended to include 0.
    pub fn interval(&self, estimate: &RatioEstimate) -> Option<Interval> {
        match self.corrected_interval(estimate) {
            Some(corrected)
                if self.suite_significance_divisor == 1.0 || !corrected.contains(0.0) =>
            {
                Some(corrected)
            }
            _ if self.suite_significance_divisor == 1.0 => None,
            _ => Some(
                self.without_suite_correction()
                    .corrected_interval(estimate)?
                    .widened_to(0.0),
            ),
        }
    }

    /// Returns the interval that decides the `--fail-if-slower` gate. Any one row can fail the
    /// gate, so the favourable bound is corrected for the suite's many rows. A pass needs every row
    /// to pass, so the other bound needs no such correction.
    pub fn gate_interval(
        &self,
        estimate: &RatioEstimate,
        better: BetterDirection,
    ) -> Option<Interval> {
        let single_row = self
            .without_suite_correction()
            .corrected_interval(estimate)?;
        let favourable_bound =
            self.corrected_interval(estimate)
                .map_or(0.0, |corrected| match better {
                    BetterDirection::Higher => corrected.high_pct,
                    BetterDirection::Lower => corrected.low_pct,
                });
        Some(single_row.widened_to(favourable_bound))
    }

    /// Returns the interval at the fully corrected significance level, widened to cover rounding
    /// and any alternative fit.
    fn corrected_interval(&self, estimate: &RatioEstimate) -> Option<Interval> {
        let around = |centre: f64, half_width: f64| Interval {
            low_pct: estimate.difference_pct(centre - half_width),
            high_pct: estimate.difference_pct(centre + half_width),
        };
        let half_width = self.half_width_after(estimate, estimate.rounds)?;
        let mut interval = around(
            estimate.fit?.centre,
            half_width.max(estimate.rounding_bound),
        );
        if let Some(alternative) = estimate.suspected_carry_over_fit {
            let half_width = self.fit_half_width(&alternative, estimate.rounds, estimate.rounds);
            interval = interval.covering(around(alternative.centre, half_width));
        }
        interval
            .high_pct
            .is_finite()
            .then(|| interval.widened_to(estimate.difference_pct(estimate.log_ratio)))
    }

    /// Whether the interval's width is set by the rounding of printed values, so that more launches
    /// cannot narrow it.
    pub fn is_limited_by_digits(&self, estimate: &RatioEstimate) -> bool {
        self.half_width_after(estimate, estimate.rounds)
            .is_some_and(|half_width| half_width <= estimate.rounding_bound)
    }

    /// Estimates the total number of rounds that would reduce the interval's half-width to
    /// `wanted`, on the log scale. Returns `None` if that is out of reach.
    pub fn rounds_for(&self, estimate: &RatioEstimate, wanted: f64) -> Option<usize> {
        let is_reachable = estimate.fit.is_some() && estimate.rounding_bound <= wanted;
        if !is_reachable {
            return None;
        }
        let is_enough = |rounds: &usize| {
            self.half_width_after(estimate, *rounds)
                .is_some_and(|half_width| half_width <= wanted)
        };
        std::iter::successors(Some(estimate.rounds), |rounds| {
            Some(rounds + 1 + rounds / 16)
        })
        .take_while(|rounds| *rounds < MAX_FORECAST_ROUNDS)
        .find(is_enough)
    }

    /// Returns the interval's half-width after a total of `rounds`, assuming that the variance
    /// stays the same.
    fn half_width_after(&self, estimate: &RatioEstimate, rounds: usize) -> Option<f64> {
        let [observed, minimum] = [estimate.fit?, estimate.min_variance_fit?]
            .map(|fit| self.fit_half_width(&fit, estimate.rounds, rounds));
        Some(observed.max(minimum)).filter(|half_width| half_width.is_finite())
    }

    fn fit_half_width(&self, fit: &FittedDifference, rounds_made: usize, rounds: usize) -> f64 {
        let corrected = |rate: f64| {
            rate / self.comparison_count.max(1) as f64 / self.suite_significance_divisor
        };
        let degrees_of_freedom = fit.degrees_of_freedom + rounds - rounds_made;
        let multiplier = match self.stopping {
            StoppingCorrection::FixedSample => {
                two_sided_t(corrected(ERROR_RATE), degrees_of_freedom)
            }
            StoppingCorrection::OnGateDecision if rounds >= min_rounds(self.order) => {
                anytime_valid_t(corrected(ERROR_RATE), degrees_of_freedom)
            }
            _ if self.is_stopping_early && rounds < min_rounds(self.order) => two_sided_t(
                corrected(error_rate_stopping_on_width(self.order, rounds) / EARLY_LOOKS),
                degrees_of_freedom,
            ),
            _ => two_sided_t(
                corrected(error_rate_stopping_on_width(self.order, rounds)),
                degrees_of_freedom,
            ),
        };
        multiplier * fit.std_error() * (rounds_made as f64 / rounds as f64).sqrt()
    }
}
