//! Points the sides at their own copies of what one of them took from outside. It changes only the
//! environment, and in the same way for every side. Whether that worked is seen by watching again.

use super::file_uses::FileUses;
use super::foreign_code::SideEvidence;
use super::likeness;
use super::violation::{Violation, ViolationKind};
use super::zones::{self, Zone, ZoneMap};
use crate::bundle::TREE;
use crate::launch::process::ProcessCommand;
use crate::watch::FileStamp;
use anyhow::Result;
use bench_core::model::Finding;
use bench_core::{folders, text, words};
use bench_read::recipe::Recipe;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The folder in a side's folder that holds what redirects lead to.
const FOLDER: &str = "home/.cache/redirected";
/// A file of this size that was there before is taken for data, which a side's own folder lacks.
const MIN_DATA_BYTES: u64 = 16 << 20;
/// The characters that end a path in a variable's value.
const PATH_ENDS: [char; 6] = [':', ' ', ',', ';', '"', '\''];

/// One change to the environment of every side.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Redirect {
    variable: String,
    /// The path outside the side that the variable led to.
    from: String,
    target: RedirectTarget,
}

/// What a variable leads to after a `Redirect`. Each path is relative to the side's folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum RedirectTarget {
    /// This path takes the place of `from` in the variable's value.
    InTree(PathBuf),
    /// A new, empty folder takes the place of the value.
    EmptyFolder,
    /// This program is found before any other of its name.
    Program(PathBuf),
    /// The folder of this library is searched first.
    Library(PathBuf),
}

/// The redirects that a project's builds or launches have turned out to need.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Redirects(BTreeSet<Redirect>);

impl Redirect {
    fn finding(&self) -> Finding {
        Finding::Redirected {
            variable: text::sanitise_line(&self.variable),
            path: text::sanitise_line(&self.from),
        }
    }
}

impl Redirects {
    /// Returns a digest of what these redirects were found for: the recipe's commands, and the values
    /// of the variables. With any others they may be needless, or even in the way.
    fn circumstances(&self, recipe: &Recipe) -> String {
        let values = Vec::from_iter(self.0.iter().map(|it| std::env::var_os(&it.variable)));
        let Recipe {
            build,
            run,
            shared_paths,
            ..
        } = recipe;
        text::digest(format!("{build:?} {run:?} {shared_paths:?} {values:?}"))
    }

    /// Reads the redirects that were saved at `path`, if they still apply.
    pub fn load(path: &Path, recipe: &Recipe) -> Redirects {
        let json = std::fs::read(path).unwrap_or_default();
        let (saved_in, mut redirects): (String, Redirects) =
            serde_json::from_slice(&json).unwrap_or_default();
        let still_apply = saved_in == redirects.circumstances(recipe);
        (redirects.0).retain(|it| still_apply && Path::new(&it.from).exists());
        redirects
    }

    /// Saves the redirects, so that the next comparison need not find them again.
    pub fn save(&self, path: &Path, recipe: &Recipe) {
        let json = serde_json::to_vec(&(self.circumstances(recipe), self)).expect("plain data");
        if let Err(error) = folders::replace_file(path, &json) {
            tracing::debug!("{error:#}");
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.0.iter().map(Redirect::finding));
        findings.dedup();
        findings
    }

