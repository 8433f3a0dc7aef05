//! Lays out a chart's axis of changes. Small changes get a linear axis of percentages, and large ones a
//! logarithmic axis of ratios, on which half as much lies as far from no change as twice as much.

use super::charts::AxisTicks;
use bench_core::model::units::plain_number;

/// An axis is logarithmic if it has to show a change by this factor.
const MIN_LOGARITHMIC_FACTOR: f64 = 4.0;
/// A value that has fallen to 0 is drawn at this ratio.
const MIN_RATIO: f64 = 1e-6;

/// Returns the natural logarithm of the ratio that a change in percent stands for.
pub fn log_ratio(pct: f64) -> f64 {
    (1.0 + pct / 100.0).max(MIN_RATIO).ln()
}

pub struct ChangeAxis {
    ticks: AxisTicks,
    /// The base of the logarithms that the ticks are, unless they are percentages.
    base: Option<f64>,
}

impl ChangeAxis {
    pub fn covering(low_pct: f64, high_pct: f64, target_steps: f64) -> ChangeAxis {
        let [low, high] = [low_pct, high_pct].map(log_ratio);
        if high.max(-low) < MIN_LOGARITHMIC_FACTOR.ln() {
            let ticks = AxisTicks::covering(low_pct, high_pct, target_steps);
            return ChangeAxis { ticks, base: None };
        }
        let step = (high - low) / target_steps;
        let base = [2.0, 4.0, 10.0]
            .into_iter()
            .find(|it: &f64| it.ln() >= step);
        let base = base.unwrap_or(10f64.powf((step / 10f64.ln()).ceil()));
        let [first, last] = [(low / base.ln()).floor(), (high / base.ln()).ceil()];
        ChangeAxis {
            ticks: AxisTicks((first as i32..=last as i32).map(f64::from).collect()),
            base: Some(base),
        }
    }

    /// Returns the position of a change along the axis, from 0 to 1.
    pub fn fraction(&self, pct: f64) -> f64 {
        (self.ticks).fraction(self.base.map_or(pct, |base| log_ratio(pct) / base.ln()))
    }

    /// Returns each tick's change in percent, with its label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let labelled = |&tick: &f64| match self.base.map(|base| base.powf(tick)) {
            Some(ratio) => (100.0 * (ratio - 1.0), format!("{}×", plain_number(ratio))),
            None if tick > 0.0 => (tick, format!("+{}%", plain_number(tick))),
            // Adding 0 turns -0 into 0.
            None => (tick, format!("{}%", plain_number(tick + 0.0))),
        };
        let ticks = self.ticks.0.iter().map(labelled);
        ticks.filter(|(pct, _)| *pct >= -100.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_changes_get_ratios_at_even_distances() {
        let labels = |axis: &ChangeAxis| Vec::from_iter(axis.ticks().into_iter().map(|it| it.1));
        let small = ChangeAxis::covering(-1.0, 35.0, 4.0);
        assert_eq!(
            labels(&small),
            ["-10%", "0%", "+10%", "+20%", "+30%", "+40%"]
        );
        let large = ChangeAxis::covering(-1.0, 3300.0, 4.0);
        assert_eq!(labels(&large), ["0.25×", "1×", "4×", "16×", "64×"]);
        assert!((large.fraction(300.0) - 0.5).abs() < 1e-9);
        assert!(ChangeAxis::covering(-100.0, 1.0, 4.0).fraction(-100.0) >= 0.0);
    }
}
