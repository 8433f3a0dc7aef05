//! The first five minutes: `bench init` writes a recipe, and `bench try` shows what one reads.

mod guess;
mod init;
mod trial;

pub use init::init;
pub use trial::try_recipe;

use std::path::{Path, PathBuf};

/// The root of the checkout that holds `folder`, which is where a recipe's commands start.
fn tree_root(folder: &Path) -> PathBuf {
    let checkout = git2::Repository::discover(folder)
        .ok()
        .and_then(|repository| Some(repository.workdir()?.components().collect()));
    checkout.unwrap_or(folder.to_owned())
}
