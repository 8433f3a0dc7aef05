//! What every part of a rental works with, and what it comes to.

use super::api::Vast;
use crate::interrupt::Interrupt;
use crate::places::follow::MachineResult;
use std::path::PathBuf;

pub struct Renter<'a, T> {
    pub vast: &'a Vast<T>,
    /// Holds `rentals/` and `records/`.
    pub data: PathBuf,
    pub interrupt: &'a Interrupt,
}

#[derive(Debug, Default)]
pub struct RentalReport {
    pub results: Vec<MachineResult>,
    /// An upper estimate, from the offers' prices.
    pub dollars: f64,
    /// What may still be billing, each with the command that ends it.
    pub left_running: Vec<String>,
}
