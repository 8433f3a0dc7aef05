//! Finds what the user should know about planned builds, such as a candidate that is behind the
//! baseline. The notes go into the bundle's manifest, and from there into the report's header.

use super::side_build::SideBuild;
use crate::source::{GitSource, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{Finding, PerSide, Side, SideId};
use bench_core::{refuse, text, words};
use bench_read::recipe::Recipe;

/// Returns notes about uncommitted changes that are not measured, and about candidates that are the
/// same as the baseline or behind it.
pub(super) fn on_commits(
    source: &GitSource,
    sides: &PerSide<Side>,
    builds: &PerSide<SideBuild>,
) -> Vec<Finding> {
    let mut notes = Vec::new();
    let is_working_tree = |side: &Side| side.revision == WORKING_TREE;
    if !sides.iter().any(is_working_tree) && source.has_uncommitted_changes() {
        notes.push(Finding::UncommittedChanges);
    }
    let (baseline, baseline_build) = (&sides[SideId::A], &builds[SideId::A]);
    for side in sides.keys().filter(|side| side.is_candidate()) {
        if builds[side].is_same_as(baseline_build)
            && (&sides[side].variant, &sides[side].label) == (&baseline.variant, &baseline.label)
            && !source.is_a_plain_folder()
        {
            notes.push(Finding::SameCommit { side });
        } else if !is_working_tree(baseline)
            && let Some((commits, base)) =
                source.commits_behind(baseline_build.commit, builds[side].commit)
        {
            notes.push(Finding::BehindBaseline {
                side,
                commits,
                merge_base: base.to_string(),
            });
        }
    }
    notes
}

/// Refuses a `timer_files` pattern that matches nothing, since it would guard nothing. A program
/// with a reader of its own is also timed by bench's clock, so there it only gets a note.
pub(super) fn on_timer_files(
    recipe: &Recipe,
    source: &GitSource,
    builds: &PerSide<SideBuild>,
) -> Result<Vec<Finding>> {
    let mut notes = Vec::new();
    'patterns: for pattern in &recipe.build.timing_code_globs {
        let patterns = std::slice::from_ref(pattern);
        for build in builds {
            if !source.files_matching(build.commit, patterns)?.is_empty() {
                continue 'patterns;
            }
        }
        let note = Finding::NoTimerFile {
            pattern: text::sanitise_line(pattern),
        };
        if recipe.builtin_reader.is_none() {
            refuse!(
                "{}. Correct the pattern, or remove it",
                words::finding(&note)
            );
        }
        notes.push(note);
    }
    Ok(notes)
}

/// Logs the notes collected so far, for use when a command fails early. They normally appear in the
/// report's header, which is then never printed, and they may explain the error.
pub fn log_notes(notes: &[Finding]) {
    for note in notes {
        tracing::info!("note: {}", words::finding(note));
    }
}
