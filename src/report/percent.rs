//! Percentages with as many decimals as their interval needs.

use crate::record::Comparison;
use crate::stats::Interval;

const MOST_DECIMALS: usize = 6;

/// One, unless a bound would then read as 0. A run that `aims_at_a_width` also gets enough to show that width.
pub fn decimals_for(interval: Option<Interval>, aims_at_a_width: bool) -> usize {
    let Some(interval) = interval else { return 1 };
    let half = (interval.high_pct - interval.low_pct) / 2.0;
    let nearest_bound = if interval.contains(0.0) { 1.0 } else { interval.low_pct.abs().min(interval.high_pct.abs()) };
    let least = if aims_at_a_width && half < 0.15 { 2 } else { 1 };
    (least..MOST_DECIMALS).find(|decimals| nearest_bound > 0.5 * 0.1f64.powi(*decimals as i32)).unwrap_or(MOST_DECIMALS)
}

impl Comparison {
    pub fn signed(&self, pct: f64) -> String {
        let mut written = format!("{pct:+.*}", self.decimals.clamp(1, MOST_DECIMALS));
        while written.ends_with('0') && !written.ends_with(".0") {
            written.pop();
        }
        if written == "-0.0" { "+0.0".to_owned() } else { written }
    }

    /// `+4.8%`
    pub fn shown_delta(&self) -> String {
        format!("{}%", self.signed(self.delta_pct))
    }

    /// `+4.1% to +5.5%`
    pub fn shown_interval(&self) -> String {
        let shown = self.interval.map(|it| format!("{}% to {}%", self.signed(it.low_pct), self.signed(it.high_pct)));
        shown.unwrap_or_else(|| "none".to_owned())
    }
}
