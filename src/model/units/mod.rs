//! Numbers and units as programs print them. What could mean two things is an error.

mod display;
mod number;
mod unit;

pub use display::{Scale, plain};
pub use number::{Decimal, Number};
pub use unit::{
    Unit, abbreviates_a_rate, is_a_cost, is_a_yield, is_allocation, is_duration, is_rate,
    reciprocal,
};

/// Reads text such as `1.010 GH/s`, in its base unit. `None` for anything else.
pub fn parse(text: &str) -> Option<Number> {
    let (number, rest) = Number::parse(text, Decimal::Point).ok()??;
    Some(number.times(Unit::parse(rest).ok()?.factor))
}
