//! Paths in the user's checkout, and their counterparts in a side's tree.

use super::layout::TREE;
use std::path::{Path, PathBuf};

/// What ends a path within a word or a script.
const DELIMITERS: [char; 14] = [
    ' ', '\t', '\n', '\'', '"', ':', ';', ',', '&', '|', '<', '>', ')', '=',
];

pub struct Checkout<'a> {
    pub folder: &'a Path,
    tree: PathBuf,
}

impl<'a> Checkout<'a> {
    /// `None` if the bundle's repository is not a folder on this machine.
    pub fn at(repository: &'a str, side: &Path) -> Option<Checkout<'a>> {
        let folder = Some(Path::new(repository)).filter(|it| it.is_absolute() && it.is_dir())?;
        Some(Checkout {
            folder,
            tree: side.join(TREE),
        })
    }

    /// The side's own version of a path in this checkout, or in another of its worktrees. A venv
    /// there has none, and stays shared.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        let git = git_folder(self.folder);
        let is_ours =
            |folder: &&Path| *folder == self.folder || (git.is_some() && git_folder(folder) == git);
        let own = self
            .tree
            .join(real.strip_prefix(real.ancestors().find(is_ours)?).ok()?);
        own.exists().then(|| own.components().collect())
    }

    /// `text`, with each path in the checkout that has a counterpart replaced by it.
    pub fn redirect(&self, text: &str) -> String {
        let root = self.folder.to_string_lossy();
        let mut pieces = text.split(&*root);
        let mut redirected = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let inside = piece.split(DELIMITERS).next().unwrap_or_default();
            let is_whole = (redirected.is_empty() || redirected.ends_with(DELIMITERS))
                && (inside.is_empty() || inside.starts_with('/'));
            let has_it =
                !inside.contains("/..") && self.tree.join(inside.trim_start_matches('/')).exists();
            redirected += &if is_whole && has_it {
                self.tree.to_string_lossy()
            } else {
                root.clone()
            };
            redirected += piece;
        }
        redirected
    }
}

/// The one that all worktrees of a repository share.
fn git_folder(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    let Ok(link) = std::fs::read_to_string(&git) else {
        return git.canonicalize().ok();
    };
    let own = checkout.join(link.strip_prefix("gitdir:")?.trim());
    let common = std::fs::read_to_string(own.join("commondir")).unwrap_or_default();
    own.join(common.trim()).canonicalize().ok()
}
