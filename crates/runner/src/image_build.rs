//! The runner's part in building a comparison image. It watches each side's build in that side's
//! Docker stage, and judges all builds in a later stage, where it is known how the sides differ. A
//! stage is private to its side, so a build may write anywhere, and cannot reach another's files.

use crate::bundle::python::SidePhase;
use crate::bundle::{Bundle, TREE, side_folder};
use crate::isolation::{FileUses, IsolationChecker, IsolationVerdict, ObservedSide, Redirects};
use crate::launch::process::ProcessCommand;
use crate::watch::{self, Watch, WatchRules};
use anyhow::{Context, Result, bail};
use bench_core::folders;
use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use tracing::subscriber::NoSubscriber;

/// The name of the file in a build's notes that says what it did with files.
const USES_FILE: &str = "uses.json";
/// The name of the empty file in a build's notes that says that it took nothing from outside its
/// stage. `review-builds.sh` looks for it.
const SELF_CONTAINED_MARKER: &str = "self-contained";

/// The `WatchRules` of a build in a stage of its own, which allow everything.
struct PrivateStageRules;

impl WatchRules for PrivateStageRules {
    fn sees_realpath(&self) -> bool {
        false
    }
}

/// Runs the shell script `script`, which builds the side in the folder `side`, and returns its exit
/// code. If it can be watched, this leaves the side's footprint, and fills the folder `notes`.
pub fn watch_build(side: &Path, script: &Path, notes: &Path) -> Result<u8> {
    let mut command = Command::new("sh");
    command.arg("-e").arg(script);
    let Some(watch) = Watch::new(PrivateStageRules) else {
        let obstacle = watch::obstacle().unwrap_or_default();
        tracing::info!("this build is not watched: {obstacle}");
        return Ok(exit_code(command.status()?));
    };
    let entries = walkdir::WalkDir::new(side.join(TREE)).into_iter().flatten();
    let sources: HashSet<_> = entries.map(walkdir::DirEntry::into_path).collect();

    let (id, _threads) = watch
        .spawn(command, &[])
        .context("cannot start the build")?;
    let mut status = 0;
    // SAFETY: the call writes only to `status`.
    nix::errno::Errno::result(unsafe { nix::libc::waitpid(id as i32, &mut status, 0) })?;
    let footprint = watch.finish();

    let uses = FileUses::of_build(&footprint, side).without_intermediate_files(side);
    std::fs::write(notes.join(USES_FILE), serde_json::to_vec(&uses)?)?;
    crate::software::note_compilers(&uses, side)?;
    if !footprint.is_incomplete && !footprint.has_connected() {
        folders::write_empty_file(&notes.join(SELF_CONTAINED_MARKER))?;
    }
    // What the build wrote outside stays in its stage, and a name that it chose may be a secret.
    uses.only(|path| sources.contains(&side.join(path)))
        .save_for_launches(side)?;
    Ok(exit_code(ExitStatus::from_raw(status)))
}

fn exit_code(status: ExitStatus) -> u8 {
    let of_signal = || 128 + status.signal().unwrap_or_default();
    status.code().unwrap_or_else(of_signal) as u8
}

/// Fails if a build took the project's code from the base image. Each side's folder in the bundle
/// at `root` holds the notes of its build, and all that it built.
pub fn review_builds(root: &Path) -> Result<()> {
    let bundle = Bundle::open(root)?;
    let shared = &bundle.workload.recipe.shared_paths;
    let mut checker = IsolationChecker::new(&bundle.root, &bundle.manifest, shared);
    for (id, side) in bundle.manifest.sides.iter_enumerated() {
        let Ok(json) = std::fs::read(root.join(side_folder(id)).join(USES_FILE)) else {
            continue;
        };
        let observed = ObservedSide {
            side: id,
            uses: &serde_json::from_slice(&json)?,
            command: &ProcessCommand::default(),
        };
        // No build is repeated with a redirect, so none must be announced.
        let verdict = tracing::subscriber::with_default(NoSubscriber::default(), || {
            checker.review(SidePhase::Build, &[observed], &mut Redirects::default())
        });
        let violation = match verdict {
            IsolationVerdict::Isolated => continue,
            IsolationVerdict::Redirected(violation) => violation,
            IsolationVerdict::Refused(mut refused) => refused.remove(0).1,
        };
        bail!("{id}, {}: its build {violation}", side.title());
    }
    Ok(())
}
