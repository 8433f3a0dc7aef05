//! Is this revision faster than that one? The `bench` program is the interface; this library is its inside.
//!
//! revisions + recipe → bundle → [image → registry → rented GPU] → launches → record → verdict → report
#![doc(hidden)]

pub mod analysis;
pub mod bundle;
pub mod cli;
pub mod console;
pub mod exit;
#[cfg(feature = "host")]
pub mod fleet;
pub mod folders;
pub mod gpu;
#[cfg(feature = "host")]
pub mod image;
pub mod interrupt;
pub mod measure;
pub mod process;
pub mod reading;
pub mod recipe;
pub mod record;
#[cfg(feature = "host")]
pub mod rent;
pub mod report;
pub mod runner;
#[cfg(feature = "host")]
pub mod source;
#[cfg(feature = "host")]
pub mod starter;
pub mod stats;
pub mod text;
pub mod units;
pub mod workload;
