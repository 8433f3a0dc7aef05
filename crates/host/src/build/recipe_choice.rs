//! Chooses the recipe for a comparison: the one given with `--recipe`, the user's uncommitted one,
//! the baseline's, one near the working folder, or a built-in one. A candidate's recipe is never
//! picked automatically, because a change must not decide how it is judged.

use crate::source::{CheckoutFileState, GitSource};
use anyhow::Result;
use bench_core::model::{Finding, PerSide, SideId};
use bench_core::{refuse, text};
use bench_read::readers::Workload;
use bench_read::recipe::{FILE_NAME, MAX_BYTES, builtin};
use git2::Oid;
use std::path::{Path, PathBuf};

/// The recipe (`bench.toml`) that a comparison uses: parsed, as text, and with where it came from.
#[derive(Clone)]
pub struct ChosenRecipe {
    pub workload: Workload,
    pub text: String,
    /// Where the recipe came from, as shown to the user.
    pub origin: String,
    /// The folder of the recipe's file, or `None` if it is built in or came from the baseline's
    /// commit.
    pub folder: Option<PathBuf>,
}

impl ChosenRecipe {
    pub(super) fn new(text: &str, origin: String, folder: Option<PathBuf>) -> Result<ChosenRecipe> {
        Ok(ChosenRecipe {
            workload: Workload::parse(text, &origin)?,
            text: text.to_owned(),
            origin,
            folder,
        })
    }

    /// Reads the recipe at `path`, which must be absolute.
    pub fn from_file(path: &Path) -> Result<ChosenRecipe> {
        let folder = path.parent().map(Path::to_owned);
        ChosenRecipe::new(
            &text::read(path, MAX_BYTES)?,
            path.display().to_string(),
            folder,
        )
    }

    /// Loads the recipe that `--recipe` names: a built-in recipe, a file, or `-` for standard
    /// input.
    pub fn named(name: &str, working_folder: &Path) -> Result<ChosenRecipe> {
        if let Some(text) = builtin::named(name) {
            return ChosenRecipe::new(text, format!("{name} (built in)"), None);
        }
        let path = working_folder.join(name);
        if name != "-" && !path.exists() {
            refuse!(
                "--recipe `{name}` is neither a file nor a built-in recipe ({})",
                builtin::names()
            );
        }
        let text = text::read(if name == "-" { Path::new(name) } else { &path }, MAX_BYTES)?;
        ChosenRecipe::new(&text, name.to_owned(), path.parent().map(Path::to_owned))
    }
}

/// Returns the nearest `bench.toml` in `working_folder` or a folder above it.
pub fn nearest_recipe_file(working_folder: &Path) -> Option<PathBuf> {
    working_folder
        .ancestors()
        .map(|folder| folder.join(FILE_NAME))
        .find(|path| path.is_file())
}

/// Returns the first recipe that is available: `given`, the nearest file if the user has not
/// committed it as it is, the baseline's, the nearest file unless a candidate supplied it, or a
/// built-in one that recognises the project.
pub fn choose(
    given: Option<ChosenRecipe>,
    source: &GitSource,
    commits: &PerSide<Oid>,
    working_folder: &Path,
) -> Result<ChosenRecipe> {
    if let Some(given) = given {
        return Ok(given);
    }
    let nearest = nearest_recipe_file(working_folder);
    if let Some(bytes) = source.read_file(commits[SideId::A], FILE_NAME)? {
        let committed = text::decode(&bytes);
        return match nearest.map(|path| uncommitted_recipe(&path, &committed, source, commits)) {
            Some(Err(error)) => Err(error),
            Some(Ok(Some(uncommitted))) => Ok(uncommitted),
            _ => ChosenRecipe::new(&committed, format!("{FILE_NAME} in A's tree"), None),
        };
    }
    if let Some(path) = &nearest
        && !comes_from_a_candidate(path, source, commits)?
    {
        return ChosenRecipe::from_file(path);
    }
    if let Some(name) = detect_builtin_recipe(source, commits[SideId::A])? {
        return ChosenRecipe::named(name, working_folder);
    }
    match nearest {
        Some(path) => refuse!(
            "{0} comes with a candidate and A lacks it, and a change must not pick how it is \
             judged; read it, then pass --recipe {0}",
            path.display()
        ),
        None => refuse!(
            "there is no {FILE_NAME} in A's tree or here; \
             write one with `bench init -- COMMAND`, or pass --recipe, --call or --command"
        ),
    }
}

