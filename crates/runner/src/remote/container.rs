//! Helps the runner work unattended in a container or remote job. It reads the deadlines that the
//! host has set in the environment, and keeps a finished record so that a restarted container does
//! not measure again.

use super::protocol::{DEADLINE_VARIABLE, IN_IMAGE_VARIABLE};
use bench_core::model::{Record, RecordStatus, RunSpec};
use bench_core::store::{self, manifest, records};
use bench_core::{folders, text};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Whether this process is the runner in a bench image, a remote job or a rented instance.
pub fn is_in_image_or_job() -> bool {
    folders::env_var(IN_IMAGE_VARIABLE).is_some()
        || instance_id().is_some()
        || time_until(DEADLINE_VARIABLE).is_some()
}

/// Returns the id of the vast.ai instance that this process runs on. Development containers put a
/// name in the same variable, so only a number counts.
pub fn instance_id() -> Option<u64> {
    folders::env_var("CONTAINER_ID")?.parse().ok()
}

/// Returns the time left until the Unix timestamp in the environment variable `variable`, or zero
/// if that has passed.
pub fn time_until(variable: &str) -> Option<Duration> {
    let moment = Duration::from_secs(folders::env_var(variable)?.parse().ok()?);
    Some(moment.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
}

/// The file in which a container keeps its finished record. If the platform restarts the container,
/// the runner prints this record instead of measuring again.
pub struct ContainerRestartRecord {
    pub path: PathBuf,
}

impl ContainerRestartRecord {
    /// Returns the file for this bundle, spec and machine, or `None` if nothing would restart this
    /// process.
    pub fn locate(root: &Path, spec: &RunSpec) -> Option<ContainerRestartRecord> {
        let is_container_init = std::process::id() == 1 && is_in_image_or_job();
        let is_unattended_instance = instance_id().is_some() && !std::io::stdout().is_terminal();
        if !is_container_init && !is_unattended_instance && time_until(DEADLINE_VARIABLE).is_none()
        {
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
        // The file is kept outside the bundle, because one bundle may be mounted into several
        // containers in turn.
        Some(ContainerRestartRecord {
            path: folders::data().join(format!("finished-{key:.16}.json")),
        })
    }

    pub fn load(&self) -> Option<Record> {
        records::open(&self.path)
    }

    /// Saves the record unless it is partial. A failure to write only causes a warning.
    pub fn save(&self, record: &Record) {
        if record.status() != RecordStatus::Partial
            && let Err(error) = records::write(record, &self.path)
        {
            tracing::warn!("{error:#}; a restart would measure again");
        }
    }
}
