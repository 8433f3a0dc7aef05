//! Builds the Docker image for a comparison. Each image is labelled with a digest of everything
//! that went into it, so the build is skipped if the engine already has an identical one.

use super::batches::StageBatch;
use super::contents::{self, ImageContents};
use super::context::{ImageBuildFailed, ImageBuilder};
use super::dockerfile::{self, BaseImages, DockerfileStages};
use super::engine::{DockerEngine, is_in_containerd_store, platform_of};
use super::name::ImageName;
use super::{labels, runner};
use anyhow::{Context, Result, bail};
use bench_core::model::BundleManifest;
use bench_core::{store, text};
use bench_read::recipe::Recipe;
use bench_runner::bundle::{DEFAULT_ROOT, side_folder};
use bollard::models::ImageInspect;
use bollard::query_parameters::BuildImageOptions;

/// The name and text of each shell script that the generated Dockerfile runs.
const SCRIPTS: [(&str, &str); 4] = [
    (
        "install-packages.sh",
        include_str!("../../../../docker/install-packages.sh"),
    ),
    (
        "register-drivers.sh",
        include_str!("../../../../docker/register-drivers.sh"),
    ),
    (
        "build-side.sh",
        include_str!("../../../../docker/build-side.sh"),
    ),
    (
        "review-builds.sh",
        include_str!("../../../../docker/review-builds.sh"),
    ),
];

/// The user's options for building a comparison's Docker image.
#[derive(Debug, Clone, Default)]
pub struct ImageBuildOptions {
    pub platform: String,
    pub tag: Option<ImageName>,
    /// The value of `--base-image`: a local image that is the base of every stage, so that nothing
    /// is pulled.
    pub base_image: Option<String>,
    pub network: Option<String>,
    pub force: bool,
    /// The user has turned BuildKit off, with `DOCKER_BUILDKIT`.
    pub avoids_buildkit: bool,
    /// A tar archive of bench's own sources, for compiling a runner that starts in the base image.
    pub runner_sources: &'static [u8],
}

/// Builds the image, unless the engine has an up-to-date one, and returns its name.
pub async fn build(
    engine: &DockerEngine,
    contents: &ImageContents,
    options: &ImageBuildOptions,
) -> Result<ImageName> {
    let (manifest, recipe) = (contents.manifest(), &contents.workload().recipe);
    let builder = ImageBuilder {
        engine,
        platform: &options.platform,
        network: options.network.as_deref(),
        avoids_buildkit: options.avoids_buildkit,
    };
    let (dockerfile, digest) = dockerfile_and_digest(&builder, contents, options).await?;
    let name = options
        .tag
        .clone()
        .unwrap_or_else(|| ImageName::local(manifest));
    if !options.force && engine.labels(&name).await?.content_digest.as_ref() == Some(&digest) {
        tracing::info!("{name} is up to date");
        return Ok(name);
    }
    // Packing may copy gigabytes, and must not keep this thread from noticing a signal.
    let to_pack = contents.clone();
    let mut context = tokio::task::spawn_blocking(move || to_pack.pack()).await??;
    for (file, content) in SCRIPTS
        .into_iter()
        .chain([("Dockerfile", dockerfile.as_str())])
    {
        context.add_file(file, content.as_bytes(), 0o644)?;
    }
    let (tag, mut batch) = (name.to_string(), StageBatch::start());
    loop {
        let engine_options = BuildImageOptions {
            labels: Some(labels::for_image(manifest, recipe, digest.clone())),
            buildargs: Some(batch.build_arguments.clone()),
            nocache: options.force,
            ..BuildImageOptions::default()
        };
        match builder.build(&tag, engine_options, &mut context).await {
            Ok(()) => return Ok(name),
            Err(error) if batch.renew_stages_named_in(&error) => {}
            Err(error) => return Err(name_failed_side(error, manifest, recipe)),
        }
    }
}

