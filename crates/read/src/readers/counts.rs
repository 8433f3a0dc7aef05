//! Tells counts, such as allocations, from times and speeds. The difference matters because 0 is a
//! valid count, whereas a time or speed of 0 is unusable, and because a whole count has no rounding
//! error.

use bench_core::model::BetterDirection;
use bench_core::model::units::{self, PrintedNumber};
use bench_core::regex;

/// Whether a metric's values are counts, such as of allocations, or measurements, such as times and
/// speeds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MetricValueKind {
    #[default]
    Measurement,
    /// The values might be counts, since lower is better and nothing suggests a time. They are
    /// still treated as rounded.
    PossibleCount,
    Count,
}

impl MetricValueKind {
    /// Classifies a metric by its name, its base unit and its direction.
    pub fn infer(name: &str, unit: &str, better: Option<BetterDirection>) -> MetricValueKind {
        let is_a_time =
            regex!(r"(?i)time|latency|elapsed|duration|sec|(?:^|[^a-z])[nuµm]?s$").is_match(name);
        if units::is_duration(unit)
            || units::is_rate(unit)
            || better == Some(BetterDirection::Higher)
        {
            MetricValueKind::Measurement
        } else if units::is_allocation(unit) || regex!(r"(?i)^alloc(?:ation)?s$").is_match(name) {
            MetricValueKind::Count
        } else if better == Some(BetterDirection::Lower) && !is_a_time {
            MetricValueKind::PossibleCount
        } else {
            MetricValueKind::Measurement
        }
    }

    /// Whether `number` is a real zero count, rather than a failed or rounded-down measurement.
    pub fn is_valid_zero(self, number: PrintedNumber) -> bool {
        number.value == 0.0
            && (self == MetricValueKind::Count
                || (self == MetricValueKind::PossibleCount && number.resolution >= 1.0))
    }

    /// Returns the rounding step of `number` as a fraction of its value, or 0 if it is exact.
    pub fn relative_step(self, number: PrintedNumber) -> f64 {
        if number.value == 0.0 || (self == MetricValueKind::Count && number.resolution <= 1.0) {
            return 0.0;
        }
        number.resolution / number.value
    }
}
