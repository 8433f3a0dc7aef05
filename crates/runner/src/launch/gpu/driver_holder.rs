//! Checks for a GPU in a child process, which can then stay to keep the GPU's driver started. Otherwise
//! the driver sets up its shared state for each launch, and takes it down again afterwards. The child
//! makes no context, so it uses neither the GPU's time nor its memory.

use super::check::{HOLDING_MARK, NoGpuError, UUID_MARK};
use crate::launch::process::Descendants;
use anyhow::{Context, Result};
use bench_core::model::RunSpec;
use bench_core::text;
use bench_read::recipe::{GpuApi, Recipe};
use nix::unistd::Pid;
use std::cell::Cell;
use std::fs::File;
use std::io::{Read, Seek};
use std::mem::ManuallyDrop;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use tokio::io::{AsyncBufReadExt, BufReader};

thread_local! {
    /// The holder that stays from one run to the next, such as the next step of a bisection.
    static KEPT: ManuallyDrop<Cell<Option<DriverHolder>>> = ManuallyDrop::default();
}

/// Ends the child that was kept, if there is one.
pub fn release() {
    KEPT.with(|it| it.take());
}

/// Whether a run may keep the driver started. That would shorten what wall time measures, and the fixed
/// schedule's launches must stay as they are.
pub fn suits(api: GpuApi, recipe: &Recipe, spec: &RunSpec) -> bool {
    matches!(api, GpuApi::Cuda | GpuApi::Opencl)
        && !spec.schedule.is_fixed()
        && !recipe.measures_wall_time()
}

/// The child process, which ends when this is dropped or bench dies.
pub struct DriverHolder {
    api: GpuApi,
    variables: Vec<(&'static str, String)>,
    child: Child,
    errors: File,
    /// The UUIDs of the CUDA devices, once the child has found a GPU.
    uuids: Option<Vec<String>>,
    /// Keeps the end of a launch from taking the child for a leftover.
    _claim: Descendants,
}

impl DriverHolder {
    /// Returns the kept child if it has these `variables`. Otherwise it starts one, and does not wait for it.
    pub fn kept_or_new(api: GpuApi, variables: &[(&'static str, String)]) -> Result<DriverHolder> {
        if let Some(mut kept) = KEPT.with(|it| it.take())
            && (kept.api, &*kept.variables) == (api, variables)
            && matches!(kept.child.try_wait(), Ok(None))
        {
            return Ok(kept);
        }
        DriverHolder::start(api, variables)
    }

    pub(super) fn start(api: GpuApi, variables: &[(&'static str, String)]) -> Result<DriverHolder> {
        let (mut claim, errors) = (Descendants::adopt(), tempfile::tempfile()?);
        let child = Command::new(std::env::current_exe()?)
            .args(["check-gpu", &api.to_string()])
            .envs(variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .process_group(0)
            .spawn()
            .context("cannot check for a GPU")?;
        claim.claim(Pid::from_raw(child.id() as i32));
        Ok(DriverHolder {
            api,
            variables: variables.to_vec(),
            child,
            errors,
            uuids: None,
            _claim: claim,
        })
    }

    /// Waits until the child is idle, and fails unless it has seen a GPU. For CUDA it returns the UUIDs
    /// of the devices, in CUDA's order.
    pub async fn devices(&mut self) -> Result<Vec<String>> {
        if let Some(output) = self.child.stdout.take() {
            let output = tokio::process::ChildStdout::from_std(output)?;
            let mut lines = BufReader::new(output).split(b'\n');
            let mut uuids = Vec::new();
            while let Some(line) = lines.next_segment().await? {
                let line = text::decode(&line);
                // The driver may have printed something without ending its line.
                if line.ends_with(HOLDING_MARK) {
                    self.uuids = Some(uuids);
                    break;
                }
                uuids.extend(line.rsplit_once(UUID_MARK).map(|it| it.1.to_owned()));
            }
        }
        if let Some(uuids) = &self.uuids {
            return Ok(uuids.clone());
        }
        let mut cause = Vec::new();
        self.errors.rewind()?;
        self.errors.read_to_end(&mut cause)?;
        Err(NoGpuError::new(self.api, text::decode(&cause).trim()).into())
    }

    /// Leaves the child running until `release`.
    pub fn keep(self) {
        KEPT.with(|it| it.set(Some(self)));
    }
}

impl Drop for DriverHolder {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // A child that hangs in the driver's start may not die.
        if self.uuids.is_some() {
            let _ = self.child.wait();
        }
    }
}
