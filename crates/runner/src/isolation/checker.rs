//! Judges the builds or the first launches of a bundle's sides together. It gathers the violations
//! that the other modules find, and turns them into redirects where it can.

use super::changes::{ChangedFiles, changes_read_earlier};
use super::file_uses::FileUses;
use super::foreign_code::{self, SideEvidence};
use super::ledger::{self, OutsideWritesLedger};
use super::redirect::{self, Redirects};
use super::shared_files::{self, OtherSideUses};
use super::violation::{Violation, ViolationKind};
use super::zones::ZoneMap;
use super::{likeness, prebuilt, stand_ins};
use crate::bundle::python::SidePhase;
use crate::bundle::side_folder;
use crate::launch::process::ProcessCommand;
use bench_core::model::{BundleManifest, PerSide, SideId};
use std::collections::HashSet;
use std::path::Path;

/// The most violations of one side for which a redirect is sought. More have the same causes.
const MAX_VIOLATIONS_TO_REDIRECT: usize = 64;

/// One side's build or first launch, as it was watched.
pub struct ObservedSide<'a> {
    pub side: SideId,
    pub uses: &'a FileUses,
    pub command: &'a ProcessCommand,
}

/// What follows from the footprints of a bundle's sides.
#[derive(Debug)]
pub enum IsolationVerdict {
    /// Every side kept to its own code.
    Isolated,
    /// A redirect was added because of this violation, so all sides must be watched again.
    Redirected(Violation),
    /// These sides cannot be trusted.
    Refused(Vec<(SideId, Violation)>),
}

/// Judges what the sides of one bundle did with files.
pub struct IsolationChecker<'a> {
    manifest: &'a BundleManifest,
    changes: ChangedFiles<'a>,
    pub zones: PerSide<ZoneMap>,
    /// Whether a variable that may name a cache is redirected, although it may name data.
    pub guesses_at_caches: bool,
    /// What each side's build did. It is `None` if the build was not watched.
    builds: PerSide<Option<FileUses>>,
}

