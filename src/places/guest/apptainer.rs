//! Runs one of our images where there is no Docker.

use super::store::Received;
use super::wire::Image;
use crate::bundle::DEFAULT_ROOT;
use crate::guardian::{self, Charge};
use crate::interrupt::Interrupt;
use crate::{console, text};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

/// An ordinary user may lack the setuid helper, or the right to mount an image.
const WAYS_IN: [&[&str]; 3] = [&[], &["--userns"], &["--userns", "--unsquash"]];

struct Apptainer<'a> {
    program: PathBuf,
    scratch: &'a Path,
    interrupt: &'a Interrupt,
}

/// Its runner's log becomes ours. `scratch` is the job's folder.
pub async fn run(
    image: &Image,
    received: &Received,
    scratch: &Path,
    interrupt: &Interrupt,
) -> Result<()> {
    let program = ["apptainer", "singularity"].into_iter().find_map(crate::folders::on_the_path).context(
        "an image needs Apptainer there, and none is on the PATH; load its module first, run a bundle, \
         or on a host with Docker use --engine ssh://HOST",
    )?;
    let apptainer = Apptainer {
        program,
        scratch,
        interrupt,
    };
    let file = apptainer.pull(image, received).await?;
    // An image cannot be written to, and each side has its home in the bundle.
    let bundle = scratch.join("bundle");
    let way_in = apptainer.copy_out(&file, &bundle).await?;
    let mut command = apptainer.exec(way_in);
    command.args([
        "--nv",
        "--pwd",
        DEFAULT_ROOT,
        "--bind",
        &format!("{}:{DEFAULT_ROOT}", bundle.display()),
    ]);
    command
        .arg(file)
        .arg("/usr/local/bin/bench")
        .args(&image.arguments)
        .envs(image.variables.iter().cloned());
    apptainer
        .relay(command.args(["--json", &format!("{DEFAULT_ROOT}/record.json")]))
        .await
}

impl Apptainer<'_> {
    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.program);
        for name in [
            "APPTAINER_CACHEDIR",
            "APPTAINER_TMPDIR",
            "SINGULARITY_CACHEDIR",
            "SINGULARITY_TMPDIR",
        ] {
            command.env(name, self.scratch);
        }
        command
            .args(["--silent", verb])
            .current_dir(self.scratch)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    fn exec(&self, way_in: &[&str]) -> Command {
        let mut command = self.command("exec");
        command.args(way_in).arg("--no-home");
        command
    }

    /// The error is what it said.
    async fn complete(&self, command: &mut Command) -> Result<Result<(), String>> {
        let output = self
            .interrupt
            .or(async { Ok(command.output().await?) })
            .await?;
        let said = text::foreign(
            text::decode(&output.stderr)
                .trim()
                .lines()
                .last()
                .unwrap_or_default(),
        );
        Ok(if output.status.success() {
            Ok(())
        } else {
            Err(said)
        })
    }

    /// Only an image that is named by its digest is kept.
    async fn pull(&self, image: &Image, received: &Received) -> Result<PathBuf> {
        let (name, pulled) = (
            format!("{}.sif", text::digest(&image.reference)),
            self.scratch.join("image.sif"),
        );
        if received.has(&name, |_| true) {
            return Ok(received.file(&name));
        }
        tracing::info!("pulling {}", image.reference);
        let mut pull = self.command("pull");
        pull.args(image.is_plain_http.then_some("--no-https"))
            .arg(&pulled)
            .arg(format!("docker://{}", image.reference));
        if let Err(said) = self.complete(&mut pull).await? {
            bail!(
                "Apptainer cannot pull {}: {said}; for a private one, run `apptainer registry login` there",
                image.reference
            );
        }
        let is_kept =
            image.reference.contains('@') && std::fs::rename(&pulled, received.file(&name)).is_ok();
        Ok(if is_kept {
            received.file(&name)
        } else {
            pulled
        })
    }

    async fn copy_out(&self, file: &Path, bundle: &Path) -> Result<&'static [&'static str]> {
        std::fs::create_dir(bundle)?;
        let mut failure = String::new();
        for way_in in WAYS_IN {
            let mut copy = self.exec(way_in);
            copy.args(["--pwd", "/", "--bind"])
                .args([bundle, file])
                .args(["cp", "-RPp", &format!("{DEFAULT_ROOT}/.")])
                .arg(bundle);
            match self.complete(&mut copy).await? {
                Ok(()) => return Ok(way_in),
                Err(said) => failure = said,
            }
        }
        bail!("Apptainer cannot run the image: {failure}; is it one that `bench publish` made?")
    }

    /// Line by line, so that none of ours lands inside one of its.
    async fn relay(&self, command: &mut Command) -> Result<()> {
        let mut child = command
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .context("cannot start Apptainer")?;
        let group = child.id().context("it has just started")? as i32;
        let _watched = guardian::watch(Charge::Group(group));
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
            crate::launch::process::describe(status)
        );
        Ok(())
    }
}
