//! `bench build`: compiles a plan's sides inside an image, or bakes a bundle that was built elsewhere.

use super::context::{Builder, Context, scratch_folder};
use super::dockerfile::{self, Bases};
use super::engine::{Engine, platform_of};
use super::name::Name;
use super::{LABELS, commit_label, runner};
use crate::bundle::plan::{INPUTS, Plan};
use crate::bundle::{Bundle, MANIFEST, Manifest, side_folder};
use crate::recipe::{Gpu, Recipe};
use crate::{refuse, text};
use anyhow::{Context as _, Result, bail};
use bollard::query_parameters::BuildImageOptions;
use std::collections::HashMap;

const SCRIPTS: [(&str, &str); 3] = [
    ("install-packages.sh", include_str!("../../docker/install-packages.sh")),
    ("register-drivers.sh", include_str!("../../docker/register-drivers.sh")),
    ("build-side.sh", include_str!("../../docker/build-side.sh")),
];
/// A digest of all that went into an image.
const CONTENT_LABEL: &str = "bench.content";

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub platform: String,
    pub tag: Option<Name>,
    pub base_image: Option<String>,
    pub network: Option<String>,
    pub force: bool,
}

pub enum Contents {
    ToBuild(Box<Plan>),
    Built(Box<Bundle>),
}

impl Contents {
    pub fn parts(&self) -> (&Manifest, &Recipe) {
        match self {
            Contents::ToBuild(plan) => (&plan.manifest, &plan.recipe),
            Contents::Built(bundle) => (&bundle.manifest, &bundle.recipe),
        }
    }

    /// Refuses what cannot go into an image.
    pub fn check(&self, platform: &str) -> Result<()> {
        let (manifest, recipe) = self.parts();
        if !platform.starts_with(&manifest.built_on) {
            refuse!(
                "the bundle was built on {}, and the image is for {platform}; give revisions instead",
                manifest.built_on
            );
        }
        if recipe.gpu == Some(Gpu::Metal) {
            refuse!("gpu = \"metal\" is native only, since no container can reach a Mac's GPU; use `bench compare`");
        }
        let values = recipe.values([&manifest.vars])?;
        let is_literal = |value: &str| !value.is_empty() && crate::recipe::template::names(value).next().is_none();
        let secret =
            values.iter().chain(&recipe.env).find(|(name, value)| text::names_a_secret(name) && is_literal(value));
        if let Some((name, _)) = secret {
            refuse!(
                "`{name}` looks like a secret, and would be stored in the image; leave it empty, and give it when the image is run"
            );
        }
        if [&manifest.recipe].into_iter().chain(values.values()).any(|stored| has_login(stored)) {
            refuse!(
                "the recipe or a variable holds a URL with a login, which would be stored in the image; move it to --build"
            );
        }
        Ok(())
    }
}

fn has_login(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        rest.split(['/', ' ', '\n']).next().is_some_and(|host| host.contains('@') && !host.starts_with("git@"))
    })
}

