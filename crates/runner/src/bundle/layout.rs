//! Names the files and folders inside a bundle. The code that builds, uploads and runs bundles
//! shares these names, so that all of it agrees on the layout.

use bench_core::model::SideId;

/// Where the bundle lies in an image, and where bench looks for one unless told otherwise.
pub const DEFAULT_ROOT: &str = "/opt/bench";
/// The name of the file that marks a folder as a bundle made by bench, whose sides bench may
/// overwrite.
pub const BUNDLE_MARKER: &str = ".bench-bundle";
/// The name of the file in a bundle's root that holds the redirects which its launches need here.
pub const REDIRECTS_FILE: &str = ".redirects";
/// The folder of input files at the bundle's root. The sides' trees link to the files in it.
pub const INPUTS: &str = "inputs";
/// A folder inside a side's folder, present only if the side's files embed the path where they were
/// built. It records that path and those files.
pub const EMBEDDED: &str = "embedded";
/// The folder inside a side's folder that holds its source tree and build output.
pub const TREE: &str = "tree";
/// The folder inside a side's folder into which its build may install programs, which are then
/// found before any that the user has installed.
pub const OWN_PROGRAMS: &str = "home/.local/bin";
/// The folder inside a side's folder that says which Python packages it needs, and holds its wheels.
pub const REQUIREMENTS: &str = "requirements";
/// The side's Python packages: a link into the cache, or in an image a folder.
pub const PACKAGES: &str = "packages";
/// The name of the file that says that a build is complete, and what it was built from.
pub const BUILD_RECEIPT: &str = "built";
/// The name of the file that marks a bundle as safe to evict: it was made for one comparison, and
/// its path was never given to the user.
pub const EVICTABLE_MARKER: &str = ".for-a-comparison";

/// Returns the name of a side's folder. It is one letter, so that all sides' paths are equally
/// long.
pub fn side_folder(side: SideId) -> String {
    side.to_string().to_lowercase()
}
