//! What the user asks to have built.

use crate::model::{Axis, UserText, Vars};
use crate::source::Prefer;
use std::path::PathBuf;

#[derive(Debug, Clone, Default)]
pub struct BuildRequest {
    /// Where the checkout, the recipe and overlays are looked for. Absolute.
    pub working_folder: PathBuf,
    pub revisions: Vec<String>,
    pub repo: Option<UserText>,
    pub prefer: Prefer,
    /// A built-in recipe's name, or a file.
    pub recipe: Option<String>,
    pub build: Option<UserText>,
    /// `PATH` or `PATH=FILE`.
    pub overlays: Vec<String>,
    pub vary: Vec<Axis>,
    pub vars: Vars,
    pub kept_vars: KeptVars,
    pub force: bool,
}

/// Which of the request's variables stay with the bundle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum KeptVars {
    #[default]
    All,
    /// For a bundle that is run at once: the others belong to that run.
    ThoseBuiltWith,
}