/// Returns the path of the file inside the checkout, and how it stands to HEAD.
fn state_in_checkout<'p>(
    path: &'p Path,
    source: &GitSource,
) -> Option<(&'p Path, CheckoutFileState)> {
    let in_tree = path.strip_prefix(source.checkout()?).ok()?;
    Some((in_tree, source.file_state(in_tree)?))
}

/// Returns the recipe at `path` if it is the user's own work in progress, and differs from the
/// baseline's `committed` one. It refuses an edit that builds on a candidate's change.
fn uncommitted_recipe(
    path: &Path,
    committed: &str,
    source: &GitSource,
    commits: &PerSide<Oid>,
) -> Result<Option<ChosenRecipe>> {
    let Some((in_tree, state)) =
        state_in_checkout(path, source).filter(|it| it.1 != CheckoutFileState::Committed)
    else {
        return Ok(None);
    };
    let mut recipe = ChosenRecipe::from_file(path)?;
    if recipe.text.lines().eq(committed.lines()) {
        return Ok(None);
    }
    let version_in = |commit: &Oid| source.read_file(*commit, &in_tree.to_string_lossy());
    let versions = commits.iter().map(version_in).collect::<Result<Vec<_>>>()?;
    let builds_on_a_candidate = match state {
        CheckoutFileState::Edited(at_head) => {
            let at_head = Some(at_head);
            versions[0] != at_head && versions.contains(&at_head)
        }
        _ => comes_from_a_candidate(path, source, commits)?,
    };
    if builds_on_a_candidate {
        refuse!(
            "{0} holds a candidate's changes as well as yours, and a change must not pick how it \
             is judged; read it, then pass --recipe {0}",
            path.display()
        );
    }
    // An edit of A's own recipe still takes its overlays from A, and not from the working copy.
    recipe.folder.take_if(|_| in_tree == Path::new(FILE_NAME));
    Ok(Some(recipe))
}

/// Returns a note for the user if the nearest `bench.toml` differs from the recipe in use, or is in
/// use in place of a committed one. `is_named` says whether `--recipe` chose the recipe.
pub fn note_on_nearest_recipe(
    chosen: &ChosenRecipe,
    is_named: bool,
    source: &GitSource,
    baseline: Oid,
    working_folder: &Path,
) -> Option<Finding> {
    let file = nearest_recipe_file(working_folder)?;
    let path = file.display().to_string();
    if !text::read(&file, MAX_BYTES).is_ok_and(|text| text.lines().eq(chosen.text.lines())) {
        return Some(Finding::RecipeIgnored { path });
    }
    let replaces_a_committed_one = match state_in_checkout(&file, source)?.1 {
        CheckoutFileState::Committed => false,
        CheckoutFileState::Edited(_) => true,
        CheckoutFileState::New => source.read_file(baseline, FILE_NAME).ok()?.is_some(),
    };
    (!is_named && chosen.origin == path && replaces_a_committed_one)
        .then_some(Finding::RecipeEdited { path })
}

/// Whether the recipe file at `path` was added or changed by one of the candidates.
fn comes_from_a_candidate(path: &Path, source: &GitSource, commits: &PerSide<Oid>) -> Result<bool> {
    let content = std::fs::read(path).ok();
    let path_in_checkout = source
        .checkout()
        .and_then(|checkout| path.strip_prefix(checkout).ok());
    let path_in_tree = path_in_checkout.map_or(FILE_NAME.into(), Path::to_string_lossy);
    let in_baseline = source.read_file(commits[SideId::A], &path_in_tree)?;
    for commit in &commits[SideId::B..] {
        let in_candidate = source.read_file(*commit, &path_in_tree)?;
        let candidate_changed_it = in_candidate.is_some() && in_candidate != in_baseline;
        // The user may have edited the file that the candidate added.
        let is_based_on_candidate =
            in_candidate == content || (path_in_checkout.is_some() && in_baseline.is_none());
        if candidate_changed_it && is_based_on_candidate {
            return Ok(true);
        }
    }
    Ok(false)
}

fn detect_builtin_recipe(source: &GitSource, commit: Oid) -> Result<Option<&'static str>> {
    for (name, text) in builtin::ALL {
        if !source
            .files_matching(
                commit,
                &Workload::parse(text, name)?.recipe.identifying_files,
            )?
            .is_empty()
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
