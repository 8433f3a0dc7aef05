//! Makes a side's Python import the side's own code, and install for that side alone.

use super::layout::TREE;
use crate::launch::process::Command;
use crate::{folders, text};
use anyhow::{Result, ensure};
use std::path::Path;

/// Python runs it at start-up, from a folder on `PYTHONPATH`.
pub const HOOK: &str = include_str!("../../python/sitecustomize.py");
pub const MAKE_VENV: &str = include_str!("../../python/make_venv.py");
/// These three are in a side's folder.
pub const HOOK_FOLDER: &str = "python";
pub const HOOK_PATH: &str = "python/sitecustomize.py";
pub const VENV: &str = "venv";
const PROJECT_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Build,
    Run,
}

pub fn is_a_project(tree: &Path) -> bool {
    PROJECT_FILES.iter().any(|file| tree.join(file).is_file())
}

/// Without a Python, there is nothing to install into.
pub async fn make_venv(side: &Path) -> Result<()> {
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
                text::foreign(
                    text::decode(&output.stderr)
                        .lines()
                        .last()
                        .unwrap_or_default()
                )
            );
            break;
        }
    }
    Ok(())
}

pub(super) fn place_hook(side: &Path) -> Result<()> {
    let path = side.join(HOOK_PATH);
    if std::fs::read(&path).is_ok_and(|present| present == HOOK.as_bytes()) {
        return Ok(());
    }
    let placed = folders::replace_file(&path, HOOK.as_bytes());
    // Other programs can run from a bundle that is read-only.
    if is_a_project(&side.join(TREE)) && !path.exists() {
        placed
    } else {
        Ok(())
    }
}

/// With `-I` or `-E`, Python would skip the hook.
pub(super) fn refuse_isolation(command: &Command, side: &Path) -> Result<()> {
    let Some((program, arguments)) = command.words.split_first() else {
        return Ok(());
    };
    let is_python = program
        .rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with("python"));
    let mut flags = arguments.iter().map_while(|word| {
        word.strip_prefix('-')
            .filter(|letters| letters.chars().all(|c| "bBdEiIOPqsSuv".contains(c)))
    });
    ensure!(
        !(is_python && is_a_project(&side.join(TREE)) && flags.any(|it| it.contains(['I', 'E']))),
        "with -I or -E, Python may import an installed copy of the project in place of the side's; \
         drop that flag from the recipe"
    );
    Ok(())
}
