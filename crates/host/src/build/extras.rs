//! Gathers the files that every side gets in addition to its own tree, so that all sides run the
//! same benchmark on the same data. Overlays are copied into each tree. Inputs may be large, so
//! they are stored once and linked.

use super::recipe_choice::ChosenRecipe;
use super::request::BuildRequest;
use crate::source::GitSource;
use anyhow::{Context, Result, ensure};
use bench_core::model::{Check, Finding, PerSide, SideId};
use bench_core::{refuse, text};
use bench_read::recipe::stays_inside_tree;
use bench_runner::bundle::INPUTS;
use git2::Oid;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// git's mode for a symbolic link, whose content is its target.
const SYMLINK_MODE: u32 = 0o120000;

/// The files that every side gets in addition to its own tree: overlays, which are copied in, and
/// inputs, which are linked.
#[derive(Debug, Default)]
pub struct ExtraFiles {
    overlays: Vec<OverlayFile>,
    /// For each candidate's commit, the files that it added to an overlay folder. They are removed,
    /// because that folder must match the baseline's.
    files_to_remove: HashMap<Oid, BTreeSet<PathBuf>>,
    /// The paths of the overlay files that were read from disk, and not from a commit.
    overlay_source_paths: Vec<PathBuf>,
    /// The recipe's `benchmark` paths at which every side gets the baseline's files.
    benchmark_paths: Vec<PathBuf>,
    /// Each input's path in the tree, and the path of the user's file that it comes from.
    input_links_and_sources: Vec<(PathBuf, PathBuf)>,
}

/// A file that is written into every side's tree, replacing the side's own version.
#[derive(Debug)]
struct OverlayFile {
    /// The file's path, relative to the root of the tree.
    path: PathBuf,
    content: Vec<u8>,
    mode: u32,
}

impl ExtraFiles {
    /// Collects the overlays and inputs that the recipe and the request name. It refuses a recipe's
    /// overlay that only a candidate has, and an input that would hide a change.
    pub(super) fn gather(
        chosen: &ChosenRecipe,
        request: &BuildRequest,
        source: &GitSource,
        commits: &PerSide<Oid>,
    ) -> Result<ExtraFiles> {
        let build = &chosen.workload.recipe.build;
        let search_folders = [
            chosen.folder.as_deref(),
            source.checkout(),
            Some(&request.working_folder),
        ];
        let find_on_disk = |path: &str| {
            search_folders
                .iter()
                .flatten()
                .map(|folder| folder.join(path))
                .find(|path| path.exists())
        };
        let mut extras = ExtraFiles::default();
        let mut accepted = request
            .accept
            .iter()
            .chain(&chosen.workload.recipe.checks.accept);
        let keeps_own_benchmarks = accepted.any(|it| *it == Check::Benchmark);
        let mut overlays = Vec::from_iter(&build.overlay);
        for path in &build.uncommitted_paths {
            if source.files_under(commits[SideId::A], path)?.is_empty() {
                overlays.push(path);
            }
        }
        for path in overlays.iter().copied().chain(&build.benchmark_paths) {
            let is_benchmark = !overlays.contains(&path);
            // A recipe from the baseline's commit takes its overlays from that commit too, because
            // the working copy may be a candidate. The benchmark comes from there for any recipe.
            let mut baseline_files = source.files_under(commits[SideId::A], path)?;
            baseline_files
                .retain(|file| (is_benchmark || chosen.folder.is_none()) && !file.is_submodule());
            if is_benchmark && !baseline_files.is_empty() {
                if keeps_own_benchmarks {
                    continue;
                }
                let is_given = |it: &String| it.split('=').next() == Some(path);
                if !request.overlays.iter().any(is_given) {
                    extras
                        .benchmark_paths
                        .push(path.trim_start_matches("./").into());
                }
            }
            if baseline_files.is_empty() {
                let Some(found) = find_on_disk(path) else {
                    let what = if is_benchmark { "benchmark" } else { "overlay" };
                    refuse!("the {what} `{path}` is neither beside the recipe nor in the checkout")
                };
                if chosen.folder.is_none() {
                    refuse_overlay_from_candidate(path, source, commits)?;
                }
                extras.add_overlay(path, &found)?;
            } else {
                let baseline_paths: HashSet<&PathBuf> =
                    baseline_files.iter().map(|file| &file.path).collect();
                for commit in &commits[SideId::B..] {
                    let files = source.files_under(*commit, path)?.into_iter();
                    let added = files.filter(|file| {
                        !file.is_submodule() && !baseline_paths.contains(&file.path)
                    });
                    extras
                        .files_to_remove
                        .entry(*commit)
                        .or_default()
                        .extend(added.map(|file| file.path));
                }
            }
            for (file, content) in baseline_files
                .iter()
                .zip(source.read_files(commits[SideId::A], &baseline_files)?)
            {
                let mode = match file.mode {
                    SYMLINK_MODE => SYMLINK_MODE,
                    // Another mode would make a clean side describe itself as dirty.
                    mode if is_benchmark => mode & 0o755,
                    _ => 0o755,
                };
                extras.overlays.push(OverlayFile {
                    path: file.path.clone(),
                    content,
                    mode,
                });
            }
        }
        for overlay in &request.overlays {
            let (path, file) = overlay.split_once('=').unwrap_or((overlay, overlay));
            match find_on_disk(file).filter(|_| stays_inside_tree(path)) {
                Some(file) => extras.add_overlay(path, &file)?,
                None => refuse!(
                    "--overlay `{overlay}` must be PATH or PATH=FILE: a path inside the tree, and a file that exists"
                ),
            }
        }
        for path in &build.shared_input_paths {
            let Some(found) = find_on_disk(path) else {
                refuse!("the input `{path}` is neither beside the recipe nor in the checkout")
            };
            let files = files_on_disk_under(path, &found)?;
            refuse_input_hiding_a_change(path, &files, source, commits)?;
            extras.input_links_and_sources.extend(files);
        }
        Ok(extras)
    }

