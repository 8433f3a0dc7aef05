//! Provides a made-up cell for the unit tests of the stopping rules. Its noise is a fixed pattern,
//! so a test can work out in which round a rule must stop.

use super::{CellProgress, StopDecision, StoppingRule, rule_for};
use crate::measure::test_plans::plan_of;
use bench_core::model::{
    BetterDirection, CellEnding, Launch, Measurements, Metric, MetricId, Round, RunSpec, Sample,
    SideOrder, TimerSource,
};
use std::time::Duration;

/// One side's values of one metric: a level, and the percentage by which the launches lie in turn
/// above and below it. After `n` rounds, the interval's half-width is a little over 2 × noise / √n.
pub type LevelAndNoise = (f64, f64);

/// The values of the baseline, and of a candidate that does not differ from it.
pub const STEADY: LevelAndNoise = (100.0, 0.0);
/// The values of a candidate that needs about 80 rounds to reach the default precision.
pub const NOISY: LevelAndNoise = (100.0, 2.0);

/// A cell whose sides alternate, with the stopping rule that its spec asks for.
pub struct TestCell {
    pub measurements: Measurements,
    pub rule: Box<dyn StoppingRule>,
    /// The values of each side, for each metric that it reports. Higher is better.
    pub values_by_side: Vec<Vec<LevelAndNoise>>,
    /// The sample from which every launch's samples take their other fields.
    pub template: Sample,
    pub round_time: Duration,
    pub may_stop_early: bool,
    rounds: usize,
}

impl TestCell {
    /// Makes a cell of a steady baseline and these candidates, each with its values for each
    /// metric.
    pub fn new(mut spec: RunSpec, candidates: &[&[LevelAndNoise]]) -> TestCell {
        spec.order = Some(SideOrder::Alternate);
        let mut measurements = Measurements::new(plan_of(candidates.len() + 1, spec));
        let mut values_by_side = vec![vec![STEADY; candidates[0].len()]];
        values_by_side.extend(candidates.iter().map(|it| it.to_vec()));
        for name in ('a'..).take(values_by_side[0].len()) {
            measurements.metrics.push(Metric {
                name: name.into(),
                primary: true,
                better: BetterDirection::Higher,
                unit: String::new(),
                timer_source: TimerSource::default(),
            });
        }
        TestCell {
            rule: rule_for(&measurements.plan),
            measurements,
            values_by_side,
            template: Sample::default(),
            round_time: Duration::from_secs(1),
            may_stop_early: false,
            rounds: 0,
        }
    }

    pub fn run_rounds(&mut self, count: usize) {
        for _ in 0..count {
            self.rounds += 1;
            let sign = [1.0, -1.0][self.rounds % 2];
            for side in self.measurements.plan.sides.keys() {
                let sample = |(index, (level, noise_pct)): (usize, &LevelAndNoise)| Sample {
                    metric: MetricId(index),
                    value: level * (sign * noise_pct / 100.0).exp(),
                    ..self.template
                };
                let position = self.measurements.launches.len();
                self.measurements.launches.push(Launch {
                    side,
                    round: Round(self.rounds),
                    samples: self.values_by_side[side.0]
                        .iter()
                        .enumerate()
                        .map(sample)
                        .collect(),
                    ..Launch::default()
                });
                self.rule.add_launch(&self.measurements, position);
            }
        }
    }

    pub fn progress(&self) -> CellProgress<'_> {
        CellProgress {
            measurements: &self.measurements,
            candidates: self.measurements.plan.candidates().collect(),
            rounds: self.rounds,
            may_stop_early: self.may_stop_early && [2, 4].contains(&self.rounds),
            mean_round_time: self.round_time,
            next_round_time: self.round_time,
            spent: self.round_time * self.rounds as u32,
            time_left: Duration::MAX,
        }
    }

    /// Runs rounds until the rule stops the cell. Returns their total number, and the ending.
    pub fn run_to_the_end(&mut self) -> (usize, CellEnding) {
        loop {
            if let StopDecision::Stop(ending) = self.rule.decide(&self.progress()) {
                return (self.rounds, ending);
            }
            assert!(self.rounds < 1000, "the rule never stops");
            self.run_rounds(1);
        }
    }

    /// Returns after how many rounds the rule has its answer.
    pub fn rounds_until_done(&mut self) -> usize {
        let (rounds, ending) = self.run_to_the_end();
        assert_eq!(ending, CellEnding::Done);
        rounds
    }
}
