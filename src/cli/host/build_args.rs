//! The options of the commands that build git revisions: `compare`, `prepare`, `build` and
//! `publish`. They are split into groups that the commands share, and each group converts to the
//! plain request that a command takes.

use crate::cli::env_args::EnvArgs;
use crate::cli::output_args::OutputArgs;
use crate::cli::run_args::{RunArgs, VariableArgs};
use crate::cli::values;
use crate::commands::host::call;
use crate::commands::host::consent::Consent;
use crate::commands::host::image::RUNNER_SOURCES;
use crate::commands::host::image::{ImageRequest, ImageSource, SidesSource};
use anyhow::Result;
use bench_core::model::{UserText, Vars};
use bench_core::refuse;
use bench_host::build::{BuildRequest, VarsKeptInBundle};
use bench_host::image::build::ImageBuildOptions;
use bench_host::image::name::{ImageName, PublishDestination};
use bench_host::source::RepoPreference;
use clap::Args;
use std::path::PathBuf;

// The options that say which revisions to build, and how to build them.
#[derive(Args)]
#[command(next_help_heading = "Revisions")]
pub struct RevisionArgs {
    /// Branches, tags, commits, pr/N or . (the working tree); baseline first
    #[arg(value_name = "REVISION")]
    pub revisions: Vec<String>,
    /// The repository [default: this checkout; for an image, its origin]
    #[arg(
        long,
        env = "BENCH_REPO",
        value_name = "URL|PATH",
        hide_env_values = true
    )]
    pub repo: Option<String>,
    /// A built-in recipe's name, or a file [default: A's bench.toml, else the nearest, else a built-in one]
    #[arg(long, env = "BENCH_RECIPE", value_name = "NAME|FILE")]
    recipe: Option<String>,
    /// Time the function that this Python function returns, and compare its results; needs no recipe
    #[arg(long, env = "BENCH_CALL", value_name = "FILE:FUNCTION")]
    call: Option<String>,
    /// Python packages, wheels or a requirements file; once for each side
    #[arg(long = "with", value_name = "REQUIREMENTS", allow_hyphen_values = true)]
    packages: Vec<String>,
    /// The command to run, and without a recipe to time; once for each side
    #[arg(long = "command", value_name = "COMMAND", conflicts_with = "call")]
    commands: Vec<String>,
    /// The shell command that builds a revision [default: the recipe's, else the usual one]
    #[arg(
        long,
        env = "BENCH_BUILD",
        value_name = "COMMAND",
        hide_env_values = true
    )]
    build: Option<String>,
    /// Make a side for each value, out of one revision; may be repeated [env: BENCH_VARY]
    #[arg(long, value_name = "NAME=V1,V2")]
    pub vary: Vec<String>,
    /// Copy this file into every side's tree before its build; may be repeated
    #[arg(long, value_name = "PATH[=FILE]")]
    overlay: Vec<String>,
    /// Build again, even what seems up to date
    #[arg(long)]
    force: bool,
}

