//! A second process that outlives us, and ends what we started if we are killed outright.
//!
//! It learns of our death from a pipe that closes. Should it die with us, the next run finds our
//! programs by a mark in their environment.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{LazyLock, OnceLock};

/// The name that makes this program a guardian. `pkill bench` does not match it.
pub const NAME: &str = "guardian";
pub const MARK_VARIABLE: &str = "STARTED_BY_BENCH";

static PIPE: OnceLock<ChildStdin> = OnceLock::new();

/// Something of ours that must not outlive us.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Charge {
    Group(i32),
    Container { engine: String, name: String },
    Job { address: String, name: String },
    Folder(std::path::PathBuf),
}

#[derive(Serialize, Deserialize)]
enum Message {
    Watch(Charge),
    Release(Charge),
}

/// Without a guardian we still work, so nothing here is an error.
pub fn start() {
    end_orphans();
    // A container's processes end with its first.
    let Some(program) = std::env::current_exe()
        .ok()
        .filter(|_| std::process::id() != 1)
    else {
        return;
    };
    let mut command = Command::new(program);
    command
        .arg0(NAME)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // SAFETY: three system calls, with no allocation and no lock.
    unsafe {
        command.pre_exec(|| {
            // Neither our child nor in our session, so that what is aimed at us misses it.
            if nix::libc::fork() != 0 {
                nix::libc::_exit(0);
            }
            nix::unistd::setsid()?;
            Ok(())
        })
    };
    if let Ok(mut go_between) = command.spawn() {
        let pipe = go_between.stdin.take().expect("it is piped");
        let _ = go_between.wait();
        let _ = PIPE.set(pipe);
    }
}

/// The guardian holds its charge until this is dropped.
pub struct Watched(Charge);

pub fn watch(charge: Charge) -> Watched {
    send(&Message::Watch(charge.clone()));
    Watched(charge)
}

impl Drop for Watched {
    fn drop(&mut self) {
        send(&Message::Release(self.0.clone()));
    }
}

fn send(message: &Message) {
    if let Some(mut pipe) = PIPE.get() {
        let line = serde_json::to_string(message).expect("plain data") + "\n";
        let _ = pipe.write_all(line.as_bytes());
    }
}

/// The guardian's life. Returns the charges that are not processes, for the caller to end.
pub fn outlive() -> Vec<Charge> {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"guardian");
    let mut charges = Vec::new();
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Watch(charge)) => charges.push(charge),
            Ok(Message::Release(charge)) => charges.retain(|held| *held != charge),
            Err(_) => {}
        }
    }
    charges.retain(|charge| {
        let Charge::Group(group) = charge else {
            return true;
        };
        let _ = killpg(Pid::from_raw(*group), Signal::SIGKILL);
        false
    });
    // The pipe closes a moment before its owner counts as dead.
    for _ in 0..2 {
        end_orphans();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    for charge in &charges {
        if let Charge::Folder(folder) = charge {
            let _ = crate::folders::remove(folder);
        }
    }
    charges
}

/// Names this very process: its namespace, its id there, and when it started.
pub fn mark() -> &'static str {
    static MARK: LazyLock<String> =
        LazyLock::new(|| mark_of(&std::process::id().to_string()).unwrap_or_default());
    &MARK
}

/// `None` for a process that has ended, and where there is no `/proc`.
fn mark_of(process: &str) -> Option<String> {
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    let fields = stat_of(process)?;
    let (state, started) = (fields.first()?.as_str(), fields.get(19)?);
    (!["Z", "X"].contains(&state)).then(|| format!("{} {process} {started}", namespace.display()))
}

/// What `/proc` says of a process after its name, which may hold anything: state, parent, and so on.
fn stat_of(process: &str) -> Option<Vec<String>> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    Some(
        stat.rsplit_once(") ")?
            .1
            .split(' ')
            .map(String::from)
            .collect(),
    )
}

/// Each with what [`stat_of`] gives.
pub fn processes() -> impl Iterator<Item = (Pid, Vec<String>)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        Some((Pid::from_raw(name.parse().ok()?), stat_of(&name)?))
    })
}

/// Kills each process that bears the mark of a dead bench, also one that left its group.
fn end_orphans() {
    let Some((namespace, _)) = mark().split_once(' ') else {
        return;
    };
    let is_orphaned = |mark: &str| match mark.split(' ').collect::<Vec<_>>()[..] {
        [theirs, owner, _] => theirs == namespace && mark_of(owner).as_deref() != Some(mark),
        _ => false,
    };
    // We may have been started by a daemon that a build left.
    let inherited = std::env::var(MARK_VARIABLE).ok();
    let prefix = format!("{MARK_VARIABLE}=");
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(process) = entry.file_name().to_string_lossy().parse() else {
            continue;
        };
        let environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let mark = environment
            .split('\0')
            .find_map(|it| it.strip_prefix(&prefix));
        if mark != inherited.as_deref() && mark.is_some_and(is_orphaned) {
            let _ = kill(Pid::from_raw(process), Signal::SIGKILL);
        }
    }
}
