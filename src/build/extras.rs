//! Files that every side gets besides its own tree: overlays, which are copied, and inputs, which are stored once.

use super::recipe_choice::Chosen;
use super::request::BuildRequest;
use crate::bundle::INPUTS;
use crate::model::{PerSide, SideId};
use crate::recipe::stays_inside;
use crate::source::{self, Source};
use crate::{refuse, text};
use anyhow::{Context, Result, ensure};
use git2::Oid;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// git's mode for a symbolic link, whose content is its target.
const LINK: u32 = 0o120000;

#[derive(Debug, Default)]
pub struct Extras {
    overlays: Vec<Overlay>,
    /// Files that each candidate has added to a folder that must be A's.
    intruders: HashMap<Oid, BTreeSet<PathBuf>>,
    /// Those that came from the disk.
    overlay_files: Vec<PathBuf>,
    /// Each path in the tree, with the file that it stands for.
    inputs: Vec<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
struct Overlay {
    /// In the tree.
    path: PathBuf,
    content: Vec<u8>,
    mode: u32,
}

impl Extras {
    pub(super) fn gather(
        chosen: &Chosen,
        request: &BuildRequest,
        source: &Source,
        commits: &PerSide<Oid>,
    ) -> Result<Extras> {
        let build = &chosen.workload.recipe.build;
        let folders = [
            chosen.folder.as_deref(),
            source.checkout(),
            Some(&request.working_folder),
        ];
        let on_disk = |path: &str| {
            folders
                .iter()
                .flatten()
                .map(|folder| folder.join(path))
                .find(|path| path.exists())
        };
        let mut extras = Extras::default();
        for path in &build.overlay {
            // A's recipe gets A's harness, since the working copy may be a candidate.
            let mut of_a = source.files_under(commits[SideId::A], path)?;
            of_a.retain(|file| chosen.folder.is_none() && !file.is_submodule());
            if of_a.is_empty() {
                let Some(found) = on_disk(path) else {
                    refuse!("the overlay `{path}` is neither beside the recipe nor in the checkout")
                };
                if chosen.folder.is_none() {
                    refuse_a_candidates(path, source, commits)?;
                }
                extras.add_overlay(path, &found)?;
            } else {
                let own: HashSet<&PathBuf> = of_a.iter().map(|file| &file.path).collect();
                for commit in &commits[SideId::B..] {
                    let files = source.files_under(*commit, path)?.into_iter();
                    let added =
                        files.filter(|file| !file.is_submodule() && !own.contains(&file.path));
                    extras
                        .intruders
                        .entry(*commit)
                        .or_default()
                        .extend(added.map(|file| file.path));
                }
            }
            for (file, content) in of_a.iter().zip(source.contents(&of_a)?) {
                let mode = if file.mode == LINK { LINK } else { 0o755 };
                extras.overlays.push(Overlay {
                    path: file.path.clone(),
                    content,
                    mode,
                });
            }
        }
        for overlay in &request.overlays {
            let (path, file) = overlay.split_once('=').unwrap_or((overlay, overlay));
            match on_disk(file).filter(|_| stays_inside(path)) {
                Some(file) => extras.add_overlay(path, &file)?,
                None => refuse!(
                    "--overlay `{overlay}` must be PATH or PATH=FILE: a path inside the tree, and a file that exists"
                ),
            }
        }
        for path in &build.inputs {
            let Some(found) = on_disk(path) else {
                refuse!("the input `{path}` is neither beside the recipe nor in the checkout")
            };
            let files = files_under(path, &found)?;
            refuse_to_hide_a_change(path, &files, source, commits)?;
            extras.inputs.extend(files);
        }
        Ok(extras)
    }

    fn add_overlay(&mut self, path: &str, found: &Path) -> Result<()> {
        for (path, file) in files_under(path, found)? {
            let content =
                std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            self.overlays.push(Overlay {
                path,
                content,
                mode: file.metadata()?.mode() & 0o755,
            });
            self.overlay_files.push(file);
        }
        Ok(())
    }

    fn intruders(&self, commit: Oid) -> impl Iterator<Item = &PathBuf> {
        self.intruders.get(&commit).into_iter().flatten()
    }

    /// Changes when any of the files does.
    pub fn fingerprint(&self, commit: Oid) -> String {
        let mut listing = self.inputs_fingerprint();
        listing.extend(self.intruders(commit).map(|path| format!("-{path:?}")));
        for Overlay {
            path,
            content,
            mode,
        } in &self.overlays
        {
            listing += &format!("{path:?} {mode} {}", text::digest(content));
        }
        text::digest(listing)
    }

    /// By size and time, since inputs may be too large to read.
    pub fn inputs_fingerprint(&self) -> String {
        let mut listing = INPUTS.to_owned();
        for (path, file) in &self.inputs {
            let facts = file
                .metadata()
                .ok()
                .map(|it| (it.len(), it.mtime(), it.mtime_nsec(), it.ino()));
            listing += &format!("{path:?} {facts:?}");
        }
        text::digest(listing)
    }

