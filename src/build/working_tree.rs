//! `.` as a side.

use super::recipe_choice::Chosen;
use super::request::BuildRequest;
use crate::model::{Finding, Manifest, PerSide};
use crate::recipe::FILE_NAME;
use crate::refuse;
use crate::source::{Source, WORKING_TREE};
use anyhow::Result;
use git2::Oid;
use std::path::{Component, Path, PathBuf};

/// A's recipe, where A is the working tree.
pub fn recipe(request: &BuildRequest, source: &Source) -> Result<Option<Chosen>> {
    let is_a = request
        .revisions
        .first()
        .is_some_and(|it| it == WORKING_TREE);
    let file = source
        .checkout()
        .map(|root| root.join(FILE_NAME))
        .filter(|file| is_a && file.is_file());
    file.map(|file| Chosen::from_file(&file)).transpose()
}

/// Puts a snapshot in place of HEAD for each such side.
pub fn take(
    request: &BuildRequest,
    chosen: &Chosen,
    source: &mut Source,
    commits: &mut PerSide<Oid>,
    manifest: &mut Manifest,
) -> Result<()> {
    let sides = Vec::from_iter(
        manifest
            .sides
            .keys()
            .filter(|side| manifest.sides[*side].revision == WORKING_TREE),
    );
    let Some(first) = sides.first() else {
        return Ok(());
    };
    // These reach every side in another way, and are no part of the change.
    let build = &chosen.workload.recipe.build;
    let given = request
        .overlays
        .iter()
        .map(|overlay| overlay.rsplit('=').next().unwrap_or_default());
    let shared = build
        .inputs
        .iter()
        .chain(&build.overlay)
        .map(String::as_str)
        .chain(given)
        .chain([FILE_NAME]);
    let plain = |path| {
        PathBuf::from_iter(
            Path::new(path)
                .components()
                .filter(|part| *part != Component::CurDir),
        )
    };
    let snapshot = source.snapshot(&Vec::from_iter(shared.map(plain)))?;
    if snapshot.commit == commits[*first] {
        if request.is_implied {
            refuse!(
                "nothing has changed since HEAD; edit a file, or name two revisions, the baseline first"
            );
        }
        manifest.notes.push(Finding::NothingChanged);
    }
    sides
        .iter()
        .for_each(|side| commits[*side] = snapshot.commit);
    manifest.untracked = snapshot
        .untracked
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    Ok(())
}
