//! Watches each side's first launch in a cell, together with its `verify` command, and has them
//! judged before anything is measured. Later launches are never watched.

use super::code_pages::CodePages;
use super::commands::ResolvedLaunch;
use super::installed_packages::InstalledPackages;
use super::scratch_files::ScratchFiles;
use super::unused_changes::UsedChanges;
use crate::bundle::build_site::{BuildSite, SIDE_FOLDER};
use crate::bundle::python::{HOOK_FOLDER, SidePhase};
use crate::bundle::{Bundle, CacheWarmth, REDIRECTS_FILE, side_folder};
use crate::isolation::{
    self, FileUses, IsolationChecker, IsolationVerdict, ObservedSide, OutsideWritesLedger,
    Redirects, Violation, ViolationKind, WriteGuard, ZoneMap,
};
use crate::launch::process::ProcessCommand;
use crate::measure::LaunchRequest;
use crate::watch::{self, Watch};
use bench_core::folders;
use bench_core::model::{
    Cell, CellId, Evidence, Finding, LaunchError, LaunchErrorKind, LaunchPurpose, Plan, Side,
    SideId,
};
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

/// A side's first launch in the current cell, after it has ended.
struct WatchedLaunch {
    uses: FileUses,
    command: ProcessCommand,
    /// Whether it reached its files by the path at which the side was built.
    has_used_build_site: bool,
}

/// What is done after the first launches of a cell have been judged.
pub enum FirstLaunchOutcome {
    /// They are in order. They share this file outside their sides, if any.
    Accepted {
        shared_file: Option<PathBuf>,
    },
    Redirected,
    Refused(Vec<(SideId, LaunchError)>),
}

/// Watches first launches, and remembers what later launches must observe.
pub struct FirstLaunchWatcher<'a> {
    bundle: &'a Bundle,
    plan: &'a Plan,
    checker: IsolationChecker<'a>,
    /// Why launches are not watched, or not fully.
    obstacle: Option<String>,
    is_watching: bool,
    /// The watch of each side whose first launch in the current cell has not ended yet.
    watches: BTreeMap<SideId, Watch>,
    ended: BTreeMap<SideId, WatchedLaunch>,
    accepted_cells: HashSet<CellId>,
    /// The violation that led to the latest redirect, until launches have been accepted.
    redirected_for: Option<Violation>,
    /// Whether a redirect has outdated launches that had already ended.
    must_repeat: bool,
    pub scratch_files: ScratchFiles,
    sides_not_using_build_site: HashSet<SideId>,
    used_changes: UsedChanges<'a>,
    pub installed_packages: InstalledPackages<'a>,
    pub code_pages: CodePages,
    /// Whether a first launch has started Python. Without watching, that goes by the command.
    pub has_run_python: bool,
    /// Whether a first launch has run Python without ever loading the import hook.
    pub has_missed_the_hook: bool,
}

fn to_error(violation: &Violation) -> LaunchError {
    LaunchError::wrong_output(violation.to_string())
}

