//! Packs a Docker build context into a temporary tar file, and has the engine build it. It uses
//! BuildKit where that works, and falls back to the classic builder.

use super::engine::{DockerEngine, engine_error_message, platform_of};
use crate::build::{self, BuildLog};
use anyhow::{Context as _, Result, ensure};
use bench_core::text::LastLines;
use bench_core::{folders, text};
use bench_runner::bundle::as_built::{FileEntry, FileKind};
use bollard::models::BuildInfoAux;
use bollard::query_parameters::{BuildImageOptions, BuilderVersion};
use futures_util::TryStreamExt;
use std::collections::HashMap;
use std::fs::File;
use std::io::Seek;
use std::path::Path;
use tokio_util::io::ReaderStream;

/// The files that are sent to the Docker engine for a build, as a tar archive in a temporary file.
pub struct DockerBuildContext(tar::Builder<File>);

/// The error with which the Docker engine ended the build of an image.
#[derive(Debug, thiserror::Error)]
#[error("{engine_message}{}", text::quoted_lines(.quoted))]
pub struct ImageBuildFailed {
    pub engine_message: String,
    /// The last lines of the failed step's output.
    pub quoted: Vec<String>,
}

/// Builds images on a Docker engine, with the platform and network that all builds of one command
/// share.
pub struct ImageBuilder<'a> {
    pub engine: &'a DockerEngine,
    pub platform: &'a str,
    pub network: Option<&'a str>,
    pub avoids_buildkit: bool,
}

/// Creates a temporary folder inside the cache folder. The system's temporary folder may be in
/// memory, and a source tree may be large.
pub fn scratch_folder() -> Result<tempfile::TempDir> {
    std::fs::create_dir_all(folders::cache())?;
    Ok(tempfile::tempdir_in(folders::cache())?)
}

impl DockerBuildContext {
    pub fn new() -> Result<DockerBuildContext> {
        let mut tar = tar::Builder::new(tempfile::tempfile_in(scratch_folder()?)?);
        tar.mode(tar::HeaderMode::Deterministic);
        tar.follow_symlinks(false);
        tar.sparse(false);
        Ok(DockerBuildContext(tar))
    }

    pub fn add_file(&mut self, name: &str, content: &[u8], mode: u32) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        Ok(self.0.append_data(&mut header, name, content)?)
    }

    pub fn add_folder(&mut self, name: &str, folder: &Path) -> Result<()> {
        self.0
            .append_dir_all(name, folder)
            .with_context(|| format!("cannot pack {}", folder.display()))
    }

    /// Adds `entry` to the archive as `path`, readable and writable by any user. A file's contents
    /// are read from `source`.
    pub fn add_world_writable(
        &mut self,
        path: &Path,
        entry: &FileEntry,
        source: &Path,
    ) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_mtime(tar::DETERMINISTIC_TIMESTAMP);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(0);
        let is_executable = entry.kind == FileKind::Folder || entry.mode & 0o100 != 0;
        header.set_mode(if is_executable { 0o777 } else { 0o666 });
        let added = match &entry.kind {
            FileKind::Folder => {
                header.set_entry_type(tar::EntryType::Directory);
                self.0.append_data(&mut header, path, std::io::empty())
            }
            FileKind::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                self.0.append_link(&mut header, path, target.as_path())
            }
            FileKind::File { size } => {
                header.set_entry_type(tar::EntryType::Regular);
                header.set_size(*size);
                File::open(source).and_then(|file| self.0.append_data(&mut header, path, file))
            }
        };
        added.with_context(|| format!("cannot pack {}", source.display()))
    }

    /// Adds every entry of another tar archive.
    pub fn add_archive(&mut self, archive: &[u8]) -> Result<()> {
        for entry in tar::Archive::new(archive).entries()? {
            let entry = entry?;
            let (mut header, path) = (entry.header().clone(), entry.path()?.into_owned());
            self.0.append_data(&mut header, path, entry)?;
        }
        Ok(())
    }
}

