//! Follows one forked process, from before its launch's command starts until that has ended. The
//! process is the parent's child and leads its own group, so bench pauses, watches and ends it here.

use super::connection;
use super::parent::PreloadedParent;
use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use crate::launch::process::{pinning, suspension};
use crate::watch::Watch;
use anyhow::{Context, Result};
use bench_read::output::LaunchResult;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

/// A launch that is overdue and uses no CPU for this long is taken to wait for a thread that only
/// the parent has.
const HUNG_AFTER: Duration = Duration::from_secs(5);

/// What the parent knows about a launch that has ended.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ForkReport {
    /// The `program` of its request.
    pub program: String,
    /// Whether that program's forked launches have been found to read as a plain one does.
    pub is_confirmed: bool,
    /// How the launch's Python was unlike the parent, if it therefore ran the program by itself.
    pub refusal: Option<String>,
    /// For a watched launch, the preloaded modules that this side would not have loaded as they are,
    /// each with what the side does. The most telling comes first.
    pub doubts: Vec<(String, String)>,
    /// What the trial of this launch's exit has seen its teardown do, if anything.
    pub teardown: String,
    /// Whether this measured launch had to copy much of the parent's memory, or to start a library's
    /// threads again, while its program ran. The next launch does that in advance.
    pub was_unprepared: bool,
    pub has_used_threads: bool,
    /// Whether Python's garbage collector may have acted otherwise than it would in a plain launch.
    pub depends_on_the_collector: bool,
    cpu_seconds: f64,
    /// How long the launch's Python waited for the forked process to be ready.
    wait_seconds: f64,
    peak_kib: f64,
}

impl ForkReport {
    /// Adds what the forked process used to what the rest of the launch did. Its preparation counts
    /// as no part of the launch.
    pub fn add_usage_to(&self, result: &mut LaunchResult) {
        let wait = Duration::from_secs_f64(self.wait_seconds);
        result.duration = result.duration.saturating_sub(wait);
        result.time_to_first_reading = result.time_to_first_reading.saturating_sub(wait);
        let usage = &mut result.usage;
        let cpu_s = usage.cpu_s.unwrap_or(0.0) + self.cpu_seconds;
        let megabytes = (self.peak_kib * 1024.0 / 1e6).round();
        usage.cpu_s = Some((cpu_s * 1e3).round() / 1e3);
        usage.peak_memory_mb = Some(usage.peak_memory_mb.unwrap_or(0.0).max(megabytes));
        result.busy_cpus = cpu_s / result.duration.as_secs_f64();
    }
}

/// What the parent must know about a launch before it forks.
#[derive(Serialize)]
pub struct ForkRequest {
    /// The side's folder.
    pub side: PathBuf,
    /// Launches with the same `program` run the same code with the same settings.
    pub program: String,
    /// Whether an earlier launch has filled the side's caches.
    pub is_warm: bool,
    /// Whether a line that the program never got to print could change the verdict.
    pub needs_every_line: bool,
    /// Whether other launches will confirm whatever this one shows.
    pub only_steers: bool,
    pub times_kernels: bool,
    pub is_measured: bool,
}

/// A process that the parent has forked for the next launch.
pub struct ForkedLaunch<'p> {
    parent: &'p PreloadedParent,
    group: Pid,
    watch: Option<Watch>,
    _cleanup_guard: CleanupRegistration,
}

impl<'p> ForkedLaunch<'p> {
    pub fn begin(
        parent: &'p PreloadedParent,
        request: &ForkRequest,
        watch: Option<&Watch>,
        cpus: &[usize],
    ) -> Result<ForkedLaunch<'p>> {
        #[derive(Deserialize)]
        struct Forked {
            child: i32,
        }
        let mut message = serde_json::to_value(request)?;
        message["kind"] = "launch".into();
        message["seccomp"] = json!(watch.map(Watch::filter_to_install));
        let connection = parent.connection();
        connection.send(message)?;
        let (Forked { child }, files) = connection.receive()?;
        if let Some(watch) = watch {
            let [calls, opener] = files.try_into().ok().context("it cannot be watched")?;
            let opener = UnixStream::from(opener);
            let open_memory = move |thread: u32| {
                (&opener).write_all(&thread.to_be_bytes())?;
                let memory = connection::receive_line(&opener)?.1.pop();
                Ok(File::from(memory.ok_or(std::io::ErrorKind::NotFound)?))
            };
            watch.answer(calls, Box::new(open_memory), cpus)?;
        }
        Ok(ForkedLaunch {
            parent,
            group: Pid::from_raw(child),
            watch: watch.cloned(),
            _cleanup_guard: cleanup::register(CleanupItem::Group(child)),
        })
    }

    /// Runs `launch`, which starts the command, and then ends all that the forked process has left.
    /// A launch normally takes no longer than `usual_time`.
    pub async fn run<T>(
        self,
        launch: impl Future<Output = T>,
        usual_time: Duration,
    ) -> (T, Result<ForkReport>) {
        let job_control = suspension::SuspendForwardingTarget::also_forward_to(self.group);
        let outcome = tokio::select! {
            biased;
            outcome = launch => outcome,
            never = self.kill_if_hung(usual_time) => match never {},
        };
        drop(job_control);
        let _ = killpg(self.group, Signal::SIGKILL);
        let connection = self.parent.connection();
        let writes = self.watch.iter().flat_map(Watch::latest_writes);
        let writes = writes.filter_map(|(time, path)| {
            let name = path.file_name()?.to_string_lossy().into_owned();
            Some((time.duration_since(UNIX_EPOCH).ok()?.as_secs_f64(), name))
        });
        let sent = connection.send(json!({ "kind": "end", "writes": Vec::from_iter(writes) }));
        (outcome, sent.and_then(|()| Ok(connection.receive()?.0)))
    }

    async fn kill_if_hung(&self, usual_time: Duration) -> std::convert::Infallible {
        tokio::time::sleep(usual_time).await;
        loop {
            let ticks = pinning::cpu_ticks(self.group);
            tokio::time::sleep(HUNG_AFTER).await;
            if pinning::cpu_ticks(self.group) == ticks {
                let _ = killpg(self.group, Signal::SIGKILL);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_the_forked_process_does_not_make_a_busy_launch_look_idle() {
        let report = ForkReport {
            cpu_seconds: 0.25,
            wait_seconds: 1.5,
            ..ForkReport::default()
        };
        let mut result = LaunchResult {
            duration: Duration::from_secs(2),
            ..LaunchResult::default()
        };
        report.add_usage_to(&mut result);
        assert_eq!((result.duration.as_millis(), result.busy_cpus), (500, 0.5));
    }
}