// The arguments of `bench compare`.
#[derive(Args)]
pub struct CompareArgs {
    /// Where the bundle is kept [default: in the cache folder]
    #[arg(long, env = "BENCH_WORKDIR", value_name = "DIR")]
    pub workdir: Option<PathBuf>,
    #[command(flatten)]
    pub revisions: RevisionArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub places: super::place_args::PlaceArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

// The arguments of `bench prepare`.
#[derive(Args)]
pub struct PrepareArgs {
    /// Where the bundle goes [default: in the cache folder]
    #[arg(long, env = "BENCH_WORKDIR", value_name = "DIR")]
    pub workdir: Option<PathBuf>,
    #[command(flatten)]
    pub revisions: RevisionArgs,
    #[command(flatten)]
    pub variables: VariableArgs,
    #[command(flatten)]
    env: EnvArgs,
}

// The arguments of `bench build`, which builds a Docker image.
#[derive(Args)]
#[command(next_help_heading = "Image")]
pub struct ImageBuildArgs {
    /// The local name [default: NAME-bench:A__B]
    #[arg(long, value_name = "NAME:TAG")]
    tag: Option<String>,
    /// The image's platform
    #[arg(long, env = "BENCH_PLATFORM", default_value = "linux/amd64")]
    platform: String,
    /// A local image that serves every stage, so that nothing is pulled
    #[arg(long, env = "BENCH_BASE_IMAGE", value_name = "IMAGE")]
    base_image: Option<String>,
    /// The Docker network of the build's steps, such as host
    #[arg(long, env = "BENCH_NETWORK")]
    network: Option<String>,
    /// Bake a bundle that was built elsewhere, in place of revisions
    #[arg(long, value_name = "DIR", conflicts_with_all = ["revisions", "vary", "packages", "commands"])]
    pub bundle: Option<PathBuf>,
    /// An untracked file or folder that may leave this machine; may be repeated
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,
    #[command(flatten)]
    pub revisions: RevisionArgs,
    #[command(flatten)]
    pub variables: VariableArgs,
}

// The arguments of `bench publish`, which pushes a Docker image to a registry.
#[derive(Args)]
pub struct PublishArgs {
    /// Where to push: ghcr.io/USER, ttl.sh, or any registry
    #[arg(long, env = "BENCH_REGISTRY")]
    registry: Option<String>,
    /// The name there [default: the local one; on ttl.sh, a random one]
    #[arg(long, value_name = "REPO:TAG")]
    pub name: Option<String>,
    /// How long ttl.sh keeps the image [default and limit: 24h]
    #[arg(long, value_name = "TIME")]
    ttl: Option<String>,
    /// An image that is already made, in place of revisions
    #[arg(long, conflicts_with_all = ["revisions", "vary", "packages", "commands", "bundle", "tag"])]
    pub image: Option<String>,
    /// Push to ttl.sh, where anyone can read, without asking
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub build: ImageBuildArgs,
}

impl RevisionArgs {
    pub fn request(&self, vars: Vars, repo_preference: RepoPreference) -> Result<BuildRequest> {
        Ok(BuildRequest {
            working_folder: std::env::current_dir()?,
            revisions: self.revisions.clone(),
            has_default_revisions: false,
            repo: self.repo.as_deref().map(UserText::new),
            repo_preference,
            recipe: self.recipe.clone(),
            call: match (&self.call, &self.recipe) {
                (Some(given), _) => Some(call::request(given)?),
                (None, None) if self.commands.is_empty() => call::of_attempt(&self.revisions),
                (None, _) => None,
            },
            build_command: self.build.as_deref().map(UserText::new),
            packages: self.packages.iter().map(|it| UserText::new(it)).collect(),
            commands: self.commands.iter().map(|it| UserText::new(it)).collect(),
            is_measured_here: false,
            skips_untracked_binaries: false,
            swept: Vec::new(),
            overlays: self.overlay.clone(),
            accept: Vec::new(),
            vary: values::axes("--vary", &self.vary, "BENCH_VARY")?,
            vars,
            kept_vars: VarsKeptInBundle::All,
            force: self.force,
        })
    }
}

/// Whether the user has turned BuildKit off, with the variable that the `docker` command reads.
pub(super) fn avoids_buildkit() -> Result<bool> {
    Ok(values::switch_in_env_var("DOCKER_BUILDKIT")? == Some(false))
}

impl ImageBuildArgs {
    pub fn consent(&self) -> Consent {
        Consent {
            included: self.include.clone(),
            allows_public_push: false,
        }
    }

    pub fn request(&self) -> Result<ImageRequest> {
        let tag = self
            .tag
            .as_deref()
            .map(|tag| ImageName::parse(tag, "--tag"))
            .transpose()?;
        if let Some(image) = &self.base_image {
            ImageName::parse(image, "--base-image")?;
        }
        let sides = match &self.bundle {
            Some(root) => SidesSource::Bundle(root.clone()),
            None => SidesSource::Revisions(
                self.revisions
                    .request(self.variables.vars()?, RepoPreference::Origin)?
                    .into(),
            ),
        };
        let options = ImageBuildOptions {
            platform: self.platform.clone(),
            tag,
            base_image: self.base_image.clone(),
            network: self.network.clone(),
            force: self.revisions.force,
            avoids_buildkit: avoids_buildkit()?,
            runner_sources: RUNNER_SOURCES,
        };
        Ok(ImageRequest { sides, options })
    }
}

impl PublishArgs {
    pub fn consent(&self) -> Consent {
        Consent {
            allows_public_push: self.yes,
            ..self.build.consent()
        }
    }

    pub fn destination(&self) -> Result<PublishDestination> {
        let Some(registry) = &self.registry else {
            refuse!("say where to push with --registry (BENCH_REGISTRY): ghcr.io/USER or ttl.sh")
        };
        PublishDestination::parse(registry, self.name.as_deref(), self.ttl.as_deref())
    }

    pub fn source(&self) -> Result<ImageSource> {
        Ok(match &self.image {
            Some(image) => ImageSource::Existing(ImageName::parse(image, "--image")?),
            None => ImageSource::ToBuild(self.build.request()?),
        })
    }
}
