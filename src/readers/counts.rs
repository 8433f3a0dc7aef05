//! Tells counts, such as allocations, from times and speeds. For a count, 0 is a true value.

use crate::model::Better;
use crate::model::units::{self, Number};
use crate::regex;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Counting {
    #[default]
    No,
    /// Less is better, and nothing says that it is a time. Its digits may still be rounded.
    Perhaps,
    Surely,
}

impl Counting {
    pub fn of(name: &str, unit: &str, better: Option<Better>) -> Counting {
        let is_a_time =
            regex!(r"(?i)time|latency|elapsed|duration|sec|(?:^|[^a-z])[nuµm]?s$").is_match(name);
        if units::is_duration(unit) || units::is_rate(unit) || better == Some(Better::Higher) {
            Counting::No
        } else if units::is_allocation(unit) || regex!(r"(?i)^alloc(?:ation)?s$").is_match(name) {
            Counting::Surely
        } else if better == Some(Better::Lower) && !is_a_time {
            Counting::Perhaps
        } else {
            Counting::No
        }
    }

    pub fn is_a_true_zero(self, number: Number) -> bool {
        number.value == 0.0
            && (self == Counting::Surely || (self == Counting::Perhaps && number.step >= 1.0))
    }

    /// What rounding may hide of the number.
    pub fn relative_step(self, number: Number) -> f64 {
        if number.value == 0.0 || (self == Counting::Surely && number.step <= 1.0) {
            return 0.0;
        }
        number.step / number.value
    }
}
