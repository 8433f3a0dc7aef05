//! Rewrites the paths that a build embedded in its files, such as an RPATH or a venv's `#!` line.
//! This is needed where the folder that a side was built in (its `BuildSite`) cannot be made into a
//! link to the side. It is the last resort, since an optimiser may split a path into pieces.
//!
//! The new path is padded with slashes to the old one's length, so no offset in a file moves.

use super::build_site::{BuildSite, SIDE_FOLDER, is_received};
use super::layout::{EMBEDDED, side_folder};
use anyhow::{Context, Result, ensure};
use bench_core::model::SideId;
use bench_core::{folders, text};
use regex::bytes::Regex;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The name of the file that lists, separated by NUL, the side's files that embed its build path.
const FILE_LIST: &str = "files";
/// The name of the file that lists, separated by NUL, the paths now embedded in the side's files.
/// There is one, or several of equal length after an interrupted rewrite.
const PATH_LIST: &str = "paths";
const CHUNK_BYTES: u64 = 1 << 20;

/// An optimiser that splits a path keeps at least this many of its bytes together.
pub const MIN_FRAGMENT_BYTES: usize = 8;

/// Returns a regex that matches any `MIN_FRAGMENT_BYTES` consecutive bytes of `name`, to find it
/// even where an optimiser has split it.
fn fragment_regex(name: &[u8]) -> Result<Regex> {
    let fragments = name
        .windows(MIN_FRAGMENT_BYTES)
        .map(String::from_utf8_lossy);
    let fragments: Vec<String> = fragments.map(|fragment| regex::escape(&fragment)).collect();
    Ok(Regex::new(&fragments.join("|"))?)
}

/// Returns the side's files that were found, after its build, to embed the path where it was built.
pub fn files_embedding_build_path(side: &Path) -> Result<Vec<PathBuf>> {
    let files = read_list(side, FILE_LIST)?;
    Ok(files
        .iter()
        .map(|it| side.join(OsStr::from_bytes(it)))
        .collect())
}

/// Returns the file, relative to a side's folder, that is rewritten along with the embedded paths.
pub(super) fn path_list_file() -> PathBuf {
    Path::new(EMBEDDED).join(PATH_LIST)
}

/// Records that a side was just built in the folder `site`, and which of its files embed that path.
pub fn record_embedded_paths(site: &Path) -> Result<()> {
    let side = site.join(SIDE_FOLDER);
    let path = side.as_os_str().as_bytes();
    let name = site.file_name().unwrap_or_default().as_bytes();
    let any_fragment = fragment_regex(name)?;
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&side).sort_by_file_name() {
        let entry = entry?;
        let mut embeds_path = false;
        if entry.file_type().is_file() {
            for_each_chunk(entry.path(), MIN_FRAGMENT_BYTES, |_, chunk| {
                embeds_path = embeds_path || any_fragment.is_match(chunk)
            })
            .with_context(|| format!("cannot read {}", entry.path().display()))?;
        } else if let Ok(target) = entry.path().read_link() {
            embeds_path = target.starts_with(site) && !target.starts_with(&side);
        }
        if embeds_path {
            let relative = entry.path().strip_prefix(&side)?;
            files.push(relative.as_os_str().as_bytes().to_vec());
        }
    }
    let path_occurs_in_built_files = !files.is_empty();
    if path_occurs_in_built_files {
        write_list(&side, FILE_LIST, &files)?;
        write_list(&side, PATH_LIST, &[path.to_vec()])?;
    }
    BuildSite {
        folder: site.to_owned(),
        path_occurs_in_built_files,
    }
    .save(&side)
}

/// While this guard exists, the build paths embedded in each side's files lead to that side. It
/// owns the temporary short link to the bundle, if one was needed.
pub struct EmbeddedPathsGuard {
    root: PathBuf,
    sides: Vec<SideId>,
    short_link_folder: Option<tempfile::TempDir>,
}

