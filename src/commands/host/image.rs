//! Implements `bench build` and `bench publish`, which put the built revisions in a Docker image
//! and push it to a registry. `bench rent` and `bench compare --registry` reuse these steps to get
//! an image to other machines.

use super::compare::{log_sides, plan_build};
use super::consent::Consent;
use anyhow::Result;
use bench_core::text;
use bench_host::build::BuildRequest;
use bench_host::image::build::ImageBuildOptions;
use bench_host::image::contents::ImageContents;
use bench_host::image::engine::DockerEngine;
use bench_host::image::name::{self, ImageName, PublishDestination};
use bench_host::image::registry::{self, ImageAccess};
use bench_host::image::{self, publish};
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use std::path::PathBuf;

/// A tar archive of bench's own sources, from which a binary for an image can be compiled. It
/// changes with every edit, so it is embedded in the top-level crate, on which no other depends.
pub static RUNNER_SOURCES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sources.tar"));

/// A request to build a Docker image that contains the revisions to compare.
pub struct ImageRequest {
    pub sides: SidesSource,
    pub options: ImageBuildOptions,
}

/// Where the programs that go into a Docker image come from.
pub enum SidesSource {
    Revisions(Box<BuildRequest>),
    /// The path of a bundle, a folder of revisions that have already been built.
    Bundle(PathBuf),
}

/// The image to publish or run: either one that exists already, or one that must be built first.
pub enum ImageSource {
    Existing(ImageName),
    ToBuild(ImageRequest),
}

/// How the tag of an image is chosen when it is pushed to a registry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TagScheme {
    /// The tag is made from the revisions' names, so the next push of the same names overwrites it.
    ByRevisions,
    /// The tag also includes the image's id. This is for machines that may reuse a cached image
    /// instead of pulling the same tag again.
    ByContent,
}

impl ImageRequest {
    /// Resolves the revisions, and refuses what cannot go into an image.
    pub async fn contents(
        &self,
        consent: &Consent,
        interrupt: &Interrupt,
    ) -> Result<ImageContents> {
        let contents = match &self.sides {
            SidesSource::Revisions(request) => {
                ImageContents::ToBuild(plan_build(request, interrupt).await?.into())
            }
            SidesSource::Bundle(root) => ImageContents::Built(Bundle::open(root)?.into()),
        };
        contents.check(&self.options.platform)?;
        log_sides(contents.manifest());
        let untracked = &contents.manifest().untracked;
        consent.require_for_files(untracked, interrupt).await?;
        Ok(contents)
    }
}

/// An image in the user's Docker engine, with a connection to that engine.
pub struct LocalImage {
    engine: DockerEngine,
    pub name: ImageName,
}

impl LocalImage {
    pub async fn build(
        contents: &ImageContents,
        options: &ImageBuildOptions,
    ) -> Result<LocalImage> {
        let engine = DockerEngine::connect(None).await?;
        let name = image::build::build(&engine, contents, options).await?;
        Ok(LocalImage { engine, name })
    }

    /// Pushes the image, and returns its name in the registry.
    pub async fn push(
        &self,
        destination: &PublishDestination,
        tag_scheme: TagScheme,
    ) -> Result<ImageName> {
        let mut tagged_name = self.name.clone();
        if tag_scheme == TagScheme::ByContent {
            let id = self
                .engine
                .inspect(&self.name.to_string())
                .await?
                .and_then(|image| image.id)
                .unwrap_or_default();
            tagged_name.tag = name::sanitise_tag(&format!(
                "{}-{:.12}",
                tagged_name.tag,
                id.trim_start_matches("sha256:")
            ));
        }
        let remote_name = destination.name_for(&tagged_name);
        publish::push(&self.engine, &self.name, &remote_name).await?;
        Ok(remote_name)
    }
}

pub async fn build(
    request: &ImageRequest,
    consent: &Consent,
    interrupt: &Interrupt,
) -> Result<LocalImage> {
    let contents = request.contents(consent, interrupt).await?;
    interrupt
        .run_or_cancel(LocalImage::build(&contents, &request.options))
        .await
}

/// Pushes the image, building it first if necessary. Returns instructions for running it, with
/// commands that the user can copy.
pub async fn publish(
    source: ImageSource,
    destination: &PublishDestination,
    consent: &Consent,
    interrupt: &Interrupt,
) -> Result<String> {
    let local = match source {
        ImageSource::Existing(name) => {
            consent
                .require_for_push(destination, None, interrupt)
                .await?;
            let engine = interrupt.run_or_cancel(DockerEngine::connect(None)).await?;
            let labels = interrupt.run_or_cancel(engine.labels(&name)).await?;
            consent
                .require_for_files(&labels.untracked_files, interrupt)
                .await?;
            LocalImage { engine, name }
        }
        ImageSource::ToBuild(request) => {
            let contents = request.contents(consent, interrupt).await?;
            consent
                .require_for_push(destination, Some(&contents), interrupt)
                .await?;
            interrupt
                .run_or_cancel(LocalImage::build(&contents, &request.options))
                .await?
        }
    };
    let remote_name = interrupt
        .run_or_cancel(local.push(destination, TagScheme::ByRevisions))
        .await?;
    let labels = interrupt
        .run_or_cancel(local.engine.labels(&local.name))
        .await?;
    let access = interrupt
        .run_or_cancel(async { Ok(registry::inspect(&remote_name, None).await) })
        .await?;
    warn_unless_public(&access, &remote_name);
    if let Some(ttl) = &destination.ttl {
        tracing::info!("anyone who knows its name can pull the image, and it expires in {ttl}");
    }
    let arguments = labels
        .mode_value
        .map(|mode| vec!["--mode".to_owned(), text::printable(&mode)]);
    Ok(publish::run_instructions(
        &remote_name,
        matches!(access, Ok(ImageAccess::Denied)),
        &arguments.unwrap_or_default(),
    ))
}

fn warn_unless_public(access: &Result<ImageAccess>, image: &ImageName) {
    match access {
        Ok(ImageAccess::Pullable(_)) => {}
        Ok(ImageAccess::Denied) => tracing::warn!(
            "{image} is private: it cannot be pulled without a login. \
             Make it public, or put a token that can only read in place of TOKEN"
        ),
        Ok(ImageAccess::Missing) => {
            tracing::warn!(
                "the registry does not show {image} yet; check that it can be pulled before you rent"
            );
        }
        Err(error) => tracing::warn!("{error:#}; check that it can be pulled before you rent"),
    }
}
