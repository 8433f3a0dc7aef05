//! Which recipe judges a comparison. Never a candidate's: a change must not pick how it is judged.

use crate::model::{Finding, PerSide, SideId};
use crate::readers::Workload;
use crate::recipe::{FILE_NAME, MAX_BYTES, builtin};
use crate::source::Source;
use crate::{refuse, text};
use anyhow::Result;
use git2::Oid;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Chosen {
    pub workload: Workload,
    pub text: String,
    pub origin: String,
    /// Where the file is, unless it came from A's tree or is built in.
    pub folder: Option<PathBuf>,
}

impl Chosen {
    fn new(text: &str, origin: String, folder: Option<PathBuf>) -> Result<Chosen> {
        let text = with_plain_line_ends(text);
        Ok(Chosen {
            workload: Workload::parse(&text, &origin)?,
            text,
            origin,
            folder,
        })
    }

    /// `path` is absolute.
    pub fn from_file(path: &Path) -> Result<Chosen> {
        let folder = path.parent().map(Path::to_owned);
        Chosen::new(
            &text::read(path, MAX_BYTES)?,
            path.display().to_string(),
            folder,
        )
    }

    /// What `--recipe` names.
    pub fn named(name: &str, working_folder: &Path) -> Result<Chosen> {
        if let Some(text) = builtin::named(name) {
            return Chosen::new(text, format!("{name} (built in)"), None);
        }
        let path = working_folder.join(name);
        if name != "-" && !path.exists() {
            refuse!(
                "--recipe `{name}` is neither a file nor a built-in recipe ({})",
                builtin::names()
            );
        }
        let text = text::read(if name == "-" { Path::new(name) } else { &path }, MAX_BYTES)?;
        Chosen::new(&text, name.to_owned(), path.parent().map(Path::to_owned))
    }
}

fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The `bench.toml` in this folder or above.
pub fn nearby_file(working_folder: &Path) -> Option<PathBuf> {
    working_folder
        .ancestors()
        .map(|folder| folder.join(FILE_NAME))
        .find(|path| path.is_file())
}

pub fn choose(
    given: Option<Chosen>,
    source: &Source,
    commits: &PerSide<Oid>,
    working_folder: &Path,
) -> Result<Chosen> {
    if let Some(given) = given {
        return Ok(given);
    }
    if let Some(bytes) = source.file(commits[SideId::A], FILE_NAME)? {
        return Chosen::new(
            &text::decode(&bytes),
            format!("{FILE_NAME} in A's tree"),
            None,
        );
    }
    let nearby = nearby_file(working_folder);
    if let Some(path) = &nearby
        && !comes_from_a_candidate(path, source, commits)?
    {
        return Chosen::from_file(path);
    }
    if let Some(name) = recognise(source, commits[SideId::A])? {
        return Chosen::named(name, working_folder);
    }
    match nearby {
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

/// The nearby recipe, if it differs from the one that counts.
pub fn passed_over(chosen: &Chosen, working_folder: &Path) -> Option<Finding> {
    let path = nearby_file(working_folder)?;
    let is_the_same =
        text::read(&path, MAX_BYTES).is_ok_and(|text| with_plain_line_ends(&text) == chosen.text);
    (!is_the_same).then(|| Finding::RecipePassedOver {
        path: path.display().to_string(),
    })
}

fn comes_from_a_candidate(path: &Path, source: &Source, commits: &PerSide<Oid>) -> Result<bool> {
    let content = std::fs::read(path).ok();
    let in_checkout = source
        .checkout()
        .and_then(|checkout| path.strip_prefix(checkout).ok());
    let inside = in_checkout.map_or(FILE_NAME.into(), Path::to_string_lossy);
    let in_a = source.file(commits[SideId::A], &inside)?;
    for commit in &commits[SideId::B..] {
        let theirs = source.file(*commit, &inside)?;
        let is_their_change = theirs.is_some() && theirs != in_a;
        // The user may have edited the file that the candidate added.
        let descends_from_it = theirs == content || (in_checkout.is_some() && in_a.is_none());
        if is_their_change && descends_from_it {
            return Ok(true);
        }
    }
    Ok(false)
}

fn recognise(source: &Source, commit: Oid) -> Result<Option<&'static str>> {
    for (name, text) in builtin::ALL {
        if !source
            .files_matching(commit, &Workload::parse(text, name)?.recipe.detect)?
            .is_empty()
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
