//! Chooses the recipe for a comparison: the one given with `--recipe`, the baseline's, one near the
//! working folder, or a built-in one. A candidate's recipe is never picked automatically, because a
//! change must not decide how it is judged.

use crate::source::GitSource;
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
    fn new(text: &str, origin: String, folder: Option<PathBuf>) -> Result<ChosenRecipe> {
        let text = with_unix_line_endings(text);
        Ok(ChosenRecipe {
            workload: Workload::parse(&text, &origin)?,
            text,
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

fn with_unix_line_endings(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Returns the nearest `bench.toml` in `working_folder` or a folder above it.
pub fn nearest_recipe_file(working_folder: &Path) -> Option<PathBuf> {
    working_folder
        .ancestors()
        .map(|folder| folder.join(FILE_NAME))
        .find(|path| path.is_file())
}

/// Returns the first recipe that is available: `given`, the baseline's, the nearest file unless a
/// candidate supplied it, or a built-in one that recognises the project.
pub fn choose(
    given: Option<ChosenRecipe>,
    source: &GitSource,
    commits: &PerSide<Oid>,
    working_folder: &Path,
) -> Result<ChosenRecipe> {
    if let Some(given) = given {
        return Ok(given);
    }
    if let Some(bytes) = source.read_file(commits[SideId::A], FILE_NAME)? {
        return ChosenRecipe::new(
            &text::decode(&bytes),
            format!("{FILE_NAME} in A's tree"),
            None,
        );
    }
    let nearest = nearest_recipe_file(working_folder);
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
             write one with `bench init -- COMMAND`, or pass --recipe"
        ),
    }
}

/// Returns a note for the user if the nearest `bench.toml` differs from the recipe in use.
pub fn ignored_recipe_note(chosen: &ChosenRecipe, working_folder: &Path) -> Option<Finding> {
    let path = nearest_recipe_file(working_folder)?;
    let is_the_same =
        text::read(&path, MAX_BYTES).is_ok_and(|text| with_unix_line_endings(&text) == chosen.text);
    (!is_the_same).then(|| Finding::RecipeIgnored {
        path: path.display().to_string(),
    })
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
