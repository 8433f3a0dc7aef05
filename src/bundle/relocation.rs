//! Rewrites the paths that a build embedded, such as an RPATH or a venv's `#!` line, on a machine
//! where its [`Site`] cannot be had. It is the last resort, since an optimiser may split a path.
//!
//! The new path is padded with slashes to the old one's length, so no offset in a file moves.

use super::layout::{EMBEDDED, side_folder};
use super::site::{SIDE, Site, is_received};
use crate::model::SideId;
use crate::{folders, text};
use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// This and the next are lists, split by NUL.
const FILES: &str = "files";
/// One path, or several after a change that was cut short. All have one length.
const PATHS: &str = "paths";
const CHUNK: u64 = 1 << 20;

/// An optimiser keeps at least this many bytes of a path together.
const PIECE: usize = 8;

pub fn any_piece_of(name: &[u8]) -> Result<Regex> {
    let pieces = name.windows(PIECE).map(String::from_utf8_lossy);
    let pieces: Vec<String> = pieces.map(|piece| regex::escape(&piece)).collect();
    Ok(Regex::new(&pieces.join("|"))?)
}

/// As the survey found them.
pub fn embedding_files(side: &Path) -> Result<Vec<PathBuf>> {
    let files = read_list(side, FILES)?;
    Ok(files
        .iter()
        .map(|it| side.join(OsStr::from_bytes(it)))
        .collect())
}

/// Notes where the side in `site` was just built, and which of its files hold that path.
pub fn survey(site: &Path) -> Result<()> {
    let side = site.join(SIDE);
    let path = side.as_os_str().as_bytes();
    let name = site.file_name().unwrap_or_default().as_bytes();
    let any_piece = any_piece_of(name)?;
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&side).sort_by_file_name() {
        let entry = entry?;
        let mut holds_it = false;
        if entry.file_type().is_file() {
            in_chunks(entry.path(), PIECE, |_, chunk| {
                holds_it = holds_it || any_piece.is_match(chunk)
            })
            .with_context(|| format!("cannot read {}", entry.path().display()))?;
        } else if let Ok(target) = entry.path().read_link() {
            holds_it = target.starts_with(site) && !target.starts_with(&side);
        }
        if holds_it {
            let inside = entry.path().strip_prefix(&side)?;
            files.push(inside.as_os_str().as_bytes().to_vec());
        }
    }
    let is_embedded = !files.is_empty();
    if is_embedded {
        write_list(&side, FILES, &files)?;
        write_list(&side, PATHS, &[path.to_vec()])?;
    }
    Site {
        folder: site.to_owned(),
        is_embedded,
    }
    .note_in(&side)
}

/// While it is held, every side's embedded paths lead to that side.
pub struct Settled {
    root: PathBuf,
    sides: Vec<SideId>,
    alias: Option<tempfile::TempDir>,
}

/// A bundle's path may be too long to embed, or hold a space that a script did not quote. Then the
/// sides are reached through a short link.
pub fn settle(root: &Path, sides: impl Iterator<Item = SideId>) -> Result<Settled> {
    let mut settled = Settled {
        root: root.to_owned(),
        sides: Vec::new(),
        alias: None,
    };
    let mut all_fit = text::is_plain_path(root);
    for side in sides {
        let folder = root.join(side_folder(side));
        if let Some(site) = Site::of(&folder)
            .filter(|site| site.is_embedded && !is_received(root) && site.restore())
        {
            let as_built = site.folder.join(SIDE);
            replace_paths(&folder, as_built.as_os_str().as_bytes().to_vec())?;
        } else if let Some(old) = read_list(&folder, PATHS)?.first() {
            all_fit &= padded(root, side, old.len()).is_some();
            settled.sides.push(side);
        }
    }
    let advice = "move the bundle to a short path of plain letters";
    let mut base = root.to_owned();
    if !all_fit && !settled.sides.is_empty() {
        let alias = tempfile::Builder::new()
            .prefix("bench-")
            .tempdir_in("/tmp")
            .context(advice)?;
        base = alias.path().join("r");
        std::os::unix::fs::symlink(root, &base).context(advice)?;
        settled.alias = Some(alias);
    }
    for &side in &settled.sides {
        ensure!(
            point_through(root, &base, side)?,
            "{side}'s build embeds its path; {advice}"
        );
    }
    Ok(settled)
}

impl Drop for Settled {
    /// For whoever runs the bundle's programs by hand. Our next run needs none of this.
    fn drop(&mut self) {
        if self.alias.is_some() {
            for &side in &self.sides {
                let _ = point_through(&self.root, &self.root, side);
            }
        }
    }
}

