//! A build's context, packed on disk, and the engine's build of it.

use super::engine::{Engine, platform_of, words_of};
use crate::bundle::build::BuildLog;
use crate::{folders, text};
use anyhow::{Context as _, Result, anyhow, ensure};
use bollard::models::BuildInfoAux;
use bollard::query_parameters::{BuildImageOptions, BuilderVersion};
use futures_util::TryStreamExt;
use std::collections::HashMap;
use std::fs::File;
use std::io::Seek;
use std::path::Path;
use tokio_util::io::ReaderStream;

pub struct Context(tar::Builder<File>);

/// What all builds of one command share.
pub struct Builder<'a> {
    pub engine: &'a Engine,
    pub platform: &'a str,
    pub network: Option<&'a str>,
}

/// Beside the cache: a temporary folder may be in memory, and a tree may be large.
pub fn scratch_folder() -> Result<tempfile::TempDir> {
    std::fs::create_dir_all(folders::cache())?;
    Ok(tempfile::tempdir_in(folders::cache())?)
}

impl Context {
    pub fn new() -> Result<Context> {
        let mut tar = tar::Builder::new(tempfile::tempfile_in(scratch_folder()?)?);
        tar.mode(tar::HeaderMode::Deterministic);
        tar.follow_symlinks(false);
        tar.sparse(false);
        Ok(Context(tar))
    }

    pub fn add_file(&mut self, name: &str, content: &[u8], mode: u32) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        Ok(self.0.append_data(&mut header, name, content)?)
    }

    pub fn add_folder(&mut self, name: &str, folder: &Path) -> Result<()> {
        self.0.append_dir_all(name, folder).with_context(|| format!("cannot pack {}", folder.display()))
    }

    /// Adds all that another archive holds.
    pub fn add_archive(&mut self, archive: &[u8]) -> Result<()> {
        for entry in tar::Archive::new(archive).entries()? {
            let entry = entry?;
            let (mut header, path) = (entry.header().clone(), entry.path()?.into_owned());
            self.0.append_data(&mut header, path, entry)?;
        }
        Ok(())
    }
}

impl Builder<'_> {
    pub async fn build(&self, tag: &str, options: BuildImageOptions, context: Context) -> Result<()> {
        let mut archive = context.0.into_inner()?;
        archive.rewind()?;
        let body = bollard::body_try_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(archive), 1 << 18));
        // The classic builder makes the wrong architecture when the engine's is another.
        let buildkit =
            self.engine.platform != self.platform || folders::variable("DOCKER_BUILDKIT").as_deref() == Some("1");
        let options = BuildImageOptions {
            t: Some(tag.to_owned()),
            forcerm: true,
            platform: self.platform.to_owned(),
            networkmode: self.network.map(String::from),
            version: if buildkit { BuilderVersion::BuilderBuildKit } else { BuilderVersion::BuilderV1 },
            session: buildkit.then(|| uuid::Uuid::new_v4().to_string()),
            ..options
        };
        let mut steps = std::pin::pin!(self.engine.docker.build_image(options, Some(HashMap::new()), Some(body)));
        let mut log = BuildLog::default();
        while let Some(step) = steps.try_next().await.map_err(|error| anyhow!("{}{}", words_of(error), log.ending()))? {
            let mut output = step.stream.unwrap_or_default();
            if let Some(BuildInfoAux::BuildKit(status)) = step.aux {
                output.extend(
                    status
                        .vertexes
                        .iter()
                        .filter(|it| it.started.is_some() && it.completed.is_none())
                        .map(|it| format!("{}\n", it.name)),
                );
                output.extend(status.logs.iter().map(|entry| text::decode(&entry.msg)));
            }
            let output = anstream::adapter::strip_str(&output).to_string();
            let is_news = |line: &&str| {
                !line.trim().is_empty() && !line.starts_with(" ---> ") && !line.starts_with("Removing intermediate")
            };
            output.lines().filter(is_news).for_each(|line| log.push(line));
        }
        let built = self.engine.inspect(tag).await?.context("the engine ended the build without an image")?;
        let (made, wanted) = (platform_of(&built), self.platform);
        ensure!(
            wanted.starts_with(&made),
            "the engine built {made}, not {wanted}; it needs emulation for that platform"
        );
        Ok(())
    }
}
