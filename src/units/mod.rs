//! Numbers and units as programs print them. What could mean two things is an error.

mod display;
mod number;
mod unit;

pub use display::{Scale, plain};
pub use number::{Decimal, Number};
pub use unit::{Unit, is_duration, is_rate, reciprocal};

/// A reading in its base unit.
#[derive(Debug, Clone, PartialEq)]
pub struct Quantity {
    pub value: f64,
    /// What the last printed digit is worth.
    pub step: f64,
    pub unit: String,
}

/// Reads text such as `1.010 GH/s`. `None` stands for `n/a`, `inf` and their like.
pub fn parse(text: &str, decimal: Decimal) -> Result<Option<Quantity>, String> {
    let Some((number, rest)) = Number::parse(text, decimal)? else {
        return Ok(None);
    };
    let unit = Unit::parse(rest)?;
    Ok(Some(Quantity { value: number.value * unit.factor, step: number.step * unit.factor, unit: unit.base }))
}
