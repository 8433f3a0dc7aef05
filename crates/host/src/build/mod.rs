//! Turns the revisions that the user named into a bundle, a folder with a built copy of each side.
//! A `BuildRequest` is resolved into a `BuildPlan`, each side is built into a shared store unless
//! it is there already, and the results are copied into the bundle.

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
