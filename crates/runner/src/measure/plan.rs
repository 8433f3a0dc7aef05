//! Combines a run's options (a `RunSpec`) with a bundle's manifest and recipe to make the run's
//! `Plan`. Combinations that cannot work are refused here, before anything is launched.

use anyhow::Result;
use bench_core::model::{
    BundleManifest, Finding, MAX_CELLS, MeasuredProgram, OrderAndSeed, Plan, RunSpec, VariableAxis,
};
use bench_core::{refuse, text, words};
use bench_read::readers::Workload;
use bench_read::recipe::{GpuApi, Recipe};

pub fn plan(spec: &RunSpec, manifest: &BundleManifest, workload: &Workload) -> Result<Plan> {
    check_sweep_size(spec)?;
    check_variables(spec, manifest, workload)?;
    check_recipe_of_gate(spec, manifest)?;
    for cell_vars in VariableAxis::combinations(&spec.sweep) {
        for side in manifest.sides.keys() {
            workload.resolve_vars(&manifest.user_vars(&spec.vars, side, &cell_vars))?;
        }
    }
    let is_staged = spec.staged.or(workload.recipe.run.is_staged) == Some(true);
    check_probe_options(spec, is_staged, &workload.recipe)?;
    let vars = workload.resolve_vars(&manifest.vars.clone().with(&spec.vars))?;
    let default_precision_pct =
        (workload.reader_kind.default_precision_pct(&vars)).or(manifest.default_precision_pct);
    let arguments = manifest
        .rebuild_arguments
        .iter()
        .cloned()
        .chain(words::options::redacted_arguments(spec));
    let mut spec = spec.clone();
    spec.accept.extend(&workload.recipe.checks.accept);
    Ok(Plan {
        command: format!("bench compare {}", text::shell_words(arguments)),
        program: MeasuredProgram {
            name: manifest.name.clone(),
            repository: manifest.repository.clone(),
            recipe_origin: manifest.recipe_origin.clone(),
            recipe: workload.recipe.redacted_json.clone(),
            reader: workload.recipe.builtin_reader.clone(),
            result_line_style: workload.reader_kind.result_line_style(),
            timer_advice: workload.reader_kind.timer_advice().map(String::from),
        },
        vars,
        is_staged,
        ordering: Some(OrderAndSeed::new(&spec, workload.recipe.run.order)),
        ..Plan::new(spec, manifest.sides.clone(), default_precision_pct)
    })
}

/// Refuses a gate on an uncommitted edit of the recipe, which would then judge a change without
/// anyone having reviewed it.
fn check_recipe_of_gate(spec: &RunSpec, manifest: &BundleManifest) -> Result<()> {
    for note in manifest.notes.iter().filter(|_| spec.gate().is_some()) {
        if let Finding::RecipeEdited { path } = note {
            let path = text::printable(path);
            refuse!(
                "{path} has uncommitted changes, and a gate goes by a committed recipe; commit or undo them, or pass --recipe {path}"
            );
        }
    }
    Ok(())
}

pub fn check_sweep_size(spec: &RunSpec) -> Result<()> {
    let count = VariableAxis::count_combinations(&spec.sweep);
    if count > MAX_CELLS {
        refuse!("--sweep makes {count} cells, and the limit is {MAX_CELLS}; sweep fewer values");
    }
    Ok(())
}

/// Refuses options that need the probe library where it cannot work, and staging for a recipe that
/// measures wall time.
fn check_probe_options(spec: &RunSpec, is_staged: bool, recipe: &Recipe) -> Result<()> {
    if is_staged && recipe.measures_wall_time() {
        refuse!(
            "a staged launch waits for its turn, so its wall time says nothing; read a figure, use kind = \"kernel\", or pass --no-staged"
        );
    }
    let probe_options = [
        (spec.kernels, "--kernels"),
        (is_staged, "a staged start"),
        (recipe.times_kernels(), "kind = \"kernel\""),
    ];
    if let Some((_, option)) = probe_options.into_iter().find(|(is_asked, _)| *is_asked)
        && let Some(api @ (GpuApi::Vulkan | GpuApi::Metal)) = recipe.run.gpu
    {
        refuse!(
            "{option} needs the probe, which enters CUDA and OpenCL programs, and the recipe's `gpu` is {api}; do without it"
        );
    }
    Ok(())
}

/// Refuses variables that are given twice, or that the run would change although the build used
/// them.
fn check_variables(spec: &RunSpec, manifest: &BundleManifest, workload: &Workload) -> Result<()> {
    let built_with = workload.recipe.vars.resolve(&manifest.vars)?;
    let is_used_by_build = |name: &str| manifest.build_vars.iter().any(|used| used == name);
    let is_varied = |name: &str| {
        manifest
            .sides
            .iter()
            .any(|side| side.variant.contains(name))
    };
    for (name, value) in spec.vars.iter() {
        if is_varied(name) {
            refuse!("`{name}` is what the sides differ in (--vary), so it cannot also be set");
        }
        if is_used_by_build(name) && built_with.get(name) != Some(value) {
            refuse!(
                "the build uses `{name}`, so it cannot change now; build again with --set {name}=…"
            );
        }
    }
    for (index, VariableAxis { name, .. }) in spec.sweep.iter().enumerate() {
        if is_used_by_build(name) {
            refuse!(
                "the build uses `{name}`, so it cannot be swept; use --vary {name}=…, which builds each value"
            );
        }
        let is_swept_twice = spec.sweep[..index]
            .iter()
            .any(|earlier| earlier.name == *name);
        if is_varied(name) || spec.vars.contains(name) || is_swept_twice {
            refuse!("`{name}` is given twice among --sweep, --vary and --set; keep one");
        }
    }
    Ok(())
}
