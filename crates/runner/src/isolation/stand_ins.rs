//! Finds the files that may stand in for a changed source which nothing read. Each could be harmless
//! too, such as a tool or a data set. But a comparison that reads no change can only say `same`, so
//! refusing it loses little, while accepting it may let a slower revision through.

use super::file_uses::FileUse;
use super::foreign_code::SideEvidence;
use super::likeness;
use super::namesakes::OwnNamesakes;
use super::violation::{Violation, ViolationKind};
use super::zones::{self, Zone};
use std::path::Path;

/// Returns the files that a launch took from a cache outside the side. Nothing says which revision
/// those were made from.
pub fn in_warm_caches(side: &SideEvidence) -> impl Iterator<Item = Violation> {
    let is_cached = |(file, zone): &&(&FileUse, Zone)| {
        *zone != Zone::Installed
            && !file.was_written
            && side.is_in_a_cache(&file.path)
            && !zones::is_in_a_marked_cache(&file.path)
    };
    let cached = side.suspects.iter().filter(is_cached);
    cached.map(|(file, _)| ViolationKind::MaybeInWarmCache.at(&file.path))
}

/// Returns the code in the checkout that git lacks, and that may have been generated from a changed
/// file. Its name must show that, unless `is_every_source_unread`.
pub fn generated_in_checkout(
    side: &SideEvidence,
    is_every_source_unread: bool,
) -> impl Iterator<Item = Violation> {
    let is_generated = move |(file, zone): &&(&FileUse, Zone)| {
        let Zone::Checkout(root) = zone else {
            return false;
        };
        let inside = file.path.strip_prefix(root).unwrap_or(&file.path);
        let is_its_unread_source = |changed: &Path| {
            name_before_dots(changed) == name_before_dots(inside) && !side.has_read(changed)
        };
        !file.was_written
            && !side.tree().join(inside).exists()
            && likeness::is_code(&file.path)
            && (is_every_source_unread || side.changes.sources().any(is_its_unread_source))
    };
    let generated = side.suspects.iter().filter(is_generated);
    generated.map(|(file, _)| ViolationKind::CompiledElsewhere.at(&file.path))
}

/// Returns the installed scripts that equal one of the side's own. Such a script finds the rest of
/// the project beside itself.
pub fn installed_wrappers(side: &SideEvidence, own: &OwnNamesakes) -> Vec<Violation> {
    let violation = |(file, _): &(&FileUse, Zone)| {
        let is_its_original =
            |own: &&_| likeness::have_the_same_bytes(&file.path, &side.folder.join(own));
        let original = own.of_file(file).iter().find(is_its_original)?;
        (!zones::is_packaged(&file.path) && likeness::is_a_script(&file.path))
            .then(|| ViolationKind::Namesake(vec![original.clone()]).at(&file.path))
    };
    side.suspects.iter().filter_map(violation).collect()
}

/// Returns a file's name without any of its extensions.
fn name_before_dots(path: &Path) -> Option<&[u8]> {
    let mut parts = path.file_name()?.as_encoded_bytes().split(|it| *it == b'.');
    parts.find(|it| !it.is_empty())
}
