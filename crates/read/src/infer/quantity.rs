//! Classifies a unit as one of speed or of time. `bench init` considers only numbers with such
//! units as possible results.

use bench_core::model::units::{self, Unit};

/// What a number in a program's output measures: a speed or a duration, in a given base unit such
/// as `B/s` or `s`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct QuantityKind {
    /// True for a speed, and false for a duration.
    pub is_speed: bool,
    pub base_unit: String,
}

/// Classifies `unit`. Returns `None` if it is a unit of neither speed nor time.
pub fn quantity_kind(unit: &str) -> Option<QuantityKind> {
    let Unit {
        base, recognised, ..
    } = Unit::parse(&unit.replace('_', " ")).ok()?;
    let is_speed = units::abbreviates_a_rate(&base) || (recognised && units::is_rate(&base));
    (is_speed || (recognised && units::is_duration(&base))).then_some(QuantityKind {
        is_speed,
        base_unit: base,
    })
}
