//! The commands that start from revisions: `compare`, `prepare`, `build` and `publish`.

use super::output::OutputArgs;
use super::run_args::{RunArgs, VariableArgs};
use super::{run, values};
use crate::bundle::plan::{Plan, Wanted};
use crate::bundle::{self, Bundle};
use crate::image::build::{Contents, Settings};
use crate::image::engine::Engine;
use crate::image::name::{Destination, Name};
use crate::image::registry::{self, Access};
use crate::image::{self, publish};
use crate::interrupt::Interrupt;
use crate::recipe::Vars;
use crate::record::letter;
use crate::source::Prefer;
use crate::{console, exit, refuse, text};
use anyhow::Result;
use clap::Args;
use std::fs::File;
use std::path::PathBuf;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Revisions")]
pub struct RevisionArgs {
    /// Branches, tags, commit ids or pr/N; the first is the baseline
    #[arg(value_name = "REVISION")]
    pub revisions: Vec<String>,
    /// The repository [default: this checkout; for an image, its origin]
    #[arg(long, env = "BENCH_REPO", value_name = "URL|PATH", hide_env_values = true)]
    pub repo: Option<String>,
    /// A built-in recipe's name, or a file [default: A's bench.toml, else the nearest, else a built-in one]
    #[arg(long, env = "BENCH_RECIPE", value_name = "NAME|FILE")]
    recipe: Option<String>,
    /// The shell command that builds a revision [default: the recipe's, else the usual one]
    #[arg(long, env = "BENCH_BUILD", value_name = "COMMAND", hide_env_values = true)]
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

#[derive(Args, Default)]
pub struct CompareArgs {
    /// Where the bundle is kept [default: in the cache folder]
    #[arg(long, env = "BENCH_WORKDIR", value_name = "DIR")]
    pub workdir: Option<PathBuf>,
    #[command(flatten)]
    pub revisions: RevisionArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct PrepareArgs {
    /// Where the bundle goes [default: in the cache folder]
    #[arg(long, env = "BENCH_WORKDIR", value_name = "DIR")]
    workdir: Option<PathBuf>,
    #[command(flatten)]
    revisions: RevisionArgs,
    #[command(flatten)]
    variables: VariableArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Image")]
pub struct BuildArgs {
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
    #[arg(long, value_name = "DIR", conflicts_with_all = ["revisions", "vary"])]
    pub bundle: Option<PathBuf>,
    #[command(flatten)]
    pub revisions: RevisionArgs,
    #[command(flatten)]
    pub variables: VariableArgs,
}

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
    #[arg(long, conflicts_with_all = ["revisions", "vary", "bundle", "tag"])]
    pub image: Option<String>,
    #[command(flatten)]
    pub build: BuildArgs,
}

impl RevisionArgs {
    async fn plan(&self, vars: Vars, prefer: Prefer, interrupt: &Interrupt) -> Result<Plan> {
        let vary = if self.vary.is_empty() { values::listed_in("BENCH_VARY")? } else { self.vary.clone() };
        let (RevisionArgs { revisions, repo, recipe, build, overlay, .. }, vary) =
            (self.clone(), values::axes("--vary", &vary)?);
        if let Some((name, _)) = vary.iter().find(|(name, _)| vars.contains_key(name)) {
            refuse!("`{name}` is given to both --vary and --set; keep one");
        }
        let wanted = Wanted { revisions, repo, recipe, build, overlays: overlay, vary, vars };
        interrupt.or_blocking(move || Plan::make(&wanted, prefer)).await
    }
}

/// For commands that do not go on to print the run's header.
fn announce(manifest: &bundle::Manifest) {
    tracing::info!("repo: {}; recipe: {}", manifest.repository, manifest.recipe_origin);
    for (index, side) in manifest.sides.iter().enumerate() {
        tracing::info!("{}: {}; build: {}", letter(index), side.title(), side.build.as_deref().unwrap_or("none"));
    }
    bundle::plan::recall(&manifest.notes);
}

async fn make_bundle(
    plan: &Plan,
    workdir: Option<PathBuf>,
    force: bool,
    interrupt: &Interrupt,
) -> Result<(PathBuf, File)> {
    let root = workdir.unwrap_or_else(|| bundle::build::default_folder(plan));
    let lock = bundle::build::claim(&root, interrupt).await?;
    let root = root.canonicalize()?;
    bundle::build::build(plan, &root, force, interrupt).await?;
    Ok((root, lock))
}

pub async fn prepare(args: PrepareArgs, interrupt: &Interrupt) -> Result<u8> {
    let plan = args.revisions.plan(args.variables.vars()?, Prefer::Checkout, interrupt).await?;
    announce(&plan.manifest);
    let (root, _) = make_bundle(&plan, args.workdir, args.revisions.force, interrupt).await?;
    console::print_line(&root.display().to_string());
    Ok(exit::RESULT)
}

pub async fn compare(args: CompareArgs, interrupt: &Interrupt) -> Result<u8> {
    let options = args.run.options()?;
    args.output.check()?;
    let mut plan = args.revisions.plan(options.vars.clone(), Prefer::Checkout, interrupt).await?;
    plan.keep_only_build_variables();
    options.plan(&plan.manifest, &plan.recipe).inspect_err(|_| bundle::plan::recall(&plan.manifest.notes))?;
    let (root, _lock) = make_bundle(&plan, args.workdir, args.revisions.force, interrupt).await?;
    run::present(run::measure(&root, &options, &args.output, interrupt).await?, &args.output, interrupt)
}

impl BuildArgs {
    pub async fn contents(&self, interrupt: &Interrupt) -> Result<(Contents, Settings)> {
        let tag = self.tag.as_deref().map(|tag| Name::parse(tag, "--tag")).transpose()?;
        self.base_image.as_deref().map(|image| Name::parse(image, "--base-image")).transpose()?;
        let contents = match &self.bundle {
            Some(root) => Contents::Built(Bundle::open(root)?.into()),
            None => {
                Contents::ToBuild(self.revisions.plan(self.variables.vars()?, Prefer::Origin, interrupt).await?.into())
            }
        };
        contents.check(&self.platform)?;
        announce(contents.parts().0);
        let (platform, base_image, network) = (self.platform.clone(), self.base_image.clone(), self.network.clone());
        Ok((contents, Settings { platform, tag, base_image, network, force: self.revisions.force }))
    }
}

pub async fn build(args: BuildArgs, interrupt: &Interrupt) -> Result<u8> {
    let (contents, settings) = args.contents(interrupt).await?;
    let name =
        interrupt.or(async { image::build::build(&Engine::connect(None).await?, &contents, &settings).await }).await?;
    console::print_line(&name.to_string());
    Ok(exit::RESULT)
}

impl PublishArgs {
    pub fn destination(&self) -> Result<Destination> {
        let Some(registry) = &self.registry else {
            refuse!("say where to push with --registry (BENCH_REGISTRY): ghcr.io/USER or ttl.sh")
        };
        Destination::parse(registry, self.name.as_deref(), self.ttl.as_deref())
    }
}

pub async fn publish(args: PublishArgs, interrupt: &Interrupt) -> Result<u8> {
    let destination = args.destination()?;
    let given = args.image.as_deref().map(|image| Name::parse(image, "--image")).transpose()?;
    let push = async {
        let to_build = if given.is_none() { Some(args.build.contents(interrupt).await?) } else { None };
        let engine = Engine::connect(None).await?;
        let local = match &to_build {
            Some((contents, settings)) => image::build::build(&engine, contents, settings).await?,
            None => given.expect("one of the two is there"),
        };
        let remote = destination.name_for(&local);
        publish::push(&engine, &local, &remote).await?;
        let labels =
            engine.inspect(&local.to_string()).await?.and_then(|image| image.config?.labels).unwrap_or_default();
        Ok((registry::look(&remote, None).await, remote, labels.get(image::MODE_LABEL).cloned()))
    };
    let (access, remote, mode) = interrupt.or(push).await?;
    let is_private = matches!(access, Ok(Access::Denied));
    match access {
        Ok(Access::Open(_)) => {}
        Ok(Access::Denied) => tracing::warn!(
            "{remote} is private: it cannot be pulled without a login. Make it public, or put a token that can only read in place of TOKEN"
        ),
        Ok(Access::Missing) => {
            tracing::warn!("the registry does not show {remote} yet; check that it can be pulled before you rent")
        }
        Err(error) => tracing::warn!("{error:#}; check that it can be pulled before you rent"),
    }
    if let Some(ttl) = &destination.ttl {
        tracing::info!("anyone who knows its name can pull the image, and it expires in {ttl}");
    }
    let arguments: Vec<String> =
        mode.into_iter().flat_map(|mode| ["--mode".to_owned(), text::printable(&mode)]).collect();
    console::print(&publish::instructions(&remote, is_private, &arguments));
    Ok(exit::RESULT)
}
