//! Turns the revisions that the user named into a bundle, a folder with a built copy of each side.
//! A `BuildRequest` is resolved into a `BuildPlan`, each side is built into a shared store unless
//! it is there already, and the results are copied into the bundle.

mod assemble;
mod call_recipe;
mod command_recipe;
mod compile;
mod copy;
mod dependencies;
mod extras;
mod lfs;
mod log;
mod packages;
mod plan;
pub mod python_build;
mod recipe_choice;
mod recorded_file;
mod referenced_names;
mod request;
pub mod reuse;
mod review;
mod sides;
mod store;
mod stored_builds;
pub mod surroundings;
mod watched_build;
mod working_tree;

pub use assemble::{LockedBundleFolder, assemble};
pub use compile::BuildFailed;
pub use dependencies::BuildDependencies;
pub use lfs::LfsPointers;
pub use log::{BuildLog, last_lines, logs_folder};
pub use plan::{BuildPlan, DEFAULT_BUILD_COMMANDS, log_notes};
pub use recipe_choice::{ChosenRecipe, nearest_recipe_file};
pub use referenced_names::NamesInBuildFiles;
pub use request::{BuildRequest, CallRequest, VarsKeptInBundle};
