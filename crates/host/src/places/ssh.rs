//! Runs a job on a machine that is reached over ssh. It starts the user's own `ssh` program, so
//! that their aliases, jump hosts and agent all work.

use super::address::PlaceAddress;
use super::job_name::JobName;
use super::job_request::{JobOptions, JobRequest};
use super::shell::{CACHE_FOLDERS, QueueTimer, ShellPipes, ShellTransport};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use bench_core::model::Secret;
use bench_core::{regex, text};
use std::time::Duration;
use tokio::process::{Child, Command};

/// The default time allowed for logging in. It is long enough to type a password.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(120);

/// A parsed `ssh://[USER@]HOST[:PORT]` address.
#[derive(Clone)]
struct SshAddress {
    destination: String,
    port: Option<String>,
}

pub fn parse(address: &str) -> Option<Box<dyn PlaceAddress>> {
    let parts = regex!(r"^ssh://([\w.@+-]+@)?(?:(\w[\w.-]*)|\[([\w:.%]+)\])(?::([0-9]{1,5}))?/?$")
        .captures(address)?;
    let part = |index| parts.get(index).map(|it| it.as_str());
    let destination = [part(1), part(2), part(3)].into_iter().flatten().collect();
    Some(Box::new(SshAddress {
        destination,
        port: part(4).map(String::from),
    }))
}

impl SshAddress {
    /// Starts `sh` on the remote machine. All commands are sent to its standard input, so the
    /// user's login shell there does not matter.
    fn open_shell(&self) -> Result<(Child, ShellPipes)> {
        let mut ssh = Command::new("ssh");
        let options = [
            "RemoteCommand=none",
            "ClearAllForwardings=yes",
            "ConnectTimeout=30",
            "ServerAliveInterval=15",
        ];
        ssh.arg("-T")
            .args(options.into_iter().flat_map(|it| ["-o", it]));
        ssh.args(self.port.iter().flat_map(|it| ["-p", it]));
        ShellPipes::spawn(ssh.args(["--", &self.destination, "sh"]).kill_on_drop(true))
    }

    /// Runs `script` on the remote machine once for each possible cache folder, with `$store` set
    /// to that folder. Returns the lines that it printed.
    async fn run_in_each_cache(&self, script: &str) -> Result<Vec<String>> {
        let (mut ssh, mut pipes) = self.open_shell()?;
        pipes
            .send(format!("for store in {CACHE_FOLDERS}; do {script}; done; exit 0\n").as_bytes())
            .await?;
        let mut lines = Vec::new();
        while let Some((_, line)) = pipes.next_line().await {
            lines.push(line);
        }
        ensure!(
            ssh.wait().await?.success(),
            "ssh failed: {}",
            text::sanitise_line(&lines.join(" "))
        );
        Ok(lines)
    }
}

#[async_trait(?Send)]
impl PlaceAddress for SshAddress {
    fn check(&self, _: &JobOptions) -> Result<()> {
        Ok(())
    }

    fn transport(&self, request: &JobRequest) -> Box<dyn ShellTransport> {
        let queue = QueueTimer::start(request.options.queue_timeout.unwrap_or(LOGIN_TIMEOUT));
        Box::new(SshTransport {
            address: self.clone(),
            gpus: request.options.gpus.ids(),
            queue,
            ssh: None,
        })
    }

    async fn list_jobs(&self) -> Result<Vec<String>> {
        self.run_in_each_cache(r#"ls "$store/jobs" 2>/dev/null"#)
            .await
    }

    async fn remove_job(&self, job: &JobName) -> Result<()> {
        let script = format!(
            r#"id=$(cat "$store/jobs/{job}/process" 2>/dev/null); signal=TERM
            for _ in 1 2 3 4 5 6 7 8 9 10; do grep -qs {job} "/proc/$id/cmdline" && kill -$signal "$id" && sleep 1; signal=CONT; done
            chmod -R u+rwX "$store/jobs/{job}" 2>/dev/null; rm -rf "$store/jobs/{job}""#
        );
        self.run_in_each_cache(&script).await.map(drop)
    }

    async fn clear_cache(&self) -> Result<bool> {
        let script = r#"[ -d "$store" ] && [ -z "$(ls "$store/jobs" 2>/dev/null)" ] && rm -rf "$store" && echo emptied"#;
        Ok(self
            .run_in_each_cache(script)
            .await?
            .iter()
            .any(|it| it == "emptied"))
    }
}

/// The `ShellTransport` that opens a shell with `ssh`.
struct SshTransport {
    address: SshAddress,
    /// The ids of the GPUs to expose, or `None` for all of them.
    gpus: Option<Vec<String>>,
    queue: QueueTimer,
    ssh: Option<Child>,
}

#[async_trait(?Send)]
impl ShellTransport for SshTransport {
    async fn submit(&mut self, _: &JobName) -> Result<()> {
        Ok(())
    }

    async fn connect(&mut self) -> Result<Option<ShellPipes>> {
        let (ssh, pipes) = self.address.open_shell()?;
        self.ssh = Some(ssh);
        Ok(Some(pipes))
    }

    async fn why_waiting(&mut self) -> Result<String> {
        self.queue.check_timeout("logging in".into())
    }

    fn variables(&self) -> Vec<(String, Secret)> {
        let Some(ids) = &self.gpus else {
            return Vec::new();
        };
        // CUDA would otherwise number the cards by speed, and not as nvidia-smi does.
        vec![
            ("CUDA_VISIBLE_DEVICES".into(), Secret::new(ids.join(","))),
            ("CUDA_DEVICE_ORDER".into(), Secret::new("PCI_BUS_ID")),
        ]
    }

    fn needs_runner_deadline(&self) -> bool {
        true
    }

    async fn why_ended(&mut self, _: &str, had_answered: bool) -> String {
        if had_answered {
            return "the connection was lost".into();
        }
        format!(
            "ssh gave no shell there; see that `ssh {}{}` works",
            String::from_iter(self.address.port.iter().map(|port| format!("-p {port} "))),
            self.address.destination
        )
    }

    /// Closes the connection. The remote runner exits when its standard input ends.
    async fn release(&mut self) {
        if let Some(mut ssh) = self.ssh.take() {
            let _ = ssh.kill().await;
        }
    }
}
