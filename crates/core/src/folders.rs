//! Locates bench's cache and data folders, and provides helpers for files and environment
//! variables. Several bench processes may share those folders, so files are replaced atomically.

use anyhow::{Context, Result};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Returns the folder for git mirrors, builds and bundles. It is safe to delete.
pub fn cache() -> PathBuf {
    xdg_folder("XDG_CACHE_HOME", ".cache")
}

/// Returns the folder for saved records and the state of rented machines.
pub fn data() -> PathBuf {
    xdg_folder("XDG_DATA_HOME", ".local/share")
}

fn xdg_folder(variable: &str, in_home: &str) -> PathBuf {
    env_path(variable)
        .unwrap_or_else(|| home().join(in_home))
        .join("bench")
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(std::env::temp_dir)
}

/// Makes a folder in the system's temporary folder that the machine's other users cannot read.
pub fn private_scratch(prefix: &str) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
}

/// Returns an environment variable's value, treating an empty one as unset.
pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn env_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub fn find_in_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .map(|it| it.join(program))
        .find(|it| it.is_file())
}

/// Replaces a file atomically, so that a failure leaves the old content intact. It creates any
/// missing parent folders.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let target = std::path::absolute(path)?;
        let folder = target.parent().unwrap_or(Path::new("/"));
        std::fs::create_dir_all(folder)?;
        let permissions = std::fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .prefix(".bench-")
            .permissions(permissions)
            .tempfile_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(&target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_empty_file(path: &Path) -> Result<()> {
    std::fs::write(path, "").with_context(|| format!("cannot write {}", path.display()))
}

pub fn is_out_of_space(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let cause = error.downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| [StorageFull, QuotaExceeded, FileTooLarge].contains(&cause.kind()))
}

/// Whether two paths name the same file, however they are spelt or linked. It also works for a file
/// that does not exist yet.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let parent_and_name = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some((identity(path.parent()?)?, path.file_name()?.to_owned()))
    };
    match identity(one) {
        Some(file) => identity(other) == Some(file),
        None => {
            parent_and_name(one).is_some_and(|location| parent_and_name(other) == Some(location))
        }
    }
}

/// Removes a file, if it is there.
pub fn remove_file(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if path.is_file() => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let Ok(metadata) = path.symlink_metadata() else {
        return Ok(());
    };
    let removed = if metadata.is_dir() {
        make_folders_writable(path).and_then(|()| std::fs::remove_dir_all(path))
    } else {
        std::fs::remove_file(path)
    };
    removed.with_context(|| format!("cannot remove {}; delete it by hand", path.display()))
}

/// Makes every folder under `root` writable, so that it can be emptied. Some builds leave read-only
/// folders, such as Go's module cache.
fn make_folders_writable(root: &Path) -> std::io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        if folder.metadata()?.permissions().mode() & 0o700 != 0o700 {
            std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
        }
        for entry in std::fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}