    /// Returns a note for each candidate whose changes to the benchmark take no part.
    pub(super) fn ignored_benchmark_edits(
        &self,
        source: &GitSource,
        commits: &PerSide<Oid>,
    ) -> Result<Vec<Finding>> {
        let mut notes = Vec::new();
        for (side, commit) in commits
            .iter_enumerated()
            .filter(|_| !self.benchmark_paths.is_empty())
        {
            let changed = source
                .differing_files(commits[SideId::A], *commit)?
                .into_iter();
            let ignored =
                changed.filter(|file| self.benchmark_paths.iter().any(|it| file.starts_with(it)));
            let files = Vec::from_iter(ignored.map(|file| file.display().to_string()));
            notes.extend((!files.is_empty()).then(|| Finding::benchmark_edit_ignored(side, files)));
        }
        Ok(notes)
    }

    fn add_overlay(&mut self, path: &str, found: &Path) -> Result<()> {
        for (path, file) in files_on_disk_under(path, found)? {
            let content =
                std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            self.overlays.push(OverlayFile {
                path,
                content,
                mode: file.metadata()?.mode() & 0o755,
            });
            self.overlay_source_paths.push(file);
        }
        Ok(())
    }

    fn files_to_remove(&self, commit: Oid) -> impl Iterator<Item = &PathBuf> {
        self.files_to_remove.get(&commit).into_iter().flatten()
    }

    /// Returns a digest that changes when any overlay or input does, or the set of files removed
    /// from `commit`.
    pub fn fingerprint(&self, commit: Oid) -> String {
        let mut listing = self.inputs_fingerprint();
        listing.extend(
            self.files_to_remove(commit)
                .map(|path| format!("-{path:?}")),
        );
        for OverlayFile {
            path,
            content,
            mode,
        } in &self.overlays
        {
            listing += &format!("{path:?} {mode} {}", text::digest(content));
        }
        text::digest(listing)
    }

    /// Returns a digest of the inputs' paths, sizes, timestamps and inodes. Their content is not
    /// read, since inputs may be very large.
    pub fn inputs_fingerprint(&self) -> String {
        let mut listing = INPUTS.to_owned();
        for (path, file) in &self.input_links_and_sources {
            let metadata = file
                .metadata()
                .ok()
                .map(|it| (it.len(), it.mtime(), it.mtime_nsec(), it.ino()));
            listing += &format!("{path:?} {metadata:?}");
        }
        text::digest(listing)
    }

    pub fn has_inputs(&self) -> bool {
        !self.input_links_and_sources.is_empty()
    }

    /// Returns the paths of all overlays and inputs, relative to the root of the tree.
    pub fn paths(&self) -> HashSet<&Path> {
        let overlays = self.overlays.iter().map(|overlay| &overlay.path);
        overlays
            .chain(self.input_links_and_sources.iter().map(|(path, _)| path))
            .map(PathBuf::as_path)
            .collect()
    }

    /// Returns the paths of the user's files that the inputs and overlays come from.
    pub fn files_read(&self) -> Vec<PathBuf> {
        let inputs = self.input_links_and_sources.iter().map(|(_, file)| file);
        inputs.chain(&self.overlay_source_paths).cloned().collect()
    }

