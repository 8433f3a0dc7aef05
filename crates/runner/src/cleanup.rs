//! A helper process that outlives bench, and cleans up its programs, containers, jobs and temporary
//! folders if bench is killed. The helper detects bench's death when the pipe between them closes.
//! If it is killed too, the next bench finds the orphaned programs by a variable in their
//! environment.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{LazyLock, OnceLock};

/// The `argv[0]` that makes this binary run as the cleanup process. `pkill bench` does not match
/// it.
pub const PROCESS_NAME: &str = "guardian";
/// The environment variable that identifies which bench process started a program.
pub const OWNER_VARIABLE: &str = "STARTED_BY_BENCH";

/// The cleanup process's standard input, to which bench writes each `CleanupMessage`.
static PIPE: OnceLock<ChildStdin> = OnceLock::new();

/// A resource that the cleanup process must stop or remove if bench dies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum CleanupItem {
    /// A process group, by its id.
    Group(i32),
    /// A process and its descendants, by its id. This is for a process that shares bench's group,
    /// so that it can use the terminal.
    Tree(i32),
    Container {
        engine: String,
        name: String,
    },
    /// A job on a cluster.
    Job {
        address: String,
        name: String,
    },
    Folder(std::path::PathBuf),
}

/// A message from bench to its cleanup process, which registers or unregisters a resource.
#[derive(Serialize, Deserialize)]
enum CleanupMessage {
    Watch(CleanupItem),
    Release(CleanupItem),
}

/// Kills any orphans of earlier runs, and starts the cleanup process. bench works without that
/// process, so failures are ignored.
pub fn start() {
    kill_orphans();
    // As process 1 of a container, bench needs no cleanup process, because every other process in
    // the container ends with it.
    if std::process::id() == 1 {
        return;
    }
    let Ok(program) = std::env::current_exe() else {
        return;
    };
    let mut command = Command::new(program);
    command
        .arg0(PROCESS_NAME)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // SAFETY: the closure makes three system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            // Fork again and start a new session, so that signals sent to bench's process tree or
            // group miss the cleanup process.
            if nix::libc::fork() != 0 {
                nix::libc::_exit(0);
            }
            nix::unistd::setsid()?;
            Ok(())
        })
    };
    if let Ok(mut intermediate) = command.spawn() {
        let pipe = intermediate.stdin.take().expect("stdin is piped");
        let _ = intermediate.wait();
        let _ = PIPE.set(pipe);
    }
}

/// A guard that keeps a resource registered with the cleanup process. Dropping it unregisters the
/// resource, without removing it.
pub struct CleanupRegistration(CleanupItem);

pub fn register(item: CleanupItem) -> CleanupRegistration {
    send(&CleanupMessage::Watch(item.clone()));
    CleanupRegistration(item)
}

impl Drop for CleanupRegistration {
    fn drop(&mut self) {
        send(&CleanupMessage::Release(self.0.clone()));
    }
}

fn send(message: &CleanupMessage) {
    if let Some(mut pipe) = PIPE.get() {
        let line = serde_json::to_string(message).expect("plain data") + "\n";
        let _ = pipe.write_all(line.as_bytes());
    }
}

/// The body of the cleanup process. It waits until bench exits, then kills the registered
/// processes and removes the registered folders. Returns every item but the processes, so that the
/// caller can remove the containers and jobs.
pub fn run_cleanup_process() -> Vec<CleanupItem> {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"guardian");
    let mut items = Vec::new();
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(CleanupMessage::Watch(item)) => items.push(item),
            Ok(CleanupMessage::Release(item)) => items.retain(|registered| *registered != item),
            Err(_) => {}
        }
    }
    for item in &items {
        match item {
            CleanupItem::Group(group) => {
                let _ = killpg(Pid::from_raw(*group), Signal::SIGKILL);
            }
            CleanupItem::Tree(root) => terminate_tree(*root),
            _ => {}
        }
    }
    items.retain(|item| !matches!(item, CleanupItem::Group(_) | CleanupItem::Tree(_)));
    // Try twice, because the pipe closes a moment before bench counts as dead.
    for _ in 0..2 {
        kill_orphans();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    for item in &items {
        if let CleanupItem::Folder(folder) = item {
            let _ = bench_core::folders::remove(folder);
        }
    }
    items
}

