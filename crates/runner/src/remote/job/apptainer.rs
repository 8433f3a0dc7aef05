//! Runs a bench image with Apptainer (or Singularity), for remote machines that have no Docker. The
//! runner pulls the image, starts the image's own runner inside it, and relays that runner's log to
//! the host.

use super::upload_cache::ReceivedUploadCache;
use super::wire::ApptainerTask;
use crate::bundle::DEFAULT_ROOT;
use crate::cleanup::{self, CleanupItem};
use crate::console;
use crate::interrupt::Interrupt;
use anyhow::{Context, Result, bail, ensure};
use bench_core::text;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

/// The sets of `apptainer exec` options to try, in order. An unprivileged user may lack the setuid
/// helper, or the permission to mount an image.
const PRIVILEGE_OPTIONS: [&[&str]; 3] = [&[], &["--userns"], &["--userns", "--unsquash"]];

/// The installed `apptainer` or `singularity` program, with the job's folder in which it works.
struct Apptainer<'a> {
    program: PathBuf,
    job_folder: &'a Path,
    interrupt: &'a Interrupt,
}

/// Runs `image`, and relays the output of the runner inside it as this process's own.
pub async fn run(
    image: &ApptainerTask,
    cache: &ReceivedUploadCache,
    job_folder: &Path,
    interrupt: &Interrupt,
) -> Result<()> {
    let program = ["apptainer", "singularity"].into_iter().find_map(bench_core::folders::find_in_path).context(
        "an image needs Apptainer there, and none is on the PATH; load its module first, run a bundle, \
         or on a host with Docker use --engine ssh://HOST",
    )?;
    let apptainer = Apptainer {
        program,
        job_folder,
        interrupt,
    };
    let image_file = apptainer.pull(image, cache).await?;
    // The image is read-only, but each side's home folder is in the bundle. So the bundle is copied
    // out, and the copy is mounted over the original.
    let bundle = job_folder.join("bundle");
    let options = apptainer.copy_bundle_out(&image_file, &bundle).await?;
    let mut command = apptainer.exec(options);
    command.args([
        "--nv",
        "--pwd",
        DEFAULT_ROOT,
        "--bind",
        &format!("{}:{DEFAULT_ROOT}", bundle.display()),
    ]);
    command
        .arg(image_file)
        .arg("/usr/local/bin/bench")
        .args(&image.arguments);
    apptainer
        .relay(command.args(["--json", &format!("{DEFAULT_ROOT}/record.json")]))
        .await
}

impl Apptainer<'_> {
    fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        for name in [
            "APPTAINER_CACHEDIR",
            "APPTAINER_TMPDIR",
            "SINGULARITY_CACHEDIR",
            "SINGULARITY_TMPDIR",
        ] {
            command.env(name, self.job_folder);
        }
        command
            .args(["--silent", subcommand])
            .current_dir(self.job_folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    fn exec(&self, options: &[&str]) -> Command {
        let mut command = self.command("exec");
        command.args(options).arg("--no-home");
        command
    }

    /// Runs `command` until it exits. If it fails, the inner error is the last line of its standard
    /// error.
    async fn run_to_completion(&self, command: &mut Command) -> Result<Result<(), String>> {
        let output = self
            .interrupt
            .run_or_cancel(async { Ok(command.output().await?) })
            .await?;
        let message = text::sanitise_line(
            text::decode(&output.stderr)
                .trim()
                .lines()
                .last()
                .unwrap_or_default(),
        );
        Ok(if output.status.success() {
            Ok(())
        } else {
            Err(message)
        })
    }

    /// Pulls the image unless it is cached, and returns the path of its `.sif` file. Only an image
    /// that is named by digest is cached, since a tag may move.
    async fn pull(&self, image: &ApptainerTask, cache: &ReceivedUploadCache) -> Result<PathBuf> {
        let (name, pulled) = (
            format!("{}.sif", text::digest(&image.reference)),
            self.job_folder.join("image.sif"),
        );
        if cache.check_and_touch(&name, |_| true) {
            return Ok(cache.file_path(&name));
        }
        tracing::info!("pulling {}", image.reference);
        let mut pull = self.command("pull");
        pull.args(image.is_plain_http.then_some("--no-https"))
            .arg(&pulled)
            .arg(format!("docker://{}", image.reference));
        if let Err(message) = self.run_to_completion(&mut pull).await? {
            bail!(
                "Apptainer cannot pull {}: {message}; for a private one, run `apptainer registry login` there",
                image.reference
            );
        }
        let is_cached = image.reference.contains('@')
            && std::fs::rename(&pulled, cache.file_path(&name)).is_ok();
        Ok(if is_cached {
            cache.file_path(&name)
        } else {
            pulled
        })
    }

    /// Copies the image's bundle to the folder `bundle`. Returns the first set of
    /// `PRIVILEGE_OPTIONS` with which that worked.
    async fn copy_bundle_out(
        &self,
        image_file: &Path,
        bundle: &Path,
    ) -> Result<&'static [&'static str]> {
        std::fs::create_dir(bundle)?;
        let mut failure = String::new();
        for options in PRIVILEGE_OPTIONS {
            let mut copy = self.exec(options);
            copy.args(["--pwd", "/", "--bind"])
                .args([bundle, image_file])
                .args(["cp", "-RPp", &format!("{DEFAULT_ROOT}/.")])
                .arg(bundle);
            match self.run_to_completion(&mut copy).await? {
                Ok(()) => return Ok(options),
                Err(message) => failure = message,
            }
        }
        bail!("Apptainer cannot run the image: {failure}; is it one that `bench publish` made?")
    }

    /// Runs `command` and copies its standard output line by line, so that this process's own lines
    /// never land in the middle of one. An interrupt is passed on as SIGTERM.
    async fn relay(&self, command: &mut Command) -> Result<()> {
        let mut child = command
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .context("cannot start Apptainer")?;
        let group = child.id().context("it has just started")? as i32;
        let _cleanup = cleanup::register(CleanupItem::Group(group));
        let mut lines = BufReader::new(child.stdout.take().context("it is piped")?).lines();
        let mut is_stopping = false;
        loop {
            tokio::select! {
                line = lines.next_line() => match line? {
                    Some(line) => console::print_line(&line),
                    None => break,
                },
                _ = self.interrupt.wait(), if !is_stopping => {
                    is_stopping = true;
                    let _ = killpg(Pid::from_raw(group), Signal::SIGTERM);
                }
            }
        }
        let status = child.wait().await?;
        ensure!(
            status.code().is_some() || is_stopping,
            "Apptainer {}",
            bench_read::output::describe_exit(status)
        );
        Ok(())
    }
}
