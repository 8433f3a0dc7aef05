//! Runs `git` as a child process, and collects its output. At a terminal, git and ssh may ask the
//! user questions; elsewhere they cannot. git and its helpers are ended when bench is interrupted,
//! or when they stall.

use anyhow::{Context, Result, anyhow};
use bench_core::exit::Interrupted;
use bench_core::text;
use bench_runner::cleanup::{self, CleanupItem};
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use nix::sys::signal::Signal;
use std::io::{ErrorKind, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::Duration;
use tokio::io::AsyncReadExt;

/// How long git may print nothing before it counts as stalled.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);
/// How long to wait for more output once git has exited. A daemon that it started, such as ssh's
/// connection sharing, may keep its pipes open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
/// How much of git's standard error is kept. A server can make git print without end.
const MAX_STDERR_BYTES: usize = 64 * 1024;

/// The variables that point git at parts of a repository. git sets some of them for its hooks, so a
/// bench that a hook runs would otherwise fetch into the user's repository.
const REPOSITORY_VARIABLES: [&str; 15] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REFERENCE_BACKEND",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// What a git command printed, and whether it succeeded. The text may hold secrets.
pub struct GitOutput {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Whether there is a user at a terminal, who can answer git's and ssh's questions.
pub fn may_prompt() -> bool {
    std::io::stderr().is_terminal()
}

/// Returns a `git` command without arguments, for `run`.
pub fn git_command() -> Command {
    let mut git = Command::new("git");
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    // Failures are recognised by git's English messages.
    git.env("LC_ALL", "C");
    if !may_prompt() {
        git.env("GIT_TERMINAL_PROMPT", "0");
        // These keep ssh and Git Credential Manager from opening a dialogue box.
        for name in ["SSH_ASKPASS_REQUIRE", "GCM_INTERACTIVE"] {
            if std::env::var_os(name).is_none() {
                git.env(name, "never");
            }
        }
        // A new session has no terminal that a helper could open.
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { git.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    }
    git
}

/// Runs `git` to its end. The error is `Interrupted` if bench received a termination signal.
pub fn run(git: Command) -> Result<GitOutput> {
    // The caller may be blocking bench's own runtime, which then sees no signal. So git is watched
    // from another thread, with a runtime of its own.
    let run_supervised = move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build()?;
        runtime.block_on(async { supervise(git, STALL_TIMEOUT, &Interrupt::from_signals()?).await })
    };
    let result = console::without_status_lines(|| std::thread::spawn(run_supervised).join());
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

async fn supervise(
    git: Command,
    stall_timeout: Duration,
    interrupt: &Interrupt,
) -> Result<GitOutput> {
    let mut git = tokio::process::Command::from(git);
    git.stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = git.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("there is no `git` on the PATH; install git"),
        _ => anyhow!("cannot start `git`: {error}; check its installation"),
    })?;
    let pid = child.id().context("git has no process id")? as i32;
    let _cleanup = cleanup::register(CleanupItem::Tree(pid));
    let mut stdout_pipe = child.stdout.take().expect("it is piped");
    let mut stderr_pipe = child.stderr.take().expect("it is piped");
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let (mut is_stdout_open, mut is_stderr_open, mut status) = (true, true, None);
    while is_stdout_open || is_stderr_open || status.is_none() {
        let timeout = status.map_or(stall_timeout, |_| DRAIN_TIMEOUT);
        tokio::select! {
            biased;
            signal = interrupt.wait() => {
                cleanup::terminate_tree(pid);
                return Err(signal.into());
            }
            read = stdout_pipe.read_buf(&mut stdout), if is_stdout_open => {
                is_stdout_open = read? > 0;
            }
            read = stderr_pipe.read_buf(&mut stderr), if is_stderr_open => {
                is_stderr_open = read? > 0;
            }
            exited = child.wait(), if status.is_none() => status = Some(exited?),
            () = tokio::time::sleep(timeout) => {
                if status.is_some() {
                    break;
                }
                cleanup::terminate_tree(pid);
                let _ = child.try_wait();
                anyhow::bail!(
                    "git received nothing for {}; check the network and the server, and try again",
                    text::duration(stall_timeout)
                );
            }
        }
        stderr.drain(..stderr.len().saturating_sub(MAX_STDERR_BYTES));
    }
    // Ctrl-C at a terminal reaches git too, which may exit before bench notices the signal.
    if status.and_then(|it| it.signal()) == Some(Signal::SIGINT as i32) {
        return Err(Interrupted(Signal::SIGINT as i32).into());
    }
    Ok(GitOutput {
        succeeded: status.is_some_and(|it| it.success()),
        stdout: text::decode(&stdout),
        stderr: text::decode(&stderr),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn supervise_script(script: &str, stall_timeout: Duration) -> Result<GitOutput> {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        supervise(shell, stall_timeout, &Interrupt::default()).await
    }

    #[tokio::test]
    async fn a_silent_process_times_out() {
        let outcome = supervise_script("exec sleep 600", Duration::from_millis(10)).await;
        assert!(outcome.is_err_and(|it| it.to_string().contains("received nothing")));
    }

    #[tokio::test]
    async fn a_daemon_that_keeps_the_pipes_open_is_left_running() {
        let output = supervise_script("sleep 600 & echo $!", STALL_TIMEOUT).await;
        let daemon = nix::unistd::Pid::from_raw(output.unwrap().stdout.trim().parse().unwrap());
        nix::sys::signal::kill(daemon, Signal::SIGKILL).unwrap();
    }
}