/// Ends the process `root`, its descendants, and its process group if it leads one. They get
/// SIGTERM before SIGKILL, so that they can remove their lock files and restore the terminal. The
/// descendants are found in `/proc`, so on macOS only `root` and its group are ended.
pub fn terminate_tree(root: i32) {
    let all = Vec::from_iter(parent_ids());
    let mut tree = vec![Pid::from_raw(root)];
    let mut visited = 0;
    while let Some(&parent) = tree.get(visited) {
        tree.extend(
            all.iter()
                .filter(|(_, its_parent)| *its_parent == parent)
                .map(|(id, _)| *id),
        );
        visited += 1;
    }
    let send = |signal| {
        // Children come first. If bench exits midway, the cleanup process can still find the rest.
        for process in tree.iter().rev() {
            let _ = kill(*process, signal);
        }
        let _ = killpg(Pid::from_raw(root), signal);
    };
    send(Signal::SIGTERM);
    std::thread::sleep(std::time::Duration::from_millis(100));
    send(Signal::SIGKILL);
}

/// Returns the id of each process in `/proc`, with the id of its parent.
pub fn parent_ids() -> impl Iterator<Item = (Pid, Pid)> {
    processes().filter_map(|(id, stat)| Some((id, Pid::from_raw(stat.get(1)?.parse().ok()?))))
}

/// Returns a string that uniquely identifies this process: its PID namespace, its PID and its start
/// time.
pub fn owner_id() -> &'static str {
    static OWNER_ID: LazyLock<String> =
        LazyLock::new(|| process_identity(&std::process::id().to_string()).unwrap_or_default());
    &OWNER_ID
}

/// Returns the PID namespace, PID and start time of a process as one string. Returns `None` if the
/// process has ended, or there is no `/proc`.
fn process_identity(process: &str) -> Option<String> {
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    let fields = stat_fields(process)?;
    let (state, started) = (fields.first()?.as_str(), fields.get(19)?);
    (!["Z", "X"].contains(&state)).then(|| format!("{} {process} {started}", namespace.display()))
}

/// Returns the fields of `/proc/PID/stat` that follow the process's name: its state, its parent and
/// so on. The name is skipped because it may contain any character.
pub fn stat_fields(process: &str) -> Option<Vec<String>> {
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

/// Lists all processes, each with the fields of its `/proc/PID/stat` that follow its name.
pub fn processes() -> impl Iterator<Item = (Pid, Vec<String>)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        Some((Pid::from_raw(name.parse().ok()?), stat_fields(&name)?))
    })
}

/// Kills every process whose environment shows that it was started by a bench that has since died.
/// This also finds processes that left their process group.
fn kill_orphans() {
    let Some((namespace, _)) = owner_id().split_once(' ') else {
        return;
    };
    let is_orphaned = |identity: &str| match identity.split(' ').collect::<Vec<_>>()[..] {
        [owner_namespace, owner_pid, _] => {
            owner_namespace == namespace && process_identity(owner_pid).as_deref() != Some(identity)
        }
        _ => false,
    };
    // Spare the processes that have the same owner as this one: bench may have been started by a
    // daemon that a build left behind.
    let inherited = std::env::var(OWNER_VARIABLE).ok();
    let prefix = format!("{OWNER_VARIABLE}=");
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(process) = entry.file_name().to_string_lossy().parse() else {
            continue;
        };
        let environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let identity = environment
            .split('\0')
            .find_map(|it| it.strip_prefix(&prefix));
        if identity != inherited.as_deref() && identity.is_some_and(is_orphaned) {
            let _ = kill(Pid::from_raw(process), Signal::SIGKILL);
        }
    }
}
