//! Formats measured values as text. Reports get a unit prefix and a readable number of digits, and
//! scripts get plain numbers that are easy to parse.

use super::unit::{Unit, is_duration};

/// A unit prefix and a number of decimals for displaying values. It is chosen once, so that values
/// shown together are formatted alike.
#[derive(Debug, Clone)]
pub struct DisplayScale {
    factor: f64,
    decimals: usize,
    pub unit: String,
}

impl DisplayScale {
    /// Chooses the scale that suits values near `typical`, which is in the unit `base`.
    pub fn fitting(typical: f64, base: &str) -> DisplayScale {
        let prefixes: &[(&str, f64)] = if is_duration(base) {
            &[("", 1.0), ("m", 1e-3), ("µ", 1e-6), ("n", 1e-9)]
        } else if base == "H/s" && typical < 1e12 {
            // Hash rates stay in MH/s even in the thousands, because scripts expect that.
            &[("M", 1e6), ("K", 1e3), ("", 1.0)]
        } else if base.starts_with("1/") {
            &[("", 1.0)]
        } else {
            &[("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1.0)]
        };
        let smallest = prefixes[prefixes.len() - 1];
        let (prefix, factor) = prefixes
            .iter()
            .copied()
            .find(|(_, factor)| typical >= *factor)
            .unwrap_or(smallest);
        let is_known =
            base.starts_with("B/") || Unit::parse(base).is_ok_and(|unit| unit.recognised);
        let needs_space = !prefix.is_empty() && !is_known;
        let unit = match base.strip_prefix("1/") {
            Some(denominator) => format!("/{denominator}"),
            None => format!("{prefix}{}{base}", if needs_space { " " } else { "" }),
        };
        DisplayScale {
            factor,
            decimals: decimals_for(typical / factor, 4).max(1),
            unit: unit.trim_end().to_owned(),
        }
    }

    pub fn scaled(&self, value: f64) -> f64 {
        value / self.factor
    }

    /// Formats the scaled value without its unit.
    pub fn number(&self, value: f64) -> String {
        format!("{:.*}", self.decimals, self.scaled(value))
    }

    /// Formats the scaled value with its unit.
    pub fn show(&self, value: f64) -> String {
        format!("{} {}", self.number(value), self.unit)
            .trim_end()
            .to_owned()
    }
}

fn decimals_for(value: f64, significant: i32) -> usize {
    if value.is_normal() {
        (significant - 1 - value.abs().log10().floor() as i32).clamp(0, 30) as usize
    } else {
        0
    }
}

/// Formats a value to nine significant digits, or as a whole number if it has more. There is no
/// exponent or thousands separator.
pub fn plain_number(value: f64) -> String {
    let written = format!("{:.*}", decimals_for(value, 9), value);
    if written.contains('.') {
        written
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned()
    } else {
        written
    }
}