impl ImageBuilder<'_> {
    /// Builds `context` into an image named `tag`. BuildKit is tried before the classic builder: it
    /// builds the sides in parallel, is ten times faster on some storage drivers, and is the only
    /// one that produces the right architecture on an engine of another platform.
    pub async fn build(
        &self,
        tag: &str,
        options: BuildImageOptions,
        context: &mut DockerBuildContext,
    ) -> Result<()> {
        context.0.finish()?;
        let archive = context.0.get_ref();
        let classic_options = BuildImageOptions {
            t: Some(tag.to_owned()),
            forcerm: true,
            platform: self.platform.to_owned(),
            networkmode: self.network.map(String::from),
            ..options
        };
        if !self.try_buildkit(classic_options.clone(), archive).await? {
            self.send(classic_options, archive, &mut BuildStepLogs::new())
                .await?;
        }
        let built = self
            .engine
            .inspect(tag)
            .await?
            .context("the engine ended the build without an image")?;
        let (built_platform, wanted_platform) = (platform_of(&built), self.platform);
        ensure!(
            wanted_platform.starts_with(&built_platform),
            "the engine built {built_platform}, not {wanted_platform}; \
             it needs emulation for that platform"
        );
        Ok(())
    }

    /// Builds with BuildKit. Returns false if the engine has no working BuildKit, or the user
    /// turned it off.
    async fn try_buildkit(&self, options: BuildImageOptions, archive: &File) -> Result<bool> {
        if self.avoids_buildkit {
            return Ok(false);
        }
        let session = Some(uuid::Uuid::new_v4().to_string());
        let options = BuildImageOptions {
            version: BuilderVersion::BuilderBuildKit,
            session,
            ..options
        };
        let mut log = BuildStepLogs::new();
        match self.send(options, archive, &mut log).await {
            Ok(()) => Ok(true),
            // Up to Docker 27, BuildKit on the containerd store cannot read a context that is sent
            // as an archive.
            Err(error)
                if log.by_step.is_empty()
                    || error
                        .to_string()
                        .contains("failed to read downloaded context") =>
            {
                tracing::debug!("no BuildKit: {error:#}");
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Sends the build request, and repeats it once if the response was cut off. bollard loses the
    /// end of a response, and so perhaps an error, if a read splits a line ending. Repeating costs
    /// little, since the steps are cached by then.
    async fn send(
        &self,
        options: BuildImageOptions,
        archive: &File,
        log: &mut BuildStepLogs,
    ) -> Result<()> {
        match self.send_once(options.clone(), archive, log).await {
            Err(error) if error.to_string().starts_with("bytes remaining on stream") => {
                self.send_once(
                    BuildImageOptions {
                        nocache: false,
                        ..options
                    },
                    archive,
                    log,
                )
                .await
            }
            sent => sent,
        }
    }

    async fn send_once(
        &self,
        options: BuildImageOptions,
        mut archive: &File,
        log: &mut BuildStepLogs,
    ) -> Result<()> {
        archive.rewind()?;
        let body = bollard::body_try_stream(ReaderStream::with_capacity(
            tokio::fs::File::from_std(archive.try_clone()?),
            1 << 18,
        ));
        let mut messages = std::pin::pin!(self.engine.docker.build_image(
            options,
            Some(HashMap::new()),
            Some(body)
        ));
        while let Some(message) = messages
            .try_next()
            .await
            .map_err(|error| ImageBuildFailed {
                engine_message: engine_error_message(error),
                quoted: log.failed_step_tail(),
            })?
        {
            if let Some(output) = &message.stream {
                log.push("", output);
            }
            let Some(BuildInfoAux::BuildKit(status)) = message.aux else {
                continue;
            };
            for entry in &status.logs {
                log.push(&entry.vertex, &text::decode(&entry.msg));
            }
            // BuildKit calls a step of the build a vertex.
            for vertex in status
                .vertexes
                .iter()
                .filter(|vertex| vertex.started.is_some())
            {
                if !log.by_step.contains_key(&vertex.digest) {
                    let suffix = if vertex.cached { " (cached)" } else { "" };
                    log.push(&vertex.digest, &format!("{}{suffix}", vertex.name));
                }
                if !vertex.error.is_empty() && !vertex.error.contains("context canceled") {
                    log.failed_step.get_or_insert(vertex.digest.clone());
                }
            }
        }
        Ok(())
    }
}

/// The output of a Docker build, kept separately for each step. Steps run in parallel, and an error
/// should quote only the output of the step that failed.
struct BuildStepLogs {
    whole: BuildLog,
    /// Each step's output, by the step's digest. The classic builder's is all under the empty key.
    by_step: HashMap<String, LastLines>,
    failed_step: Option<String>,
}

impl BuildStepLogs {
    fn new() -> BuildStepLogs {
        BuildStepLogs {
            whole: BuildLog::new("image"),
            by_step: HashMap::new(),
            failed_step: None,
        }
    }

    fn push(&mut self, step: &str, output: &str) {
        let tail = (self.by_step.entry(step.to_owned())).or_insert_with(build::last_lines);
        let output = anstream::adapter::strip_str(output).to_string();
        let is_informative = |line: &&str| {
            !line.trim().is_empty()
                && !line.starts_with(" ---> ")
                && !line.starts_with("Removing intermediate")
        };
        for line in output.lines().filter(is_informative) {
            self.whole.push(line, tail);
        }
    }

    fn failed_step_tail(&self) -> Vec<String> {
        self.whole.point_to_file();
        self.by_step
            .get(self.failed_step.as_deref().unwrap_or_default())
            .map(|tail| tail.lines().map(String::from).collect())
            .unwrap_or_default()
    }
}
