//! What the user asks to have built.

use crate::model::{Axis, UserText, Vars};
use crate::source::{Prefer, WORKING_TREE};
use std::path::PathBuf;

#[derive(Debug, Clone, Default)]
pub struct BuildRequest {
    /// Where the checkout, the recipe and overlays are looked for. Absolute.
    pub working_folder: PathBuf,
    pub revisions: Vec<String>,
    /// The user named none, and they are HEAD and the working tree.
    pub is_implied: bool,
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

impl BuildRequest {
    pub fn or_the_working_tree(self) -> BuildRequest {
        if !self.revisions.is_empty() || !self.vary.is_empty() {
            return self;
        }
        BuildRequest {
            revisions: vec!["HEAD".into(), WORKING_TREE.into()],
            is_implied: true,
            ..self
        }
    }
}

/// Which of the request's variables stay with the bundle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum KeptVars {
    #[default]
    All,
    /// For a bundle that is run at once: the others belong to that run.
    ThoseBuiltWith,
}
