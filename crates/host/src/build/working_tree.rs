//! Lets the working tree, named `.`, be one side of a comparison. It is snapshotted as a commit, so
//! that the rest of the build treats it like any other revision.

use super::recipe_choice::ChosenRecipe;
use super::request::BuildRequest;
use crate::source::{GitSource, WORKING_TREE, WorkingTreeChanges};
use anyhow::Result;
use bench_core::model::{BundleManifest, Finding, PerSide, Side};
use bench_core::{refuse, words};
use bench_read::recipe::FILE_NAME;
use bench_runner::bundle::BUNDLE_MARKER;
use bench_runner::isolation::likeness;
use git2::Oid;
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Returns the working tree's `bench.toml`, if the working tree is the baseline and has one.
pub fn baseline_recipe(baseline: &Side, source: &GitSource) -> Result<Option<ChosenRecipe>> {
    let is_baseline = baseline.revision == WORKING_TREE;
    let file = source
        .checkout()
        .map(|root| root.join(FILE_NAME))
        .filter(|file| is_baseline && file.is_file());
    file.map(|file| ChosenRecipe::from_file(&file)).transpose()
}

fn is_under_any<S: AsRef<str>>(file: &Path, paths: impl IntoIterator<Item = S>) -> bool {
    let normalise = |path: S| {
        PathBuf::from_iter(
            Path::new(path.as_ref())
                .components()
                .filter(|part| *part != Component::CurDir),
        )
    };
    paths
        .into_iter()
        .any(|path| file.starts_with(normalise(path)))
}

/// Snapshots the working tree, and replaces HEAD with the snapshot in `commits` for each side that
/// is `.`. The untracked files and any notes are recorded in `manifest`.
pub fn snapshot_sides(
    request: &BuildRequest,
    chosen: &ChosenRecipe,
    source: &mut GitSource,
    commits: &mut PerSide<Oid>,
    manifest: &mut BundleManifest,
) -> Result<WorkingTreeMtimeOverrides> {
    let working_tree_sides = Vec::from_iter(
        manifest
            .sides
            .keys()
            .filter(|side| manifest.sides[*side].revision == WORKING_TREE),
    );
    let (Some(first), Some(root)) = (
        working_tree_sides.first(),
        source.checkout().map(Path::to_owned),
    ) else {
        return Ok(WorkingTreeMtimeOverrides::default());
    };
    let build = &chosen.workload.recipe.build;
    let given_overlays = request
        .overlays
        .iter()
        .map(|overlay| overlay.rsplit('=').next().unwrap_or_default());
    // Inputs, overlays and the recipe reach every side separately, so they are not part of the
    // change being measured.
    let shared_paths = Vec::from_iter(
        build
            .shared_input_paths
            .iter()
            .chain(&build.overlay)
            .chain(&build.uncommitted_paths)
            .chain(&build.benchmark_paths)
            .map(String::as_str)
            .chain(given_overlays)
            .chain([FILE_NAME]),
    );
    let is_in_a_bundle = |file: &Path| {
        file.ancestors()
            .any(|folder| root.join(folder).join(BUNDLE_MARKER).exists())
    };
    let is_left_out = |file: &Path| {
        is_under_any(file, &shared_paths)
            || is_in_a_bundle(file)
            || (request.skips_untracked_binaries && likeness::is_native_code(&root.join(file)))
    };
    let (commit, changes) = source.snapshot(&is_left_out)?;
    if source.is_a_plain_folder()
        || (commit == commits[*first] && manifest.sides[*first].label.is_some())
    {
        // The code is not what the sides differ in.
    } else if commit == commits[*first] {
        if request.has_default_revisions {
            refuse!(
                "nothing has changed since HEAD; edit a file, or name two revisions, the baseline first"
            );
        }
        manifest.notes.push(Finding::NothingChanged);
    } else if let Err(error) = source.save_attempt(commit) {
        tracing::warn!("the working tree's changes are not kept as a patch: {error:#}");
    }
    let is_ignored = |file: &&PathBuf| {
        let is_given = is_under_any(
            file,
            request
                .overlays
                .iter()
                .filter_map(|it| it.split('=').next()),
        );
        chosen.folder.is_none() && is_under_any(file, &build.overlay) && !is_given
    };
    if let Some(file) = changes.edited.iter().find(is_ignored) {
        let note = Finding::OverlayEditIgnored {
            path: file.display().to_string(),
        };
        // The sides would be identical, and `same` would be taken for a verdict on the edit.
        let changed = source.differing_files(commits[*first], commit)?;
        if request.has_default_revisions && changed.iter().all(|it| is_ignored(&it)) {
            refuse!(
                "nothing else has changed since HEAD, and {}",
                words::finding(&note)
            );
        }
        manifest.notes.push(note);
    }
    for side in &working_tree_sides {
        commits[*side] = commit;
    }
    manifest.untracked = changes
        .untracked
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    manifest.untracked.sort();
    Ok(WorkingTreeMtimeOverrides(changes))
}

/// The modification times to give the working tree's changed files after it is exported.
///
/// An export gives all files the same time, so `make` would treat an object file that the user
/// built before their last edit as up to date. Untracked files are therefore made older than the
/// rest, and edited files newer.
#[derive(Default)]
pub struct WorkingTreeMtimeOverrides(WorkingTreeChanges);

impl WorkingTreeMtimeOverrides {
    /// Returns each changed file with the time to give it. `export_time` must be no earlier than
    /// the time of the unchanged files.
    pub fn times(&self, export_time: SystemTime) -> impl Iterator<Item = (&Path, SystemTime)> {
        let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
        let older = (1..)
            .zip(&self.0.untracked)
            .map(move |(rank, file)| (file.as_path(), long_ago + Duration::from_secs(rank)));
        let newer = (1..)
            .zip(&self.0.edited)
            .map(move |(rank, file)| (file.as_path(), export_time + Duration::from_micros(rank)));
        older.chain(newer)
    }

    pub fn apply_in(&self, tree: &Path) -> Result<()> {
        for (file, time) in self.times(SystemTime::now()) {
            if tree
                .join(file)
                .symlink_metadata()
                .is_ok_and(|it| it.is_file())
            {
                File::open(tree.join(file))?.set_modified(time)?;
            }
        }
        Ok(())
    }
}
