//! Copies a built side from the store into a bundle. Modes, timestamps and hard links are
//! preserved, and symbolic links into the build folder are made relative, so that the copy stands
//! alone.

use anyhow::{Context, Result};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// Copies the folder `from` to `to`, which must not exist. A symbolic link to a path inside
/// `built_in` is changed to point at the same path inside `to`.
pub fn copy_folder(from: &Path, built_in: &Path, to: &Path) -> Result<()> {
    let mut folders = Vec::new();
    let mut hard_linked: HashMap<u64, PathBuf> = HashMap::new();
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        let original = entry.metadata()?;
        let first_copy = hard_linked.get(&original.ino());
        if first_copy.is_some_and(|first| fs::hard_link(first, &copy).is_ok()) {
            continue;
        }
        copy_one(&entry, built_in, &copy)
            .with_context(|| format!("cannot write {}", copy.display()))?;
        if original.is_file() && original.nlink() > 1 {
            hard_linked.insert(original.ino(), copy);
        } else if original.is_dir() {
            folders.push((copy, original));
        }
    }
    // Folders get their times and modes last, since one may be read-only.
    for (folder, original) in folders.into_iter().rev() {
        File::open(&folder)?.set_modified(original.modified()?)?;
        fs::set_permissions(folder, original.permissions())?;
    }
    Ok(())
}

/// Recreates the folder `from` at `to` with hard links, or with copies where linking fails. Unlike
/// with a symbolic link, the files' resolved paths are then inside `to`.
pub fn link_files(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let link = to.join(entry.path().strip_prefix(from)?);
        if fs::hard_link(entry.path(), &link).is_err() {
            copy_one(&entry, from, &link)
                .with_context(|| format!("cannot write {}", link.display()))?;
        }
    }
    Ok(())
}

/// Copies one file or symbolic link, or creates one folder. Sockets and pipes are skipped, since
/// nothing would be at their other end. A link to a path inside `built_in` is made relative.
fn copy_one(entry: &DirEntry, built_in: &Path, copy: &Path) -> io::Result<()> {
    let file_type = entry.file_type();
    if file_type.is_dir() {
        fs::create_dir(copy)?;
    } else if file_type.is_file() {
        fs::copy(entry.path(), copy)?;
        File::open(copy)?.set_modified(entry.metadata()?.modified()?)?;
    } else if file_type.is_symlink() {
        let mut target = fs::read_link(entry.path())?;
        if let Ok(inside) = target.strip_prefix(built_in) {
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

        fs::hard_link(from.join("real"), from.join("same")).unwrap();

        copy_folder(&from, &from, &to).unwrap();
        assert_eq!(to.join("same").metadata().unwrap().nlink(), 2);
        bench_core::folders::remove(&from).unwrap();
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
        bench_core::folders::remove(&to).unwrap();
    }
}
