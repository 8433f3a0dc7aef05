//! Keeps the GPU's driver started between launches, in an idle child process. Otherwise the driver
//! sets up its shared state for each launch, and takes it down again afterwards. The child makes no
//! context, so it uses neither the GPU's time nor its memory.

use super::check::HOLDING_MARK;
use crate::launch::process::Descendants;
use bench_read::recipe::GpuApi;
use nix::unistd::Pid;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// The child process, which ends when this is dropped or bench dies.
pub struct DriverHolder {
    child: Child,
    /// Keeps the end of a launch from taking the child for a leftover.
    _claim: Descendants,
}

impl DriverHolder {
    /// Starts the child with these `variables`, and does not wait for it.
    pub fn start(api: GpuApi, variables: &[(&str, String)]) -> std::io::Result<DriverHolder> {
        let mut claim = Descendants::adopt();
        let child = Command::new(std::env::current_exe()?)
            .args(["check-gpu", "--hold", &api.to_string()])
            .envs(variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        claim.claim(Pid::from_raw(child.id() as i32));
        Ok(DriverHolder {
            child,
            _claim: claim,
        })
    }

    /// Waits until the child has started the driver or failed to, so that this disturbs no measurement.
    pub async fn wait_until_idle(&mut self) {
        if let Some(output) = self.child.stdout.take() {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            let _ = tokio::task::spawn_blocking(move || lines.any(|it| it == HOLDING_MARK)).await;
        }
    }
}

impl Drop for DriverHolder {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
