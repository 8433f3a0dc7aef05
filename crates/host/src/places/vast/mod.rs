//! Runs comparisons on GPUs rented from vast.ai. Instances cost money for as long as they exist, so
//! each one is recorded on disk before it is created, kept within a budget, and confirmed to be
//! destroyed. The manual's page on renting gives the rules.

mod destroy;
mod instance;
mod job;
mod ledger;
mod market;
mod offers;
mod pull;
mod purchase;
mod recover;
mod renter;

pub use {
    job::RentalJob,
    market::rent,
    offers::{Offer, Quote},
    pull::check_pull,
    recover::{cleanup, resume},
    renter::{RentalReport, Renter},
};