/// `base` is `root`, or a link to it. Returns false if it is longer than there is room for.
fn point_through(root: &Path, base: &Path, side: SideId) -> Result<bool> {
    let folder = root.join(side_folder(side));
    let room = read_list(&folder, PATHS)?.first().map_or(0, Vec::len);
    let Some(new) = padded(base, side, room) else {
        return Ok(false);
    };
    replace_paths(&folder, new)?;
    Ok(true)
}

fn replace_paths(folder: &Path, new: Vec<u8>) -> Result<()> {
    let mut paths = read_list(folder, PATHS)?;
    paths.retain(|path| *path != new);
    if paths.is_empty() {
        return Ok(());
    }
    let old = paths.clone();
    paths.push(new.clone());
    write_list(folder, PATHS, &paths)?;
    for file in read_list(folder, FILES)? {
        let file = folder.join(OsStr::from_bytes(&file));
        rewrite(&file, &old, &new).with_context(|| {
            format!(
                "cannot mend the path in {}; a bundle must be writable",
                file.display()
            )
        })?;
    }
    write_list(folder, PATHS, &[new])
}

/// `/data/bundle////a`
fn padded(base: &Path, side: SideId, length: usize) -> Option<Vec<u8>> {
    let (base, name) = (base.as_os_str().as_bytes(), side_folder(side));
    let slashes = length
        .checked_sub(base.len() + name.len())
        .filter(|slashes| *slashes > 0)?;
    Some([base, &b"/".repeat(slashes), name.as_bytes()].concat())
}

/// Keeps the file's time and mode, which Python and make go by.
fn rewrite(path: &Path, old: &[Vec<u8>], new: &[u8]) -> io::Result<()> {
    // The program may have removed or replaced it since.
    let Some(metadata) = path
        .symlink_metadata()
        .ok()
        .filter(|metadata| metadata.is_file())
    else {
        return Ok(());
    };
    // In an image it may be root's, and open to all.
    let is_ours = std::fs::set_permissions(
        path,
        PermissionsExt::from_mode(metadata.permissions().mode() | 0o600),
    )
    .is_ok();
    let file = File::options().write(true).open(path)?;
    for old in old {
        for offset in offsets(path, old)? {
            file.write_all_at(new, offset)?;
        }
    }
    #[cfg(target_os = "macos")]
    sign_again(path)?;
    if !is_ours {
        return Ok(());
    }
    file.set_modified(metadata.modified()?)?;
    std::fs::set_permissions(path, metadata.permissions())
}

/// macOS kills a program whose bytes do not fit the signature that its linker gave it.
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
    in_chunks(path, needle.len(), |start, chunk| {
        found.extend(memchr::memmem::find_iter(chunk, needle).map(|at| start + at as u64));
    })?;
    Ok(found)
}

/// Gives `visit` each chunk with its offset. Any `length` bytes in a row lie whole in exactly one.
fn in_chunks(path: &Path, length: usize, mut visit: impl FnMut(u64, &[u8])) -> io::Result<()> {
    let mut file = File::open(path)?;
    let mut buffer = Vec::new();
    let mut start = 0;
    while file.by_ref().take(CHUNK).read_to_end(&mut buffer)? > 0 {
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
        let places = [0, CHUNK - 3, 2 * CHUNK - 7, 2 * CHUNK];
        for place in places {
            file.as_file().write_all_at(b"/a/path", place).unwrap();
        }
        assert_eq!(offsets(file.path(), b"/a/path").unwrap(), places);
    }

    #[test]
    fn a_change_that_was_cut_short_is_finished_by_the_next() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let side = root.join("a");
        let [built, halfway] =
            ["/built", "/halfway"].map(|base| padded(base.as_ref(), SideId::A, 200).unwrap());
        write_list(
            &side,
            FILES,
            &[b"one".to_vec(), b"two".to_vec(), b"gone".to_vec()],
        )
        .unwrap();
        write_list(&side, PATHS, &[built.clone(), halfway.clone()]).unwrap();
        std::fs::write(side.join("one"), halfway).unwrap();
        std::fs::write(side.join("two"), built).unwrap();

        assert!(point_through(&root, &root, SideId::A).unwrap());
        for file in ["one", "two"] {
            let path = std::fs::read_to_string(side.join(file)).unwrap();
            assert_eq!((path.len(), Path::new(&path)), (200, side.as_path()));
        }
    }
}
