//! `bench rent`.

use super::build::PublishArgs;
use super::output::{self, OutputArgs};
use super::run_args::{self, RunArgs};
use super::values;
use crate::image::engine::Engine;
use crate::image::name::{self, Name};
use crate::image::registry::PullLogin;
use crate::image::{self, publish};
use crate::interrupt::Interrupt;
use crate::rent::{self, Desk, Job, Plan, Report, http};
use crate::runner::Options;
use crate::{exit, folders, refusal, refuse};
use anyhow::{Result, ensure};
use clap::{Args, Parser};
use std::time::Duration;

const MAX_MACHINES: usize = 100;
const MAX_ARGUMENT_BYTES: usize = 4000;
#[derive(Args)]
pub struct RentArgs {
    /// A GPU as vast.ai names it, such as RTX_4090; may be repeated
    #[arg(long = "gpu-model", env = "BENCH_GPU_MODEL", value_name = "MODEL", value_delimiter = ',')]
    models: Vec<String>,
    /// Different machines to rent for each model
    #[arg(long, env = "BENCH_REPLICAS", value_name = "N", value_parser = values::count, default_value = "1")]
    replicas: usize,
    /// GPUs in each instance
    #[arg(long, env = "BENCH_GPU_COUNT", value_name = "N", value_parser = values::count, default_value = "1")]
    gpu_count: usize,
    /// The most to spend in all
    #[arg(long, env = "BENCH_MAX_COST", value_name = "DOLLARS", value_parser = dollars, default_value = "1")]
    max_cost: f64,
    /// Replace a machine that has not started after this long
    #[arg(long, env = "BENCH_START_TIMEOUT", value_name = "TIME", value_parser = values::positive_time, default_value = "20m")]
    start_timeout: Duration,
    /// For a private image: the user whose read-only token is in BENCH_PULL_TOKEN
    #[arg(long, env = "BENCH_PULL_USER", value_name = "USER")]
    pull_user: Option<String>,
    /// Rent without asking
    #[arg(short, long)]
    yes: bool,
    /// Show the plan and its price, and stop
    #[arg(long)]
    dry_run: bool,
    /// Collect the results that a killed command left, and destroy its instances
    #[arg(long, conflicts_with_all = ["cleanup", "revisions", "image", "dry_run"])]
    resume: bool,
    /// Destroy the instances that a killed command left, and no others
    #[arg(long, conflicts_with_all = ["revisions", "image", "dry_run"])]
    cleanup: bool,
    /// Exit 3 if a candidate is shown to be over PCT slower on any machine, and 4 if that stays undecided
    #[arg(long, env = "BENCH_FAIL_IF_SLOWER", value_name = "PCT", value_parser = values::percent)]
    fail_if_slower: Option<f64>,
    #[command(flatten)]
    publish: PublishArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// Options of `bench run`, for each machine
    #[arg(last = true, value_name = "RUN OPTIONS", help_heading = "Measuring")]
    run: Vec<String>,
}

#[derive(Parser)]
#[command(name = "bench rent --", no_binary_name = true, args_override_self = true)]
struct AfterTheDashes {
    #[command(flatten)]
    run: RunArgs,
}

fn dollars(text: &str) -> Result<f64, String> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|it| *it > 0.0 && *it <= 1e6)
        .ok_or("give dollars above 0, such as 0.5".into())
}

pub async fn rent(args: RentArgs, interrupt: &Interrupt) -> Result<u8> {
    let parsed = AfterTheDashes::try_parse_from(&args.run);
    let mut run = parsed
        .map_err(|error| {
            refusal!("after --: {}", error.to_string().trim_start_matches("error: ").lines().next().unwrap_or_default())
        })?
        .run;
    run.fail_if_slower = args.fail_if_slower.or(run.fail_if_slower);
    run.variables.underlay(&args.publish.build.variables);
    args.output.check()?;
    let vast = http::connect()?;
    let desk = Desk { vast: &vast, data: folders::data(), interrupt };
    let report = if args.cleanup {
        rent::cleanup(&desk).await
    } else if args.resume {
        rent::resume(&desk).await
    } else {
        let mut job = job(&args, &run)?;
        let login = pull_login(&args)?;
        interrupt
            .or(async {
                vast.instances(tokio::time::Instant::now()).await.map_err(|trouble| anyhow::anyhow!(trouble.message))
            })
            .await?;
        let image = interrupt.or(published_image(&args, &run.options()?, interrupt)).await?;
        if let Some(image) = &image {
            (job.facts, job.image_login) = interrupt.or(rent::check_pull(image, login)).await?;
        }
        job.image = image.map_or("the image, which a dry run does not build".to_owned(), |image| image.to_string());
        rent::fit_run_time(&mut job, &run.options()?)?;
        let plan = interrupt.or(Plan::make(&vast, &job)).await?;
        args.output.aside()(&plan.describe(&job));
        if args.dry_run {
            return Ok(exit::RESULT);
        }
        ensure!(
            args.yes || interrupt.or_blocking(is_confirmed).await?,
            "nothing was rented; to rent without the question, pass --yes"
        );
        rent::rent(&desk, &job, plan).await?
    };
    conclude(report, &args.output, run.fail_if_slower.filter(|_| !args.cleanup), interrupt)
}

