//! Runs comparisons on GPUs rented from vast.ai. Instances cost money for as long as they exist, so
//! each one is recorded on disk before it is created, kept within a budget, and confirmed to be
//! destroyed. The manual's page on renting gives the rules.

pub mod api;
pub mod http;
pub mod watchdog;

#[cfg(feature = "host")]
mod destroy;
#[cfg(feature = "host")]
mod instance;
#[cfg(feature = "host")]
mod job;
#[cfg(feature = "host")]
mod ledger;
#[cfg(feature = "host")]
mod market;
#[cfg(feature = "host")]
mod offers;
#[cfg(feature = "host")]
mod pull;
#[cfg(feature = "host")]
mod purchase;
#[cfg(feature = "host")]
mod recover;
#[cfg(feature = "host")]
mod renter;

#[cfg(feature = "host")]
pub use {
    job::RentalJob,
    market::rent,
    offers::{Offer, Quote},
    pull::check_pull,
    recover::{cleanup, resume},
    renter::{RentalReport, Renter},
};
