//! Maps paths in the user's git checkout to the same paths in a side's own source tree. A command
//! or search path that pointed into the checkout would otherwise make every side run the same code.

use super::layout::TREE;
use std::path::{Path, PathBuf};

/// The characters that end a path inside a command's argument or a shell script.
const DELIMITERS: [char; 14] = [
    ' ', '\t', '\n', '\'', '"', ':', ';', ',', '&', '|', '<', '>', ')', '=',
];

/// Translates paths in the user's git checkout to the corresponding paths in one side's source
/// tree.
pub struct CheckoutPathMapper<'a> {
    /// The root of the user's checkout.
    pub user_checkout: &'a Path,
    side_tree: PathBuf,
}

impl<'a> CheckoutPathMapper<'a> {
    /// Returns `None` if `repository` is not a folder on this machine. `side` is the side's folder
    /// in the bundle.
    pub fn new(repository: &'a str, side: &Path) -> Option<CheckoutPathMapper<'a>> {
        let user_checkout =
            Some(Path::new(repository)).filter(|it| it.is_absolute() && it.is_dir())?;
        Some(CheckoutPathMapper {
            user_checkout,
            side_tree: side.join(TREE),
        })
    }

    /// Returns the side's version of `path`, if that lies in the checkout or in another worktree of
    /// the same repository. A path that the side's tree lacks, such as a venv, gives `None` and so
    /// stays shared.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        let git = common_git_folder(self.user_checkout);
        let is_checkout_root = |folder: &&Path| {
            *folder == self.user_checkout || (git.is_some() && common_git_folder(folder) == git)
        };
        let in_side = self.side_tree.join(
            real.strip_prefix(real.ancestors().find(is_checkout_root)?)
                .ok()?,
        );
        in_side.exists().then(|| in_side.components().collect())
    }

    /// Returns `text` with each path into the checkout replaced by the side's version, where the
    /// side's tree has one.
    pub fn redirect(&self, text: &str) -> String {
        let root = self.user_checkout.to_string_lossy();
        let mut pieces = text.split(&*root);
        let mut redirected = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let inside = piece.split(DELIMITERS).next().unwrap_or_default();
            let is_whole_path = (redirected.is_empty() || redirected.ends_with(DELIMITERS))
                && (inside.is_empty() || inside.starts_with('/'));
            let side_has_it = !inside.contains("/..")
                && self.side_tree.join(inside.trim_start_matches('/')).exists();
            redirected += &if is_whole_path && side_has_it {
                self.side_tree.to_string_lossy()
            } else {
                root.clone()
            };
            redirected += piece;
        }
        redirected
    }
}

/// Returns the git folder that all worktrees of the checkout's repository share.
pub fn common_git_folder(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    let Ok(link) = std::fs::read_to_string(&git) else {
        return git.is_dir().then(|| git.canonicalize().ok())?;
    };
    let worktree_git = checkout.join(link.strip_prefix("gitdir:")?.trim());
    let common = std::fs::read_to_string(worktree_git.join("commondir")).unwrap_or_default();
    worktree_git.join(common.trim()).canonicalize().ok()
}
