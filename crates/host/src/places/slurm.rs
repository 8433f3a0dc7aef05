//! Runs a job on a Slurm cluster. `srun` connects the host's pipes to a shell on the compute node,
//! so no shared file system, output file or job accounting is needed.

use super::address::PlaceAddress;
use super::job_name::JobName;
use super::job_request::{JobOptions, JobPayload, JobRequest, TIME_LIMIT_MESSAGE};
use super::shell::{QueueTimer, ShellPipes, ShellTransport, output_of};
use anyhow::{Result, bail};
use async_trait::async_trait;
use bench_core::model::Secret;
use bench_core::{folders, refuse, regex, text};
use bench_runner::cleanup::{self, CleanupItem, CleanupRegistration};
use bench_runner::launch::machine;
use std::time::Duration;
use tokio::process::{Child, Command};

const ADDRESS: &str = "slurm";
/// The time within which Slurm's scheduler can be expected to have reconsidered a pending job.
const SCHEDULER_PASS_TIME: Duration = Duration::from_secs(70);
const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
/// The environment variables that every job inherits from the host. They hold paths and the like,
/// but no secrets.
const FORWARDED_VARIABLES: [&str; 7] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "XDG_CACHE_HOME",
    "LD_LIBRARY_PATH",
];
/// The environment variables that a job inherits from the host only if it runs a bundle. An image
/// sets its own.
const FORWARDED_BUNDLE_VARIABLES: [&str; 6] = [
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "CUDA_HOME",
    "CUDA_PATH",
    "HF_HOME",
];

/// A parsed `slurm[:PARTITION]` address. It holds the partition, or `None` for the default one.
struct SlurmAddress {
    partition: Option<String>,
}

pub fn parse(address: &str) -> Option<Box<dyn PlaceAddress>> {
    let parts = regex!(r"^slurm(?::([\w.,+-]+))?$").captures(address)?;
    Some(Box::new(SlurmAddress {
        partition: parts.get(1).map(|it| it.as_str().to_owned()),
    }))
}

/// Runs a Slurm command and returns its output. The command's own environment variables, such as
/// `SQUEUE_*`, are removed because they could filter or reformat the output.
async fn run_slurm_command(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    let prefix = program.to_uppercase() + "_";
    for (name, _) in
        std::env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(prefix.as_bytes()))
    {
        command.env_remove(name);
    }
    output_of(command.args(arguments)).await
}

async fn cancel(job: &JobName) -> Result<()> {
    run_slurm_command(
        "scancel",
        &[
            "--user",
            &nix::unistd::getuid().to_string(),
            "--name",
            job.as_str(),
        ],
    )
    .await
    .map(drop)
}

#[async_trait(?Send)]
impl PlaceAddress for SlurmAddress {
    fn check(&self, options: &JobOptions) -> Result<()> {
        options.gpus.count()?;
        if folders::find_in_path("srun").is_none() {
            refuse!("there is no srun here; run this on the cluster's login node");
        }
        let reserved_options = regex!(
            r"^(-[ioelunNJ]|--(input|output|error|label|unbuffered|pty|ntasks|nodes|job-name)(=|$))"
        );
        if let Some(option) = options
            .srun_arguments
            .iter()
            .find(|it| reserved_options.is_match(it) || !it.starts_with('-'))
        {
            refuse!(
                "--slurm-option `{option}` cannot be passed on; write one as --slurm-option=--qos=high, and leave the job's name, tasks and streams to bench"
            );
        }
        if options.env_vars.iter().any(|it| it.0 == VISIBLE_DEVICES) {
            refuse!(
                "--env {VISIBLE_DEVICES} would lead away from the GPU that Slurm gives; drop it"
            );
        }
        Ok(())
    }

    fn transport(&self, request: &JobRequest) -> Box<dyn ShellTransport> {
        Box::new(SlurmTransport {
            partition: self.partition.clone(),
            queue: QueueTimer::start(request.options.queue_timeout()),
            request: request.clone(),
            srun: None,
            pipes: None,
            exceeds_partition_limit: false,
        })
    }

