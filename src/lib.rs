//! Is this revision faster than that one? The `bench` program is the interface; this library is its
//! inside. `docs/developing.md` gives the flow, and what each module may import.
#![doc(hidden)]

pub mod analysis;
#[cfg(feature = "host")]
pub mod build;
pub mod bundle;
pub mod cli;
pub mod commands;
pub mod console;
pub mod exit;
pub mod folders;
pub mod guardian;
#[cfg(feature = "host")]
pub mod image;
pub mod interrupt;
pub mod launch;
pub mod measure;
pub mod model;
pub mod places;
pub mod readers;
pub mod recipe;
pub mod report;
#[cfg(feature = "host")]
pub mod search;
#[cfg(feature = "host")]
pub mod source;
pub mod stats;
pub mod store;
pub mod text;
pub mod words;
