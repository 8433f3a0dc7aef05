//! Keeps running estimates of each candidate's change in one cell, for stopping rules to decide
//! from. They are updated with each launch, so the cost per launch hardly grows with the run.

use bench_core::model::{GateOutcome, Measurements, MetricId, SideId};
use bench_core::stats::{
    self, IntervalMethod, Observation, RatioEstimate, RatioEstimator, UnevenStallEvidence,
};
use std::collections::BTreeMap;

/// The running estimates of every candidate's change from the baseline, in one cell.
#[derive(Default)]
pub struct RunningEstimates {
    /// The indices of the cell's measured launches among all the run's launches.
    launch_indices: Vec<usize>,
    /// The running estimates for each candidate, and each metric that can keep the run going.
    rows: BTreeMap<(SideId, MetricId), RowAccumulator>,
}

/// The running estimates for one candidate on one metric, against the baseline.
struct RowAccumulator {
    /// Estimates the ratio of the launches' values.
    values: RatioEstimator,
    /// Estimates how the sides differ in the ratio of a launch's mean reading to its median. That
    /// reveals stalls, which the median hides.
    mean_to_median: RatioEstimator,
}

/// The result so far for one candidate on one metric, while the run is still going.
pub struct InterimRow {
    pub side: SideId,
    pub metric: MetricId,
    pub estimate: RatioEstimate,
    pub stall_evidence: UnevenStallEvidence,
    /// Whether the row has lost no more than the gate allows.
    pub gate: Option<GateOutcome>,
    /// Whether it has the gain that the gate requires of one row. A minor row cannot give that.
    pub gain: Option<GateOutcome>,
}

impl RunningEstimates {
    /// Adds the launch at index `position` of the run's launches to the estimates.
    pub fn push(&mut self, measurements: &Measurements, position: usize) {
        self.launch_indices.push(position);
        let (plan, launch) = (&measurements.plan, &measurements.launches[position]);
        let is_gated = plan.spec.gate().is_some();
        for sample in &launch.samples {
            if !is_gated && !measurements.metrics[sample.metric].primary {
                continue;
            }
            let observation = Observation::new(&measurements.launches, position, sample);
            for side in plan
                .candidates()
                .filter(|side| [SideId::A, *side].contains(&launch.side))
            {
                let row =
                    self.rows
                        .entry((side, sample.metric))
                        .or_insert_with(|| RowAccumulator {
                            values: RatioEstimator::new(plan),
                            mean_to_median: RatioEstimator::new(plan),
                        });
                row.values.push(observation);
                row.mean_to_median
                    .push(observation.with_exact_value(sample.hidden.ln_1p()));
            }
        }
    }

    /// Returns the result so far for each metric that both `side` and the baseline have reported.
    pub fn interim_rows(&self, measurements: &Measurements, side: SideId) -> Vec<InterimRow> {
        let plan = &measurements.plan;
        // This differs from the usual method only in the first rounds.
        let method = IntervalMethod::of(measurements).for_an_early_stop();
        let of_this_side = self
            .rows
            .range((side, MetricId::FIRST)..(SideId(side.0 + 1), MetricId::FIRST));
        let to_interim = |(&(_, metric), row): (&(SideId, MetricId), &RowAccumulator)| {
            let estimate = row.values.estimate()?;
            let better = measurements.metrics[metric].better;
            let gate = |threshold_pct| {
                GateOutcome::of(
                    method.gate_interval(&estimate, better),
                    better,
                    threshold_pct,
                )
            };
            Some(InterimRow {
                side,
                metric,
                estimate,
                stall_evidence: UnevenStallEvidence::judge(
                    &row.mean_to_median.estimate()?,
                    &estimate,
                    plan,
                ),
                gate: plan.spec.gate().map(|it| gate(it.max_loss_pct)),
                gain: (plan.spec.require_faster_pct)
                    .filter(|_| measurements.metrics[metric].primary)
                    .map(|it| GateOutcome::of_gain(method.interval(&estimate), better, it)),
            })
        };
        of_this_side.filter_map(to_interim).collect()
    }

    /// Estimates a row's change again without its outlying launches. Unlike the running estimates,
    /// this goes through all the cell's launches.
    pub fn without_outliers(
        &self,
        measurements: &Measurements,
        row: &InterimRow,
    ) -> Option<RatioEstimate> {
        let launches = &measurements.launches;
        let indices = self
            .launch_indices
            .iter()
            .filter(|index| [SideId::A, row.side].contains(&launches[**index].side));
        let observations: Vec<Observation> = indices
            .filter_map(|index| {
                Some(Observation::new(
                    launches,
                    *index,
                    launches[*index].sample(row.metric)?,
                ))
            })
            .collect();
        stats::estimate_without_outliers(&measurements.plan, &observations, &row.estimate)
    }
}
