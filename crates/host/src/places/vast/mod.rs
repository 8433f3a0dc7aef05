//! Runs comparisons on GPUs rented from vast.ai. Instances cost money for as long as they exist, so
//! each one is recorded on disk before it is created, kept within a budget, and confirmed to be
//! destroyed. `docs/renting.md` gives the rules.

mod context;
mod destroy;
mod instance;
mod job;
mod ledger;
mod offers;
mod pull;
mod purchase;
mod recover;
mod slots;

pub use {
    context::{RentalContext, RentalReport},
    job::RentalJob,
    offers::{RentalOffer, RentalQuote},
    pull::check_pull,
    recover::{cleanup, resume},
    slots::rent,
};
