//! Keeps track of which changed files the sides' builds and launches have read. A change that
//! nothing reads cannot affect the result, which explains a `same` that would otherwise mislead.

use crate::bundle::{Bundle, side_folder};
use crate::isolation::{FileUses, IsolationChecker, READ_CHANGES_FILE, changes_read_earlier};
use crate::packages::PackageRequest;
use bench_core::model::{Evidence, Finding, MAX_CHANGED_FILES, SideId};
use bench_read::requirements;
use std::collections::{BTreeMap, BTreeSet};

/// The changed files that each side's first launches have read, in this run or an earlier one.
pub struct UsedChanges<'a> {
    bundle: &'a Bundle,
    by_side: BTreeMap<SideId, BTreeSet<String>>,
}

impl<'a> UsedChanges<'a> {
    pub fn in_bundle(bundle: &'a Bundle) -> UsedChanges<'a> {
        UsedChanges {
            bundle,
            by_side: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, side: SideId, launch: &FileUses) {
        let folder = self.bundle.root.join(side_folder(side));
        let used = (self.by_side.entry(side)).or_insert_with(|| changes_read_earlier(&folder));
        let count = used.len();
        let changed = self.bundle.manifest.changed_files.iter().flatten();
        used.extend(
            changed
                .filter(|it| launch.has_read_in_tree(it.as_ref()))
                .cloned(),
        );
        if used.len() > count {
            // A bundle that cannot be written keeps no caches either.
            let json = serde_json::to_vec(used).expect("plain data");
            let _ = std::fs::write(folder.join(READ_CHANGES_FILE), json);
        }
    }

    /// Returns evidence if the candidate's changes to the benchmark were left out, and none of its
    /// other changes was read. Its change may then lie in what was taken for the benchmark.
    pub fn only_benchmark_changed(
        &self,
        candidate: SideId,
        builds: &IsolationChecker,
    ) -> Option<Evidence> {
        let manifest = &self.bundle.manifest;
        let files = manifest.warnings.iter().find_map(|it| match it {
            Finding::BenchmarkEditIgnored { side, files } if *side == candidate => {
                Some(files.clone())
            }
            _ => None,
        })?;
        let are_others_unused = manifest.changed_files.get(candidate)?.is_empty()
            || self.findings(builds).iter().any(|it| {
                matches!(it, Finding::ChangesUnused { side, files, more, changed }
                    if *side == candidate && files.len() + more == *changed)
            });
        are_others_unused.then_some(Evidence::OnlyBenchmarkChanged { files })
    }

    /// Returns a finding for each candidate with a changed file that neither it nor A has read.
    pub fn findings(&self, builds: &IsolationChecker) -> Vec<Finding> {
        let finding = |(candidate, changed): (SideId, &Vec<String>)| {
            let launches = [self.by_side.get(&SideId::A)?, self.by_side.get(&candidate)?];
            let has_pins = [SideId::A, candidate].into_iter().any(|side| {
                PackageRequest::read(&self.bundle.root.join(side_folder(side)))
                    .is_ok_and(|it| it.is_some_and(|it| it.has_pins()))
            });
            let is_unused = |path: &&String| {
                let mut by_builds = [SideId::A, candidate].into_iter();
                let is_used = (has_pins && requirements::lists_requirements(path))
                    || launches.iter().any(|used| used.contains(*path));
                !is_used
                    && by_builds
                        .all(|side| builds.has_build_read(side, path.as_ref()) == Some(false))
            };
            let unused = Vec::from_iter(changed.iter().filter(is_unused).cloned());
            let is_known = !unused.is_empty() && changed.len() < MAX_CHANGED_FILES;
            is_known.then(|| Finding::changes_unused(candidate, unused, changed.len()))
        };
        let changed_files = self.bundle.manifest.changed_files.iter_enumerated();
        changed_files.filter_map(finding).collect()
    }
}
