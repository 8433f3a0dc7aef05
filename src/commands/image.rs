//! `bench build` and `bench publish`.

use super::compare::{announce, blueprint};
use crate::build::BuildRequest;
use crate::bundle::Bundle;
use crate::image::build::ImageOptions;
use crate::image::contents::Contents;
use crate::image::engine::Engine;
use crate::image::name::{self, Destination, Name};
use crate::image::registry::{self, Access};
use crate::image::{self, publish};
use crate::interrupt::Interrupt;
use crate::text;
use anyhow::Result;
use std::path::PathBuf;

pub struct ImageRequest {
    pub sides: Sides,
    pub options: ImageOptions,
}

pub enum Sides {
    Revisions(Box<BuildRequest>),
    /// Built elsewhere.
    Bundle(PathBuf),
}

pub enum ImageSource {
    Made(Name),
    ToBuild(ImageRequest),
}

/// What a pushed image's tag stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tagging {
    /// The next push of the same revisions' names overwrites it.
    ByRevisions,
    /// For hosts that may not pull again a tag that they have.
    ByContent,
}

impl ImageRequest {
    /// Resolves the revisions, and refuses what cannot go into an image.
    pub async fn contents(&self, interrupt: &Interrupt) -> Result<Contents> {
        let contents = match &self.sides {
            Sides::Revisions(request) => {
                Contents::ToBuild(blueprint(request, interrupt).await?.into())
            }
            Sides::Bundle(root) => Contents::Built(Bundle::open(root)?.into()),
        };
        contents.check(&self.options.platform)?;
        announce(contents.manifest());
        if let [first, others @ ..] = &contents.manifest().untracked[..] {
            tracing::info!(
                "the image will hold {} untracked files, such as {}",
                others.len() + 1,
                text::printable(first)
            );
        }
        Ok(contents)
    }
}

/// An image on the user's engine.
pub struct LocalImage {
    engine: Engine,
    pub name: Name,
}

impl LocalImage {
    pub async fn build(contents: &Contents, options: &ImageOptions) -> Result<LocalImage> {
        let engine = Engine::connect(None).await?;
        let name = image::build::build(&engine, contents, options).await?;
        Ok(LocalImage { engine, name })
    }

    /// Returns its name there.
    pub async fn push(&self, destination: &Destination, tagging: Tagging) -> Result<Name> {
        let mut wanted = self.name.clone();
        if tagging == Tagging::ByContent {
            let id = self
                .engine
                .inspect(&self.name.to_string())
                .await?
                .and_then(|image| image.id)
                .unwrap_or_default();
            wanted.tag = name::tag(&format!(
                "{}-{:.12}",
                wanted.tag,
                id.trim_start_matches("sha256:")
            ));
        }
        if let Some(files) = self.engine.labels(&self.name).await?.untracked {
            let files: String = files
                .lines()
                .map(|file| format!("\n  {}", text::printable(file)))
                .collect();
            tracing::warn!(
                "these files, which git does not track, leave this machine with the image:{files}"
            );
        }
        let remote = destination.name_for(&wanted);
        publish::push(&self.engine, &self.name, &remote).await?;
        Ok(remote)
    }
}

pub async fn build(request: &ImageRequest, interrupt: &Interrupt) -> Result<LocalImage> {
    let contents = request.contents(interrupt).await?;
    interrupt
        .or(LocalImage::build(&contents, &request.options))
        .await
}

/// Returns the lines to paste.
pub async fn publish(
    source: ImageSource,
    destination: &Destination,
    interrupt: &Interrupt,
) -> Result<String> {
    let local = match source {
        ImageSource::Made(name) => LocalImage {
            engine: interrupt.or(Engine::connect(None)).await?,
            name,
        },
        ImageSource::ToBuild(request) => build(&request, interrupt).await?,
    };
    let remote = interrupt
        .or(local.push(destination, Tagging::ByRevisions))
        .await?;
    let labels = interrupt.or(local.engine.labels(&local.name)).await?;
    let access = interrupt
        .or(async { Ok(registry::look(&remote, None).await) })
        .await?;
    warn_unless_open(&access, &remote);
    if let Some(ttl) = &destination.ttl {
        tracing::info!("anyone who knows its name can pull the image, and it expires in {ttl}");
    }
    let arguments = labels
        .mode
        .map(|mode| vec!["--mode".to_owned(), text::printable(&mode)]);
    Ok(publish::instructions(
        &remote,
        matches!(access, Ok(Access::Denied)),
        &arguments.unwrap_or_default(),
    ))
}

fn warn_unless_open(access: &Result<Access>, image: &Name) {
    match access {
        Ok(Access::Open(_)) => {}
        Ok(Access::Denied) => tracing::warn!(
            "{image} is private: it cannot be pulled without a login. \
             Make it public, or put a token that can only read in place of TOKEN"
        ),
        Ok(Access::Missing) => {
            tracing::warn!(
                "the registry does not show {image} yet; check that it can be pulled before you rent"
            );
        }
        Err(error) => tracing::warn!("{error:#}; check that it can be pulled before you rent"),
    }
}
