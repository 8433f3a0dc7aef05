//! `bench run --image`: containers on Docker engines that the user owns. Each is removed afterwards.

use super::{Failed, Outcome, Progress};
use crate::console;
use crate::image::engine::{Engine, words_of};
use crate::image::name::Name;
use crate::interrupt::Interrupt;
use crate::record::packed;
use crate::report::log;
use crate::text;
use anyhow::{Result, anyhow};
use bollard::container::LogOutput;
use bollard::models::{ContainerCreateBody, DeviceRequest, HostConfig};
use bollard::query_parameters::{CreateContainerOptions, LogsOptions, RemoveContainerOptions, StopContainerOptions};
use futures_util::TryStreamExt;

/// For each step but a pull, so that an engine that stops answering cannot hold the others' results.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

pub struct Job {
    pub image: Name,
    /// `all`, `none`, or ids joined by commas.
    pub gpus: String,
    pub arguments: Vec<String>,
    /// Where a lone machine's header goes.
    pub print: fn(&str),
}

/// No hosts means the usual engine.
pub async fn run(hosts: &[String], job: &Job, interrupt: &Interrupt) -> Vec<Outcome> {
    let all: Vec<Option<&str>> =
        if hosts.is_empty() { vec![None] } else { hosts.iter().map(|host| Some(host.as_str())).collect() };
    let one = async |host: Option<&str>| {
        let machine =
            text::without_secrets(host.map_or("local", |host| host.split_once("://").map_or(host, |it| it.1)));
        let mut progress = (hosts.len() > 1).then(|| Progress::new(&machine));
        let mut result = match on_engine(host, job, &mut progress, interrupt).await {
            Ok(log) => super::collect(&log).unwrap_or_else(|| {
                log::from_log(&log)
                    .records
                    .pop()
                    .ok_or_else(|| Failed::new(format!("it ended without a result:{}", super::last_lines(&log))))
            }),
            Err(error) => Err(Failed::new(format!("{error:#}"))),
        };
        result.iter_mut().for_each(|record| _ = super::keep(record, &machine, None));
        Outcome { machine, result }
    };
    futures_util::future::join_all(all.iter().map(|host| one(*host))).await
}

async fn on_engine(
    host: Option<&str>,
    job: &Job,
    progress: &mut Option<Progress>,
    interrupt: &Interrupt,
) -> Result<String> {
    let engine = interrupt.or(Engine::connect(host)).await?;
    interrupt.or(refresh(&engine, &job.image)).await?;
    let engine = Engine { docker: engine.docker.with_timeout(PATIENCE), ..engine };
    let name = format!("bench-{}", uuid::Uuid::new_v4().simple());
    let log = in_container(&engine, &name, job, progress, interrupt).await;
    match engine
        .docker
        .remove_container(&name, Some(RemoveContainerOptions { force: true, v: true, link: false }))
        .await
    {
        Ok(()) | Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => {}
        Err(error) => {
            let at = host.map(|host| format!(" -H {host}")).unwrap_or_default();
            tracing::warn!("cannot remove the container ({}); run `docker{at} rm -f {name}`", words_of(error));
        }
    }
    log
}

/// A published tag is overwritten by the next push of its pair, so an engine's copy may be stale.
async fn refresh(engine: &Engine, image: &Name) -> Result<()> {
    let own = engine.inspect(&image.to_string()).await?;
    let is_there = own.is_some();
    let was_published =
        |digest: &String| digest.starts_with(&format!("{}@", image.repository.trim_start_matches("docker.io/")));
    if own.is_some_and(|own| !own.repo_digests.unwrap_or_default().iter().any(was_published)) {
        return Ok(());
    }
    anyhow::ensure!(
        image.repository.contains('/'),
        "this engine has no image {image}; make it with `bench build`, or publish it first"
    );
    match engine.pull(image, "").await {
        Err(error) if is_there => {
            tracing::warn!("{error:#}; using the engine's own copy, so check the commits in the result")
        }
        other => _ = other?,
    }
    Ok(())
}

async fn in_container(
    engine: &Engine,
    name: &str,
    job: &Job,
    progress: &mut Option<Progress>,
    interrupt: &Interrupt,
) -> Result<String> {
    let ids =
        (job.gpus != "all").then(|| job.gpus.trim_start_matches("device=").split(',').map(String::from).collect());
    let count = ids.is_none().then_some(-1);
    let gpus = DeviceRequest {
        count,
        device_ids: ids,
        capabilities: Some(vec![vec!["gpu".into()]]),
        ..DeviceRequest::default()
    };
    let host_config = HostConfig { device_requests: (job.gpus != "none").then(|| vec![gpus]), ..HostConfig::default() };
    let (image, cmd) = (Some(job.image.to_string()), Some(job.arguments.clone()));
    let body = ContainerCreateBody { image, cmd, host_config: Some(host_config), ..ContainerCreateBody::default() };
    let failed = |error| {
        let words = words_of(error);
        let lacks_gpu = ["device driver", "GPU vendor", "nvidia"].iter().any(|sign| words.contains(sign));
        anyhow!(
            "cannot start the container: {words}{}",
            if lacks_gpu { "; install the NVIDIA Container Toolkit there, or pass --gpus none" } else { "" }
        )
    };
    let docker = &engine.docker;
    docker
        .create_container(Some(CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() }), body)
        .await
        .map_err(failed)?;
    docker.start_container(name, None).await.map_err(failed)?;

    let mut output = std::pin::pin!(
        docker.logs(name, Some(LogsOptions { follow: true, stdout: true, stderr: true, ..Default::default() }))
    );
    let (mut log, mut in_header, mut stopping) = (String::new(), true, false);
    loop {
        let chunk = tokio::select! {
            chunk = output.try_next() => chunk.map_err(|error| anyhow!("lost the container's log: {}", words_of(error)))?,
            _ = interrupt.wait(), if !stopping => {
                // The runner answers TERM with a partial record.
                let _ = docker.stop_container(name, Some(StopContainerOptions { t: Some(10), signal: None })).await;
                stopping = true;
                continue;
            }
            () = tokio::time::sleep(PATIENCE / 6), if stopping => None,
        };
        let Some(chunk) = chunk else { return Ok(log) };
        let (is_stdout, text) = (matches!(chunk, LogOutput::StdOut { .. }), text::decode(chunk.as_ref()));
        in_header &= !text.starts_with(packed::MARK) && !text.starts_with(crate::runner::container::FAILED);
        match progress {
            Some(progress) => _ = progress.follow(&text),
            None if is_stdout && in_header => {
                text.lines().for_each(|line| (job.print)(&(text::printable(line) + "\n")))
            }
            None if is_stdout || text.starts_with("bench: record saved") => {}
            None => text.lines().for_each(console::relay),
        }
        log += &text;
        anyhow::ensure!(
            log.len() < log::MAX_BYTES,
            "its log is over the limit of {} MiB; is this a bench image?",
            log::MAX_BYTES >> 20
        );
    }
}
