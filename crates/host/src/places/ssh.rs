//! Runs a job on a machine that is reached over ssh. It starts the user's own `ssh` program, so
//! that their aliases, jump hosts and agent all work.

use super::address::Address;
use super::job_name::JobName;
use super::order::{JobOptions, OUT_OF_TIME, Order};
use super::shell::{Carrier, Pipes, Queue, STORES};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use bench_core::model::Secret;
use bench_core::{regex, text};
use std::time::Duration;
use tokio::process::{Child, Command};

/// The default time allowed for logging in. It is long enough to type a password.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(120);

/// A parsed `ssh://[USER@]HOST[:PORT]` address.
#[derive(Clone)]
struct Host {
    destination: String,
    port: Option<String>,
}

pub fn parse(address: &str) -> Option<Box<dyn Address>> {
    let parts = regex!(r"^ssh://([\w.@+-]+@)?(?:(\w[\w.-]*)|\[([\w:.%]+)\])(?::([0-9]{1,5}))?/?$")
        .captures(address)?;
    let part = |index| parts.get(index).map(|it| it.as_str());
    let destination = [part(1), part(2), part(3)].into_iter().flatten().collect();
    Some(Box::new(Host {
        destination,
        port: part(4).map(String::from),
    }))
}

impl Host {
    /// Starts `sh` on the remote machine. All commands are sent to its standard input, so the
    /// user's login shell there does not matter.
    fn shell(&self) -> Result<(Child, Pipes)> {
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
        Pipes::to(ssh.args(["--", &self.destination, "sh"]).kill_on_drop(true))
    }

    /// Runs `script` on the remote machine once for each possible cache folder, with `$store` set
    /// to that folder. Returns the lines that it printed.
    async fn in_each_store(&self, script: &str) -> Result<Vec<String>> {
        let (mut ssh, mut pipes) = self.shell()?;
        pipes
            .send(format!("for store in {STORES}; do {script}; done; exit 0\n").as_bytes())
            .await?;
        let mut lines = Vec::new();
        while let Some((_, line)) = pipes.line().await {
            lines.push(line);
        }
        ensure!(
            ssh.wait().await?.success(),
            "ssh failed: {}",
            text::foreign(&lines.join(" "))
        );
        Ok(lines)
    }
}

#[async_trait(?Send)]
impl Address for Host {
    fn check(&self, _: &JobOptions) -> Result<()> {
        Ok(())
    }

    fn carrier(&self, request: &Order) -> Box<dyn Carrier> {
        let queue = Queue::of(request.options.queue_timeout.unwrap_or(TIME_TO_LOG_IN));
        Box::new(Login {
            host: self.clone(),
            gpus: request.options.gpus.ids(),
            queue,
            ssh: None,
        })
    }

    async fn jobs(&self) -> Result<Vec<String>> {
        self.in_each_store(r#"ls "$store/jobs" 2>/dev/null"#).await
    }

    async fn remove(&self, job: &JobName) -> Result<()> {
        let script = format!(
            r#"id=$(cat "$store/jobs/{job}/process" 2>/dev/null); signal=TERM
            for _ in 1 2 3 4 5 6 7 8 9 10; do grep -qs {job} "/proc/$id/cmdline" && kill -$signal "$id" && sleep 1; signal=CONT; done
            chmod -R u+rwX "$store/jobs/{job}" 2>/dev/null; rm -rf "$store/jobs/{job}""#
        );
        self.in_each_store(&script).await.map(drop)
    }

    async fn empty_the_cache(&self) -> Result<bool> {
        let script = r#"[ -d "$store" ] && [ -z "$(ls "$store/jobs" 2>/dev/null)" ] && rm -rf "$store" && echo emptied"#;
        Ok(self
            .in_each_store(script)
            .await?
            .iter()
            .any(|it| it == "emptied"))
    }
}

/// The `ShellTransport` that opens a shell with `ssh`.
struct Login {
    host: Host,
    /// The ids of the GPUs to expose, or `None` for all of them.
    gpus: Option<Vec<String>>,
    queue: Queue,
    ssh: Option<Child>,
}

#[async_trait(?Send)]
impl Carrier for Login {
    async fn begin(&mut self, _: &JobName) -> Result<()> {
        Ok(())
    }

    async fn pipes(&mut self) -> Result<Option<Pipes>> {
        let (ssh, pipes) = self.host.shell()?;
        self.ssh = Some(ssh);
        Ok(Some(pipes))
    }

    async fn why_waiting(&mut self) -> Result<String> {
        self.queue.still_waiting("logging in".into())
    }

    fn variables(&self) -> Vec<(String, Secret)> {
        Vec::from_iter(
            self.gpus
                .iter()
                .map(|ids| ("CUDA_VISIBLE_DEVICES".into(), Secret::new(ids.join(",")))),
        )
    }

    fn lacks_a_deadline(&self) -> bool {
        true
    }

    async fn why_ended(&mut self, stderr_tail: &str) -> String {
        match stderr_tail {
            _ if stderr_tail.contains("time limit") => OUT_OF_TIME.into(),
            _ if stderr_tail.contains("bench: ") => "the connection was lost".into(),
            _ => format!(
                "ssh gave no shell there; see that `ssh {}{}` works",
                String::from_iter(self.host.port.iter().map(|port| format!("-p {port} "))),
                self.host.destination
            ),
        }
    }

    /// Closes the connection. The remote runner exits when its standard input ends.
    async fn end(&mut self) {
        if let Some(mut ssh) = self.ssh.take() {
            let _ = ssh.kill().await;
        }
    }
}
