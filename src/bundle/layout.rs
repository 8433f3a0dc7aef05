//! The names inside a bundle.

use crate::model::SideId;

pub const DEFAULT_ROOT: &str = "/opt/bench";
/// Beside the sides, whose trees link to the files in it.
pub const INPUTS: &str = "inputs";
/// In the folder of a side whose files embed the path where they were built.
pub const EMBEDDED: &str = "embedded";
/// In a side's folder.
pub const TREE: &str = "tree";

/// One letter, so that all sides' paths are equally long.
pub fn side_folder(side: SideId) -> String {
    side.to_string().to_lowercase()
}
