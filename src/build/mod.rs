//! From revisions to a bundle: what to build, the store of builds, and the copying of sides.

mod assemble;
mod blueprint;
pub mod cache;
mod compile;
mod consulted;
mod copy;
mod extras;
mod lfs;
mod log;
mod recipe_choice;
mod request;
pub mod reuse;
mod sides;
mod store;
mod toolchain;
mod working_tree;

pub use assemble::{Assembled, assemble};
pub use blueprint::{Blueprint, recall};
pub use compile::BuildFailed;
pub use consulted::Consulted;
pub use lfs::LfsPointers;
pub use log::BuildLog;
pub use recipe_choice::{Chosen, nearby_file};
pub use request::{BuildRequest, KeptVars};
