//! Parses and formats numbers with units, as benchmark programs print them. Values are converted to
//! base units, so that sides which print different prefixes can be compared. Ambiguous text is an
//! error, because a wrong guess would silently distort a result.

mod display;
mod number;
mod unit;

pub use display::{DisplayScale, plain_number};
pub use number::{DecimalMark, PrintedNumber};
pub use unit::{
    Unit, abbreviates_a_rate, is_a_cost, is_allocation, is_duration, is_rate, is_work_per_cost,
    reciprocal,
};

/// Parses a number with a unit, such as `1.010 GH/s`, and converts it to the base unit. Returns
/// `None` for any other text.
pub fn parse(text: &str) -> Option<PrintedNumber> {
    let (number, rest) = PrintedNumber::parse(text, DecimalMark::Point).ok()??;
    Some(number.times(Unit::parse(rest).ok()?.factor))
}