impl<'a> FirstLaunchWatcher<'a> {
    pub fn new(bundle: &'a Bundle, plan: &'a Plan) -> FirstLaunchWatcher<'a> {
        let shared = &bundle.workload.recipe.shared_paths;
        FirstLaunchWatcher {
            bundle,
            plan,
            checker: IsolationChecker::new(&bundle.root, &bundle.manifest, shared),
            obstacle: watch::obstacle().map(String::from),
            is_watching: watch::obstacle().is_none(),
            watches: BTreeMap::new(),
            ended: BTreeMap::new(),
            accepted_cells: HashSet::new(),
            redirected_for: None,
            must_repeat: false,
            scratch_files: ScratchFiles::default(),
            sides_not_using_build_site: HashSet::new(),
            used_changes: UsedChanges::in_bundle(bundle),
            installed_packages: InstalledPackages::in_bundle(bundle),
            code_pages: CodePages::default(),
            has_run_python: bench_core::regex!(r"\b(?:python[\d.]*|pytest)\b")
                .is_match(bundle.run_command(SideId::A)),
            has_missed_the_hook: false,
        }
    }

    /// Returns the redirects that an earlier run of this bundle needed.
    pub fn saved_redirects(&self) -> Redirects {
        let path = self.bundle.root.join(REDIRECTS_FILE);
        Redirects::load(&path, &self.bundle.workload.recipe)
    }

    fn folder(&self, side: SideId) -> PathBuf {
        self.bundle.root.join(side_folder(side))
    }

    /// Whether the first launches of `cell` still have to be watched. A sweep's winners run with
    /// settings that have been watched already.
    pub fn is_due(&self, cell: CellId) -> bool {
        self.is_watching
            && !self.accepted_cells.contains(&cell)
            && self.plan.cells[cell] != Cell::Best
    }

    /// Returns the watch to start the requested launch under, if it needs one.
    pub fn watch_for(&mut self, request: LaunchRequest) -> Option<Watch> {
        let is_unmeasured = matches!(
            request.purpose,
            LaunchPurpose::Verify | LaunchPurpose::Prime
        );
        if !is_unmeasured || !self.is_due(request.cell) || self.ended.contains_key(&request.side) {
            return None;
        }
        if !self.watches.contains_key(&request.side) {
            let (manifest, recipe) = (&self.bundle.manifest, &self.bundle.workload.recipe);
            let zones = ZoneMap::new(
                &self.folder(request.side),
                &manifest.repository,
                &recipe.shared_paths,
            );
            self.watches
                .insert(request.side, Watch::new(WriteGuard::new(zones))?);
        }
        self.watches.get(&request.side).cloned()
    }

    /// Takes the footprint of `side`, and notes what it wrote outside for later runs.
    fn finish_watch(&mut self, side: SideId) -> Option<(watch::Footprint, FileUses)> {
        let footprint = self.watches.remove(&side)?.finish();
        let uses = FileUses::of_launch(&footprint, &self.folder(side));
        let zones = &mut self.checker.zones[side];
        OutsideWritesLedger::record(
            &self.bundle.manifest.sides[side],
            SidePhase::Run,
            &uses,
            zones,
        );
        Some((footprint, uses))
    }

    /// Notes that a watched launch has ended, with `error` if it failed. Returns whether to start it
    /// again with a new command, or the error to report in place of its own outcome.
    pub fn after_launch(
        &mut self,
        launch: &ResolvedLaunch,
        error: Option<&LaunchError>,
        redirects: &mut Redirects,
    ) -> Result<bool, LaunchError> {
        let LaunchRequest { side, purpose, .. } = launch.request;
        let was_denied = launch.watch.as_ref().is_some_and(Watch::has_denied);
        if launch.watch.is_none()
            || (purpose == LaunchPurpose::Verify && error.is_none() && !was_denied)
        {
            return Ok(false);
        }
        let Some((footprint, uses)) = self.finish_watch(side) else {
            return Ok(false);
        };
        if error.is_some_and(|it| it.kind == LaunchErrorKind::Interrupted) {
            return Ok(false);
        }
        if let Some(access) = &footprint.denied {
            let zone = self.checker.zones[side].of(&access.real);
            return Err(to_error(&ViolationKind::Written(zone).at(&access.real)));
        }
        let disturbance = footprint.disturbance(error.is_some());
        let missed = footprint
            .is_incomplete
            .then(|| "some processes could not be inspected".to_owned());
        self.obstacle = disturbance.clone().or(missed).or(self.obstacle.take());
        let site = BuildSite::read(&self.folder(side)).map(|it| it.folder.join(SIDE_FOLDER));
        let watched = WatchedLaunch {
            uses,
            command: launch.command.clone(),
            has_used_build_site: site.is_some_and(|site| {
                footprint
                    .accesses
                    .iter()
                    .any(|it| it.path.starts_with(&site))
            }),
        };
        let Some(error) = error else {
            self.ended.insert(side, watched);
            return Ok(false);
        };
        if disturbance.is_some() {
            self.undo(side, &watched.uses);
            self.is_watching = false;
            return Ok(true);
        }
        self.explain_failure(side, watched, error, redirects)
    }

    /// Whether the latest redirect, which is still in force, was made on a guess.
    fn has_guessed(&self) -> bool {
        let cause = self.redirected_for.as_ref();
        self.checker.guesses_at_caches
            && cause.is_some_and(|it| it.kind == ViolationKind::MaybeInWarmCache)
    }

    fn has_only_saved_redirects(&self, redirects: &Redirects) -> bool {
        self.redirected_for.is_none()
            && self.accepted_cells.is_empty()
            && *redirects != Redirects::default()
    }

    /// Looks for the cause of a failed launch among the files that it used.
    fn explain_failure(
        &mut self,
        side: SideId,
        watched: WatchedLaunch,
        error: &LaunchError,
        redirects: &mut Redirects,
    ) -> Result<bool, LaunchError> {
        let observed = ObservedSide {
            side,
            uses: &watched.uses,
            command: &watched.command,
        };
        let cause = match self.checker.review(SidePhase::Run, &[observed], redirects) {
            IsolationVerdict::Redirected(violation) => {
                self.undo(side, &watched.uses);
                self.redirected_for = Some(violation);
                self.must_repeat |= !self.ended.is_empty();
                return Ok(true);
            }
            _ if error.kind == LaunchErrorKind::Unsupported => return Ok(false),
            IsolationVerdict::Refused(refused) => {
                self.undo(side, &watched.uses);
                format!("{}. It also {}", error.cause, refused[0].1)
            }
            IsolationVerdict::Isolated if self.has_guessed() => {
                // The folder held something that the program needs, so it was more than a cache.
                self.undo(side, &watched.uses);
                (*redirects, self.checker.guesses_at_caches) = (self.saved_redirects(), false);
                self.must_repeat |= !self.ended.is_empty();
                return Ok(true);
            }
            IsolationVerdict::Isolated if self.has_only_saved_redirects(redirects) => {
                // They were found for other revisions, and may be what this one cannot run with.
                let _ = folders::remove(&self.bundle.root.join(REDIRECTS_FILE));
                *redirects = Redirects::default();
                self.undo(side, &watched.uses);
                self.must_repeat |= !self.ended.is_empty();
                return Ok(true);
            }
            IsolationVerdict::Isolated => match self
                .redirected_for
                .as_ref()
                .filter(|it| it.kind != ViolationKind::MaybeInWarmCache)
            {
                Some(violation) => format!(
                    "{}, after bench had pointed each side at its own files. Otherwise a side {violation}",
                    error.cause
                ),
                None => return Ok(false),
            },
        };
        Err(LaunchError {
            cause,
            ..error.clone()
        })
    }

    /// Removes what a spoilt launch has added to its side, since that may have been made from
    /// another revision's code. What it wrote elsewhere counts as no side's from now on, and the
    /// next comparison copies all sides afresh.
    fn undo(&mut self, side: SideId, uses: &FileUses) {
        OutsideWritesLedger::record(
            &Side::default(),
            SidePhase::Run,
            uses,
            &mut self.checker.zones[side],
        );
        for file in uses.own().filter(|file| file.is_new) {
            let _ = folders::remove(&self.folder(side).join(&file.path));
        }
        CacheWarmth::of(&self.bundle.root).record_spoilt(side);
    }

    /// Undoes the first launch of `side` that has just ended, since it may not have run the side's
    /// code as a plain launch would. The next one is watched in its place.
    pub fn discard(&mut self, side: SideId) {
        if let Some((_, uses)) = self.finish_watch(side) {
            self.undo(side, &uses);
        }
    }

    /// Judges the first launches of `cell`, once every side's has ended. `have_met` means that they ran
    /// side by side.
    pub fn review(
        &mut self,
        cell: CellId,
        have_met: bool,
        redirects: &mut Redirects,
    ) -> FirstLaunchOutcome {
        self.finish_unused_watches();
        let ended = std::mem::take(&mut self.ended);
        let observed = Vec::from_iter(ended.iter().map(|(side, launch)| ObservedSide {
            side: *side,
            uses: &launch.uses,
            command: &launch.command,
        }));
        if std::mem::take(&mut self.must_repeat) {
            observed.iter().for_each(|it| self.undo(it.side, it.uses));
            return FirstLaunchOutcome::Redirected;
        }
        match self.checker.review(SidePhase::Run, &observed, redirects) {
            IsolationVerdict::Redirected(violation) => {
                observed.iter().for_each(|it| self.undo(it.side, it.uses));
                self.redirected_for = Some(violation);
                FirstLaunchOutcome::Redirected
            }
            IsolationVerdict::Refused(refused) => {
                let mut accepted = ended;
                for (side, violation) in &refused {
                    self.undo(*side, &accepted.remove(side).expect("it was observed").uses);
                    if let Some(site) = BuildSite::read(&self.folder(*side))
                        && violation.kind == ViolationKind::AtOtherBuildSite
                    {
                        site.mark_as_misled();
                    }
                }
                self.accept(cell, &accepted);
                FirstLaunchOutcome::Refused(
                    refused
                        .iter()
                        .map(|(side, it)| (*side, to_error(it)))
                        .collect(),
                )
            }
            IsolationVerdict::Isolated => {
                let was_needed = !self.has_guessed() || self.checker.is_any_change_read(&observed);
                if self.redirected_for.take().is_some() && was_needed && ended.len() > 1 {
                    let path = self.bundle.root.join(REDIRECTS_FILE);
                    redirects.save(&path, &self.bundle.workload.recipe);
                }
                let shared_file = self.accept(cell, &ended);
                if have_met && shared_file.is_some() {
                    // One may have filled its caches from what another had just written there.
                    observed.iter().for_each(|it| self.undo(it.side, it.uses));
                }
                FirstLaunchOutcome::Accepted { shared_file }
            }
        }
    }

    /// Has the first launches of `cell` watched again.
    pub fn reopen(&mut self, cell: CellId) {
        self.scratch_files.forget_shared(cell);
        self.accepted_cells.remove(&cell);
    }

    /// Notes what the `launches` of a cell mean for later ones. Returns a file that they share.
    fn accept(
        &mut self,
        cell: CellId,
        launches: &BTreeMap<SideId, WatchedLaunch>,
    ) -> Option<PathBuf> {
        self.accepted_cells.insert(cell);
        let mut shared_file = None;
        for (&side, launch) in launches {
            let others = Vec::from_iter(launches.iter().filter(|(other, _)| **other != side));
            let has_a_rival = others
                .iter()
                .any(|(other, _)| !self.checker.are_twins(side, **other));
            let others = others.iter().map(|(_, it)| &it.uses);
            let files =
                isolation::scratch_files(&launch.uses, others, &mut self.checker.zones[side]);
            shared_file = shared_file.or(files.first().cloned());
            let files = if has_a_rival { files } else { Vec::new() };
            self.scratch_files.set_shared(cell, side, files);

            let folder = self.folder(side);
            self.scratch_files.add_own(&folder, &launch.uses);
            match launch.has_used_build_site {
                true => self.sides_not_using_build_site.remove(&side),
                false => self.sides_not_using_build_site.insert(side),
            };
            let is_the_hook = |path: &PathBuf| {
                path.starts_with(HOOK_FOLDER) && path.to_string_lossy().contains("sitecustomize")
            };
            let has_loaded_the_hook = launch.uses.own().any(|it| is_the_hook(&it.path));
            let is_python = |it: &String| bench_core::regex!(r"/python[\d.]*t?$").is_match(it);
            let has_a_python_reader =
                (launch.uses.outside()).any(|it| it.readers.iter().any(is_python));
            self.has_run_python |= has_loaded_the_hook;
            self.has_missed_the_hook |= has_a_python_reader && !has_loaded_the_hook;
            self.used_changes.add(side, &launch.uses);
            self.installed_packages.add(side, &launch.uses);
            self.code_pages.add(&folder, &launch.uses);
        }
        shared_file
    }

    fn finish_unused_watches(&mut self) {
        for side in Vec::from_iter(self.watches.keys().copied()) {
            self.finish_watch(side);
        }
    }

    /// Whether `side` may reach its files by the path at which it was built.
    pub fn may_use_build_site(&self, side: SideId) -> bool {
        !self.sides_not_using_build_site.contains(&side)
    }

    /// Returns the signs that what the sides differ in took no part in their launches.
    pub fn evidence(&self, sides: [SideId; 2]) -> Vec<Evidence> {
        let benchmark = self
            .used_changes
            .only_benchmark_changed(sides[1], &self.checker);
        benchmark
            .into_iter()
            .chain(self.installed_packages.other_version(sides))
            .chain(self.installed_packages.conflict(sides))
            .chain(self.installed_packages.without_difference(sides))
            .collect()
    }

    /// Returns the notes about what was and was not seen, for the run's record.
    pub fn findings(&self) -> Vec<Finding> {
        let unwatched_build = self
            .checker
            .has_unwatched_build()
            .then(|| "they were built without it".to_owned());
        match self.obstacle.clone().or(unwatched_build) {
            Some(cause) => vec![Finding::NotWatched { cause }],
            None => self.used_changes.findings(&self.checker),
        }
    }
}

impl Drop for FirstLaunchWatcher<'_> {
    /// An interrupted launch may already have filled a cache outside its side.
    fn drop(&mut self) {
        self.finish_unused_watches();
    }
}