pub async fn build(engine: &Engine, contents: &Contents, settings: &Settings) -> Result<Name> {
    let (manifest, recipe) = contents.parts();
    let builder = Builder { engine, platform: &settings.platform, network: settings.network.as_deref() };
    let given = settings.base_image.as_deref();
    let bases =
        Bases::choose(recipe, given, matches!(contents, Contents::ToBuild(plan) if dockerfile::uses(plan, "cargo")));
    let mut key = vec![base_id(&builder, &bases.run, given.is_none()).await?];
    let runner = runner::image(&builder, &bases.run, &key[0], given).await?;
    let (stages, copies) = match contents {
        Contents::ToBuild(plan) => {
            for base in [&bases.build].into_iter().chain(&bases.rust) {
                key.push(base_id(&builder, base, given.is_none()).await?);
            }
            key.extend((0..manifest.sides.len()).map(|side| plan.stamp(side)));
            dockerfile::build_stages(plan, &bases)
        }
        Contents::Built(bundle) => {
            // Its files may have changed in any way, so the engine's own cache decides.
            key.push(uuid::Uuid::new_v4().to_string());
            (
                String::new(),
                folders_of(bundle)
                    .iter()
                    .map(|folder| dockerfile::copy_from_context(folder))
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        }
    };
    let dockerfile = stages + &dockerfile::final_stage(recipe, &bases, &runner, &copies);
    let key = text::digest(format!("{key:?} {dockerfile} {SCRIPTS:?} {manifest:?}"));
    let name = settings.tag.clone().unwrap_or_else(|| Name::local(manifest));
    let labels_now =
        engine.inspect(&name.to_string()).await?.and_then(|image| image.config?.labels).unwrap_or_default();
    if labels_now.get(CONTENT_LABEL) == Some(&key) && !settings.force {
        tracing::info!("{name} is up to date");
        return Ok(name);
    }
    let mut context = pack(contents)?;
    for (file, content) in SCRIPTS.into_iter().chain([("Dockerfile", dockerfile.as_str())]) {
        context.add_file(file, content.as_bytes(), 0o644)?;
    }
    let options = BuildImageOptions {
        labels: Some(labels(manifest, recipe, key)),
        nocache: settings.force,
        ..Default::default()
    };
    builder.build(&name.to_string(), options, context).await.map_err(|error| {
        let failed = (0..manifest.sides.len()).find(|side| {
            error
                .to_string()
                .lines()
                .next()
                .is_some_and(|it| it.contains(&format!("/opt/bench/{}", side_folder(*side))))
        });
        let what = failed.map_or("the image".to_owned(), |side| {
            format!("{}, {}", crate::record::letter(side), manifest.sides[side].title())
        });
        error.context(format!("cannot build {what}"))
    })?;
    Ok(name)
}

async fn base_id(builder: &Builder<'_>, image: &str, may_pull: bool) -> Result<String> {
    let name = Name::parse(image, "the base image")?;
    let found = match builder.engine.inspect(image).await? {
        Some(found) if builder.platform.starts_with(&platform_of(&found)) => found,
        _ if may_pull => builder
            .engine
            .pull(&name, builder.platform)
            .await
            .context("to use a local base instead, pass --base-image")?,
        Some(found) => {
            bail!("--base-image {image} is {}, and the image is to be {}", platform_of(&found), builder.platform)
        }
        None => bail!("--base-image {image} is not on this engine, and is never pulled; see `docker images`"),
    };
    Ok(found.id.unwrap_or_default())
}

fn folders_of(bundle: &Bundle) -> Vec<String> {
    let inputs = bundle.root.join(INPUTS).is_dir().then(|| INPUTS.to_owned());
    inputs
        .into_iter()
        .chain((0..bundle.manifest.sides.len()).map(|side| format!("{}/tree", side_folder(side))))
        .collect()
}

fn pack(contents: &Contents) -> Result<Context> {
    let (mut context, mut manifest) = (Context::new()?, contents.parts().0.clone());
    match contents {
        Contents::Built(bundle) => {
            folders_of(bundle).iter().try_for_each(|folder| context.add_folder(folder, &bundle.root.join(folder)))?
        }
        Contents::ToBuild(plan) => {
            let scratch = scratch_folder()?;
            if plan.extras.has_inputs() {
                plan.extras.store_inputs(scratch.path())?;
                context.add_folder(INPUTS, &scratch.path().join(INPUTS))?;
            }
            for side in (0..manifest.sides.len()).filter(|side| plan.twin(*side).is_none()) {
                let (name, tree) = (side_folder(side), scratch.path().join(side_folder(side)));
                manifest.warnings.extend(plan.export(side, &tree)?);
                context.add_folder(&format!("{name}/tree"), &tree)?;
                let folder = text::shell_words([format!("./{}", plan.recipe.build_dir.as_deref().unwrap_or_default())]);
                let script = format!("cd {folder}\n{}\n", plan.script(side).unwrap_or_default());
                context.add_file(&format!("{name}/build"), script.as_bytes(), 0o644)?;
                let files = &plan.recipe.image.files;
                let keep: String = files
                    .iter()
                    .chain(plan.recipe.inputs.iter().filter(|_| !files.is_empty()))
                    .map(|it| format!("{it}\n"))
                    .collect();
                context.add_file(&format!("{name}/keep"), keep.as_bytes(), 0o644)?;
            }
        }
    }
    context.add_file(MANIFEST, &serde_json::to_vec_pretty(&manifest)?, 0o644)?;
    Ok(context)
}

fn labels(manifest: &Manifest, recipe: &Recipe, key: String) -> HashMap<String, String> {
    let mut labels = HashMap::from([(CONTENT_LABEL.to_owned(), key)]);
    for (index, side) in manifest.sides.iter().enumerate() {
        labels.insert(commit_label(index), side.commit.clone());
        labels.insert(format!("{LABELS}{}.revision", side_folder(index)), text::printable(&side.revision));
    }
    labels.insert(super::ENDS_LABEL.to_owned(), if recipe.runs_until_stopped() { "window" } else { "exit" }.to_owned());
    let mode = recipe.values([&manifest.vars]).ok().and_then(|mut values| values.shift_remove("mode"));
    let is_free = !manifest.sides[0].variant.contains_key("mode");
    labels.extend(mode.filter(|_| is_free).map(|mode| (super::MODE_LABEL.to_owned(), mode)));
    if manifest.repository.starts_with("https://") {
        labels.insert("org.opencontainers.image.source".into(), manifest.repository.trim_end_matches(".git").into());
    }
    labels
}
