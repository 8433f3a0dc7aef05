//! Copies a built side, with its modes and times.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// `to` must not exist. A link to a place inside `from` leads to that place inside `to`.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let mut folders = Vec::new();
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        copy_one(&entry, from, &copy)
            .with_context(|| format!("cannot write {}", copy.display()))?;
        if entry.file_type().is_dir() {
            folders.push((copy, entry.metadata()?));
        }
    }
    // Last, since a folder may be read-only.
    for (folder, original) in folders.into_iter().rev() {
        File::open(&folder)?.set_modified(original.modified()?)?;
        fs::set_permissions(folder, original.permissions())?;
    }
    Ok(())
}

/// Sockets and pipes are left out: nothing is at their other end.
fn copy_one(entry: &DirEntry, root: &Path, copy: &Path) -> io::Result<()> {
    let kind = entry.file_type();
    if kind.is_dir() {
        fs::create_dir(copy)?;
    } else if kind.is_file() {
        fs::copy(entry.path(), copy)?;
        File::open(copy)?.set_modified(entry.metadata()?.modified()?)?;
    } else if kind.is_symlink() {
        let mut target = fs::read_link(entry.path())?;
        if let Ok(inside) = target.strip_prefix(root) {
            target = PathBuf::from(format!("./{}", "../".repeat(entry.depth() - 1))).join(inside);
        }
        std::os::unix::fs::symlink(target, copy)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn a_copy_stands_alone_with_its_times_and_modes() {
        let scratch = tempfile::tempdir().unwrap();
        let (from, to) = (scratch.path().join("from"), scratch.path().join("to"));
        fs::create_dir_all(from.join("lib/deep")).unwrap();
        fs::write(from.join("real"), "mine").unwrap();
        File::open(from.join("real"))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        std::os::unix::fs::symlink(from.join("real"), from.join("lib/deep/link")).unwrap();
        fs::set_permissions(from.join("lib"), PermissionsExt::from_mode(0o555)).unwrap();

        copy_folder(&from, &to).unwrap();
        crate::folders::remove(&from).unwrap();
        assert_eq!(
            fs::read_to_string(to.join("lib/deep/link")).unwrap(),
            "mine"
        );
        assert_eq!(
            to.join("real").metadata().unwrap().modified().unwrap(),
            std::time::UNIX_EPOCH
        );
        assert_eq!(
            to.join("lib").metadata().unwrap().permissions().mode() & 0o777,
            0o555
        );
        crate::folders::remove(&to).unwrap();
    }
}