    pub fn has_inputs(&self) -> bool {
        !self.inputs.is_empty()
    }

    /// In the tree.
    pub fn paths(&self) -> HashSet<&Path> {
        let overlays = self.overlays.iter().map(|overlay| &overlay.path);
        overlays
            .chain(self.inputs.iter().map(|(path, _)| path))
            .map(PathBuf::as_path)
            .collect()
    }

    pub fn files_read(&self) -> Vec<PathBuf> {
        let inputs = self.inputs.iter().map(|(_, file)| file);
        inputs.chain(&self.overlay_files).cloned().collect()
    }

    pub fn store_inputs(&self, root: &Path) -> Result<()> {
        for (path, file) in &self.inputs {
            let copy = clear_place(root, &Path::new(INPUTS).join(path))?;
            std::fs::copy(file, copy)
                .with_context(|| format!("cannot copy the input {}", file.display()))?;
        }
        Ok(())
    }

    pub fn lay_over(&self, commit: Oid, tree: &Path) -> Result<()> {
        for path in self
            .intruders(commit)
            .filter(|path| tree.join(path).symlink_metadata().is_ok())
        {
            clear_place(tree, path)?;
        }
        for Overlay {
            path,
            content,
            mode,
        } in &self.overlays
        {
            let place = clear_place(tree, path)?;
            if *mode == LINK {
                std::os::unix::fs::symlink(OsStr::from_bytes(content), place)?;
                continue;
            }
            std::fs::write(&place, content)?;
            std::fs::set_permissions(place, PermissionsExt::from_mode(*mode))?;
        }
        for (path, _) in &self.inputs {
            let to_root = "../".repeat(path.components().count() + 1);
            std::os::unix::fs::symlink(
                Path::new(&to_root).join(INPUTS).join(path),
                clear_place(tree, path)?,
            )?;
        }
        Ok(())
    }
}

/// For an overlay that A's recipe names and A lacks.
fn refuse_a_candidates(path: &str, source: &Source, commits: &PerSide<Oid>) -> Result<()> {
    for commit in &commits[SideId::B..] {
        if source
            .files_under(*commit, path)?
            .iter()
            .any(|file| !file.is_submodule())
        {
            refuse!(
                "the overlay `{path}` comes with a candidate and A lacks it, and a change must not \
                 pick how it is judged; read it, then pass --recipe bench.toml"
            );
        }
    }
    Ok(())
}

/// Every side gets the same `files`, so the sides must not differ in any, unless in an LFS pointer.
fn refuse_to_hide_a_change(
    input: &str,
    files: &[(PathBuf, PathBuf)],
    source: &Source,
    commits: &PerSide<Oid>,
) -> Result<()> {
    let replaced: HashSet<&PathBuf> = files.iter().map(|(path, _)| path).collect();
    let mut tracked = Vec::new();
    for commit in commits {
        tracked.extend(source.files_under(*commit, input)?);
    }
    let mut sides_with: HashMap<(&PathBuf, Oid), usize> = HashMap::new();
    for file in &tracked {
        *sides_with.entry((&file.path, file.id)).or_default() += 1;
    }
    for file in tracked.iter().filter(|file| replaced.contains(&file.path)) {
        let differs = sides_with[&(&file.path, file.id)] < commits.len();
        if differs && !source::is_lfs_pointer(&source.contents(std::slice::from_ref(file))?[0]) {
            refuse!(
                "the input `{input}` would hide {}, in which the sides differ; list only files \
                 outside git under `inputs`, or use `overlay` to give every side A's",
                file.path.display()
            );
        }
    }
    Ok(())
}

fn files_under(path: &str, found: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(found)
        .follow_links(true)
        .sort_by_file_name()
    {
        let entry = entry?;
        let inside =
            Path::new(path.trim_start_matches("./")).join(entry.path().strip_prefix(found)?);
        files.extend(
            entry
                .file_type()
                .is_file()
                .then(|| (inside.components().collect(), entry.into_path())),
        );
    }
    Ok(files)
}

/// Makes room for a file without following a link that the revision may have put in the way.
fn clear_place(tree: &Path, path: &Path) -> Result<PathBuf> {
    let place = tree.join(path);
    let linked = path
        .ancestors()
        .skip(1)
        .find(|folder| !folder.as_os_str().is_empty() && tree.join(folder).is_symlink());
    ensure!(
        linked.is_none(),
        "cannot place {}: a folder on the way is a symbolic link",
        path.display()
    );
    std::fs::create_dir_all(place.parent().unwrap_or(tree))?;
    let _ = std::fs::remove_file(&place);
    Ok(place)
}
