//! The place where a side was built. While the side is launched that place is a link to it, so
//! whatever path the build embedded, and in whatever form, leads to the side's own files.

use super::layout::{EMBEDDED, INPUTS, side_folder};
use crate::folders;
use crate::interrupt::Interrupt;
use crate::model::SideId;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A site is laid out as a bundle with this one side, so links to the inputs hold in both.
pub const SIDE: &str = "side";
const NOTE: &str = "site";
const RECEIVED: &str = ".received";

pub struct Site {
    pub folder: PathBuf,
    /// We saw the path, or a piece of it, in the side's files.
    pub is_embedded: bool,
}

impl Site {
    /// `None` for a side that was not built, or was built where it is.
    pub fn of(side: &Path) -> Option<Site> {
        let is_embedded = side.join(EMBEDDED).exists();
        let path = std::fs::read(note(side, is_embedded)).ok()?;
        Some(Site {
            folder: OsString::from_vec(path).into(),
            is_embedded,
        })
    }

    pub fn note_in(&self, side: &Path) -> Result<()> {
        folders::replace_file(
            &note(side, self.is_embedded),
            self.folder.as_os_str().as_bytes(),
        )
    }

    /// Makes the folder again if it is gone. False where it would be in someone else's.
    pub fn restore(&self) -> bool {
        let us = nix::unistd::geteuid().as_raw();
        let owner = || {
            let mut existing = self.folder.ancestors().map(Path::metadata);
            existing.find_map(Result::ok).map(|folder| folder.uid())
        };
        [Some(us), Some(0)].contains(&owner())
            && std::fs::create_dir_all(&self.folder).is_ok()
            && owner() == Some(us)
            && nix::unistd::access(&self.folder, nix::unistd::AccessFlags::W_OK).is_ok()
    }

    /// The caller holds the folder's lock.
    pub fn lead_to(&self, root: &Path, side: SideId) -> Result<()> {
        for (name, target) in [(SIDE, side_folder(side).as_str()), (INPUTS, INPUTS)] {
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

/// Jobs on several machines may share a disk, and so a site, with no lock that holds among them. So their
/// paths are rewritten. A link that leads nowhere is led here, for a path that the rewriting misses.
pub fn mark_as_received(root: &Path) -> Result<()> {
    for side in (0..crate::model::MAX_SIDES).map(SideId) {
        let site = Site::of(&root.join(side_folder(side)));
        if let Some(site) =
            site.filter(|it| it.is_embedded && it.folder.is_dir() && !it.folder.join(SIDE).exists())
        {
            let _ = site.lead_to(root, side);
        }
    }
    folders::empty_file(&root.join(RECEIVED))
}

pub fn is_received(root: &Path) -> bool {
    root.join(RECEIVED).exists()
}

/// A baked bundle takes the note along only if its files need it.
fn note(side: &Path, is_embedded: bool) -> PathBuf {
    side.join(if is_embedded { EMBEDDED } else { "" })
        .join(NOTE)
}

/// Leads the side's site to it, and keeps other runs from leading it elsewhere until the returned
/// file is dropped.
pub async fn occupy(root: &Path, side: SideId, interrupt: &Interrupt) -> Result<Option<File>> {
    let Some(site) = Site::of(&root.join(side_folder(side))).filter(|_| !is_received(root)) else {
        return Ok(None);
    };
    if !site.is_embedded {
        // Only a compressed file could hold the path, which is too rare to wait for.
        if let Ok(lock) = File::open(&site.folder)
            && lock.try_lock().is_ok()
        {
            let _ = site.lead_to(root, side);
        }
        return Ok(None);
    }
    if !site.restore() {
        return Ok(None);
    }
    let lock = folders::lock(&site.folder, interrupt).await?;
    site.lead_to(root, side)?;
    Ok(Some(lock))
}
