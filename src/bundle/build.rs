//! Builds a plan's sides on this machine. A side is reused only if nothing that went into it has changed.

use super::plan::{INPUTS, Plan};
use super::{MANIFEST, environment, side_folder};
use crate::console::{self, LiveLine};
use crate::interrupt::Interrupt;
use crate::process::{self, End, Watcher};
use crate::record::{MAX_SIDES, letter};
use crate::{folders, refuse, text};
use anyhow::{Context, Result, bail, ensure};
use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Says that a folder is ours to empty.
const MARKER: &str = ".bench-bundle";
/// Written last: the stamp of a finished build, then any warning about it.
const BUILT: &str = "built";
/// Marks a side that has been part of a whole bundle.
const USED: &str = "used";
const LAST_LINES: usize = 40;
/// A side built by one compiler must not meet a side built by the next.
const TOOLCHAIN: &str = "exec 2>/dev/null; cc --version; c++ --version; nvcc --version; rustc --version; \
    echo \"$CC|$CXX|$CFLAGS|$CXXFLAGS|$CPPFLAGS|$LDFLAGS|$RUSTFLAGS|$NVCCFLAGS|$MAKEFLAGS\"";

pub fn default_folder(plan: &Plan) -> PathBuf {
    let sides: Vec<_> = plan.manifest.sides.iter().map(|side| (&side.revision, &side.variant)).collect();
    folders::cache().join("bundles").join(&text::digest(format!("{} {sides:?}", plan.manifest.repository))[..16])
}

/// Takes `folder` for a bundle, unless it holds something else. It is ours while the returned file is held.
pub async fn claim(folder: &Path, interrupt: &Interrupt) -> Result<File> {
    if let Err(error) = std::fs::create_dir_all(folder) {
        refuse!("cannot use {} for the bundle: {error}; choose another --workdir", folder.display());
    }
    let lock = folders::lock(folder, interrupt).await?;
    if !folder.join(MARKER).exists() && std::fs::read_dir(folder)?.next().is_some() {
        refuse!("{} holds files that bench did not make; give --workdir a new or empty folder", folder.display());
    }
    std::fs::write(folder.join(MARKER), "bench replaces the one-letter folders here.\n")?;
    Ok(lock)
}

pub async fn build(plan: &Plan, root: &Path, force: bool, interrupt: &Interrupt) -> Result<()> {
    // Without its manifest, a bundle that is half old and half new cannot be run.
    remove(&root.join(MANIFEST))?;
    let toolchain = tokio::process::Command::new("sh").args(["-c", TOOLCHAIN]).output().await?.stdout;
    // A side keeps what its variant cached, and a copy may keep paths into the tree that it was copied from.
    let stamp = |side: usize| {
        text::digest(format!(
            "{} {:?} {:?} {toolchain:?}",
            plan.stamp(side),
            plan.manifest.sides[side].variant,
            plan.twin(side)
        ))
    };
    let built = |side: usize| std::fs::read_to_string(root.join(side_folder(side)).join(BUILT)).unwrap_or_default();
    let is_current = |side: usize| !force && built(side).starts_with(&stamp(side));
    let mut manifest = plan.manifest.clone();
    if (0..manifest.sides.len()).any(|side| plan.script(side).is_some()) {
        let processor = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        manifest.built_on = format!("{}/{processor}", std::env::consts::OS);
    }
    if !is_current(0) {
        remove(&root.join(INPUTS))?;
        plan.extras.store_inputs(root)?;
    }
    for side in 0..manifest.sides.len() {
        let (folder, title) =
            (root.join(side_folder(side)), format!("{}, {}", letter(side), manifest.sides[side].title()));
        if is_current(side) {
            tracing::info!("{title}: already built");
        } else {
            remove(&folder.join(BUILT)).and_then(|()| remove(&folder))?;
            std::fs::create_dir(&folder)?;
            // A twin that was reused has already run, and may hold a kernel cached for its own variant.
            let warning = match plan.twin(side).filter(|twin| !root.join(side_folder(*twin)).join(USED).exists()) {
                Some(twin) => copy(&root.join(side_folder(twin)).join("tree"), &folder).await.map(|()| None)?,
                None => {
                    let warning = plan.export(side, &folder.join("tree"))?;
                    compile(plan, side, &folder, &title, interrupt).await?;
                    warning
                }
            };
            std::fs::write(folder.join(BUILT), format!("{}\n{}", stamp(side), warning.unwrap_or_default()))?;
        }
        manifest.warnings.extend(built(side).lines().nth(1).map(String::from));
    }
    (0..manifest.sides.len()).try_for_each(|side| std::fs::write(root.join(side_folder(side)).join(USED), ""))?;
    for unused in (manifest.sides.len()..MAX_SIDES).map(|side| root.join(side_folder(side))) {
        if unused.join(BUILT).exists() {
            remove(&unused)?;
        }
    }
    folders::replace_file(&root.join(MANIFEST), &serde_json::to_vec_pretty(&manifest)?)
}

fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
    match removed {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            bail!("cannot remove {}: {error}; delete it by hand", path.display())
        }
        _ => Ok(()),
    }
}

async fn copy(tree: &Path, into: &Path) -> Result<()> {
    let status = tokio::process::Command::new("cp").arg("-pRP").arg(tree).arg(into).status().await?;
    ensure!(status.success(), "cannot copy {}", tree.display());
    Ok(())
}

async fn compile(plan: &Plan, side: usize, folder: &Path, title: &str, interrupt: &Interrupt) -> Result<()> {
    let Some(script) = plan.script(side) else { return Ok(()) };
    tracing::info!("{title}: building");
    let command = process::Command {
        words: vec!["sh".into(), "-ec".into(), script.into()],
        folder: folder.join("tree").join(plan.recipe.build_dir.as_deref().unwrap_or_default()),
        environment: environment::of_side(folder)?,
        ..process::Command::default()
    };
    ensure!(
        command.folder.is_dir(),
        "{title} has no folder {}; check the recipe's build_dir",
        command.folder.display()
    );
    let mut log = (BuildLog::default(), LiveLine::default());
    match process::supervise(&command, &mut log, interrupt).await.context("cannot start the build")?.0 {
        End::Exited(status) if status.success() => Ok(()),
        End::Exited(status) => bail!("{title}: the build `{script}` {}{}", process::describe(status), log.0.ending()),
        End::Interrupted(signal) => Err(signal.into()),
        End::Stopped => unreachable!("a build log never asks to stop"),
    }
}

/// A compiler's words: the latest on a terminal, all of them in a log, and the last ones on failure.
#[derive(Default)]
pub struct BuildLog {
    last: VecDeque<String>,
}

impl BuildLog {
    pub fn push(&mut self, line: &str, live: &LiveLine) {
        let line = text::shorten(&text::without_secrets(line), 400);
        if console::is_live() {
            live.set(&line)
        } else {
            console::relay(&format!("  {line}"))
        }
        self.last.push_back(line);
        self.last.drain(..self.last.len().saturating_sub(LAST_LINES));
    }

    pub fn ending(&self) -> String {
        self.last.iter().map(|line| format!("\n  | {line}")).collect()
    }
}

impl Watcher for (BuildLog, LiveLine) {
    fn line(&mut self, _at: Duration, line: &str) {
        self.0.push(line, &self.1);
    }
}