    /// Adds the redirects that may end `violation`, and returns whether any is new.
    pub(super) fn add_for(
        &mut self,
        violation: &Violation,
        (side, command): (&SideEvidence, &ProcessCommand),
        zones: &mut ZoneMap,
    ) -> bool {
        use ViolationKind::*;
        let Some(file) = side.uses.get(&violation.path) else {
            return false;
        };
        let is_on_path = file.was_executed && is_on_list(command, "PATH", file.spelling());
        let to_own = |variable: &str, target| Redirect {
            variable: variable.to_owned(),
            from: file.spelling().display().to_string(),
            target,
        };
        let found = match &violation.kind {
            // With several of that name, such as a debug and a release build, bench cannot choose.
            Namesake(own) if own.len() > 1 => Vec::new(),
            Namesake(own) if is_on_path => {
                vec![to_own("PATH", RedirectTarget::Program(own[0].clone()))]
            }
            CopyOfChangedFile(own) if is_on_path => {
                vec![to_own("PATH", RedirectTarget::Program(own.clone()))]
            }
            Namesake(own)
                if !file.was_executed && own[0].file_name() == file.spelling().file_name() =>
            {
                vec![to_own(
                    "LD_LIBRARY_PATH",
                    RedirectTarget::Library(own[0].clone()),
                )]
            }
            InCheckout => into_tree(file.spelling(), side, command, zones),
            MadeByBuild(_) | MadeByLaunch(_) | MaybeInWarmCache => {
                Vec::from_iter(to_empty_folder(file.spelling(), side, command))
            }
            CopyOfChangedFile(_) if side.is_in_a_cache(&file.path) => {
                Vec::from_iter(to_empty_folder(file.spelling(), side, command))
            }
            _ => Vec::new(),
        };
        let mut is_any_new = false;
        for redirect in found {
            if self.0.insert(redirect.clone()) {
                tracing::info!("{}", words::finding(&redirect.finding()));
                is_any_new = true;
            }
        }
        is_any_new
    }

    /// Changes the environment of `command`, which runs in the side whose folder is `side`.
    pub fn apply(&self, command: &mut ProcessCommand, side: &Path) -> Result<()> {
        for Redirect {
            variable,
            from,
            target,
        } in &self.0
        {
            let old = command.variable(variable).unwrap_or_default();
            let in_front = |folder: &Path| {
                let rest = std::env::split_paths(&old).filter(|_| !old.is_empty());
                std::env::join_paths([folder.to_owned()].into_iter().chain(rest))
            };
            let new: OsString = match target {
                RedirectTarget::InTree(own) if names(&old.to_string_lossy(), from) => {
                    let own = PathBuf::from_iter(side.join(own).components());
                    replace_whole(&old.to_string_lossy(), from, &own.to_string_lossy()).into()
                }
                RedirectTarget::EmptyFolder if Path::new(&old) == Path::new(from) => {
                    let own = side.join(FOLDER).join(variable);
                    let is_a_file = Path::new(from).is_file();
                    std::fs::create_dir_all(if is_a_file {
                        side.join(FOLDER)
                    } else {
                        own.clone()
                    })?;
                    own.into()
                }
                RedirectTarget::Program(own) => match link_program(side, own, from.as_ref()) {
                    Ok(links) => in_front(&links)?,
                    // A read-only bundle has no room for links.
                    Err(_) => in_front(side.join(own).parent().unwrap_or(side))?,
                },
                RedirectTarget::Library(own) => in_front(side.join(own).parent().unwrap_or(side))?,
                RedirectTarget::InTree(_) | RedirectTarget::EmptyFolder => continue,
            };
            command.environment.push((variable.into(), Some(new)));
        }
        Ok(())
    }
}

/// Links the side's program `own` into a folder of such links, under the name of `installed`, and
/// returns that folder. The program's own folder may hold others that must not come first on `PATH`.
fn link_program(side: &Path, own: &Path, installed: &Path) -> Result<PathBuf> {
    let folder = side.join(FOLDER).join("bin");
    let link = folder.join(installed.file_name().unwrap_or_default());
    let target = Path::new(&"../".repeat(Path::new(FOLDER).iter().count() + 1)).join(own);
    // The sides may keep the program in different places, each with a redirect of its own.
    if !link.exists() || (side.join(own).exists() && link.read_link()? != target) {
        std::fs::create_dir_all(&folder)?;
        folders::remove(&link)?;
        std::os::unix::fs::symlink(target, link)?;
    }
    Ok(folder)
}

fn is_on_list(command: &ProcessCommand, variable: &str, file: &Path) -> bool {
    let list = command.variable(variable).unwrap_or_default();
    std::env::split_paths(&list).any(|entry| Some(entry.as_path()) == file.parent())
}