/// Returns the Dockerfile, and a digest of everything that goes into the image. On the way it pulls
/// the base images and prepares the image that holds the runner.
async fn dockerfile_and_digest(
    builder: &ImageBuilder<'_>,
    contents: &ImageContents,
    options: &ImageBuildOptions,
) -> Result<(String, String)> {
    let given_base = options.base_image.as_deref();
    let recipe = &contents.workload().recipe;
    let builds_rust = match contents {
        ImageContents::ToBuild(build_plan) => dockerfile::build_mentions(build_plan, "cargo"),
        ImageContents::Built(_) => false,
    };
    let mut bases = BaseImages::choose(recipe, given_base, builds_rust);
    let may_pull = given_base.is_none();
    let run_base = find_or_pull_base(builder, &bases.run, may_pull).await?;
    // With the containerd store, BuildKit would prefer a registry's image of the same name, so the
    // local one gets a name that no registry has.
    if given_base.is_some() && is_in_containerd_store(&run_base) {
        let local_name = builder.engine.tag_by_id(&run_base).await?.to_string();
        bases = BaseImages::choose(recipe, Some(&local_name), builds_rust);
    }
    let run_base_id = run_base.id.unwrap_or_default();
    let runner_image = runner::find_or_build_image(
        builder,
        &bases.run,
        &run_base_id,
        given_base.and(Some(&bases.run)),
        options.runner_sources,
    )
    .await?;
    let mut digest_parts = vec![run_base_id, store::manifest::to_json(contents.manifest())];
    let stages = match contents {
        ImageContents::ToBuild(build_plan) => {
            let build_base = find_or_pull_base(builder, &bases.build, may_pull).await?;
            let variables = build_base
                .config
                .and_then(|config| config.env)
                .unwrap_or_default();
            // A base image whose environment mentions Cargo has a Rust toolchain of its own.
            if variables
                .iter()
                .any(|it| it.to_lowercase().contains("cargo"))
            {
                bases.rust = None;
            }
            digest_parts.extend(build_base.id);
            if let Some(rust) = &bases.rust {
                match find_or_pull_base(builder, rust, may_pull).await {
                    Ok(rust) => digest_parts.extend(rust.id),
                    Err(error) if recipe.image.build_base.is_none() => return Err(error),
                    Err(error) => {
                        tracing::warn!("{error:#}; the build base's own Rust must do");
                        bases.rust = None;
                    }
                }
            }
            digest_parts.extend(
                build_plan
                    .manifest()
                    .sides
                    .keys()
                    .map(|side| build_plan.fingerprint(side)),
            );
            DockerfileStages::for_build_plan(build_plan, &bases, &runner_image)
        }
        ImageContents::Built(bundle) => {
            // A bundle's files may have changed in any way. A random digest forces a build, and
            // leaves the decision to the engine's layer cache.
            digest_parts.push(uuid::Uuid::new_v4().to_string());
            DockerfileStages::for_built_bundle(&contents::folders_to_copy(bundle))
        }
    };
    let dockerfile = stages.finish(recipe, &bases, &runner_image);
    let digest = text::digest(format!("{digest_parts:?} {dockerfile} {SCRIPTS:?}"));
    Ok((dockerfile, digest))
}

/// Adds to a build error which side failed, if any. The engine's message quotes the failed step,
/// and a side's step contains that side's folder.
fn name_failed_side(
    error: anyhow::Error,
    manifest: &BundleManifest,
    recipe: &Recipe,
) -> anyhow::Error {
    let failed = error.downcast_ref::<ImageBuildFailed>();
    let step = failed
        .and_then(|it| it.engine_message.lines().next())
        .unwrap_or_default();
    for (id, side) in manifest.sides.iter_enumerated() {
        if step.contains(&format!("{DEFAULT_ROOT}/{}", side_folder(id))) {
            let advice = match recipe.passed_secrets.is_empty() {
                true => "",
                false => {
                    " (a build in an image gets none of your variables, not even those under \
                          `pass_env`; if it needs one, run `bench prepare` and pass its folder as --bundle)"
                }
            };
            return error.context(format!("cannot build {id}, {}{advice}", side.title()));
        }
    }
    error.context("cannot build the image")
}

async fn find_or_pull_base(
    builder: &ImageBuilder<'_>,
    image: &str,
    may_pull: bool,
) -> Result<ImageInspect> {
    let name = ImageName::parse(image, "the base image")?;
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
