//! Opens a bundle on disk by reading its manifest and recipe. From these it makes the commands that
//! launch each side, in that side's own tree and environment.

use super::environment;
use super::layout::{TREE, side_folder};
use super::python::SidePhase;
use crate::launch::{self, process};
use anyhow::Result;
use bench_core::model::{BundleManifest, SideId, Vars};
use bench_core::store;
use bench_read::readers::Workload;
use std::path::{Path, PathBuf};

/// A movable folder of built revisions, opened together with its manifest and recipe.
pub struct Bundle {
    pub root: PathBuf,
    pub manifest: BundleManifest,
    pub workload: Workload,
}

impl Bundle {
    pub fn open(root: &Path) -> Result<Bundle> {
        let manifest = store::manifest::read(root)?;
        let workload = Workload::parse(&manifest.recipe, &manifest.recipe_origin)?;
        Ok(Bundle {
            root: root.canonicalize()?,
            manifest,
            workload,
        })
    }

    /// Returns the template of the command that runs the program of `side`.
    pub fn run_command(&self, side: SideId) -> &str {
        self.workload
            .recipe
            .run_command(side, &self.manifest.sides[side])
    }

    /// Returns the template of the `verify` command of `side`, if the recipe has one.
    pub fn verify_command(&self, side: SideId) -> Option<&str> {
        self.workload
            .recipe
            .verify_command(side, &self.manifest.sides[side])
    }

    /// Returns the command that `template` describes for `side`, set up to run in that side's own
    /// tree and environment.
    pub fn command(
        &self,
        side: SideId,
        template: &str,
        values: &Vars,
        seed: u32,
    ) -> Result<process::ProcessCommand> {
        let folder = self.root.join(side_folder(side));
        let tree = match self.manifest.runs_in_place {
            true => PathBuf::from(&self.manifest.repository),
            false => folder.join(TREE),
        };
        let mut command = launch::resolve_command(&tree, &self.workload, template, values, seed)?;
        command
            .environment
            .splice(0..0, environment::for_side(&folder)?);
        environment::redirect_to_side(&mut command, &folder, &self.manifest, SidePhase::Run)?;
        Ok(command)
    }
}
