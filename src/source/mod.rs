//! Revisions, from a checkout or a remote. The user's repository is only ever read.

mod export;
mod mirror;
mod repository;
mod resolve;

pub use export::Exported;
pub use repository::{Prefer, Source, checkout_root};
