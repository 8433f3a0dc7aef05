//! Makes a `BuildPlan`, either from the user's request or for one step of a bisection or a history.
//! Everything that is looked up or decided before a build happens here, so that the finished plan
//! only has to be read.

use super::side_build::SideBuildPlanner;
use super::{BuildPlan, CachePolicy, SharedPlanContext, notes};
use crate::build::extras::ExtraFiles;
use crate::build::recipe_choice::{self, ChosenRecipe};
use crate::build::request::{BuildRequest, VarsKeptInBundle};
use crate::build::{call_recipe, sides, working_tree};
use crate::source::GitSource;
use anyhow::Result;
use bench_core::model::{
    BundleManifest, Commit, Finding, MAX_CHANGED_FILES, PerSide, Side, SideId, Vars,
};
use bench_read::recipe::FILE_NAME;
use git2::Oid;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

impl BuildPlan {
    /// Resolves the request's revisions, chooses the recipe, and works out each side's build
    /// command.
    pub fn make(request: &BuildRequest) -> Result<BuildPlan> {
        let mut sides = sides::sides_of(request)?;
        let given = request
            .recipe
            .as_deref()
            .map(|name| ChosenRecipe::named(name, &request.working_folder))
            .transpose()?;
        let mut source = GitSource::open(
            request.repo.as_ref(),
            request.repo_preference,
            &request.working_folder,
        )?;
        let mut commits = sides::resolve(&mut source, &sides)?;
        let given = match given {
            Some(recipe) => Some(recipe),
            None => working_tree::baseline_recipe(request, &source)?,
        };
        let (chosen, note_on_recipe) = choose_recipe(request, given, &source, &commits)?;
        sides::match_recipe_tables(&chosen.workload.recipe, &mut source, &mut sides, &commits)?;
        let mut manifest = BundleManifest {
            name: chosen
                .workload
                .recipe
                .name
                .clone()
                .unwrap_or(source.name.clone()),
            repository: source.address.clone(),
            recipe_origin: chosen.origin.clone(),
            recipe: chosen.text.clone(),
            sides,
            notes: Vec::from_iter(note_on_recipe),
            ..BundleManifest::default()
        };
        let working_tree_times = working_tree::snapshot_sides(
            request,
            &chosen,
            &mut source,
            &mut commits,
            &mut manifest,
        )?;
        let extras = ExtraFiles::gather(&chosen, request, &source, &commits)?;
        let planner = SideBuildPlanner {
            request,
            workload: &chosen.workload,
            source: &source,
        };
        let builds = planner
            .plan_all(&commits, &mut manifest)
            .inspect_err(|_| notes::log_notes(&manifest.notes))?;
        manifest
            .notes
            .extend(notes::on_commits(&source, &manifest.sides, &builds));
        manifest.notes.extend(notes::on_timer_files(
            &chosen.workload.recipe,
            &source,
            &builds,
        )?);
        manifest.warnings = extras.ignored_benchmark_edits(&source, &commits)?;
        manifest.changed_files = changed_files(&source, &commits, &extras)?;
        manifest.vars = kept_vars(request, &manifest.build_vars);
        let names = manifest
            .sides
            .iter()
            .map(|side| (&side.revision, side.variant.shown()));
        let names = Vec::from_iter(names);
        let mut cache_policy = cache_policy(request, format!("{} {names:?}", manifest.repository));
        if cache_policy.is_run_immediately {
            cache_policy.baseline_key = Some(format!("{} {:?}", manifest.repository, names[0]));
        }
        Ok(BuildPlan {
            shared: Arc::new(SharedPlanContext {
                source: Mutex::new(source),
                recipe_commit: commits[SideId::A],
                recipe_files: recipe_files(&chosen, request),
                recipe: chosen,
                working_tree_times,
            }),
            manifest,
            builds,
            extras: Arc::new(extras),
            cache_policy,
        })
    }

