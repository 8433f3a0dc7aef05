//! Finds what the user's checkout has, or lacks, that a clean copy of a commit would not: scripts and
//! data outside git, and submodules that were never initialised.

use super::draft::list_line;
use bench_core::regex;
use bench_runner::isolation::likeness;
use bench_runner::watch::{AccessKind, Footprint};
use git2::{Repository, Status};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

/// Beyond this many input files, their folders are listed instead.
const MAX_LISTED_INPUTS: usize = 12;

/// Whether `folder` is in a git checkout that has a commit.
pub fn has_a_commit(folder: &Path) -> bool {
    Repository::discover(folder).is_ok_and(|it| !it.is_bare() && it.head().is_ok())
}

/// Returns the recipe's lines that make a clean copy like the checkout, and its `inputs`, for a `command`
/// that `began` in `folder`. The paths in `benchmark` are brought in already.
pub fn recipe_lines(
    command: &[String],
    folder: &Path,
    began: SystemTime,
    benchmark: &[String],
) -> (Vec<String>, Vec<String>) {
    let Ok(repository) = Repository::discover(folder) else {
        return Default::default();
    };
    let (mut scripts, mut data) = (Vec::new(), Vec::new());
    for word in command.iter().flat_map(|it| it.split([' ', '='])) {
        let Some((path, status)) = outside_git(&repository, &folder.join(word), began) else {
            continue;
        };
        // Anything else may have been built from the project, which each side must do for itself.
        let is_a_script = regex!(r"\.(?:py|sh|bash|jl|js|mjs|rb|pl|lua|R)$").is_match(&path);
        let is_data = regex!(r"\.(?:txt|csv|tsv|jsonl?|dat|npy|npz|safetensors|gguf|parquet)$");
        if benchmark.contains(&path) || scripts.contains(&path) || data.contains(&path) {
            continue;
        }
        if is_a_script && status.is_wt_new() {
            scripts.push(path);
        } else if is_data.is_match(&path) {
            data.push(path);
        }
    }
    let submodules = repository.submodules().unwrap_or_default().into_iter();
    let unused = submodules.filter(|it| it.open().is_err());
    let unused = Vec::from_iter(unused.map(|it| it.path().display().to_string()));
    let lines = [
        list_line(
            "uncommitted",
            &scripts,
            "every side gets your copy, until A has one of its own",
        ),
        list_line(
            "skip_submodules",
            &unused,
            "this checkout has not initialised them",
        ),
    ];
    (lines.into_iter().flatten().collect(), data)
}

/// Returns the data outside git that a command has read, by its `footprint`, and that `built_tree` lacks.
pub fn missing_inputs(
    footprint: &Footprint,
    folder: &Path,
    built_tree: &Path,
    began: SystemTime,
) -> Vec<String> {
    let Ok(repository) = Repository::discover(folder) else {
        return Vec::new();
    };
    let of_a_tool = regex!(r"(?:^|/)(?:\.[^/]+|site-packages|target|node_modules|[^/]*-info)/");
    let read = (footprint.accesses.iter()).filter(|it| it.kind == AccessKind::Read);
    let paths = read.filter_map(|it| {
        let (path, _) = outside_git(&repository, &it.path, began)?;
        let is_code = likeness::is_code(&it.path) || likeness::is_compiled(&it.path);
        (!is_code && !of_a_tool.is_match(&path) && !built_tree.join(&path).exists()).then_some(path)
    });
    let paths = BTreeSet::from_iter(paths);
    let are_many = paths.len() > MAX_LISTED_INPUTS;
    let or_its_folder = |path: String| match path.rsplit_once('/') {
        Some((folder, _)) if are_many && !built_tree.join(folder).exists() => folder.to_owned(),
        _ => path,
    };
    Vec::from_iter(BTreeSet::from_iter(paths.into_iter().map(or_its_folder)))
}

/// Returns the path in the checkout and the status of a file that git does not track, unless it was
/// written since the command `began`.
fn outside_git(
    repository: &Repository,
    file: &Path,
    began: SystemTime,
) -> Option<(String, Status)> {
    let file = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
    let found = file.metadata().ok().filter(|it| it.is_file())?;
    let path = file.strip_prefix(repository.workdir()?).ok()?;
    let status = repository.status_file(path).ok()?;
    let is_untracked = status.is_wt_new() || status.is_ignored();
    (is_untracked && found.modified().ok()? < began).then_some((path.to_str()?.to_owned(), status))
}
