//! Defines the context and the result that the rental operations share. Renting, resuming and
//! cleaning up all take a `RentalContext` and produce a `RentalReport`.

use crate::places::follow::MachineResult;
use bench_runner::interrupt::Interrupt;
use bench_vast::api::VastClient;
use std::path::PathBuf;

/// What every rental operation needs: the vast.ai client, the data folder and the interrupt signal.
pub struct RentalContext<'a, T> {
    pub vast: &'a VastClient<T>,
    /// bench's data folder, which holds `rentals/` and `records/`.
    pub data_folder: PathBuf,
    pub interrupt: &'a Interrupt,
}

/// The outcome of a rental command: each machine's result, the cost, and anything that may still be
/// running.
#[derive(Debug, Default)]
pub struct RentalReport {
    pub results: Vec<MachineResult>,
    /// An upper estimate of the total cost, based on the offers' prices.
    pub dollars: f64,
    /// A message for each instance or ledger that may still be billing, which tells the user how to
    /// deal with it.
    pub billing_warnings: Vec<String>,
}
