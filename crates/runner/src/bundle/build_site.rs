//! Manages the folder where a side was built, called its build site. While the side is launched,
//! that folder holds a symbolic link to the side's copy in the bundle. So any path that the build
//! embedded, in whatever form, leads to the side's own files.

use super::layout::{EMBEDDED, INPUTS, side_folder};
use crate::interrupt::Interrupt;
use crate::lock;
use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::model::SideId;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The name of the side's folder within a build site. A site is laid out like a bundle with this
/// one side, so relative links to the inputs work in both.
pub const SIDE_FOLDER: &str = "side";
/// The name of the folder in a build site that holds the finished side. The side is moved there so
/// that the path where it was built can become a link to a bundle's copy.
pub const KEPT_FOLDER: &str = "kept";
/// The number of hexadecimal digits in the name of a build site.
pub const NAME_DIGITS: usize = 32;
/// The name of the empty file that marks a site whose build reused an object with another's path.
pub const MISLED_MARKER: &str = "misled";
/// The name of the file that holds the path of a side's build site.
const SITE_FILE: &str = "site";
/// The name of the empty file that marks a bundle as uploaded from another machine.
const RECEIVED_MARKER: &str = ".received";

/// The folder in which a side was built, whose path the build may have embedded in the side's
/// files.
pub struct BuildSite {
    pub folder: PathBuf,
    /// Whether the folder's path, or a fragment of it, was found in the side's files.
    pub path_occurs_in_built_files: bool,
}

impl BuildSite {
    /// Reads the build site recorded in the folder `side`. Returns `None` for a side that was not
    /// built, or was built where it now is.
    pub fn read(side: &Path) -> Option<BuildSite> {
        let path_occurs_in_built_files = side.join(EMBEDDED).exists();
        let path = std::fs::read(site_file(side, path_occurs_in_built_files)).ok()?;
        Some(BuildSite {
            folder: OsString::from_vec(path).into(),
            path_occurs_in_built_files,
        })
    }

    pub fn save(&self, side: &Path) -> Result<()> {
        folders::replace_file(
            &site_file(side, self.path_occurs_in_built_files),
            self.folder.as_os_str().as_bytes(),
        )
    }

    /// Tells the next build of this project that reusing objects has gone wrong here.
    pub fn mark_as_misled(&self) {
        let _ = folders::write_empty_file(&self.folder.join(MISLED_MARKER));
    }

    /// Recreates the build site's folder if it is gone. Returns false if it is not writable, or if
    /// it belongs to another user or would lie inside their folder.
    pub fn ensure_writable(&self) -> bool {
        let our_uid = nix::unistd::geteuid().as_raw();
        let owner = || {
            let mut existing = self.folder.ancestors().map(Path::metadata);
            existing.find_map(Result::ok).map(|folder| folder.uid())
        };
        [Some(our_uid), Some(0)].contains(&owner())
            && std::fs::create_dir_all(&self.folder).is_ok()
            && owner() == Some(our_uid)
            && nix::unistd::access(&self.folder, nix::unistd::AccessFlags::W_OK).is_ok()
    }

    /// Points the site's links at `side` and at the inputs of the bundle at `root`. The caller must
    /// hold the folder's lock.
    pub fn link_to_side(&self, root: &Path, side: SideId) -> Result<()> {
        for (name, target) in [(SIDE_FOLDER, side_folder(side).as_str()), (INPUTS, INPUTS)] {
            let (link, target) = (self.folder.join(name), root.join(target));
            if link.read_link().is_ok_and(|present| present == target) {
                continue;
            }
            folders::remove(&link)?;
            std::os::unix::fs::symlink(target, &link)
                .with_context(|| format!("cannot write {}", link.display()))?;
        }
        Ok(())
    }
}

/// Whether `folder` is a side in any build site.
pub fn is_a_side_in_the_store(folder: &Path) -> bool {
    let site = folder
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default()
        .as_bytes();
    (folder.ends_with(SIDE_FOLDER) || folder.ends_with(KEPT_FOLDER))
        && site.len() == NAME_DIGITS
        && site.iter().all(u8::is_ascii_hexdigit)
}

