//! Starts a preloaded parent, or takes over one that was kept warm, and ends it again. A parent leads
//! a session of its own, so that it can outlive bench. Unless it was asked to, it ends as soon as its
//! connection to bench does.

use super::connection::{self, ParentConnection};
use super::import_log::ImportLog;
use super::kept_parents::{LockedParentFolder, ParentKey};
use super::python_sources::PARENT_MODULES;
use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use crate::interrupt::Interrupt;
use crate::launch::process::{Descendants, ProcessCommand, pinning};
use anyhow::{Context, Result, bail};
use bench_core::{folders, text};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The command that runs `parent.py`. It defines no name, since each launch inherits `__main__`.
const MAIN: &str = "exec('import sys; at_start = set(sys.modules); sys.path[0] = sys.argv[2]; \
                    import parent; parent.main(at_start)', {})";
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// What a parent says about itself once it is ready.
#[derive(Default, Deserialize)]
pub struct ParentGreeting {
    pub modules: usize,
    seconds: f64,
    /// Whether the launches of any program have been found to read as a plain one does.
    pub is_confirmed: bool,
    /// A file or folder of its packages that has changed since it was loaded.
    changed_file: Option<String>,
}

impl ParentGreeting {
    /// Returns how long the modules took to load.
    pub fn import_time(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }
}

/// The processes of a parent that this bench has started.
struct OwnParentProcess {
    group: Pid,
    /// Keeps the pipes open that the parent starts with.
    _pipes: Child,
    /// Keeps the end of a launch from taking the parent for a leftover.
    _claim: Descendants,
    _cleanup_guards: Vec<CleanupRegistration>,
}

/// A Python that has loaded a program's slow modules, and forks its launches. Dropping it ends it.
pub struct PreloadedParent {
    pub key: ParentKey,
    pub greeting: ParentGreeting,
    pub(super) folder: LockedParentFolder,
    /// It is `None` only while the parent is being ended.
    connection: Option<ParentConnection>,
    process: Option<OwnParentProcess>,
}

/// A parent that is still loading the modules of the Python with the id `process`.
pub struct StartingParent {
    pub process: String,
    parent: PreloadedParent,
}

/// Fills a new parent's `folder`. While the modules load, its link leads to a stand-in for `side`,
/// with an empty home and temporary folder. What they write there is later copied to each side.
fn furnish(folder: &Path, side: &Path) -> Result<()> {
    for (name, source) in PARENT_MODULES {
        let path = folder.join(format!("code/{name}.py"));
        folders::replace_file(&path, source.as_bytes())?;
    }
    let own = folder.join("own");
    for name in ["home/.cache", "home/.config", "home/.local/share", "tmp"] {
        std::fs::create_dir_all(own.join(name))?;
    }
    for entry in side.read_dir()?.flatten() {
        let stand_in = own.join(entry.file_name());
        if !stand_in.exists() {
            symlink(entry.path(), stand_in)?;
        }
    }
    Ok(symlink(own, folder.join("side"))?)
}

