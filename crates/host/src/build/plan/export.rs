//! Writes a planned side's files to disk. A tree or an input may hold gigabytes, so a native build
//! writes them on another thread, and a signal does not have to wait for that.

use super::BuildPlan;
use crate::source::{self, ExportedTree};
use anyhow::Result;
use bench_core::model::SideId;
use bench_runner::interrupt::Interrupt;
use std::path::Path;

impl BuildPlan {
    /// Writes the side's files, with overlays and links to inputs, into `tree`, which must not
    /// exist. A side that has a build command also gets a minimal `.git`, ready for use there.
    pub async fn export(
        &self,
        side: SideId,
        tree: &Path,
        interrupt: &Interrupt,
    ) -> Result<ExportedTree> {
        let write_tree = self.tree_writer(side, tree, interrupt.clone());
        let export = move || {
            let exported = write_tree()?;
            for folder in &exported.folders_given_dot_git {
                source::refresh_index(folder)?;
            }
            Ok(exported)
        };
        interrupt.run_blocking_or_abandon(export).await
    }

    /// Like `export`, but it blocks, and leaves the files' timestamps out of the git index so that
    /// the same side always gives the same bytes.
    pub fn export_for_image(&self, side: SideId, tree: &Path) -> Result<ExportedTree> {
        self.tree_writer(side, tree, Interrupt::default())()
    }

    /// Copies the input files into the inputs folder under `root`.
    pub async fn store_inputs(&self, root: &Path, interrupt: &Interrupt) -> Result<()> {
        let (extras, root) = (self.extras.clone(), root.to_owned());
        let store = move || extras.store_inputs(&root);
        interrupt.run_blocking_or_abandon(store).await
    }

    /// Returns a function that writes the side's tree, and that does not borrow the plan.
    fn tree_writer(
        &self,
        side: SideId,
        tree: &Path,
        interrupt: Interrupt,
    ) -> impl FnOnce() -> Result<ExportedTree> + Send + use<> {
        let (shared, extras, tree) = (self.shared.clone(), self.extras.clone(), tree.to_owned());
        let commit = self.builds[side].commit;
        let with_history = self.script(side).is_some();
        let is_working_tree = self.file_times(side).is_some();
        move || {
            let skipped = &shared.recipe.workload.recipe.build.skipped_submodules;
            let mut exported =
                (shared.source()).export(commit, &tree, with_history, skipped, &interrupt)?;
            if is_working_tree {
                shared.working_tree_times.apply_in(&tree)?;
            }
            extras.apply_to_tree(commit, &tree)?;
            let replaced = extras.paths();
            (exported.lfs_pointers).retain(|path| !replaced.contains(path.as_path()));
            Ok(exported)
        }
    }
}