/// Makes the paths embedded in each side's files valid for a bundle at `root`. If `root` is too
/// long to embed, or has a character such as a space that a script may not quote, the sides are
/// reached through a short temporary link.
pub fn relocate(root: &Path, sides: impl Iterator<Item = SideId>) -> Result<EmbeddedPathsGuard> {
    let mut guard = EmbeddedPathsGuard {
        root: root.to_owned(),
        sides: Vec::new(),
        short_link_folder: None,
    };
    let mut all_fit = text::is_plain_path(root);
    for side in sides {
        let folder = root.join(side_folder(side));
        if let Some(site) = BuildSite::read(&folder).filter(|site| {
            site.path_occurs_in_built_files && !is_received(root) && site.ensure_writable()
        }) {
            let as_built = site.folder.join(SIDE_FOLDER);
            replace_paths(&folder, as_built.as_os_str().as_bytes().to_vec())?;
        } else if let Some(old) = read_list(&folder, PATH_LIST)?.first() {
            all_fit &= padded_path(root, side, old.len()).is_some();
            guard.sides.push(side);
        }
    }
    let advice = "move the bundle to a short path of plain letters";
    let mut base = root.to_owned();
    if !all_fit && !guard.sides.is_empty() {
        let alias = tempfile::Builder::new()
            .prefix("bench-")
            .tempdir_in("/tmp")
            .context(advice)?;
        base = alias.path().join("r");
        std::os::unix::fs::symlink(root, &base).context(advice)?;
        guard.short_link_folder = Some(alias);
    }
    for &side in &guard.sides {
        ensure!(
            rewrite_to_base(root, &base, side)?,
            "{side}'s build embeds its path; {advice}"
        );
    }
    Ok(guard)
}

impl Drop for EmbeddedPathsGuard {
    /// Points the embedded paths away from the temporary link, for anyone who runs the bundle's
    /// programs by hand. Bench's next run does not depend on this.
    fn drop(&mut self) {
        if self.short_link_folder.is_some() {
            for &side in &self.sides {
                let _ = rewrite_to_base(&self.root, &self.root, side);
            }
        }
    }
}

/// Rewrites a side's embedded paths to go through `base`, which is `root` or a link to it. Returns
/// false if `base` is too long to fit.
fn rewrite_to_base(root: &Path, base: &Path, side: SideId) -> Result<bool> {
    let folder = root.join(side_folder(side));
    let length = read_list(&folder, PATH_LIST)?.first().map_or(0, Vec::len);
    let Some(new) = padded_path(base, side, length) else {
        return Ok(false);
    };
    replace_paths(&folder, new)?;
    Ok(true)
}

/// Replaces the embedded path with `new` in all the listed files of the side in `folder`. The new
/// path is recorded first, so that the next call can finish an interrupted rewrite.
fn replace_paths(folder: &Path, new: Vec<u8>) -> Result<()> {
    let mut paths = read_list(folder, PATH_LIST)?;
    paths.retain(|path| *path != new);
    if paths.is_empty() {
        return Ok(());
    }
    let old = paths.clone();
    paths.push(new.clone());
    write_list(folder, PATH_LIST, &paths)?;
    for file in read_list(folder, FILE_LIST)? {
        let file = folder.join(OsStr::from_bytes(&file));
        rewrite_file(&file, &old, &new).with_context(|| {
            format!(
                "cannot mend the path in {}; a bundle must be writable",
                file.display()
            )
        })?;
    }
    write_list(folder, PATH_LIST, &[new])
}

/// Returns the side's path under `base`, padded with slashes to `length` bytes, as in
/// `/data/bundle////a`. It is `None` if the path does not fit.
fn padded_path(base: &Path, side: SideId, length: usize) -> Option<Vec<u8>> {
    let (base, name) = (base.as_os_str().as_bytes(), side_folder(side));
    let slashes = length
        .checked_sub(base.len() + name.len())
        .filter(|slashes| *slashes > 0)?;
    Some([base, &b"/".repeat(slashes), name.as_bytes()].concat())
}