    async fn list_jobs(&self) -> Result<Vec<String>> {
        let names = run_slurm_command(
            "squeue",
            &[
                "--all",
                "--noheader",
                "--user",
                &nix::unistd::getuid().to_string(),
                "--format=%j",
            ],
        )
        .await?;
        Ok(names.lines().map(String::from).collect())
    }

    async fn remove_job(&self, job: &JobName) -> Result<()> {
        cancel(job).await
    }
}

/// The `ShellTransport` that opens a shell on a Slurm compute node with `srun`.
struct SlurmTransport {
    partition: Option<String>,
    request: JobRequest,
    queue: QueueTimer,
    srun: Option<(Child, JobName, CleanupRegistration)>,
    pipes: Option<ShellPipes>,
    /// The user's time limit is longer than the partition allows.
    exceeds_partition_limit: bool,
}

/// Converts Slurm's `DAYS-HOURS:MINUTES:SECONDS` to whole minutes. The leading parts may be absent.
/// Returns `None` for `infinite`.
fn whole_minutes(time: &str) -> Option<u64> {
    let (days, clock) = time.split_once('-').unwrap_or(("0", time));
    let seconds = clock
        .split(':')
        .try_fold(0, |sum, part| Some(sum * 60 + part.parse::<u64>().ok()?))?;
    Some(days.parse::<u64>().ok()? * 24 * 60 + seconds / 60)
}

/// Whether a job that `squeue` shows as pending for this reason can never start. Without accounting,
/// Slurm marks valid jobs `InvalidAccount`, and `PartitionNodeLimit` may only mean drained nodes.
fn is_permanent_reason(reason: &str) -> bool {
    regex!(r"^PartitionTimeLimit|BadConstraints|^Invalid|NotAllowed|NeverSatisfied|Max\w+Per(Job|Node)|^QOSMin").is_match(reason)
        && !reason.starts_with("InvalidAccount")
}

/// Whether `srun` must not get the variable `name`. Some would redirect its streams. Those of an
/// enclosing job would make it a step of that job, which can neither be queued nor found by name.
fn is_kept_from_srun(name: &str) -> bool {
    let redirects =
        regex!(r"^(SLURM_(LABELIO|UNBUFFEREDIO|STD(IN|OUT|ERR)MODE)|SRUN_(INPUT|OUTPUT|ERROR))$");
    let leads_to_the_cluster = regex!(r"^SLURM_(CONF\w*|JWT|CLUSTERS)$");
    let describes_a_job =
        regex!(r"^(SLURMD?|SRUN)_").is_match(name) && !leads_to_the_cluster.is_match(name);
    redirects.is_match(name) || (describes_a_job && machine::is_in_a_slurm_job())
}

impl SlurmTransport {
    fn has_custom_gpu_option(&self) -> bool {
        self.request
            .options
            .srun_arguments
            .iter()
            .any(|it| regex!(r"^(--gres=.*(gpu|shard|mps)|--gpus|-G)").is_match(it))
    }

    /// Returns the number of GPUs to request: the user's number, or else one if the run may need a
    /// GPU.
    fn gpu_count(&self) -> usize {
        let JobRequest {
            options, labels, ..
        } = &self.request;
        let may_need_a_gpu = labels.needs_a_gpu != Some(false)
            || self.request.spec.kernels
            || self.request.spec.profile
            || options.gpu_model.is_some();
        options
            .gpus
            .count()
            .ok()
            .flatten()
            .unwrap_or(may_need_a_gpu.into())
    }

    /// Returns the time limit to request. Where the request allows, it is capped at the partition's
    /// maximum, because a job that asks for more waits for ever.
    async fn choose_time_limit_minutes(&mut self) -> u64 {
        let wanted = self.request.time_limit().as_secs().div_ceil(60).max(1);
        let limit = self.partition_limit_minutes().await;
        if self.request.may_shorten_time_limit() {
            return wanted.min(limit);
        }
        self.exceeds_partition_limit = wanted > limit;
        wanted
    }

