//! Finds the files outside the sides that one side wrote and another used, such as a cache of
//! compiled kernels at a fixed path. A log that nobody reads is harmless, and so is a download, and
//! so is a file that every launch writes before it ends, unless it spares a side from reading its
//! own version of a changed file.

use super::bookkeeping;
use super::file_uses::{FileUse, FileUses};
use super::foreign_code::SideEvidence;
use super::ledger::OutsideWritesLedger;
use super::violation::{Violation, ViolationKind};
use super::zones::{Zone, ZoneMap};
use crate::bundle::python::SidePhase;
use crate::watch::{FileStamp, PathKind};
use bench_core::model::{Side, SideId};
use std::path::PathBuf;

/// What another side did with files, in its build or in its launch.
pub struct OtherSideUses<'a> {
    pub side: SideId,
    pub phase: SidePhase,
    pub uses: &'a FileUses,
    /// Whether this began before what is being judged.
    pub came_first: bool,
}

/// Whether a side may learn anything about another from `file`.
fn can_cross_over(file: &FileUse, zones: &mut ZoneMap) -> bool {
    let path = &file.path;
    let is_shared = matches!(
        zones.of(path),
        Zone::Elsewhere | Zone::Checkout(_) | Zone::Installed
    );
    let is_empty = |it: FileStamp| it.size == 0 || it.kind == PathKind::Folder;
    let is_a_lock = || !file.had_content && FileStamp::of_link(path).is_some_and(is_empty);
    is_shared && !bookkeeping::is_cargos(path) && !is_a_lock()
}

/// Returns the files that `side` used, and that another side made. `build` is what the side's own
/// build did.
pub fn made_by_others(
    (side, evidence, build): (&Side, &SideEvidence, Option<&FileUses>),
    others: &[OtherSideUses],
    ledger: &OutsideWritesLedger,
    zones: &mut ZoneMap,
) -> Vec<Violation> {
    let unread = (evidence.changes.sources())
        .filter(|it| !evidence.has_read(it) && evidence.tree().join(it).is_file());
    let unread = Vec::from_iter(unread);
    let has_read_more = |other: &&OtherSideUses| {
        other.came_first && unread.iter().any(|it| other.uses.has_read_in_tree(it))
    };
    let doing_its_work = Vec::from_iter(others.iter().filter(has_read_more));
    let maker_of = |file: &FileUse| {
        let theirs = |other: &OtherSideUses<'_>| {
            let written = other.uses.get(&file.path).filter(|it| it.was_written);
            written.map(|it| it.is_download)
        };
        if file.was_read_first && file.had_content {
            if let Some(other) = doing_its_work.iter().find(|it| theirs(it).is_some()) {
                OutsideWritesLedger::record_as_a_cache(&file.path, other.phase);
                return Some((Some(other.side), other.phase));
            } else if let Some(phase) = ledger.cached_in(&file.path) {
                return Some((None, phase));
            }
        }
        if file.was_written {
            return None;
        }
        // A download that the side's own build also wrote is an installation, not a cache.
        let is_rewritten = build
            .and_then(|it| it.get(&file.path))
            .is_some_and(|it| it.was_written);
        let has_made = |other: &&OtherSideUses| {
            theirs(other).is_some_and(|is_download| is_rewritten || !is_download)
        };
        match others.iter().find(has_made) {
            Some(other) => Some((Some(other.side), other.phase)),
            None => Some((None, ledger.written_by_another(&file.path, side)?)),
        }
    };
    let mut violation = |file: &FileUse| {
        let kind = match maker_of(file)? {
            (maker, SidePhase::Build) => ViolationKind::MadeByBuild(maker),
            (maker, SidePhase::Run) => ViolationKind::MadeByLaunch(maker),
        };
        (file.path.symlink_metadata().is_ok() && can_cross_over(file, zones))
            .then(|| kind.at(&file.path))
    };
    let used = (evidence.uses.outside()).filter(|it| it.was_read() || it.was_sought);
    used.filter_map(&mut violation).collect()
}

/// Returns the files outside the sides that `launch` wrote and read, and that one of the `others`
/// wrote too. They are harmless only while launches run one at a time and each writes them anew.
pub fn scratch_files<'a>(
    launch: &FileUses,
    others: impl Iterator<Item = &'a FileUses> + Clone,
    zones: &mut ZoneMap,
) -> Vec<PathBuf> {
    let is_written_by_another = |file: &&FileUse| {
        let mut theirs = others.clone().filter_map(|other| other.get(&file.path));
        theirs.any(|it| it.was_written)
    };
    let used = launch
        .outside()
        .filter(|it| it.was_written && !it.is_download && (it.was_read() || it.was_sought));
    let shared = used
        .filter(is_written_by_another)
        .filter(|it| can_cross_over(it, zones));
    shared.map(|it| it.path.clone()).collect()
}
