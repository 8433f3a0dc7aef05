//! Makes each side's Python import that side's own code, and install packages for that side alone.
//! It does so with a start-up hook, wrapper scripts and a venv per side. Otherwise all sides could
//! import the same installed copy of the project.

use super::layout::TREE;

use anyhow::{Result, bail, ensure};
use bench_core::{folders, refuse, text};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The source of the `sitecustomize` module that directs imports to the side's own code. Python
/// runs it at start-up, from a folder on `PYTHONPATH`.
pub const HOOK: &str = include_str!("../../python/sitecustomize.py");
/// The Python script that creates a side's venv, and prints the user's package folders.
pub const MAKE_VENV: &str = include_str!("../../python/make_venv.py");
/// The template of the wrapper script that restores the start-up hook before it runs a program.
const SHIM: &str = include_str!("../../python/shim.sh");
/// The folder that is put on `PYTHONPATH` for the start-up hook, relative to a side's folder.
pub const HOOK_FOLDER: &str = "python";
/// The start-up hook's file, relative to a side's folder.
pub const HOOK_PATH: &str = "python/sitecustomize.py";
/// The side's virtual environment, relative to its folder.
pub const VENV: &str = "venv";
/// The programs that scripts often start with their own `PYTHONPATH`. Each gets a wrapper script
/// that puts the start-up hook back.
const SHIMMED_PROGRAMS: [&str; 4] = ["python", "python3", "pytest", "torchrun"];
pub const PROJECT_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];

/// Whether a command builds a side or runs it. The Python hook reads this from `SIDE_PHASE`.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum SidePhase {
    Build,
    Run,
}

pub fn is_a_project(tree: &Path) -> bool {
    PROJECT_FILES.iter().any(|file| tree.join(file).is_file())
}

/// A listing of the user's installed Python packages, taken before a build. All sides share those
/// packages, so the build must not change them.
#[derive(Default)]
pub struct PythonPackagesSnapshot {
    folders: Vec<PathBuf>,
    entries_before_build: Vec<(PathBuf, Option<SystemTime>)>,
}

impl PythonPackagesSnapshot {
    /// Lists the packages' installation records, each with its modification time.
    fn listing(&self) -> Vec<(PathBuf, Option<SystemTime>)> {
        let entries = self
            .folders
            .iter()
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten();
        let install_records = entries.filter(|entry| {
            let extension = entry
                .path()
                .extension()
                .map(|it| it.to_string_lossy().into_owned());
            extension.is_some_and(|it| ["dist-info", "egg-info", "egg-link", "pth"].contains(&&*it))
        });
        install_records
            .map(|entry| {
                (
                    entry.path(),
                    entry.metadata().and_then(|it| it.modified()).ok(),
                )
            })
            .collect()
    }

    pub fn ensure_untouched(&self) -> Result<()> {
        if let Some((path, _)) = self
            .listing()
            .into_iter()
            .find(|it| !self.entries_before_build.contains(it))
        {
            bail!(
                "the build installed {} into your environment, which the sides share; install that \
                 again yourself, and in the recipe's build write plain `pip` or `uv pip`",
                path.display()
            );
        }
        Ok(())
    }
}

/// Creates the side's venv, and returns a snapshot of the user's packages. If there is no Python,
/// it creates nothing and the snapshot is empty.
pub async fn make_venv(side: &Path) -> Result<PythonPackagesSnapshot> {
    let mut snapshot = PythonPackagesSnapshot::default();
    for name in ["python3", "python"] {
        let mut python = tokio::process::Command::new(name);
        python
            .args(["-c", MAKE_VENV])
            .arg(side.join(VENV))
            .current_dir(side);
        if let Ok(output) = python.output().await {
            ensure!(
                output.status.success(),
                "{name} cannot make a venv for the side to install into: {}",
                text::sanitise_line(
                    text::decode(&output.stderr)
                        .lines()
                        .last()
                        .unwrap_or_default()
                )
            );
            snapshot.folders = text::decode(&output.stdout)
                .lines()
                .map(PathBuf::from)
                .collect();
            break;
        }
    }
    snapshot.entries_before_build = snapshot.listing();
    Ok(snapshot)
}

