//! `Measurements` → `Assessment`: statistics, trust and the gate. There is no prose here.

mod assess;
mod compare;
pub mod gate;
mod hardware;
mod kernels;
mod link;
mod means;
mod pairing;
mod trust;
mod usage;

pub use assess::{assess, with_stored_rows};
pub use link::link;