/// Whether `value` holds the whole of `path`, and not only as the start of a longer one.
fn names(value: &str, path: &str) -> bool {
    replace_whole(value, path, "") != value
}

fn replace_whole(value: &str, path: &str, new: &str) -> String {
    let mut pieces = value.split(path);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| {
        let after = piece.trim_start_matches('/');
        let is_whole = after.is_empty() || after.starts_with(PATH_ENDS);
        done + if is_whole { new } else { path } + piece
    })
}

/// Returns the variables that a side inherits or gets from its recipe, and that are text.
fn users_variables(command: &ProcessCommand) -> impl Iterator<Item = (String, String)> {
    let variables = command.variables().into_iter();
    let texts =
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    texts.filter(|(name, _)| !name.starts_with("SIDE_") && !["PWD", "_"].contains(&name.as_str()))
}

/// Redirects the variables that name `file` or a folder of the checkout above it. That is unsafe if
/// the side also read something through them that its tree lacks, such as data.
fn into_tree(
    file: &Path,
    side: &SideEvidence,
    command: &ProcessCommand,
    zones: &mut ZoneMap,
) -> Vec<Redirect> {
    let mut redirects = Vec::new();
    for named in file.ancestors() {
        let (from, real) = (
            named.to_string_lossy(),
            named.canonicalize().unwrap_or_default(),
        );
        let Zone::Checkout(root) = zones.of_folder(&real) else {
            continue;
        };
        let own = Path::new(TREE).join(real.strip_prefix(root).unwrap_or(&real));
        let lacks = |path: &Path| {
            let inside = path.strip_prefix(named);
            inside.is_ok_and(|it| {
                // Joining an empty path adds a slash, after which a file would seem to be missing.
                let in_side = PathBuf::from_iter(side.folder.join(&own).join(it).components());
                !in_side.exists() && it.iter().next() != Some(".git".as_ref())
            })
        };
        let in_checkout = side
            .suspects
            .iter()
            .filter(|(_, zone)| matches!(zone, Zone::Checkout(_)));
        if in_checkout.into_iter().any(|(it, _)| lacks(it.spelling())) {
            continue;
        }
        let naming = users_variables(command).filter(|(_, value)| names(value, &from));
        redirects.extend(naming.map(|(variable, _)| Redirect {
            variable,
            from: from.to_string(),
            target: RedirectTarget::InTree(own.clone()),
        }));
    }
    redirects
}

/// Redirects the variable that names `file`, or the nearest folder above it. That is unsafe if the
/// folder holds more than a cache: the side itself, an environment, or data.
fn to_empty_folder(file: &Path, side: &SideEvidence, command: &ProcessCommand) -> Option<Redirect> {
    let naming = users_variables(command)
        .filter(|(_, value)| value.starts_with('/') && file.starts_with(value));
    let (variable, from) = naming.max_by_key(|(_, value)| value.len())?;
    let folder = Path::new(&from);
    let holds_more = side.folder.starts_with(folder)
        || zones::is_environment(folder)
        || folder.join(".git").exists()
        || has_read_data_in(side.uses, folder);
    (!holds_more).then_some(Redirect {
        variable,
        from,
        target: RedirectTarget::EmptyFolder,
    })
}

pub(super) fn has_read_data_in(uses: &FileUses, folder: &Path) -> bool {
    let mut read = uses
        .outside()
        .filter(|it| it.was_read_first && it.spelling().starts_with(folder));
    read.any(|file| {
        FileStamp::of(&file.path).is_some_and(|it| it.size >= MIN_DATA_BYTES)
            && !likeness::is_compiled(&file.path)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_whole_path_is_replaced() {
        let value = "-I/p/src -L/p/src2 /p/src/:/p/src/.venv/bin";
        assert_eq!(
            super::replace_whole(value, "/p/src", "/own"),
            "-I/own -L/p/src2 /own/:/p/src/.venv/bin"
        );
    }
}