/// Overwrites each of the `old` paths in a file with `new`. The file keeps its mode and its
/// modification time, which Python and make rely on.
fn rewrite_file(path: &Path, old: &[Vec<u8>], new: &[u8]) -> io::Result<()> {
    // The program may have removed or replaced the file since it was built.
    let Some(metadata) = path
        .symlink_metadata()
        .ok()
        .filter(|metadata| metadata.is_file())
    else {
        return Ok(());
    };
    // In an image the file may belong to root but be writable by all, and then its mode cannot be
    // set.
    let can_set_mode = std::fs::set_permissions(
        path,
        PermissionsExt::from_mode(metadata.permissions().mode() | 0o600),
    )
    .is_ok();
    let file = File::options().write(true).open(path)?;
    for old_path in old {
        for offset in offsets(path, old_path)? {
            file.write_all_at(new, offset)?;
        }
    }
    #[cfg(target_os = "macos")]
    sign_again(path)?;
    if !can_set_mode {
        return Ok(());
    }
    file.set_modified(metadata.modified()?)?;
    std::fs::set_permissions(path, metadata.permissions())
}

/// Signs a changed Mach-O file again. macOS kills a program whose bytes do not match the signature
/// that its linker gave it.
#[cfg(target_os = "macos")]
fn sign_again(path: &Path) -> io::Result<()> {
    const MACH_O: [[u8; 4]; 2] = [[0xcf, 0xfa, 0xed, 0xfe], [0xca, 0xfe, 0xba, 0xbe]];
    let mut magic = [0; 4];
    if File::open(path)?.read_exact(&mut magic).is_ok() && MACH_O.contains(&magic) {
        std::process::Command::new("codesign")
            .args(["--force", "--sign", "-"])
            .arg(path)
            .output()?;
    }
    Ok(())
}

fn offsets(path: &Path, needle: &[u8]) -> io::Result<Vec<u64>> {
    let mut found = Vec::new();
    for_each_chunk(path, needle.len(), |start, chunk| {
        found.extend(memchr::memmem::find_iter(chunk, needle).map(|at| start + at as u64));
    })?;
    Ok(found)
}

/// Calls `visit` with each chunk of the file and its offset. The chunks overlap so that any
/// `length` consecutive bytes lie wholly inside exactly one.
fn for_each_chunk(path: &Path, length: usize, mut visit: impl FnMut(u64, &[u8])) -> io::Result<()> {
    let mut file = File::open(path)?;
    let mut buffer = Vec::new();
    let mut start = 0;
    while file.by_ref().take(CHUNK_BYTES).read_to_end(&mut buffer)? > 0 {
        visit(start, &buffer);
        let searched = buffer.len().saturating_sub(length - 1);
        buffer.drain(..searched);
        start += searched as u64;
    }
    Ok(())
}

fn write_list(side: &Path, name: &str, items: &[Vec<u8>]) -> Result<()> {
    folders::replace_file(&side.join(EMBEDDED).join(name), &items.join(&0))
}

fn read_list(side: &Path, name: &str) -> Result<Vec<Vec<u8>>> {
    let folder = side.join(EMBEDDED);
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let damaged = || {
        format!(
            "{} is damaged; make the bundle again with `bench prepare --force`",
            folder.display()
        )
    };
    let bytes = std::fs::read(folder.join(name)).with_context(damaged)?;
    let items: Vec<Vec<u8>> = bytes.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    ensure!(items.iter().all(|item| !item.is_empty()), damaged());
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_across_the_edge_of_a_chunk() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let positions = [0, CHUNK_BYTES - 3, 2 * CHUNK_BYTES - 7, 2 * CHUNK_BYTES];
        for position in positions {
            file.as_file().write_all_at(b"/a/path", position).unwrap();
        }
        assert_eq!(offsets(file.path(), b"/a/path").unwrap(), positions);
    }

    #[test]
    fn an_interrupted_rewrite_is_finished_by_the_next() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let side = root.join("a");
        let [built, halfway] =
            ["/built", "/halfway"].map(|base| padded_path(base.as_ref(), SideId::A, 200).unwrap());
        write_list(
            &side,
            FILE_LIST,
            &[b"one".to_vec(), b"two".to_vec(), b"gone".to_vec()],
        )
        .unwrap();
        write_list(&side, PATH_LIST, &[built.clone(), halfway.clone()]).unwrap();
        std::fs::write(side.join("one"), halfway).unwrap();
        std::fs::write(side.join("two"), built).unwrap();

        assert!(rewrite_to_base(&root, &root, SideId::A).unwrap());
        for file in ["one", "two"] {
            let path = std::fs::read_to_string(side.join(file)).unwrap();
            assert_eq!((path.len(), Path::new(&path)), (200, side.as_path()));
        }
    }
}
