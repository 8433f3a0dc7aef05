//! Says whose a path is: the side's own, another side's, the user's, or a package manager's. The
//! answer comes from what the folders on the way hold, so it does not depend on how a path is spelt.

use crate::bundle::checkout::common_git_folder;
use crate::bundle::{BUNDLE_MARKER, INPUTS, build_site, environment};
use crate::cache::CacheSection;
use bench_core::folders;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The folders of a prefix, such as `/usr` or a venv, into which software is installed.
const INSTALL_FOLDERS: [&str; 8] = [
    "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share",
];

/// The part of the file system that a path lies in, as one side sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Zone {
    Own,
    /// The bundle's copy of the recipe's `inputs`.
    Inputs,
    /// Another side of any bundle, or another stored build.
    OtherSide,
    /// The user's checkout, or another worktree of its repository, whose root this is.
    Checkout(PathBuf),
    UserGit,
    /// Installed software: the system's, a venv's or a conda environment's.
    Installed,
    /// What Cargo and rustup have downloaded, and the bytecode that bench keeps of installed modules.
    Downloads,
    /// A path that the recipe lists under `shared`.
    Declared,
    Elsewhere,
}

/// Finds the zones of real paths for one side.
pub struct ZoneMap {
    side: PathBuf,
    /// The device and inode of the git folder that the user's worktrees share.
    user_git: Option<(u64, u64)>,
    declared: Vec<PathBuf>,
    downloads: Vec<PathBuf>,
    by_folder: HashMap<PathBuf, Zone>,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

impl ZoneMap {
    /// `side` is the real path of the side's folder, and `shared` is the recipe's list of that name.
    pub fn new(side: &Path, repository: &str, shared: &[String]) -> ZoneMap {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let expand = |path: &String| match path.strip_prefix("~/") {
            Some(inside) => folders::home().join(inside),
            None => path.into(),
        };
        let cargo = ["registry", "git"].map(|it| environment::cargo_home().join(it));
        let downloads = cargo
            .into_iter()
            .chain([environment::rustup_home(), CacheSection::Bytecode.folder()]);
        let checkout = Some(Path::new(repository)).filter(|it| it.is_absolute());
        ZoneMap {
            side: side.to_owned(),
            user_git: checkout.and_then(|it| identity(&common_git_folder(it)?)),
            declared: shared.iter().map(expand).map(real).collect(),
            downloads: downloads.map(real).collect(),
            by_folder: HashMap::new(),
        }
    }

    pub fn side(&self) -> &Path {
        &self.side
    }

    pub fn is_declared(&self, path: &Path) -> bool {
        self.declared.iter().any(|it| path.starts_with(it))
    }

    pub fn of(&mut self, path: &Path) -> Zone {
        match self.of_folder(path.parent().unwrap_or(path)) {
            zone @ (Zone::Own | Zone::Inputs | Zone::OtherSide) => zone,
            _ if self.is_declared(path) => Zone::Declared,
            zone => zone,
        }
    }

    pub fn of_folder(&mut self, folder: &Path) -> Zone {
        if let Some(zone) = self.by_folder.get(folder) {
            return zone.clone();
        }
        let zone = match folder.parent() {
            _ if folder == self.side => Zone::Own,
            None => Zone::Elsewhere,
            Some(parent) => match self.of_folder(parent) {
                outer @ (Zone::Own | Zone::Inputs | Zone::OtherSide) => outer,
                outer => self.zone_starting_at(folder, parent).unwrap_or(outer),
            },
        };
        self.by_folder.insert(folder.to_owned(), zone.clone());
        zone
    }

    fn zone_starting_at(&self, folder: &Path, parent: &Path) -> Option<Zone> {
        let name = folder.file_name()?.to_string_lossy();
        let is_in_our_bundle = Some(parent) == self.side.parent();
        let is_user_git = |git: &Path| self.user_git.is_some() && identity(git) == self.user_git;
        if is_in_our_bundle && name == INPUTS {
            Some(Zone::Inputs)
        } else if (name.len() == 1 && (is_in_our_bundle || parent.join(BUNDLE_MARKER).exists()))
            || build_site::is_a_side_in_the_store(folder)
        {
            Some(Zone::OtherSide)
        } else if is_user_git(folder) {
            Some(Zone::UserGit)
        } else if common_git_folder(folder).is_some_and(|git| is_user_git(&git)) {
            Some(Zone::Checkout(folder.to_owned()))
        } else if self.downloads.iter().any(|it| it == folder) {
            Some(Zone::Downloads)
        } else if is_environment(folder) || (name == "node_modules" && !parent.ends_with("lib")) {
            // Such a folder is no part of the project, even if it lies in the checkout.
            Some(Zone::Elsewhere)
        } else {
            let is_a_prefix = ["/", "/usr", "/usr/local"].iter().any(|it| parent == *it);
            let is_installed = is_package_folder(&name)
                || name == "node_modules"
                || (INSTALL_FOLDERS.contains(&&*name) && (is_a_prefix || is_environment(parent)));
            is_installed.then_some(Zone::Installed)
        }
    }
}

/// Whether `folder` is the root of a venv or of a conda environment.
pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

/// Whether all users keep their temporary files in `folder`, as they do in `/tmp`.
pub fn is_for_everyone(folder: &Path) -> bool {
    const STICKY: u32 = 0o1000;
    folder.metadata().is_ok_and(|it| it.mode() & STICKY != 0)
}

pub fn is_package_folder(name: &str) -> bool {
    ["site-packages", "dist-packages"].contains(&name)
}

/// Splits a path in a folder of installed Python packages into that folder and the rest.
pub fn split_at_package_folder(path: &Path) -> Option<(&Path, &Path)> {
    let is_packages = |it: &&Path| {
        it.file_name()
            .is_some_and(|it| is_package_folder(&it.to_string_lossy()))
    };
    let folder = path.ancestors().skip(1).find(is_packages)?;
    Some((folder, path.strip_prefix(folder).ok()?))
}

/// Whether `path` lies below the folder of a Python's standard library.
pub fn is_in_pythons_library(path: &Path) -> bool {
    let is_the_library = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("python3") && folder.join("os.py").exists()
    };
    path.ancestors().skip(1).any(is_the_library)
}

/// Whether the file belongs to the distribution or to a Python package, where it is rarely the
/// project's.
pub fn is_packaged(path: &Path) -> bool {
    let is_the_distributions = ["/usr", "/bin", "/lib"]
        .iter()
        .any(|it| path.starts_with(it));
    (is_the_distributions && !path.starts_with("/usr/local"))
        || split_at_package_folder(path).is_some()
}

/// Whether `path` lies in a folder that its tool has marked as a cache, as uv and pixi do.
pub fn is_in_a_marked_cache(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    folders.any(|it| it.join("CACHEDIR.TAG").exists() && !is_environment(it))
}