/// Refuses a build script in which `uv pip` would install outside the side's venv. uv runs no
/// Python that the start-up hook could stop, so the script's text is checked beforehand.
pub fn refuse_a_shared_install(script: &str) -> Result<()> {
    let shared_install =
        r#"\buv +pip +(install|sync)\b[^\n;&|]*(--system\b|(--python|-p)[ =]["']?[/~])"#;
    if regex::Regex::new(shared_install)
        .expect("valid")
        .is_match(script)
    {
        refuse!(
            "that uv command would install into an environment which both sides share; drop its --system or --python"
        );
    }
    Ok(())
}

/// Whether `argument` may replace the search path, and so drop the start-up hook.
pub(super) fn sets_the_search_path(argument: &str) -> bool {
    argument.contains("PYTHONPATH=")
}

/// Whether `path` is a script that starts Python. If Python's path is long, pip and uv write a script
/// that begins with `/bin/sh`, and names Python on its second line.
fn is_a_console_script(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
    read.is_ok()
        && bench_core::regex!(r"\A#!.*(?:python|\n'''exec')").is_match(&text::decode(&start))
}

/// Returns the words of `command` that may name a program which it runs. A script's wrapper cannot
/// stand in for its source, so a program whose path the command looks up is left out.
fn program_names(command: &str) -> BTreeSet<&str> {
    let words = bench_core::regex!(r"(\b(?:which|command -v|type -[pP]) +)?([\w./+-]+)")
        .captures_iter(command);
    let names = words
        .filter(|it| it.get(1).is_none())
        .filter_map(|it| it.get(2));
    BTreeSet::from_iter(names.map(|it| it.as_str()).filter(|it| !it.contains('/')))
}

/// Writes the wrapper scripts that restore the start-up hook, and returns their folders. Each runs
/// the program of the same name that it finds on `search_path`.
///
/// A console script starts its Python by its full path, so it needs a wrapper if `argv` sets the
/// search path for it. That gets its own folder, so that no other command meets it.
pub(super) fn write_shims(
    side: &Path,
    search_path: &[PathBuf],
    argv: &[String],
) -> Result<Vec<PathBuf>> {
    let find = |name: &str| {
        let entries = search_path.iter().map(|it| side.join(TREE).join(it));
        entries.map(|it| it.join(name)).find(|it| it.is_file())
    };
    let mut shim_folders = vec![side.join(HOOK_FOLDER).join("bin")];
    for name in SHIMMED_PROGRAMS {
        let shim = shim_folders[0].join(name);
        match find(name) {
            Some(real) => write_shim(&shim, &real)?,
            None => folders::remove_file(&shim)?,
        }
    }
    let command = argv.join(" ");
    if !sets_the_search_path(&command) {
        return Ok(shim_folders);
    }
    for name in program_names(&command) {
        if !SHIMMED_PROGRAMS.contains(&name)
            && let Some(real) = find(name).filter(|it| is_a_console_script(it))
        {
            let folder = side.join(HOOK_FOLDER).join(format!("bin-{name}"));
            write_shim(&folder.join(name), &real)?;
            shim_folders.push(folder);
        }
    }
    Ok(shim_folders)
}

fn write_shim(shim: &Path, real: &Path) -> Result<()> {
    let script = SHIM.replace(
        "@PROGRAM@",
        &text::shell_words([real.display().to_string()]),
    );
    let is_up_to_date = shim
        .metadata()
        .is_ok_and(|it| it.permissions().mode() & 0o100 != 0)
        && std::fs::read(shim).is_ok_and(|present| present == script.as_bytes());
    if !is_up_to_date {
        folders::replace_file(shim, script.as_bytes())?;
        std::fs::set_permissions(shim, PermissionsExt::from_mode(0o755))?;
    }
    Ok(())
}

pub(super) fn write_hook(side: &Path) -> Result<()> {
    let path = side.join(HOOK_PATH);
    if std::fs::read(&path).is_ok_and(|present| present == HOOK.as_bytes()) {
        return Ok(());
    }
    let written = folders::replace_file(&path, HOOK.as_bytes());
    // A failed write matters only to a Python project that has no hook yet. Other programs can run
    // from a read-only bundle.
    if is_a_project(&side.join(TREE)) && !path.exists() {
        written
    } else {
        Ok(())
    }
}