    /// Copies the input files into the inputs folder under `root`.
    pub fn store_inputs(&self, root: &Path) -> Result<()> {
        for (path, file) in &self.input_links_and_sources {
            let copy = prepare_destination(root, &Path::new(INPUTS).join(path))?;
            std::fs::copy(file, copy)
                .with_context(|| format!("cannot copy the input {}", file.display()))?;
        }
        Ok(())
    }

    /// Writes the overlays and the links to the inputs into `tree`, the export of `commit`. Files
    /// that the commit added to an overlay folder are removed.
    pub fn apply_to_tree(&self, commit: Oid, tree: &Path) -> Result<()> {
        for path in self
            .files_to_remove(commit)
            .filter(|path| tree.join(path).symlink_metadata().is_ok())
        {
            // Preparing the path removes the file, and nothing is written in its place.
            prepare_destination(tree, path)?;
        }
        for OverlayFile {
            path,
            content,
            mode,
        } in &self.overlays
        {
            let destination = prepare_destination(tree, path)?;
            if *mode == SYMLINK_MODE {
                std::os::unix::fs::symlink(OsStr::from_bytes(content), destination)?;
                continue;
            }
            std::fs::write(&destination, content)?;
            std::fs::set_permissions(destination, PermissionsExt::from_mode(*mode))?;
        }
        for (path, _) in &self.input_links_and_sources {
            let to_root = "../".repeat(path.components().count() + 1);
            std::os::unix::fs::symlink(
                Path::new(&to_root).join(INPUTS).join(path),
                prepare_destination(tree, path)?,
            )?;
        }
        Ok(())
    }
}

/// Refuses the overlay `path` if a candidate has it. This is for an overlay that the baseline's
/// recipe names but the baseline lacks, since a change must not supply its own benchmark.
fn refuse_overlay_from_candidate(
    path: &str,
    source: &GitSource,
    commits: &PerSide<Oid>,
) -> Result<()> {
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

/// Refuses an input that would replace a tracked file in which the sides differ. Every side gets
/// the same input `files`, so the difference would go unmeasured.
fn refuse_input_hiding_a_change(
    input: &str,
    files: &[(PathBuf, PathBuf)],
    source: &GitSource,
    commits: &PerSide<Oid>,
) -> Result<()> {
    let replaced: HashSet<&PathBuf> = files.iter().map(|(path, _)| path).collect();
    let mut tracked = Vec::new();
    for commit in commits {
        tracked.extend(source.files_under(*commit, input)?);
    }
    let mut sides_with_version: HashMap<(&PathBuf, Oid), usize> = HashMap::new();
    for file in &tracked {
        *sides_with_version.entry((&file.path, file.id)).or_default() += 1;
    }
    for file in tracked.iter().filter(|file| replaced.contains(&file.path)) {
        if sides_with_version[&(&file.path, file.id)] < commits.len() {
            refuse!(
                "the input `{input}` would hide {}, in which the sides differ; list only files \
                 outside git under `inputs`, or use `overlay` to give every side A's",
                file.path.display()
            );
        }
    }
    Ok(())
}

/// Lists the files at or below `on_disk`. Each is returned as its path in the tree, where `on_disk`
/// becomes `path`, and its path on disk.
fn files_on_disk_under(path: &str, on_disk: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(on_disk)
        .follow_links(true)
        .sort_by_file_name()
    {
        let entry = entry?;
        let path_in_tree =
            Path::new(path.trim_start_matches("./")).join(entry.path().strip_prefix(on_disk)?);
        if entry.file_type().is_file() {
            files.push((path_in_tree.components().collect(), entry.into_path()));
        }
    }
    Ok(files)
}

/// Creates the parent folders of `path` in `tree`, removes any file there, and returns the full
/// path. It fails if a parent is a symbolic link, which the revision could use to redirect the
/// write.
fn prepare_destination(tree: &Path, path: &Path) -> Result<PathBuf> {
    let destination = tree.join(path);
    let linked_parent = path
        .ancestors()
        .skip(1)
        .find(|folder| !folder.as_os_str().is_empty() && tree.join(folder).is_symlink());
    ensure!(
        linked_parent.is_none(),
        "cannot place {}: a folder on the way is a symbolic link",
        path.display()
    );
    std::fs::create_dir_all(destination.parent().unwrap_or(tree))?;
    let _ = std::fs::remove_file(&destination);
    Ok(destination)
}
