//! `Measurements` → `Assessment`: statistics, trust and the gate. There is no prose here.

mod assess;
mod compare;
pub mod gate;
mod hardware;
mod means;
mod pairing;
mod trust;

pub use assess::{assess, with_stored_rows};
