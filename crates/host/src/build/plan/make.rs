//! Makes a `BuildPlan`, either from the user's request or for one step of a bisection or a history.
//! Everything that is looked up or decided before a build happens here, so that the finished plan
//! only has to be read.

use super::side_build::SideBuildPlanner;
use super::{BuildPlan, CachePolicy, SharedPlanContext, notes};
use crate::build::extras::ExtraFiles;
use crate::build::recipe_choice::{self, ChosenRecipe};
use crate::build::request::{BuildRequest, VarsKeptInBundle};
use crate::build::{call_recipe, command_recipe, sides, working_tree};
use crate::source::{GitSource, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{
    BundleManifest, Commit, Finding, MAX_CHANGED_FILES, PerSide, Side, SideId, UserText, Vars,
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
        let runs_in_place = runs_in_place(request);
        let mut source = open_source(request, runs_in_place)?;
        if source.is_a_plain_folder() {
            sides
                .iter_mut()
                .for_each(|it| it.revision = WORKING_TREE.into());
        }
        let mut commits = sides::resolve(&mut source, &sides)?;
        let given = match given {
            Some(recipe) => Some(recipe),
            None => working_tree::baseline_recipe(&sides[SideId::A], &source)?,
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
            runs_in_place,
            default_precision_pct: (chosen.origin == command_recipe::BARE_ORIGIN)
                .then_some(command_recipe::BARE_PRECISION_PCT),
            ..BundleManifest::default()
        };
        let working_tree_times = match runs_in_place {
            true => Default::default(),
            false => working_tree::snapshot_sides(
                request,
                &chosen,
                &mut source,
                &mut commits,
                &mut manifest,
            )?,
        };
        let extras = ExtraFiles::gather(&chosen, request, &source, &commits)?;
        let planner = SideBuildPlanner {
            request,
            workload: &chosen.workload,
            source: &source,
            given_packages: (0..commits.len())
                .map(|it| Vec::from_iter(sides::value_for(&request.packages, it).cloned()))
                .collect(),
            ends: &[],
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
        if source.is_a_plain_folder() {
            manifest.sides.iter_mut().for_each(|it| it.revision.clear());
        }
        let names = manifest
            .sides
            .iter()
            .map(|side| (&side.revision, side.variant.shown(), &side.label));
        let names = Vec::from_iter(names);
        let mut cache_policy = cache_policy(request, format!("{} {names:?}", manifest.repository));
        if cache_policy.is_run_immediately {
            cache_policy.baseline_key = Some(format!("{} {:?}", manifest.repository, names[0]));
        }
        Ok(BuildPlan {
            shared: Arc::new(SharedPlanContext {
                source: Mutex::new(source),
                recipe_commit: commits[SideId::A],
                requested_commits: commits.raw,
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

    /// Returns the plan for one step of a bisection or a history, whose sides are `commits`. A
    /// release runs this plan's code. The recipe and overlays remain those of this plan's baseline.
    pub fn for_search_step(&self, commits: &[Commit], request: &BuildRequest) -> Result<BuildPlan> {
        let ids: PerSide<Oid> = commits
            .iter()
            .map(|it| {
                it.packages
                    .as_ref()
                    .map_or_else(|| it.id.parse(), |_| Ok(self.shared.recipe_commit))
            })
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
        let side = |it: &Commit| match it.packages {
            Some(_) => Side {
                revision: self.manifest.sides[SideId::A].revision.clone(),
                label: Some(it.id.clone()),
                ..Side::default()
            },
            None => Side {
                revision: it.name.clone(),
                ..Side::default()
            },
        };
        let packages = |it: &Commit| {
            let own = it.packages.iter().map(UserText::public);
            own.chain(request.packages.iter().cloned()).collect()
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
            given_packages: commits.iter().map(packages).collect(),
            ends: &self.shared.requested_commits,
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

/// Whether the sides need no repository, because the user named neither that nor a revision.
fn needs_no_repository(request: &BuildRequest) -> bool {
    request.repo.is_none() && request.revisions.is_empty()
}

/// Whether the sides are bare commands, which run in the user's own folder as they would in a shell.
fn runs_in_place(request: &BuildRequest) -> bool {
    let has_a_recipe = request.recipe.is_some()
        || recipe_choice::nearest_recipe_file(&request.working_folder).is_some();
    let changes_the_tree = request.build_command.is_some() || !request.overlays.is_empty();
    request.is_measured_here
        && !request.commands.is_empty()
        && needs_no_repository(request)
        && !has_a_recipe
        && !changes_the_tree
}

/// Opens the repository, or else the plain folder that holds the recipe or that the user is in.
fn open_source(request: &BuildRequest, runs_in_place: bool) -> Result<GitSource> {
    let folder = &request.working_folder;
    if runs_in_place
        || (needs_no_repository(request)
            && git2::Repository::discover(folder)
                .is_err_and(|it| it.code() == git2::ErrorCode::NotFound))
    {
        let recipe = recipe_choice::nearest_recipe_file(folder);
        return GitSource::of_plain_folder(
            recipe.as_ref().and_then(|it| it.parent()).unwrap_or(folder),
        );
    }
    GitSource::open(request.repo.as_ref(), request.repo_preference, folder)
}

/// Returns the recipe, with a note if it is not the one that the user may expect.
fn choose_recipe(
    request: &BuildRequest,
    given: Option<ChosenRecipe>,
    source: &GitSource,
    commits: &PerSide<Oid>,
) -> Result<(ChosenRecipe, Option<Finding>)> {
    let (folder, baseline) = (&request.working_folder, commits[SideId::A]);
    let with_options = |own: Option<ChosenRecipe>| match &request.call {
        Some(call) => call_recipe::for_call(call, own, request, source.checkout()),
        None => command_recipe::with_commands(own, request, source.checkout()),
    };
    if (request.call.is_some() || !request.commands.is_empty())
        && given.is_none()
        && recipe_choice::nearest_recipe_file(folder).is_none()
        && source.read_file(baseline, FILE_NAME)?.is_none()
    {
        return Ok((with_options(None)?, None));
    }
    let own = recipe_choice::choose(given, source, commits, folder)?;
    let is_named = request.recipe.is_some();
    let note = recipe_choice::note_on_nearest_recipe(&own, is_named, source, baseline, folder);
    Ok((with_options(Some(own))?, note))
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
