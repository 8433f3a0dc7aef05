//! Works out the sides to compare from a request's revisions and `--vary` values, and resolves each
//! to a commit. Requests with too few or too many sides are refused here, before anything is
//! fetched or built.

use super::request::BuildRequest;
use crate::source::{GitSource, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{MAX_SIDES, PerSide, Side, VariableAxis};
use bench_core::{refuse, text};
use bench_read::recipe::Recipe;
use git2::Oid;

/// Returns one side for each revision, or for each combination of `--vary` values. Their commits
/// are not resolved yet.
pub fn sides_of(request: &BuildRequest) -> Result<PerSide<Side>> {
    let count = request
        .revisions
        .len()
        .max(1)
        .saturating_mul(VariableAxis::count_combinations(&request.vary));
    if count > MAX_SIDES {
        refuse!("that makes {count} sides, and the limit is {MAX_SIDES}; compare fewer at a time");
    }
    if !request.vary.is_empty() && request.revisions.len() > 1 {
        refuse!(
            "--vary makes sides out of one revision; to try values on several revisions, use --sweep"
        );
    }
    if count < 2 {
        refuse!(
            "give two revisions, the baseline first, as in `main pr/57` or `main .`; or one, with --vary NAME=V1,V2"
        );
    }
    if let Some(VariableAxis { name, .. }) = request
        .vary
        .iter()
        .find(|axis| request.vars.contains(&axis.name))
    {
        refuse!("`{name}` is given to both --vary and --set; keep one");
    }
    let head = ["HEAD".to_owned()];
    let revisions = if request.revisions.is_empty() {
        &head[..]
    } else {
        &request.revisions
    };
    let mut sides = PerSide::new();
    for variant in VariableAxis::combinations(&request.vary) {
        for revision in revisions {
            sides.push(Side {
                revision: revision.clone(),
                variant: variant.clone(),
                ..Side::default()
            });
        }
    }
    Ok(sides)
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
