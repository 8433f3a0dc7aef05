//! Watches one run of a build command. It guards the user's files meanwhile, lets the build reuse
//! compiler output, and afterwards turns the footprint into what the store needs to know.

use super::dependencies::BuildDependencies;
use super::recorded_file::FileRecorder;
use super::referenced_names::NamesInBuildFiles;
use super::reuse::{self, CargoReuse, RelatedBuilds};
use anyhow::Result;
use bench_runner::bundle::build_site::{self, SIDE_FOLDER};
use bench_runner::isolation::{FileUses, Violation, ViolationKind, WriteGuard, ZoneMap};
use bench_runner::watch::{Access, Footprint, Watch, WatchRules, WatchedProgram};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// The `WatchRules` of a build.
struct BuildRules {
    guard: WriteGuard,
    sees_realpath: bool,
    cargo: Arc<Mutex<CargoReuse>>,
}

impl WatchRules for BuildRules {
    fn allows(&mut self, access: &Access) -> bool {
        self.guard.allows(access)
    }

    /// `git describe --dirty` refreshes the index if it can lock it, and works just as well if not.
    fn can_do_without(&self, access: &Access) -> bool {
        access.program.ends_with("git") && access.real.ends_with("index.lock")
    }

    fn is_for_a_build(&self) -> bool {
        true
    }

    fn sees_realpath(&self) -> bool {
        self.sees_realpath
    }

    fn unit_of(&mut self, program: &WatchedProgram) -> Option<String> {
        let mut cargo = self.cargo.lock().expect("reuse does not panic");
        reuse::object_unit_of(program).or_else(|| cargo.on_program(program))
    }
}

/// The watch on a build in one store entry.
pub struct WatchedBuild {
    pub watch: Watch,
    entry: PathBuf,
    zones: ZoneMap,
    related: RelatedBuilds,
    cargo: Arc<Mutex<CargoReuse>>,
}

/// What watching a build has shown.
pub enum WatchedBuildOutcome {
    Seen(BuildObservations),
    /// The build tried to write where it must not.
    Denied(Violation),
    /// Being watched may have changed what the build did, in this way.
    Disturbed(String),
    /// Compiler output was reused, and the build has since turned out to differ in a way that may
    /// have affected it.
    ReusedWrongly,
}

/// What a build that kept to the rules did.
pub struct BuildObservations {
    pub dependencies: BuildDependencies,
    pub uses: FileUses,
    /// How many objects and libraries it took from other builds.
    pub reused: usize,
}

impl WatchedBuild {
    /// Returns `None` where builds cannot be watched. `zones` makes the zones of the side in `entry`.
    pub fn new(
        entry: &Path,
        zones: impl Fn() -> ZoneMap,
        names: &NamesInBuildFiles,
        related: &RelatedBuilds,
    ) -> Option<WatchedBuild> {
        let cargo = Arc::new(Mutex::new(CargoReuse::new(entry, related)));
        let watch = Watch::new(BuildRules {
            guard: WriteGuard::new(zones()),
            sees_realpath: names.may_resolve_links(),
            cargo: cargo.clone(),
        })?;
        Some(WatchedBuild {
            watch,
            entry: entry.to_owned(),
            zones: zones(),
            related: related.clone(),
            cargo,
        })
    }

    /// Call this when the build has ended.
    pub fn finish(mut self, has_failed: bool) -> Result<WatchedBuildOutcome> {
        let mut footprint = self.watch.finish();
        if let Some(access) = &footprint.denied {
            let kind = ViolationKind::Written(self.zones.of(&access.real));
            return Ok(WatchedBuildOutcome::Denied(kind.at(&access.real)));
        }
        if let Some(cause) = footprint.disturbance(has_failed) {
            return Ok(WatchedBuildOutcome::Disturbed(cause));
        }
        let entry = &self.entry;
        let mut recorder = FileRecorder::new(entry);
        recorder.learn_digests(&self.related.newest_dependencies().files);
        let mut cargo = self.cargo.lock().expect("reuse does not panic");
        let Some(crates) = cargo.finish(&footprint, &mut recorder)? else {
            return Ok(WatchedBuildOutcome::ReusedWrongly);
        };
        let objects = reuse::finish_objects(entry, &footprint, &mut recorder)?;
        let reused = crates.count + objects.count;

        forget_reuse_itself(&mut footprint, entry);
        let is_at_another_site = |access: &Access| {
            access.kind.reads_content() && is_in_another_side(&access.path, entry)
        };
        if reused > 0 && footprint.accesses.iter().any(is_at_another_site) {
            return Ok(WatchedBuildOutcome::ReusedWrongly);
        }
        let inputs = crates.inputs.iter().chain(&objects.inputs);
        footprint
            .accesses
            .extend(inputs.map(|file| recorder.as_access(file)));
        let side = entry.join(SIDE_FOLDER);
        Ok(WatchedBuildOutcome::Seen(BuildObservations {
            dependencies: BuildDependencies::of(&footprint, entry, &mut recorder),
            uses: FileUses::of_build(&footprint, &side).without_intermediate_files(&side),
            reused,
        }))
    }
}

fn is_in_another_side(path: &Path, entry: &Path) -> bool {
    !path.starts_with(entry) && path.ancestors().any(build_site::is_a_side_in_the_store)
}

/// Removes the accesses that are due to bench's own reuse of compiler output, and not to the build.
fn forget_reuse_itself(footprint: &mut Footprint, entry: &Path) {
    let bench = std::env::current_exe().unwrap_or_default();
    let (store, side) = (entry.parent().unwrap_or(entry), entry.join(SIDE_FOLDER));
    footprint.units.clear();
    footprint.accesses.retain(|access| {
        let is_the_wrappers = *access.program == *bench
            && access.path.starts_with(store)
            && !access.path.starts_with(&side);
        // For a warning, rustc quotes the source that a reused library was compiled from.
        let is_quoted = access.program.ends_with("rustc")
            && access.path.extension().is_some_and(|it| it == "rs")
            && is_in_another_side(&access.path, entry);
        access.real != bench && !is_the_wrappers && !is_quoted
    });
}
