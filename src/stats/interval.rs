//! How wide an interval must be, given how the run decides to stop.

use super::estimate::{Estimate, Fit};
use super::quantile::{anytime_t, two_sided_t};
use crate::model::{Better, Interval, Measurements, Order, Plan, Schedule};

const ERROR_RATE: f64 = 0.05;
const MOST_ROUNDS_FORESEEN: usize = 100_000_000;

/// The adaptive schedule does not look at fewer rounds than this.
pub fn min_rounds(order: Order) -> usize {
    match order {
        Order::Alternate => 6,
        Order::Shuffled => 8,
    }
}

/// Stopping at the first narrow interval favours runs whose scatter is low by luck. A lower rate
/// pays for that, and alternating rounds owe less once their two neighbours have pinned the scatter
/// down.
fn error_rate_stopping_on_width(order: Order, rounds: usize) -> f64 {
    match order {
        Order::Alternate => 0.025 + 0.015 * ((rounds as f64 - 10.0) / 15.0).clamp(0.0, 1.0),
        Order::Shuffled => 0.025,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopping {
    Planned,
    OnWidth,
    OnDecision,
}

#[derive(Debug, Clone, Copy)]
pub struct Confidence {
    pub order: Order,
    pub stopping: Stopping,
    /// The results that share the one error rate.
    pub comparisons: usize,
    /// In a suite, so many rows' worth share it too, but only where they claim a change.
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

    /// For each side against the one before it, on one row.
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

    /// Benjamini and Hochberg's rule: the more of a suite's rows have changed, the less each must
    /// prove. These are the intervals that go with it.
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

    /// A row that claims no change keeps its own interval, stretched to 0.
    pub fn interval(&self, estimate: &Estimate) -> Option<Interval> {
        match self.shared(estimate) {
            Some(shared) if self.rows == 1.0 || !shared.contains(0.0) => Some(shared),
            _ if self.rows == 1.0 => None,
            _ => Some(self.of_one_row().shared(estimate)?.widened_to(0.0)),
        }
    }

    /// Any one row fails a gate, so they share the risk of that. All must pass, which needs no sharing.
    pub fn for_a_gate(&self, estimate: &Estimate, better: Better) -> Option<Interval> {
        let own = self.of_one_row().shared(estimate)?;
        let best = self.shared(estimate).map_or(0.0, |shared| match better {
            Better::Higher => shared.high_pct,
            Better::Lower => shared.low_pct,
        });
        Some(own.widened_to(best))
    }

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

    /// Whether the printed digits, not the number of launches, set the width.
    pub fn is_limited_by_digits(&self, estimate: &Estimate) -> bool {
        self.scatter(estimate, estimate.rounds)
            .is_some_and(|half| half <= estimate.rounding)
    }

    /// About how many rounds in all would bring half the width down to `wanted`, in logarithms.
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

    /// Half the width after so many `rounds`, if the scatter stays as it is.
    fn scatter(&self, estimate: &Estimate, rounds: usize) -> Option<f64> {
        let [own, least] =
            [estimate.fit?, estimate.floor?].map(|fit| self.half(&fit, estimate.rounds, rounds));
        Some(own.max(least)).filter(|half| half.is_finite())
    }

    fn half(&self, fit: &Fit, rounds_made: usize, rounds: usize) -> f64 {
        let shared = |rate: f64| rate / self.comparisons.max(1) as f64 / self.rows;
        let freedom = fit.freedom + rounds - rounds_made;
        let multiplier = match self.stopping {
            Stopping::Planned => two_sided_t(shared(ERROR_RATE), freedom),
            Stopping::OnDecision if rounds >= min_rounds(self.order) => {
                anytime_t(shared(ERROR_RATE), freedom)
            }
            _ => two_sided_t(
                shared(error_rate_stopping_on_width(self.order, rounds)),
                freedom,
            ),
        };
        multiplier * fit.std_error() * (rounds_made as f64 / rounds as f64).sqrt()
    }
}
