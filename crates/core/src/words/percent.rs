//! Formats a change and its confidence interval as percentages, or as ratios if it is large.
//! The number of decimals depends on the interval, so that rounding never makes a significant change
//! look like zero.

use crate::model::{CommitDelta, Comparison, GeometricMean, Interval, Schedule};

const MAX_DECIMALS: usize = 6;
/// From this factor, up or down, a change is shown as a ratio.
const MIN_FACTOR_FOR_A_RATIO: f64 = 4.0;
/// An interval around no change bounds nothing if its ends are this factor apart.
const UNBOUNDED_FACTOR: f64 = 100.0;

/// Returns the candidate's value as a multiple of the baseline's.
fn ratio_of(pct: f64) -> f64 {
    1.0 + pct / 100.0
}

fn is_large(pct: f64) -> bool {
    ratio_of(pct).ln().abs() >= MIN_FACTOR_FOR_A_RATIO.ln()
}

/// Formats a ratio to about three digits, as in `34.1×` or `0.0293×`.
fn times(ratio: f64) -> String {
    if !(1e-6..1e6).contains(&ratio) {
        return format!("{ratio:.0e}×");
    }
    let decimals = (2.0 - ratio.log10().floor()).max(0.0) as usize;
    format!("{ratio:.decimals$}×")
}

/// A change and its confidence interval, with the number of decimals to print them with.
#[derive(Debug, Clone, Copy)]
pub struct FormattedChange {
    pub decimals: usize,
    delta_pct: f64,
    interval: Option<Interval>,
    /// Whether the change is never shown as a ratio. One that starts from 0 has none.
    stays_a_percentage: bool,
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
            stays_a_percentage: comparison.a.median == 0.0,
        }
    }

    pub fn of_mean(mean: &GeometricMean, schedule: Schedule) -> FormattedChange {
        FormattedChange {
            decimals: mean
                .interval
                .map_or(1, |interval| decimals_for(interval, schedule)),
            delta_pct: mean.delta_pct,
            interval: mean.interval,
            stays_a_percentage: false,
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
            stays_a_percentage: false,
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

    pub fn always_in_percent(self) -> FormattedChange {
        FormattedChange {
            stays_a_percentage: true,
            ..self
        }
    }

    /// Whether the change is shown as a ratio.
    pub fn is_a_ratio(&self) -> bool {
        !self.stays_a_percentage && self.delta_pct > -100.0 && is_large(self.delta_pct)
    }

    /// Whether the interval holds no change at all, and is too wide to say anything.
    pub fn bounds_nothing(&self) -> bool {
        self.interval.is_some_and(|it| {
            !self.stays_a_percentage
                && it.contains(0.0)
                && ratio_of(it.high_pct) > UNBOUNDED_FACTOR * ratio_of(it.low_pct).max(0.01)
        })
    }

    /// Formats the change alone, as in `+4.8%` or `34.1×`.
    pub fn delta(&self) -> String {
        match self.is_a_ratio() {
            true => times(ratio_of(self.delta_pct)),
            false => format!("{}%", self.signed(self.delta_pct)),
        }
    }

    /// Formats the size of the change without its direction, as in `4.8%`, `35%` or `34×`.
    pub fn size(&self) -> String {
        let (ratio, pct) = (ratio_of(self.delta_pct), self.delta_pct.abs());
        match ratio.max(1.0 / ratio) {
            factor if self.is_a_ratio() && factor < 10.0 => format!("{factor:.1}×"),
            factor if self.is_a_ratio() => format!("{factor:.0}×"),
            _ if pct >= 9.95 => format!("{pct:.0}%"),
            _ => format!("{}%", self.signed(pct).trim_start_matches('+')),
        }
    }

    /// Says how much `faster` or `slower` something has become, as in `34× faster`.
    pub fn in_words(&self, direction: impl std::fmt::Display) -> String {
        match self.is_a_ratio() {
            true => format!("{} {direction}", self.size()),
            false => format!("{direction}, by {}", self.size()),
        }
    }

    /// Whether the interval's ends are shown as ratios.
    pub fn has_ratio_bounds(&self) -> bool {
        let is_high = self
            .interval
            .is_some_and(|it| it.high_pct > 0.0 && is_large(it.high_pct));
        self.is_a_ratio() || (is_high && !self.stays_a_percentage)
    }

    /// Formats the interval alone, as in `+4.1% to +5.5%`.
    pub fn interval(&self) -> String {
        match self.interval {
            Some(_) if self.bounds_nothing() => "too wide to say".to_owned(),
            Some(it) => format!("{} to {}", self.bound(it.low_pct), self.bound(it.high_pct)),
            None => "none".to_owned(),
        }
    }

    /// Formats a value in the way of the interval's ends.
    pub fn bound(&self, pct: f64) -> String {
        match self.has_ratio_bounds() && pct > -100.0 {
            true => times(ratio_of(pct)),
            false => format!("{}%", self.signed(pct)),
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
    fn a_large_change_is_a_ratio_and_a_vast_interval_has_no_figures() {
        let shown = |delta_pct, low_pct, high_pct| {
            let change =
                FormattedChange::of_kernel(delta_pct, Some(Interval { low_pct, high_pct }));
            format!("{}; {}", change.with_interval(), change.in_words("faster"))
        };
        assert_eq!(
            shown(175.0, 170.0, 180.0),
            "+175.0% (+170.0% to +180.0%); faster, by 175%"
        );
        assert_eq!(
            shown(3293.1, 3200.0, 3400.0),
            "33.9× (33.0× to 35.0×); 34× faster"
        );
        assert_eq!(
            shown(-90.0, -91.0, -89.0),
            "0.100× (0.0900× to 0.110×); 10× faster"
        );
        assert_eq!(
            shown(4.0, -100.0, 1e25),
            "+4.0% (too wide to say); faster, by 4.0%"
        );
    }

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