/// Marks a bundle as uploaded from another machine, so that its embedded paths are rewritten
/// instead of linked. Jobs on several machines may share a disk, and so a build site, with no lock
/// that works between them. A site's dangling link is still pointed at this bundle, for any path
/// that the rewriting misses.
pub fn mark_as_received(root: &Path) -> Result<()> {
    for side in (0..bench_core::model::MAX_SIDES).map(SideId) {
        let site = BuildSite::read(&root.join(side_folder(side)));
        if let Some(site) = site.filter(|it| {
            it.path_occurs_in_built_files
                && it.folder.is_dir()
                && !it.folder.join(SIDE_FOLDER).exists()
        }) {
            let _ = site.link_to_side(root, side);
        }
    }
    folders::write_empty_file(&root.join(RECEIVED_MARKER))
}

/// Returns whether the bundle at `root` was uploaded from another machine.
pub fn is_received(root: &Path) -> bool {
    root.join(RECEIVED_MARKER).exists()
}

/// Returns the file that records a side's build site. It lies in the `embedded` folder if the
/// side's files embed the path, so that an image includes it only when it is needed.
fn site_file(side: &Path, is_embedded: bool) -> PathBuf {
    side.join(if is_embedded { EMBEDDED } else { "" })
        .join(SITE_FILE)
}

/// The locks on the build sites of some of a bundle's sides. While this exists, no other run can
/// point those sites at its own copies of the builds.
#[must_use]
pub struct BuildSiteLocks<'a> {
    root: &'a Path,
    sites: BTreeMap<SideId, BuildSite>,
    /// The lock on each site whose path is embedded in a side's files.
    locks: BTreeMap<PathBuf, File>,
}

impl<'a> BuildSiteLocks<'a> {
    /// Waits for the locks on the build sites of `sides`, in the bundle at `root`. A site that
    /// several sides share is locked once. Sites are locked in the order of their paths, so that
    /// two runs cannot wait for each other.
    pub async fn acquire(
        root: &'a Path,
        sides: impl IntoIterator<Item = SideId>,
        interrupt: &Interrupt,
    ) -> Result<BuildSiteLocks<'a>> {
        let site_of = |side| Some((side, BuildSite::read(&root.join(side_folder(side)))?));
        let sites = if is_received(root) {
            BTreeMap::new()
        } else {
            sides.into_iter().filter_map(site_of).collect()
        };
        let to_lock = sites
            .values()
            .filter(|site| site.path_occurs_in_built_files && site.ensure_writable());
        let mut locks = BTreeMap::new();
        for folder in BTreeSet::from_iter(to_lock.map(|site| &site.folder)) {
            locks.insert(folder.clone(), lock::folder(folder, interrupt).await?);
        }
        Ok(BuildSiteLocks { root, sites, locks })
    }

    /// Returns the sides whose site is also that of another, so that it can lead to only one of
    /// them at a time.
    pub fn sides_sharing_a_site(&self) -> impl Iterator<Item = SideId> {
        let is_shared = |site: &BuildSite| {
            let users = self.sites.values().filter(|it| it.folder == site.folder);
            self.locks.contains_key(&site.folder) && users.count() > 1
        };
        self.sites
            .iter()
            .filter(move |(_, site)| is_shared(site))
            .map(|(side, _)| *side)
    }

    /// Points the build site of `side` at that side.
    pub fn link(&self, side: SideId) -> Result<()> {
        let Some(site) = self.sites.get(&side) else {
            return Ok(());
        };
        if self.locks.contains_key(&site.folder) {
            return site.link_to_side(self.root, side);
        }
        // If the path was not found in the side's files, only a compressed file could embed it.
        // That is too rare to wait for the lock, so the site is linked only if it is free.
        if !site.path_occurs_in_built_files
            && let Ok(lock) = File::open(&site.folder)
            && lock.try_lock().is_ok()
        {
            let _ = site.link_to_side(self.root, side);
        }
        Ok(())
    }
}
