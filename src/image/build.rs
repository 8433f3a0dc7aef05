//! Builds an image, unless the engine has the same one already.

use super::contents::{self, Contents};
use super::context::Builder;
use super::dockerfile::{self, Bases, Stages};
use super::engine::{Engine, is_in_containerd_store, platform_of};
use super::name::Name;
use super::{labels, runner};
use crate::bundle::{DEFAULT_ROOT, side_folder};
use crate::model::Manifest;
use crate::{store, text};
use anyhow::{Context, Result, bail};
use bollard::models::ImageInspect;
use bollard::query_parameters::BuildImageOptions;

const SCRIPTS: [(&str, &str); 3] = [
    (
        "install-packages.sh",
        include_str!("../../docker/install-packages.sh"),
    ),
    (
        "register-drivers.sh",
        include_str!("../../docker/register-drivers.sh"),
    ),
    ("build-side.sh", include_str!("../../docker/build-side.sh")),
];

#[derive(Debug, Clone, Default)]
pub struct ImageOptions {
    pub platform: String,
    pub tag: Option<Name>,
    /// A local image that serves every stage.
    pub base_image: Option<String>,
    pub network: Option<String>,
    pub force: bool,
}

pub async fn build(engine: &Engine, contents: &Contents, options: &ImageOptions) -> Result<Name> {
    let (manifest, recipe) = (contents.manifest(), &contents.workload().recipe);
    let builder = Builder {
        engine,
        platform: &options.platform,
        network: options.network.as_deref(),
    };
    let (dockerfile, digest) =
        dockerfile_and_digest(&builder, contents, options.base_image.as_deref()).await?;
    let name = options.tag.clone().unwrap_or_else(|| Name::local(manifest));
    if !options.force && engine.labels(&name).await?.content.as_ref() == Some(&digest) {
        tracing::info!("{name} is up to date");
        return Ok(name);
    }
    let mut context = contents.pack()?;
    for (file, content) in SCRIPTS
        .into_iter()
        .chain([("Dockerfile", dockerfile.as_str())])
    {
        context.add_file(file, content.as_bytes(), 0o644)?;
    }
    let for_the_engine = BuildImageOptions {
        labels: Some(labels::for_image(manifest, recipe, digest)),
        nocache: options.force,
        ..BuildImageOptions::default()
    };
    builder
        .build(&name.to_string(), for_the_engine, context)
        .await
        .map_err(|error| blame(error, manifest))?;
    Ok(name)
}

/// The digest covers all that goes into the image. Bases and the runner are fetched on the way.
async fn dockerfile_and_digest(
    builder: &Builder<'_>,
    contents: &Contents,
    given_base: Option<&str>,
) -> Result<(String, String)> {
    let recipe = &contents.workload().recipe;
    let builds_rust =
        matches!(contents, Contents::ToBuild(blueprint) if dockerfile::uses(blueprint, "cargo"));
    let mut bases = Bases::choose(recipe, given_base, builds_rust);
    let may_pull = given_base.is_none();
    let run_base = base(builder, &bases.run, may_pull).await?;
    // With the containerd store, BuildKit would prefer a registry's image of the same name.
    if given_base.is_some() && is_in_containerd_store(&run_base) {
        let local = builder.engine.tag_by_id(&run_base).await?.to_string();
        bases = Bases::choose(recipe, Some(&local), builds_rust);
    }
    let run_base_id = run_base.id.unwrap_or_default();
    let runner = runner::image(
        builder,
        &bases.run,
        &run_base_id,
        given_base.and(Some(&bases.run)),
    )
    .await?;
    let mut parts = vec![run_base_id, store::manifest::to_json(contents.manifest())];
    let stages = match contents {
        Contents::ToBuild(blueprint) => {
            let build_base = base(builder, &bases.build, may_pull).await?;
            let variables = build_base
                .config
                .and_then(|config| config.env)
                .unwrap_or_default();
            bases.rust.take_if(|_| {
                variables
                    .iter()
                    .any(|it| it.to_lowercase().contains("cargo"))
            });
            parts.extend(build_base.id);
            if let Some(rust) = &bases.rust {
                match base(builder, rust, may_pull).await {
                    Ok(rust) => parts.extend(rust.id),
                    Err(error) if recipe.image.build_base.is_none() => return Err(error),
                    Err(error) => {
                        tracing::warn!("{error:#}; the build base's own Rust must do");
                        bases.rust = None;
                    }
                }
            }
            parts.extend(
                blueprint
                    .manifest
                    .sides
                    .keys()
                    .map(|side| blueprint.fingerprint(side)),
            );
            Stages::building(blueprint, &bases)
        }
        Contents::Built(bundle) => {
            // Its files may have changed in any way, so the engine's own cache decides.
            parts.push(uuid::Uuid::new_v4().to_string());
            Stages::copying(&contents::baked_folders(bundle))
        }
    };
    let dockerfile = stages.finish(recipe, &bases, &runner);
    let digest = text::digest(format!("{parts:?} {dockerfile} {SCRIPTS:?}"));
    Ok((dockerfile, digest))
}

/// The engine names the step that failed, and a side's step names its folder.
fn blame(error: anyhow::Error, manifest: &Manifest) -> anyhow::Error {
    let message = error.to_string();
    let step = message.lines().next().unwrap_or_default();
    for (id, side) in manifest.sides.iter_enumerated() {
        if step.contains(&format!("{DEFAULT_ROOT}/{}", side_folder(id))) {
            return error.context(format!("cannot build {id}, {}", side.title()));
        }
    }
    error.context("cannot build the image")
}

async fn base(builder: &Builder<'_>, image: &str, may_pull: bool) -> Result<ImageInspect> {
    let name = Name::parse(image, "the base image")?;
    let found = match builder.engine.inspect(image).await? {
        Some(found) if builder.platform.starts_with(&platform_of(&found)) => found,
        _ if may_pull => {
            let pulled = builder.engine.pull(&name, builder.platform).await;
            pulled.context("to use a local base instead, pass --base-image")?
        }
        Some(found) => {
            bail!(
                "--base-image {image} is {}, and the image is to be {}",
                platform_of(&found),
                builder.platform
            )
        }
        None => bail!(
            "--base-image {image} is not on this engine, and is never pulled; see `docker images`"
        ),
    };
    Ok(found)
}
