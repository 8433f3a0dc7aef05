//! What a figure measures.

use crate::model::units::{self, Unit};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Kind {
    /// Or else a time.
    pub is_speed: bool,
    pub base: String,
}

/// `None` for a unit that is neither a speed's nor a time's.
pub fn kind_of(unit: &str) -> Option<Kind> {
    let Unit {
        base, recognised, ..
    } = Unit::parse(&unit.replace('_', " ")).ok()?;
    let is_speed = units::abbreviates_a_rate(&base) || (recognised && units::is_rate(&base));
    (is_speed || (recognised && units::is_duration(&base))).then_some(Kind { is_speed, base })
}
