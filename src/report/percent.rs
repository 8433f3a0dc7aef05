//! Percentages with as many decimals as their interval needs.

use crate::record::Comparison;

#[derive(Debug, Clone, Copy)]
pub struct Percents {
    pub decimals: usize,
}

impl Percents {
    pub fn of(result: &Comparison) -> Percents {
        let Some(interval) = result.interval else { return Percents { decimals: 1 } };
        let half = (interval.high_pct - interval.low_pct) / 2.0;
        let nearest_bound =
            if interval.contains(0.0) { half } else { interval.low_pct.abs().min(interval.high_pct.abs()) };
        let suffice = |decimals: &usize| {
            let step = 0.1f64.powi(*decimals as i32);
            (half >= 1.5 * step || *decimals >= 3) && nearest_bound > 0.5 * step
        };
        Percents { decimals: (1..6).find(suffice).unwrap_or(6) }
    }

    pub fn signed(&self, pct: f64) -> String {
        let mut written = format!("{pct:+.*}", self.decimals);
        while written.ends_with('0') && !written.ends_with(".0") {
            written.pop();
        }
        if written.contains(|c| ('1'..='9').contains(&c)) { written } else { written.replace('-', "+") }
    }
}

impl Comparison {
    /// `+4.8%`
    pub fn shown_delta(&self) -> String {
        format!("{}%", Percents::of(self).signed(self.delta_pct))
    }

    /// `+4.1% to +5.5%`
    pub fn shown_interval(&self) -> String {
        let percents = Percents::of(self);
        let shown =
            self.interval.map(|it| format!("{}% to {}%", percents.signed(it.low_pct), percents.signed(it.high_pct)));
        shown.unwrap_or_else(|| "none".to_owned())
    }
}
