//! Names the folders of preloaded parents, and finds those that an earlier command has kept warm.
//! They lie in the temporary folder, and are open only to their owner. A bench that uses a parent
//! holds a lock on its folder.

use super::connection::ParentConnection;
use bench_core::{folders, text};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The file in a parent's folder that holds its key's `variables`.
const VARIABLES_FILE: &str = "variables";

/// What a parent was started for. It serves only a run with the same key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParentKey {
    /// The start of the folder's name for all parents of this project.
    project: String,
    /// The same for those with this recipe, environment and bench.
    whole: String,
    /// For each environment variable, a digest that is too short to give its value away. It only serves
    /// to name one that has changed.
    variables: BTreeMap<String, String>,
}

/// A parent's folder, which no other bench uses while this is held.
pub(super) struct LockedParentFolder {
    pub path: PathBuf,
    pub file: File,
}

/// Returns the start of the names of all folders that belong with this cache folder.
fn prefix_of_all() -> String {
    let cache = folders::cache();
    format!("bench-python-{:.6}", text::digest(format!("{cache:?}")))
}

/// Returns the user's own parents whose names start with `prefix`, and which no bench is using.
fn idle_folders(prefix: &str) -> impl Iterator<Item = LockedParentFolder> {
    let entries = std::env::temp_dir().read_dir().into_iter().flatten();
    entries.flatten().filter_map(move |entry| {
        entry.file_name().to_str()?.strip_prefix(prefix)?;
        let found = entry.metadata().ok()?;
        let is_private = found.uid() == nix::unistd::geteuid().as_raw() && found.mode() & 0o77 == 0;
        if !is_private || !found.is_dir() {
            return None;
        }
        let (path, file) = (entry.path(), File::open(entry.path()).ok()?);
        // A folder without a socket has only just been made, and is about to be locked.
        (path.join("bench").exists() && file.try_lock().is_ok())
            .then_some(LockedParentFolder { path, file })
    })
}

impl LockedParentFolder {
    /// Ends the parent, and returns whether there was one.
    pub fn stop(&self) -> bool {
        let connection = ParentConnection::to_folder(&self.file).ok();
        let was_alive = connection.is_some_and(|it| {
            let is_sent = it.send(serde_json::json!({ "kind": "stop" })).is_ok();
            // It has ended once the connection has.
            is_sent && it.receive::<()>().is_err()
        });
        let _ = folders::remove(&self.path);
        was_alive
    }
}

impl ParentKey {
    pub fn new(repository: &str, recipe: &str) -> ParentKey {
        let variables = std::env::vars_os().map(|(name, value)| {
            let digest = text::digest(value.as_encoded_bytes());
            (name.to_string_lossy().into_owned(), digest)
        });
        let variables = BTreeMap::from_iter(variables.filter(|(name, _)| {
            !name.starts_with("BENCH_")
                && name != "PWD"
                && !super::IGNORED_VARIABLES.contains(&&**name)
        }));
        let project = format!("{}{:.6}", prefix_of_all(), text::digest(repository));
        let rest = format!(
            "{recipe:?} {variables:?} {:?}",
            super::python_sources::PARENT_MODULES
        );
        ParentKey {
            whole: format!("{project}{:.12}-", text::digest(rest)),
            project,
            variables: (variables.into_iter())
                .map(|(name, digest)| (name, format!("{digest:.2}")))
                .collect(),
        }
    }

    pub(super) fn new_folder(&self) -> std::io::Result<LockedParentFolder> {
        let path = folders::private_scratch(&self.whole)?
            .keep()
            .canonicalize()?;
        let file = File::open(&path)?;
        file.lock()?;
        let variables = serde_json::to_vec(&self.variables)?;
        std::fs::write(path.join(VARIABLES_FILE), variables)?;
        Ok(LockedParentFolder { path, file })
    }

    /// Returns the folder of a parent that was kept for this key. It ends the project's others, whose
    /// recipe or environment is out of date.
    pub(super) fn take_kept_folder(&self) -> Option<LockedParentFolder> {
        let kept = idle_folders(&self.whole).next();
        for outdated in idle_folders(&self.project) {
            let variable = self.changed_variable(&outdated);
            if outdated.stop() && kept.is_none() {
                let what = variable.map_or(
                    "the recipe, the environment or bench itself".to_owned(),
                    |it| format!("the variable {}", text::printable(&it)),
                );
                tracing::info!(
                    "{what} has changed, so the Python that was kept warm has been ended"
                );
            }
        }
        kept
    }

    fn changed_variable(&self, parent: &LockedParentFolder) -> Option<String> {
        let json = std::fs::read(parent.path.join(VARIABLES_FILE)).ok()?;
        let before: BTreeMap<String, String> = serde_json::from_slice(&json).ok()?;
        let mut names = self.variables.keys().chain(before.keys());
        let changed = names.find(|it| before.get(*it) != self.variables.get(*it));
        changed.cloned()
    }
}

/// Ends the parents that `--keep-warm` has left and that no bench is using. Returns their number.
pub fn stop_kept_parents() -> usize {
    let prefix = prefix_of_all();
    idle_folders(&prefix)
        .filter(LockedParentFolder::stop)
        .count()
}
