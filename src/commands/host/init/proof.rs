//! Proves a new recipe as `bench compare` will use it: on a clean copy of the working tree, which it
//! builds and launches once. A later comparison finds that build stored.

use crate::commands::host::{compare, try_recipe};
use anyhow::Result;
use bench_core::folders;
use bench_core::model::{RunSpec, SideId};
use bench_host::build::{self, BuildRequest, VarsKeptInBundle};
use bench_host::source::WORKING_TREE;
use bench_read::output::LaunchResult;
use bench_read::recipe::FILE_NAME;
use bench_runner::bundle::{Bundle, TREE, side_folder};
use bench_runner::interrupt::Interrupt;
use bench_runner::{measure, run};
use std::path::{Path, PathBuf};

/// The error of a recipe whose build has worked, and whose launch has not.
#[derive(Debug, thiserror::Error)]
#[error("the program {cause}")]
pub struct FailedProofLaunch {
    cause: String,
    pub built_tree: PathBuf,
}

/// Returns what `recipe` reads in a clean copy of the checkout around `folder`.
pub async fn prove(recipe: &str, folder: &Path, interrupt: &Interrupt) -> Result<LaunchResult> {
    let scratch = folders::private_scratch("bench-init-")?;
    let file = scratch.path().join(FILE_NAME);
    std::fs::write(&file, recipe)?;
    let request = BuildRequest {
        working_folder: folder.to_owned(),
        revisions: vec![WORKING_TREE.into(); 2],
        recipe: Some(file.display().to_string()),
        skips_untracked_binaries: true,
        kept_vars: VarsKeptInBundle::UsedByBuild,
        ..BuildRequest::default()
    };
    let build_plan = compare::plan_build(&request, interrupt).await?;
    let spec = RunSpec {
        no_fork: true,
        ..RunSpec::default()
    };
    let plan = measure::plan(&spec, build_plan.manifest(), build_plan.workload())?;
    let assembled = build::assemble(&build_plan, None, false, interrupt).await?;
    let bundle = Bundle::open(&assembled.root)?;
    let outcome = run::launch_baseline_once(&bundle, &plan, interrupt).await?;
    Ok(outcome.map_err(|error| FailedProofLaunch {
        cause: try_recipe::without_advice_to_try(error).to_string(),
        built_tree: bundle.root.join(side_folder(SideId::A)).join(TREE),
    })?)
}