    /// Returns the shortest time limit among the job's partitions, or `u64::MAX` if none is known.
    async fn partition_limit_minutes(&self) -> u64 {
        let limits = run_slurm_command("sinfo", &["--all", "--noheader", "--format=%P %l"])
            .await
            .unwrap_or_default();
        let is_selected = |name: &str| match &self.partition {
            Some(names) => names.split(',').any(|it| it == name.trim_end_matches('*')),
            None => name.ends_with('*'),
        };
        let selected = limits
            .lines()
            .filter_map(|it| it.split_once(' '))
            .filter(|it| is_selected(it.0));
        selected
            .filter_map(|it| whole_minutes(it.1))
            .fold(u64::MAX, u64::min)
            .max(1)
    }

    /// Looks up this job with `squeue`. `field` is a `--format` string, such as `%T`.
    async fn job_field(&self, field: &str) -> Option<String> {
        let name = self.srun.as_ref()?.1.as_str();
        let found = run_slurm_command(
            "squeue",
            &[
                "--all",
                "--noheader",
                "--states=all",
                "--name",
                name,
                "--format",
                field,
            ],
        )
        .await;
        found
            .ok()
            .map(|it| text::sanitise_line(it.trim()))
            .filter(|it| !it.is_empty())
    }
}

#[async_trait(?Send)]
impl ShellTransport for SlurmTransport {
    async fn submit(&mut self, job: &JobName) -> Result<()> {
        let minutes = self.choose_time_limit_minutes().await;
        let (options, gpus) = (&self.request.options, self.gpu_count());
        let mut arguments = vec![
            format!("--cpus-per-task={}", self.request.cpu_count(gpus)),
            format!("--time={minutes}"),
        ];
        arguments.extend(self.partition.iter().map(|it| format!("--partition={it}")));
        if gpus > 0 && !self.has_custom_gpu_option() {
            let model = options
                .gpu_model
                .as_ref()
                .map(|it| format!(":{it}"))
                .unwrap_or_default();
            arguments.push(format!("--gres=gpu{model}:{gpus}"));
        }
        arguments.extend(options.memory_mb.map(|it| format!("--mem={it}M")));
        arguments.extend(options.srun_arguments.clone());
        tracing::info!(
            "asking Slurm for {}",
            text::sanitise_line(&text::shell_words(&arguments))
        );
        let cleanup = cleanup::register(CleanupItem::Job {
            address: ADDRESS.into(),
            name: job.to_string(),
        });
        let mut srun = Command::new("srun");
        srun.args([
            "--nodes=1",
            "--ntasks=1",
            "--mpi=none",
            "--export=NONE",
            "--chdir=/",
        ])
        .args(arguments);
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|it| is_kept_from_srun(&it.to_string_lossy())) {
            srun.env_remove(name);
        }
        if machine::is_in_a_slurm_job() {
            tracing::info!(
                "that is a job of its own; to measure in the one that you are in, drop --on"
            );
        }
        // `srun` gets its own process group so that Ctrl-C reaches only bench, which then stops the
        // job in an orderly way.
        let (srun, pipes) = ShellPipes::spawn(
            srun.arg(format!("--job-name={job}"))
                .arg("/bin/sh")
                .process_group(0),
        )?;
        self.srun = Some((srun, job.clone(), cleanup));
        self.pipes = Some(pipes);
        Ok(())
    }

    async fn connect(&mut self) -> Result<Option<ShellPipes>> {
        Ok(self.pipes.take())
    }

    async fn why_waiting(&mut self) -> Result<String> {
        let state = self
            .job_field("%T (%r)")
            .await
            .unwrap_or("submitting".into());
        // `PartitionConfig` may mean that the partition is down, or that it does not allow the job.
        // Only the scheduler's next pass tells the two apart.
        let is_confirmed =
            self.exceeds_partition_limit || self.queue.waited() > SCHEDULER_PASS_TIME;
        match state.strip_prefix("PENDING (") {
            Some(reason)
                if is_permanent_reason(reason)
                    || (is_confirmed && reason.starts_with("PartitionConfig")) =>
            {
                bail!(
                    "it is {state}, and can never start; ask for what the partition allows, with --time-limit, --gpus, --cpus or --account"
                )
            }
            _ if machine::is_in_a_slurm_job() => {
                let advice = "perhaps for what your own job holds: drop --on to measure in that";
                self.queue
                    .check_timeout(format!("{}, {advice}", state.replace(" (None)", "")))
            }
            _ => self.queue.check_timeout(state.replace(" (None)", "")),
        }
    }

    fn variables(&self) -> Vec<(String, Secret)> {
        let for_bundle = if matches!(self.request.payload, JobPayload::Bundle(_)) {
            &FORWARDED_BUNDLE_VARIABLES[..]
        } else {
            &[]
        };
        let names = FORWARDED_VARIABLES.iter().chain(for_bundle);
        let mut variables = Vec::from_iter(
            names.filter_map(|name| Some((name.to_string(), Secret::new(folders::env_var(name)?)))),
        );
        // Hide all GPUs from a job that asked for none, since not every cluster hides those of
        // other jobs.
        if self.gpu_count() == 0 && !self.has_custom_gpu_option() {
            variables.push((VISIBLE_DEVICES.into(), Secret::new("")));
        }
        variables
    }

    async fn why_ended(&mut self, stderr_tail: &str, _: bool) -> String {
        let state = self.job_field("%T").await.unwrap_or_default();
        match &*state {
            _ if stderr_tail.contains("Unable to allocate")
                || stderr_tail.contains("unrecognized option") =>
            {
                "Slurm refused the job; `sinfo -o '%P %G %c %l'` shows what its partitions have"
                    .into()
            }
            _ if state == "TIMEOUT" || stderr_tail.contains("TIME LIMIT") => {
                TIME_LIMIT_MESSAGE.into()
            }
            _ if state == "PREEMPTED" || stderr_tail.contains("PREEMPTION") => {
                "it was pre-empted".into()
            }
            "OUT_OF_MEMORY" => "it ran out of memory; ask for more with --memory".into(),
            "" | "RUNNING" | "COMPLETING" | "COMPLETED" => "Slurm ended the job".into(),
            state => format!("Slurm ended the job: {state}"),
        }
    }

    async fn release(&mut self) {
        let Some((mut srun, job, _cleanup)) = self.srun.take() else {
            return;
        };
        if tokio::time::timeout(Duration::from_millis(500), srun.wait())
            .await
            .is_ok_and(|it| it.is_ok_and(|it| it.code().is_some()))
        {
            return;
        }
        if let Err(error) = cancel(&job).await {
            tracing::warn!("{error:#}; run `bench clean --on slurm --yes`");
        }
        // `scancel` misses an `srun` that has not been given a job yet, so signal it too.
        if let Some(id) = srun.id() {
            let _ = nix::sys::signal::kill(
                nix::unistd::Pid::from_raw(id as i32),
                nix::sys::signal::Signal::SIGTERM,
            );
        }
        if tokio::time::timeout(Duration::from_secs(10), srun.wait())
            .await
            .is_err()
        {
            let _ = srun.kill().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_time_limits_are_parsed_in_every_format() {
        let limits = ["30:00", "1:00:00", "2-12:00:30", "infinite"].map(whole_minutes);
        assert_eq!(limits, [Some(30), Some(60), Some(3600), None]);
    }

    #[test]
    fn per_job_limits_are_permanent_and_aggregate_limits_are_not() {
        assert!(
            [
                "PartitionTimeLimit",
                "InvalidQOS",
                "QOSMaxGRESPerJob",
                "AssocMaxWallDurationPerJobLimit"
            ]
            .into_iter()
            .all(is_permanent_reason)
        );
        assert!(
            ![
                "Resources",
                "Priority",
                "QOSMaxJobsPerUserLimit",
                "AssocGrpGRES",
                "PartitionDown",
                "PartitionNodeLimit",
                "InvalidAccount"
            ]
            .into_iter()
            .any(is_permanent_reason)
        );
    }
}
