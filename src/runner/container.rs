//! The runner alone on someone else's machine: it survives a restart, and ends its own rental.

use crate::interrupt::Interrupt;
use crate::record::{Record, Status};
use crate::{folders, text};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Set by the image.
pub const INSIDE: &str = "BENCH_IN_IMAGE";
/// When the instance destroys itself, in seconds since 1970, so that a restart does not start the clock again.
pub const DEADLINE: &str = "BENCH_DEADLINE";
/// When an adaptive run must have reported, for its renter to stay within budget.
pub const FINISH_BY: &str = "BENCH_FINISH_BY";
/// Ends a log that has no result line, so that whoever follows it can stop.
pub const FAILED: &str = "BENCH_FAILED";
/// On that line, says that another machine might do better.
pub const NO_GPU: &str = "cause=no-gpu";
pub const VAST_URL: &str = "https://console.vast.ai";
const RETRY: Duration = Duration::from_secs(5);

pub fn is_inside() -> bool {
    folders::variable(INSIDE).is_some() || instance_id().is_some() || time_until(DEADLINE).is_some()
}

/// Development containers put a name in the same variable.
fn instance_id() -> Option<u64> {
    folders::variable("CONTAINER_ID")?.parse().ok()
}

pub fn time_until(variable: &str) -> Option<Duration> {
    let moment = Duration::from_secs(folders::variable(variable)?.parse().ok()?);
    Some(moment.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
}

/// Where a container that may be started again keeps the outcome of these options.
pub fn saved_outcome_path(root: &Path, words: &[String]) -> Option<PathBuf> {
    let on_a_platform = instance_id().is_some() && !std::io::stdout().is_terminal();
    let may_restart = (std::process::id() == 1 && is_inside()) || on_a_platform || time_until(DEADLINE).is_some();
    let manifest = std::fs::read(root.join(crate::bundle::MANIFEST)).unwrap_or_default();
    let key = text::digest(format!(
        "{words:?} {:?} {:?} {}",
        instance_id(),
        nix::unistd::gethostname(),
        text::digest(manifest)
    ));
    // Not in the bundle, which may be mounted into one container after another.
    may_restart.then(|| folders::data().join(format!("finished-{}.json", &key[..16])))
}

pub fn saved_outcome(path: &Path) -> Option<Record> {
    Record::from_json(&std::fs::read_to_string(path).ok()?).ok()
}

pub fn save_outcome(path: &Path, record: &Record) {
    if record.status != Status::Partial
        && let Err(error) = folders::replace_file(path, record.to_json().as_bytes())
    {
        tracing::warn!("{error:#}; a restart would measure again");
    }
}

/// Destroys the instance at its deadline, in case whoever rented it never comes back.
pub struct Watchdog(tokio::task::JoinHandle<()>);

impl Watchdog {
    pub fn start() -> Option<Watchdog> {
        let time_left = time_until(DEADLINE)?;
        let Some((id, key)) = instance_id().zip(folders::variable("CONTAINER_API_KEY")) else {
            tracing::warn!("this instance has no key of its own, so it cannot destroy itself at its deadline");
            return None;
        };
        // Else the measured program could read the key in /proc.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_dumpable(false);
        Some(Watchdog(tokio::spawn(async move {
            tokio::time::sleep(time_left).await;
            tracing::warn!("the deadline has come: destroying this instance");
            while let Err(error) = destroy(id, &key).await {
                tracing::warn!("cannot destroy this instance yet: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
        })))
    }

    /// Stays alive, since a stopped container still bills for its disk and can destroy nothing.
    pub async fn wait(self, interrupt: &Interrupt) {
        let _ = interrupt.or(async { Ok(self.0.await?) }).await;
    }
}

async fn destroy(id: u64, key: &str) -> anyhow::Result<()> {
    let base = folders::variable("VAST_URL").unwrap_or(VAST_URL.to_owned());
    let request = reqwest::Client::new().delete(format!("{}/api/v0/instances/{id}/", base.trim_end_matches('/')));
    let answer = request.bearer_auth(key).json(&serde_json::json!({})).timeout(6 * RETRY).send().await?;
    let body: serde_json::Value = answer.error_for_status()?.json().await?;
    anyhow::ensure!(body["success"] == true, "the service declined");
    Ok(())
}