impl<'a> IsolationChecker<'a> {
    /// `root` is the real path of the bundle, and `shared` is the recipe's list of that name.
    pub fn new(
        root: &Path,
        manifest: &'a BundleManifest,
        shared: &[String],
    ) -> IsolationChecker<'a> {
        let folders = || manifest.sides.keys().map(|it| root.join(side_folder(it)));
        let build_of =
            |(folder, side): (std::path::PathBuf, &bench_core::model::Side)| match side.build {
                Some(_) => FileUses::saved_in(&folder),
                None => Some(FileUses::default()),
            };
        IsolationChecker {
            manifest,
            guesses_at_caches: true,
            changes: ChangedFiles::of(root, manifest),
            zones: folders()
                .map(|it| ZoneMap::new(&it, &manifest.repository, shared))
                .collect(),
            builds: folders().zip(&manifest.sides).map(build_of).collect(),
        }
    }

    /// Returns whether the build of `side` read the file `path` of its tree, if that is known.
    pub fn has_build_read(&self, side: SideId, path: &Path) -> Option<bool> {
        Some(self.builds[side].as_ref()?.has_read_in_tree(path))
    }

    pub fn has_unwatched_build(&self) -> bool {
        self.builds.iter().any(Option::is_none)
    }

    /// Whether two sides run the same code in the same way, so that they may share files.
    pub fn are_twins(&self, one: SideId, other: SideId) -> bool {
        let sides = &self.manifest.sides;
        ledger::maker_id(&sides[one]) == ledger::maker_id(&sides[other])
    }

    /// Returns the changed files that the `observed` side has read: now, in its build, or in an
    /// earlier launch. A build that was not watched may have read any.
    fn read_changes(&self, observed: &ObservedSide) -> HashSet<&'a Path> {
        let earlier = changes_read_earlier(self.zones[observed.side].side());
        let was_read = |path: &&Path| {
            observed.uses.has_read_in_tree(path)
                || self.has_build_read(observed.side, path) != Some(false)
                || earlier.contains(&*path.to_string_lossy())
        };
        self.changes
            .paths
            .iter()
            .copied()
            .filter(was_read)
            .collect()
    }

    /// Whether the `observed` launches or the sides' builds may have read any changed file.
    pub fn is_any_change_read(&self, observed: &[ObservedSide]) -> bool {
        observed.iter().any(|it| !self.read_changes(it).is_empty())
    }

    /// Returns what the `rivals` of the `judged` side did, in their builds and in any `launches`.
    fn uses_of<'o>(
        builds: &'o PerSide<Option<FileUses>>,
        (judged, rivals): (SideId, &[SideId]),
        launches: &[ObservedSide<'o>],
    ) -> Vec<OtherSideUses<'o>> {
        let builds = rivals.iter().filter_map(|&side| {
            Some(OtherSideUses {
                side,
                phase: SidePhase::Build,
                uses: builds[side].as_ref()?,
                came_first: side < judged || !launches.is_empty(),
            })
        });
        let launches = launches.iter().filter(|it| rivals.contains(&it.side));
        let launches = launches.map(|it| OtherSideUses {
            side: it.side,
            phase: SidePhase::Run,
            uses: it.uses,
            came_first: it.side < judged,
        });
        builds.chain(launches).collect()
    }

    /// Takes the file at `path` for part of a cache, because it changes whenever `build` uses it, as
    /// ccache's files do. Returns the violation if that has added a redirect.
    pub fn redirect_as_a_cache(
        &mut self,
        build: &ObservedSide,
        path: &Path,
        redirects: &mut Redirects,
    ) -> Option<Violation> {
        let zones = &mut self.zones[build.side];
        let evidence = SideEvidence {
            folder: zones.side().to_owned(),
            phase: SidePhase::Build,
            uses: build.uses,
            changes: &self.changes,
            read_changes: HashSet::new(),
            suspects: Vec::new(),
            own_code: Default::default(),
        };
        let violation = ViolationKind::MaybeInWarmCache.at(&path.canonicalize().ok()?);
        (redirects.add_for(&violation, (&evidence, build.command), zones)).then_some(violation)
    }

    /// Judges the `observed` sides, and adds to `redirects` any that may end a violation.
    pub fn review(
        &mut self,
        phase: SidePhase,
        observed: &[ObservedSide],
        redirects: &mut Redirects,
    ) -> IsolationVerdict {
        let ledger = OutsideWritesLedger::load();
        let is_a_launch = matches!(phase, SidePhase::Run);
        let is_any_change_read = self.is_any_change_read(observed);
        let is_unexplained = is_a_launch && !is_any_change_read && !self.changes.paths.is_empty();
        // A launch that failed may not have got as far as the changed files.
        let is_every_source_unread =
            is_unexplained && observed.len() > 1 && self.changes.sources().next().is_some();
        let launches = if is_a_launch { observed } else { &[] };
        let (mut refused, mut redirected) = (Vec::new(), None);
        for it in observed {
            let (side, uses, command) = (it.side, it.uses, it.command);
            let sides = self.manifest.sides.keys();
            let rivals = Vec::from_iter(sides.filter(|it| !self.are_twins(*it, side)));
            let others = Self::uses_of(&self.builds, (side, &rivals), launches);
            let read_changes = self.read_changes(it);
            let (zones, build) = (&mut self.zones[side], self.builds[side].as_ref());
            let evidence = SideEvidence {
                folder: zones.side().to_owned(),
                phase,
                uses,
                changes: &self.changes,
                read_changes,
                suspects: SideEvidence::suspects_among(uses, zones),
                own_code: Default::default(),
            };
            let own = (&self.manifest.sides[side], &evidence, build);
            let mut violations = shared_files::made_by_others(own, &others, &ledger, zones);
            violations.extend(foreign_code::find(&evidence, zones, is_every_source_unread));
            let has_built = |path: &Path| build.is_none_or(|it| it.has_read_in_tree(path));
            let may_guess = is_a_launch
                && self.guesses_at_caches
                && violations.is_empty()
                && !others.is_empty();
            let mut guesses =
                Vec::from_iter(stand_ins::in_warm_caches(&evidence).filter(|_| may_guess));
            guesses.retain(|it| is_unexplained || likeness::is_compiled(&it.path));
            violations.extend(prebuilt::find(&evidence, has_built, is_any_change_read));
            let to_redirect = guesses.iter().chain(&violations);
            for violation in to_redirect.take(MAX_VIOLATIONS_TO_REDIRECT) {
                if redirects.add_for(violation, (&evidence, command), zones) {
                    redirected.get_or_insert(violation.clone());
                }
            }
            let is_beside_data = |it: &Violation| {
                (it.path.parent()).is_some_and(|folder| redirect::has_read_data_in(uses, folder))
            };
            if is_every_source_unread && !guesses.iter().any(is_beside_data) {
                violations.extend(guesses);
            }
            refused.extend(violations.into_iter().next().map(|it| (side, it)));
        }
        match redirected {
            Some(violation) => IsolationVerdict::Redirected(violation),
            None if refused.is_empty() => IsolationVerdict::Isolated,
            None => IsolationVerdict::Refused(refused),
        }
    }
}
