//! The runner's side, alone on someone else's machine: it knows its deadlines, and survives a restart.

use super::protocol::{DEADLINE, INSIDE};
use crate::model::{Record, RunSpec, Status};
use crate::store::{self, manifest, records};
use crate::{folders, text};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub fn is_inside() -> bool {
    folders::variable(INSIDE).is_some() || instance_id().is_some() || time_until(DEADLINE).is_some()
}

/// Development containers put a name in the same variable.
pub fn instance_id() -> Option<u64> {
    folders::variable("CONTAINER_ID")?.parse().ok()
}

/// `variable` holds a moment, in seconds since 1970.
pub fn time_until(variable: &str) -> Option<Duration> {
    let moment = Duration::from_secs(folders::variable(variable)?.parse().ok()?);
    Some(moment.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
}

/// Where a container that may be started again keeps its record, so as not to measure twice.
pub struct SavedRun {
    pub path: PathBuf,
}

impl SavedRun {
    /// `None` where nothing would start us again.
    pub fn of(root: &Path, spec: &RunSpec) -> Option<SavedRun> {
        let is_a_containers_first = std::process::id() == 1 && is_inside();
        let is_on_a_platform = instance_id().is_some() && !std::io::stdout().is_terminal();
        if !is_a_containers_first && !is_on_a_platform && time_until(DEADLINE).is_none() {
            return None;
        }
        let manifest = std::fs::read(root.join(manifest::FILE_NAME)).unwrap_or_default();
        let key = text::digest(format!(
            "{} {:?} {:?} {}",
            store::spec::encode(spec).expose(),
            instance_id(),
            nix::unistd::gethostname(),
            text::digest(manifest)
        ));
        // Not in the bundle, which may be mounted into one container after another.
        Some(SavedRun {
            path: folders::data().join(format!("finished-{key:.16}.json")),
        })
    }

    pub fn record(&self) -> Option<Record> {
        records::open(&self.path)
    }

    pub fn keep(&self, record: &Record) {
        if record.status() != Status::Partial
            && let Err(error) = records::write(record, &self.path)
        {
            tracing::warn!("{error:#}; a restart would measure again");
        }
    }
}
