//! Works out the sides to compare from a request's revisions, variables, packages and commands, and resolves each
//! to a commit. Requests with too few or too many sides are refused here, before anything is
//! fetched or built.

use super::request::BuildRequest;
use crate::source::{GitSource, RepoPreference, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{MAX_SIDES, PerSide, Side, VariableAxis, Vars};
use bench_core::{refuse, text};
use bench_read::recipe::Recipe;
use git2::Oid;

/// Returns the value for the side at `index`, from a list that has one for each side or one for all.
pub fn value_for<T>(values: &[T], index: usize) -> Option<&T> {
    values.get(index).or(values.first())
}

/// Returns one side for each revision, combination of `--vary` values, `--with` or `--command`. Their
/// commits are not resolved yet.
pub fn sides_of(request: &BuildRequest) -> Result<PerSide<Side>> {
    let counts = [
        ("revisions", request.revisions.len()),
        ("--vary", VariableAxis::count_combinations(&request.vary)),
        ("--with", request.packages.len()),
        ("--command", request.commands.len()),
    ];
    let (most, count) = counts
        .into_iter()
        .max_by_key(|it| it.1)
        .expect("there are four");
    if count > MAX_SIDES {
        refuse!("that makes {count} sides, and the limit is {MAX_SIDES}; compare fewer at a time");
    }
    if !request.vary.is_empty() && request.revisions.len() > 1 {
        refuse!(
            "--vary makes sides out of one revision; to try values on several revisions, use --sweep"
        );
    }
    if let Some((what, fewer)) = counts.into_iter().find(|it| it.1 > 1 && it.1 < count) {
        refuse!(
            "that is {count} sides by {most}, and {fewer} by {what}; give one of each for every side, or one for all"
        );
    }
    if count < 2 {
        refuse!(
            "give two revisions, the baseline first, as in `main pr/57` or `main .`; or one, with --vary NAME=V1,V2, \
             or with --with or --command once for each side"
        );
    }
    if let Some(VariableAxis { name, .. }) = request
        .vary
        .iter()
        .find(|axis| request.vars.contains(&axis.name))
    {
        refuse!("`{name}` is given to both --vary and --set; keep one");
    }
    // Packages and commands are tried on the code as it stands, wherever that can be had.
    let takes_working_tree = !(request.packages.is_empty() && request.commands.is_empty())
        && request.repo.is_none()
        && request.repo_preference == RepoPreference::Checkout;
    let default_revision = if takes_working_tree {
        WORKING_TREE
    } else {
        "HEAD"
    };
    let variants = VariableAxis::combinations(&request.vary);
    let side = |index| {
        let variant = value_for(&variants, index).cloned().unwrap_or_default();
        Side {
            revision: value_for(&request.revisions, index)
                .map_or(default_revision, |it| it)
                .to_owned(),
            label: label_of(request, index, &variant),
            variant,
            ..Side::default()
        }
    };
    Ok((0..count).map(side).collect())
}

/// Lists all that sets the side at `index` apart, if the sides differ in their packages or commands.
fn label_of(request: &BuildRequest, index: usize, variant: &Vars) -> Option<String> {
    fn own<T: PartialEq + ToString>(values: &[T], index: usize) -> Option<String> {
        let differ = values.iter().any(|it| *it != values[0]);
        differ.then(|| values[index].to_string().trim().to_owned())
    }
    let packages = own(&request.packages, index).map(|it| {
        if it.is_empty() {
            "your packages".to_owned()
        } else {
            it
        }
    });
    let mut parts = [
        own(&request.revisions, index),
        (!variant.is_empty()).then(|| variant.to_string()),
        packages,
        own(&request.commands, index),
    ];
    if parts.iter().all(Option::is_none) {
        // Sides that are alike on purpose still need a name.
        parts[3] = request
            .commands
            .get(1)
            .or(request.packages.get(1))
            .map(ToString::to_string);
    }
    (parts[2].is_some() || parts[3].is_some())
        .then(|| Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

/// Resolves each side's revision to a commit. Each name is looked up only once, since a branch may
/// move meanwhile.
///
/// The working tree resolves to HEAD, and is snapshotted only after the recipe is chosen. That way
/// the user's own uncommitted files are not mistaken for a candidate's untrusted changes.
pub fn resolve(source: &mut GitSource, sides: &PerSide<Side>) -> Result<PerSide<Oid>> {
    let mut commits = PerSide::new();
    for side in sides {
        let first = sides
            .position(|other| other.revision == side.revision)
            .expect("a side matches its own revision");
        let commit = match commits.get(first) {
            Some(commit) => *commit,
            None if side.revision == WORKING_TREE => source.head()?,
            None => source.resolve(&side.revision)?,
        };
        commits.push(commit);
    }
    Ok(commits)
}

/// Gives each side the recipe's `[side.KEY]` table whose key is another name for its commit. A key
/// that names no revision is refused, since the side that it was meant for would go without it.
pub fn match_recipe_tables(
    recipe: &Recipe,
    source: &mut GitSource,
    sides: &mut PerSide<Side>,
    commits: &PerSide<Oid>,
) -> Result<()> {
    for key in recipe.side_table_keys() {
        let is_a_letter = key.len() == 1 && key.chars().all(|it| it.is_ascii_alphabetic());
        if is_a_letter || key == WORKING_TREE {
            continue;
        }
        let shown = text::sanitise_line(key);
        let commit = match sides.position(|side| side.revision == *key) {
            Some(side) => commits[side],
            None => match source.resolve(key) {
                Ok(commit) => commit,
                Err(error) => refuse!(
                    "the recipe's [side.{shown:?}] names no commit, so it is unknown which side it is \
                     for; correct or remove it, or fetch that revision ({error:#})"
                ),
            },
        };
        for (side, _) in sides.iter_mut().zip(commits).filter(|it| *it.1 == commit) {
            let is_named_otherwise =
                side.revision == WORKING_TREE || recipe.has_side_table(&side.revision);
            if !is_named_otherwise && let Some(other) = side.recipe_table.replace(key.clone()) {
                refuse!(
                    "the recipe's [side.{:?}] and [side.{shown:?}] are both for {commit:.7}; keep one",
                    text::sanitise_line(&other)
                );
            }
        }
    }
    Ok(())
}
