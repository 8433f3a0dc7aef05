//! Formats a change and its confidence interval as percentages. The number of decimals depends on
//! the interval, so that rounding never makes a significant change look like zero.

use crate::model::{CommitDelta, Comparison, GeometricMean, Interval, Schedule};

const MAX_DECIMALS: usize = 6;

/// A change and its confidence interval, with the number of decimals to print them with.
#[derive(Debug, Clone, Copy)]
pub struct FormattedChange {
    pub decimals: usize,
    delta_pct: f64,
    interval: Option<Interval>,
}

impl FormattedChange {
    pub fn of(comparison: &Comparison, schedule: Schedule) -> FormattedChange {
        let decimals = comparison.stored_decimals.unwrap_or_else(|| {
            comparison
                .interval
                .map_or(1, |interval| decimals_for(interval, schedule))
        });
        FormattedChange {
            decimals,
            delta_pct: comparison.delta_pct,
            interval: comparison.interval,
        }
    }

    pub fn of_mean(mean: &GeometricMean, schedule: Schedule) -> FormattedChange {
        FormattedChange {
            decimals: mean
                .interval
                .map_or(1, |interval| decimals_for(interval, schedule)),
            delta_pct: mean.delta_pct,
            interval: mean.interval,
        }
    }

    /// Formats a kernel's change. Kernel times are steady enough for a second decimal on any
    /// schedule.
    pub fn of_kernel(delta_pct: f64, interval: Option<Interval>) -> FormattedChange {
        let decimals = interval.map_or(1, |interval| decimals_for(interval, Schedule::default()));
        FormattedChange {
            decimals,
            delta_pct,
            interval,
        }
    }

    pub fn of_commit_delta(delta: &CommitDelta) -> FormattedChange {
        FormattedChange::of_kernel(delta.delta_pct, delta.interval)
    }

    /// Returns the number of decimals to print. It is limited, because a saved record may ask for
    /// any number.
    pub(super) fn shown_decimals(&self) -> usize {
        self.decimals.clamp(1, MAX_DECIMALS)
    }

    /// Formats the change and its interval, as in `+4.8% (+4.1% to +5.5%)`.
    pub fn with_interval(&self) -> String {
        match self.interval {
            Some(_) => format!("{} ({})", self.delta(), self.interval()),
            None => self.delta(),
        }
    }

    /// Formats a percentage with its sign, and without the `%` or needless trailing zeros.
    pub fn signed(&self, pct: f64) -> String {
        let mut written = format!("{pct:+.*}", self.shown_decimals());
        while written.ends_with('0') && !written.ends_with(".0") {
            written.pop();
        }
        if written == "-0.0" {
            "+0.0".to_owned()
        } else {
            written
        }
    }

    /// Formats the change alone, as in `+4.8%`.
    pub fn delta(&self) -> String {
        format!("{}%", self.signed(self.delta_pct))
    }

    /// Formats the interval alone, as in `+4.1% to +5.5%`.
    pub fn interval(&self) -> String {
        match self.interval {
            Some(Interval { low_pct, high_pct }) => {
                format!("{}% to {}%", self.signed(low_pct), self.signed(high_pct))
            }
            None => "none".to_owned(),
        }
    }
}

/// Returns the number of decimals for an interval. That is one, or two for a narrow interval on the
/// adaptive schedule. More are added if the interval excludes 0 but a bound would round to it.
fn decimals_for(interval: Interval, schedule: Schedule) -> usize {
    let is_narrow = (interval.high_pct - interval.low_pct) / 2.0 < 0.15;
    let mut decimals = if is_narrow && !schedule.is_fixed() {
        2
    } else {
        1
    };
    if interval.contains(0.0) {
        return decimals;
    }
    let nearest_bound = interval.low_pct.abs().min(interval.high_pct.abs());
    while decimals < MAX_DECIMALS && nearest_bound <= 0.5 * 0.1f64.powi(decimals as i32) {
        decimals += 1;
    }
    decimals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_that_excludes_zero_never_reads_as_zero() {
        let fixed = Schedule::Fixed { repeats: 2 };
        let decimals =
            |low_pct, high_pct, schedule| decimals_for(Interval { low_pct, high_pct }, schedule);
        assert_eq!(decimals(4.1, 4.3, fixed), 1);
        assert_eq!(decimals(4.1, 4.3, Schedule::default()), 2);
        assert_eq!(decimals(0.004, 1.0, fixed), 3);
        assert_eq!(decimals(-0.004, 1.0, fixed), 1);
    }
}