impl StartingParent {
    /// Starts a parent that follows the imports of `process` in `log`. That is a Python which
    /// `command` has started in the folder `side`. No module that is `excluded` is loaded.
    pub fn new(
        key: &ParentKey,
        (log, process): (&ImportLog, &str),
        (side, command): (&Path, &ProcessCommand),
        excluded: &BTreeSet<String>,
        keep_warm: Option<Duration>,
    ) -> Result<StartingParent> {
        let folder = key.new_folder()?;
        let listener = UnixListener::bind(connection::address_in(&folder.file))?;
        let mut parent = PreloadedParent::connect(key, folder, keep_warm)?;
        let path = &parent.folder.path;
        furnish(path, side)?;
        let (python, link) = (log.python(process), path.join("side"));
        let by_link = |text: &OsStr| {
            let [side, link] = [side, &link].map(Path::to_string_lossy);
            text.to_string_lossy().replace(&*side, &link)
        };
        let settings = json!({
            "folder": path,
            "log": log.path(),
            "process": process,
            "bytecode": super::shared_bytecode::path(),
            "excluded": excluded,
            "ignored_variables": super::IGNORED_VARIABLES,
        });
        let mut builder = Command::new(by_link(&python.interpreter[0]));
        builder
            .args(python.interpreter[1..].iter().map(|it| by_link(it)))
            .args(["-c", MAIN, &settings.to_string()])
            .arg(path.join("code"))
            .env_clear()
            .current_dir(path)
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for variable in python.environment.iter().map(|it| by_link(it)) {
            let variable = variable.split_once('=');
            builder.envs(variable.filter(|it| !super::IGNORED_VARIABLES.contains(&it.0)));
        }
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { builder.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let mut claim = Descendants::adopt();
        let child = builder.spawn()?;
        let group = Pid::from_raw(child.id() as i32);
        claim.claim(group);
        // A module may size a pool of threads by the CPUs that it sees.
        pinning::move_process(group, &command.cpus);
        let leftovers = [
            CleanupItem::Group(group.as_raw()),
            CleanupItem::Folder(path.clone()),
        ];
        let leftovers = leftovers.into_iter().filter(|_| keep_warm.is_none());
        parent.process = Some(OwnParentProcess {
            group,
            _pipes: child,
            _claim: claim,
            _cleanup_guards: leftovers.map(cleanup::register).collect(),
        });
        let process = process.to_owned();
        Ok(StartingParent { process, parent })
    }

    /// Waits until the parent has loaded all modules of a complete log.
    pub async fn ready(self, timeout: Duration, interrupt: &Interrupt) -> Result<PreloadedParent> {
        let (mut parent, began) = (self.parent, Instant::now());
        while !parent.connection().has_a_reply() {
            if began.elapsed() > timeout {
                bail!("its imports did not end in {}", text::duration(timeout));
            }
            interrupt.sleep(POLL_INTERVAL).await?;
        }
        let greeting = parent.connection().receive().with_context(|| {
            let errors = std::fs::read(parent.folder.path.join("errors")).unwrap_or_default();
            let errors = text::decode(&errors);
            let last_line = text::sanitise_line(errors.lines().last().unwrap_or_default());
            format!("its modules could not be preloaded ({last_line})")
        });
        parent.greeting = greeting?.0;
        Ok(parent)
    }
}

impl PreloadedParent {
    fn connect(
        key: &ParentKey,
        folder: LockedParentFolder,
        keep_warm: Option<Duration>,
    ) -> Result<PreloadedParent> {
        let parent = PreloadedParent {
            key: key.clone(),
            greeting: ParentGreeting::default(),
            connection: ParentConnection::to_folder(&folder.file).ok(),
            folder,
            process: None,
        };
        let connection = parent.connection.as_ref().context("the parent is gone")?;
        let keep_seconds = keep_warm.map(|it| it.as_secs_f64());
        connection.send(json!({ "kind": "hello", "keep_seconds": keep_seconds }))?;
        Ok(parent)
    }

    /// Returns the parent that an earlier command has kept warm for `key`, unless it is out of date.
    pub fn kept_for(key: &ParentKey, keep_warm: Option<Duration>) -> Option<PreloadedParent> {
        let mut parent = PreloadedParent::connect(key, key.take_kept_folder()?, keep_warm).ok()?;
        parent.greeting = parent.connection().receive().ok()?.0;
        if let Some(file) = &parent.greeting.changed_file {
            tracing::info!("{file} has changed, so the Python that was kept warm has been ended");
            return None;
        }
        tracing::info!("launches are forked from the Python that was kept warm");
        Some(parent)
    }

    pub(super) fn connection(&self) -> &ParentConnection {
        self.connection
            .as_ref()
            .expect("it is connected until dropped")
    }

    /// Has the Python that `command` starts hand its program over to this parent.
    pub fn attach_to(&self, command: &mut ProcessCommand) {
        let folder = super::path_for_children(&self.folder.file);
        super::instruct(command, "", &format!("{folder}/launch"));
    }

    /// Whether `path` lies in the parent's own folder, which no launch should need.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(self.folder.path.join("own"))
    }

    /// Notes that the launches of `program` read as a plain one does, so that later runs need not check that.
    pub fn confirm(&mut self, program: &str) {
        self.greeting.is_confirmed = true;
        let _ = (self.connection()).send(json!({ "kind": "confirm", "program": program }));
    }
}

impl Drop for PreloadedParent {
    fn drop(&mut self) {
        self.connection = None;
        if let Some(OwnParentProcess { group, .. }) = self.process {
            let _ = killpg(group, Signal::SIGKILL);
            while nix::sys::wait::waitpid(Pid::from_raw(-group.as_raw()), None).is_ok() {}
        }
        self.folder.stop();
    }
}
