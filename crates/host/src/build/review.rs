//! Judges the builds of a bundle's sides, once all are in the bundle. Only then is it known in which
//! files the sides differ, so stored builds are judged again beside each new partner.

use super::plan::BuildPlan;
use super::store::BuildReceipt;
use super::{compile, dependencies};
use anyhow::{Result, bail};
use bench_core::model::{PerSide, SideId};
use bench_runner::bundle::python::SidePhase;
use bench_runner::bundle::side_folder;
use bench_runner::isolation::{
    IsolationChecker, IsolationVerdict, ObservedSide, Redirects, Violation,
};
use std::path::{Path, PathBuf};

/// Fails if a build in the bundle at `root` used the project's code from outside its side. If it
/// has instead added to `redirects` one that may end that, it returns the violation. The same goes
/// for `changing_file`, which has changed under every build of a side.
pub fn review_builds(
    plan: &BuildPlan,
    root: &Path,
    receipts: &PerSide<BuildReceipt>,
    changing_file: Option<&(SideId, PathBuf)>,
    redirects: &mut Redirects,
) -> Result<Option<Violation>> {
    let mut builds = Vec::new();
    for (side, receipt) in receipts.iter_enumerated() {
        if let (Some(script), Some(uses)) = (plan.script(side), &receipt.metadata.uses) {
            let folder = root.join(side_folder(side));
            builds.push((
                side,
                uses,
                compile::build_command(plan, script, &folder, redirects)?,
            ));
        }
    }
    if builds.is_empty() {
        return Ok(None);
    }
    let observed = Vec::from_iter(builds.iter().map(|(side, uses, command)| ObservedSide {
        side: *side,
        uses,
        command,
    }));
    let mut checker =
        IsolationChecker::new(root, plan.manifest(), &plan.workload().recipe.shared_paths);
    match checker.review(SidePhase::Build, &observed, redirects) {
        IsolationVerdict::Isolated => {
            let Some((side, path)) = changing_file else {
                return Ok(None);
            };
            let build = observed.iter().find(|it| it.side == *side);
            match build.and_then(|it| checker.redirect_as_a_cache(it, path, redirects)) {
                Some(violation) => Ok(Some(violation)),
                None => bail!(
                    "{}: its build reads a file that keeps changing, so the sides cannot be built \
                     alike: {} has changed. If that does not matter, list it or its folder under \
                     `shared` in the recipe",
                    plan.title(*side),
                    dependencies::name_of(path)
                ),
            }
        }
        IsolationVerdict::Redirected(violation) => Ok(Some(violation)),
        IsolationVerdict::Refused(refused) => {
            let (side, violation) = &refused[0];
            bail!("{}: its build {violation}", plan.title(*side))
        }
    }
}
