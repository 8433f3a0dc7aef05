//! Which recipe judges a comparison. Never a candidate's: a change must not pick how it is judged.

use crate::recipe::{FILE_NAME, MAX_BYTES, Recipe, builtin};
use crate::source::Source;
use crate::{refuse, text};
use anyhow::Result;
use git2::Oid;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone)]
pub struct Chosen {
    pub recipe: Recipe,
    pub text: String,
    pub origin: String,
    /// Where the file is, unless it came from A's tree or is built in.
    pub folder: Option<PathBuf>,
}

impl Chosen {
    fn new(text: String, origin: String, folder: Option<PathBuf>) -> Result<Chosen> {
        let text = with_plain_line_ends(&text);
        Ok(Chosen { recipe: Recipe::parse(&text, &origin)?, text, origin, folder })
    }

    pub fn from_file(path: &Path) -> Result<Chosen> {
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned);
        Chosen::new(text::read(path, MAX_BYTES)?, path.display().to_string(), folder)
    }

    /// What `--recipe` names.
    pub fn named(name: &str) -> Result<Chosen> {
        match builtin::named(name) {
            Some(text) => Chosen::new(text.to_owned(), format!("{name} (built in)"), None),
            None if Path::new(name).exists() || name == "-" => Chosen::from_file(Path::new(name)),
            None => refuse!("--recipe `{name}` is neither a file nor a built-in recipe ({})", builtin::names()),
        }
    }
}

fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The `bench.toml` in the working directory or above.
pub fn nearby_file() -> Option<PathBuf> {
    std::env::current_dir().ok()?.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file())
}

pub(super) fn choose(
    given: Option<Chosen>,
    source: &Source,
    commits: &[Oid],
    notes: &mut Vec<String>,
) -> Result<Chosen> {
    let nearby = nearby_file();
    let in_a = source.file(commits[0], FILE_NAME)?.map(|bytes| text::decode(&bytes));
    let chosen = match (given, in_a, &nearby) {
        (Some(given), ..) => given,
        (None, Some(text), _) => Chosen::new(text, format!("{FILE_NAME} in A's tree"), None)?,
        (None, None, Some(path)) if !comes_from_a_candidate(path, source, commits)? => Chosen::from_file(path)?,
        (None, None, _) => match (recognise(source, commits[0])?, &nearby) {
            (Some(name), _) => Chosen::named(name)?,
            (None, Some(path)) => refuse!(
                "{0} comes with a candidate and A lacks it, and a change must not pick how it is judged; \
                 read it, then pass --recipe {0}",
                path.display()
            ),
            (None, None) => refuse!(
                "there is no {FILE_NAME} in A's tree or here; write one with `bench init -- COMMAND`, or pass --recipe"
            ),
        },
    };
    let differs =
        |path: &&PathBuf| text::read(path, MAX_BYTES).map_or(true, |text| with_plain_line_ends(&text) != chosen.text);
    if let Some(path) = nearby.as_ref().filter(differs) {
        notes.push(format!("{0} was passed over; to use it, pass --recipe {0}", path.display()));
    }
    Ok(chosen)
}

fn comes_from_a_candidate(path: &Path, source: &Source, commits: &[Oid]) -> Result<bool> {
    let content = std::fs::read(path).ok();
    let in_checkout = source.checkout().and_then(|checkout| path.strip_prefix(checkout).ok());
    let inside = in_checkout.map_or(FILE_NAME.into(), Path::to_string_lossy);
    let in_a = source.file(commits[0], &inside)?;
    for commit in &commits[1..] {
        let theirs = source.file(*commit, &inside)?;
        if theirs.is_some() && theirs != in_a && (theirs == content || (in_checkout.is_some() && in_a.is_none())) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn recognise(source: &Source, commit: Oid) -> Result<Option<&'static str>> {
    for (name, text) in builtin::ALL {
        if !source.files_matching(commit, &Recipe::parse(text, name)?.detect)?.is_empty() {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