    /// Returns the plan for one step of a bisection or a history, whose sides are `commits`. The
    /// recipe and overlays remain those of this plan's baseline.
    pub fn for_search_step(&self, commits: &[Commit], request: &BuildRequest) -> Result<BuildPlan> {
        let ids: PerSide<Oid> = commits
            .iter()
            .map(|it| it.id.parse())
            .collect::<Result<_, _>>()?;
        let mut source = self.source();
        for id in &ids {
            source.fetch_files_of(*id)?;
        }
        let with_recipe_commit = [self.shared.recipe_commit]
            .into_iter()
            .chain(ids.clone())
            .collect();
        let extras =
            ExtraFiles::gather(&self.shared.recipe, request, &source, &with_recipe_commit)?;
        let side = |it: &Commit| Side {
            revision: it.name.clone(),
            ..Side::default()
        };
        let mut manifest = BundleManifest {
            sides: commits.iter().map(side).collect(),
            warnings: Vec::new(),
            ..self.manifest.clone()
        };
        let planner = SideBuildPlanner {
            request,
            workload: self.workload(),
            source: &source,
        };
        let builds = planner.plan_all(&ids, &mut manifest)?;
        manifest.changed_files = changed_files(&source, &ids, &extras)?;
        let label = format!("{} search {:?}", manifest.repository, request.revisions);
        Ok(BuildPlan {
            shared: self.shared.clone(),
            manifest,
            builds,
            extras: Arc::new(extras),
            cache_policy: cache_policy(request, label),
        })
    }
}

/// Returns the recipe, with a note if it is not the one that the user may expect.
fn choose_recipe(
    request: &BuildRequest,
    given: Option<ChosenRecipe>,
    source: &GitSource,
    commits: &PerSide<Oid>,
) -> Result<(ChosenRecipe, Option<Finding>)> {
    let (folder, baseline) = (&request.working_folder, commits[SideId::A]);
    let for_call = |call, own| call_recipe::for_call(call, own, request, source.checkout());
    if let Some(call) = &request.call
        && given.is_none()
        && recipe_choice::nearest_recipe_file(folder).is_none()
        && source.read_file(baseline, FILE_NAME)?.is_none()
    {
        return Ok((for_call(call, None)?, None));
    }
    let own = recipe_choice::choose(given, source, commits, folder)?;
    let is_named = request.recipe.is_some();
    let note = recipe_choice::note_on_nearest_recipe(&own, is_named, source, baseline, folder);
    match &request.call {
        Some(call) => Ok((for_call(call, Some(own))?, note)),
        None => Ok((own, note)),
    }
}

/// Returns the files in which each side's tree differs from the baseline's. Overlays and inputs are
/// the same for all sides, whatever the commits hold.
fn changed_files(
    source: &GitSource,
    commits: &PerSide<Oid>,
    extras: &ExtraFiles,
) -> Result<PerSide<Vec<String>>> {
    let same_for_all = extras.paths();
    let of_side = |commit: &Oid| {
        let files = source
            .differing_files(commits[SideId::A], *commit)?
            .into_iter();
        let files = files
            .filter(|it| !same_for_all.contains(it.as_path()))
            .take(MAX_CHANGED_FILES);
        Ok(files.map(|it| it.to_string_lossy().into_owned()).collect())
    };
    commits.iter().map(of_side).collect()
}

fn cache_policy(request: &BuildRequest, bundle_key: String) -> CachePolicy {
    CachePolicy {
        bundle_key,
        baseline_key: None,
        is_run_immediately: request.kept_vars == VarsKeptInBundle::UsedByBuild,
        builds_from_scratch: request.force,
    }
}

/// Returns the chosen recipe's file, if it has one, and the `bench.toml` nearest to the working
/// folder.
fn recipe_files(chosen: &ChosenRecipe, request: &BuildRequest) -> Vec<PathBuf> {
    let chosen_file = chosen
        .folder
        .as_ref()
        .map(|_| request.working_folder.join(&chosen.origin));
    let nearest = recipe_choice::nearest_recipe_file(&request.working_folder);
    chosen_file.into_iter().chain(nearest).collect()
}

/// Returns the user's variables that are saved in the bundle. `build_vars` names those that a build
/// command uses.
fn kept_vars(request: &BuildRequest, build_vars: &[String]) -> Vars {
    let is_kept = |name: &str| {
        request.kept_vars == VarsKeptInBundle::All || build_vars.iter().any(|used| used == name)
    };
    let kept = request.vars.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name, value.clone())).collect()
}