fn conclude(report: Report, output: &OutputArgs, fail_if_slower: Option<f64>, interrupt: &Interrupt) -> Result<u8> {
    output.aside()(&format!("Cost: about ${:.3}, by the offers' prices.\n", report.dollars));
    let code = output::conclude(report.outcomes, output, fail_if_slower);
    for problem in &report.left_running {
        tracing::error!("!!! {problem}\n!!! Or try again with: bench rent --cleanup");
    }
    let code = exit::worst([code?, if report.left_running.is_empty() { exit::RESULT } else { exit::NO_RESULT }]);
    Ok(interrupt.raised().map_or(code, |signal| signal.exit_code()))
}

fn job(args: &RentArgs, run: &RunArgs) -> Result<Job> {
    let models: indexmap::IndexSet<String> = args.models.iter().map(|model| model.trim().replace(' ', "_")).collect();
    let machines = models.len() * args.replicas;
    if models.is_empty() {
        refuse!("say what to rent, as in --gpu-model RTX_4090");
    } else if machines > MAX_MACHINES {
        refuse!("that is {machines} machines, and the limit is {MAX_MACHINES}; lower --replicas");
    }
    let (arguments, mut environment) = run_args::for_a_platform(&run.given()?);
    if arguments.concat().len() + arguments.len() > MAX_ARGUMENT_BYTES {
        refuse!(
            "the options after -- are over vast.ai's limit of {MAX_ARGUMENT_BYTES} characters; move some into the recipe"
        );
    }
    environment.extend(folders::variable("VAST_URL").map(|url| ("VAST_URL".to_owned(), url)));
    let (replicas, gpu_count, max_cost, start_timeout) =
        (args.replicas, args.gpu_count as u32, args.max_cost, args.start_timeout);
    run.options()?;
    Ok(Job {
        arguments,
        environment,
        models: models.into_iter().collect(),
        replicas,
        gpu_count,
        max_cost,
        start_timeout,
        ..Job::default()
    })
}

/// `None` in a dry run from revisions, which builds and pushes nothing.
async fn published_image(args: &RentArgs, options: &Options, interrupt: &Interrupt) -> Result<Option<Name>> {
    if let Some(image) = &args.publish.image {
        return Name::parse(image, "--image").map(Some);
    }
    let destination = args.publish.destination()?;
    let (contents, settings) = args.publish.build.contents(interrupt).await?;
    let (manifest, recipe) = contents.parts();
    options.plan(manifest, recipe)?;
    if args.dry_run {
        return Ok(None);
    }
    let engine = Engine::connect(None).await?;
    let local = image::build::build(&engine, &contents, &settings).await?;
    // A host may not pull again a tag that it has, so each content gets its own.
    let id = engine.inspect(&local.to_string()).await?.and_then(|image| image.id).unwrap_or_default();
    let tag = name::tag(&format!("{}-{:.12}", local.tag, id.trim_start_matches("sha256:")));
    let remote = destination.name_for(&Name { tag, ..local.clone() });
    publish::push(&engine, &local, &remote).await?;
    Ok(Some(remote))
}

fn pull_login(args: &RentArgs) -> Result<Option<PullLogin>> {
    let is_a_word = |text: &str| text.trim().chars().all(|c| c.is_ascii_graphic());
    match (args.pull_user.clone(), folders::variable("BENCH_PULL_TOKEN")) {
        (None, None) => Ok(None),
        (Some(user), Some(token)) if is_a_word(&user) && is_a_word(&token) => {
            Ok(Some(PullLogin { user, token: token.trim().to_owned() }))
        }
        _ => refuse!("a private image needs both --pull-user USER and BENCH_PULL_TOKEN, each without spaces"),
    }
}

fn is_confirmed() -> Result<bool> {
    eprint!("Rent these? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
