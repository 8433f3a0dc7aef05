//! Runs a comparison image in a container on one of the user's Docker engines, local or remote. The
//! image is pulled first if the engine's copy may be stale, and the container is removed
//! afterwards.

use super::docker_log::{self, DockerLogFollower};
use super::invocation::runner_arguments;
use super::job_request::{GpuSelection, JobOptions};
use super::place::{RemoteRun, RemoteRunError, RemoteRunEvent};
use crate::image::engine::{DockerEngine, engine_error_message, is_in_containerd_store};
use crate::image::name::ImageName;
use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use bench_core::model::{RunSpec, UserText};
use bench_core::text;
use bench_runner::cleanup::{self, CleanupItem, CleanupRegistration};
use bench_runner::interrupt::Interrupt;
use bollard::Docker;

use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, DeviceRequest, HostConfig, ImageInspect};
use bollard::query_parameters::{
    CreateContainerOptions, RemoveContainerOptions, RemoveImageOptions, StopContainerOptions,
};
use futures_util::TryStreamExt;
use std::path::Path;
use std::time::Duration;

/// The address that stands for the engine which the `docker` command uses by default.
pub const DEFAULT_ENGINE: &str = "local";
/// The timeout for each request about the container. It keeps an unresponsive engine from holding
/// up the results of other machines. Pulls are not subject to it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_GRACE_SECONDS: i32 = 10;

pub fn create_place(
    address: &str,
    image: &ImageName,
    spec: &RunSpec,
    options: &JobOptions,
) -> Box<dyn RemoteRun> {
    Box::new(DockerRun {
        address: (address != DEFAULT_ENGINE).then(|| UserText::new(address)),
        image: image.clone(),
        spec: spec.clone(),
        options: options.clone(),
        container: None,
    })
}

/// The `RemoteRun` that runs an image in a container on a Docker engine.
struct DockerRun {
    /// The engine's address, or `None` for the default engine.
    address: Option<UserText>,
    image: ImageName,
    spec: RunSpec,
    options: JobOptions,
    /// The run's container. It is stored just before the create request is sent, so that it is
    /// removed even if that request fails midway.
    container: Option<DockerContainer>,
}

/// A container that bench has asked a Docker engine to create, and must remove afterwards.
struct DockerContainer {
    docker: Docker,
    name: String,
    log: Option<DockerLogFollower>,
    _cleanup: CleanupRegistration,
}

#[async_trait(?Send)]
impl RemoteRun for DockerRun {
    fn name(&self) -> String {
        let address = self
            .address
            .as_ref()
            .map_or(DEFAULT_ENGINE, UserText::shown);
        address
            .split_once("://")
            .map_or(address, |(_, host)| host)
            .to_owned()
    }

    async fn start(&mut self, interrupt: &Interrupt) -> Result<(), RemoteRunError> {
        let engine = interrupt
            .run_or_cancel(DockerEngine::connect(
                self.address.as_ref().map(UserText::expose),
            ))
            .await?;
        interrupt
            .run_or_cancel(refresh_image(&engine, &self.image))
            .await?;
        let labels = interrupt.run_or_cancel(engine.labels(&self.image)).await?;
        labels
            .refuse_if_too_old(&self.image)
            .map_err(RemoteRunError::refusal)?;
        let name = format!("bench-{}", uuid::Uuid::new_v4().simple());
        let container = self.container.insert(DockerContainer {
            docker: engine.docker.with_timeout(REQUEST_TIMEOUT),
            _cleanup: cleanup::register(CleanupItem::Container {
                engine: self
                    .address
                    .as_ref()
                    .map_or(DEFAULT_ENGINE, UserText::expose)
                    .to_owned(),
                name: name.clone(),
            }),
            name,
            log: None,
        });
        Ok(container
            .start(&self.image, &self.options, &self.spec)
            .await
            .map_err(explain_start_error)?)
    }

    async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError> {
        let DockerContainer {
            docker, name, log, ..
        } = self
            .container
            .as_mut()
            .expect("the container has been started");
        log.get_or_insert_with(|| DockerLogFollower::new(docker, name))
            .next_event()
            .await
    }

    async fn stop_and_read_log(&mut self) -> Option<String> {
        let container = self.container.as_ref()?;
        // On SIGTERM the runner prints a partial record before it exits.
        let options = StopContainerOptions {
            t: Some(STOP_GRACE_SECONDS),
            signal: None,
        };
        container
            .docker
            .stop_container(&container.name, Some(options))
            .await
            .ok()?;
        let chunks = docker_log::chunks(&container.docker, &container.name)
            .map_ok(|chunk| text::decode(chunk.as_ref()));
        tokio::time::timeout(REQUEST_TIMEOUT / 6, chunks.try_collect())
            .await
            .ok()?
            .ok()
    }

    async fn release(&mut self, _saved: Option<&Path>) {
        let Some(DockerContainer {
            mut docker,
            name,
            log,
            _cleanup,
        }) = self.container.take()
        else {
            return;
        };
        if log.is_some_and(|log| log.has_timed_out()) {
            docker.set_timeout(REQUEST_TIMEOUT / 12);
        }
        match remove(&docker, &name).await {
            Ok(())
            | Err(Error::DockerResponseServerError {
                status_code: 404, ..
            }) => {}
            Err(error) => {
                let host_option = self
                    .address
                    .as_ref()
                    .map(|address| format!(" -H {address}"))
                    .unwrap_or_default();
                tracing::warn!(
                    "cannot remove the container ({}); run `docker{host_option} rm -f {name}`",
                    engine_error_message(error)
                );
            }
        }
    }
}

impl DockerContainer {
    async fn start(
        &self,
        image: &ImageName,
        options: &JobOptions,
        spec: &RunSpec,
    ) -> Result<(), Error> {
        let variables = options.env_vars.iter();
        let body = ContainerCreateBody {
            image: Some(image.to_string()),
            cmd: Some(runner_arguments(spec)),
            env: Some(
                variables
                    .map(|(name, value)| format!("{name}={}", value.expose()))
                    .collect(),
            ),
            host_config: Some(HostConfig {
                device_requests: gpu_requests(&options.gpus),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        };
        let options = CreateContainerOptions {
            name: Some(self.name.clone()),
            ..CreateContainerOptions::default()
        };
        self.docker.create_container(Some(options), body).await?;
        self.docker.start_container(&self.name, None).await
    }
}

async fn remove(docker: &Docker, name: &str) -> Result<(), Error> {
    let options = RemoveContainerOptions {
        force: true,
        v: true,
        link: false,
    };
    docker.remove_container(name, Some(options)).await
}

/// Removes a container from the engine at the address `engine`, and ignores any error.
pub async fn remove_from_engine(engine: &str, name: &str) {
    if let Ok(engine) = DockerEngine::connect(Some(engine).filter(|it| *it != DEFAULT_ENGINE)).await
    {
        let _ = remove(&engine.docker.with_timeout(REQUEST_TIMEOUT), name).await;
    }
}

fn gpu_requests(gpus: &GpuSelection) -> Option<Vec<DeviceRequest>> {
    let mut request = DeviceRequest {
        capabilities: Some(vec![vec!["gpu".into()]]),
        ..DeviceRequest::default()
    };
    match gpus.ids() {
        None => request.count = Some(-1),
        Some(ids) if ids.is_empty() => return None,
        ids => request.device_ids = ids,
    }
    Some(vec![request])
}

fn explain_start_error(error: Error) -> anyhow::Error {
    let message = engine_error_message(error);
    if message.contains("unsatisfied condition: cuda") {
        return anyhow!(
            "cannot start the container: {message}; the driver there is too old for this image's CUDA, \
             so update it, or give the recipe an older image.base"
        );
    }
    if ["device driver", "GPU vendor", "nvidia"]
        .iter()
        .any(|sign| message.contains(sign))
    {
        return anyhow!(
            "cannot start the container: {message}; install the NVIDIA Container Toolkit there, or pass --gpus none"
        );
    }
    anyhow!("cannot start the container: {message}")
}

/// Pulls `image`, but keeps the engine's `local` copy if that is newer. Only a pull reveals the
/// published image's age, so a temporary tag preserves the local copy meanwhile.
async fn pull_if_newer(
    engine: &DockerEngine,
    image: &ImageName,
    local: &ImageInspect,
) -> Result<()> {
    let temporary_tag = engine.tag_by_id(local).await?;
    let pulled = engine.pull(image, "").await;
    if pulled
        .as_ref()
        .is_ok_and(|pulled| pulled.id != local.id && pulled.created <= local.created)
    {
        engine.tag(&temporary_tag.to_string(), image).await?;
        tracing::warn!(
            "the engine's own {image} is newer than the published one, and is what runs"
        );
    }
    let _ = engine
        .docker
        .remove_image(&temporary_tag.to_string(), None::<RemoveImageOptions>, None)
        .await;
    pulled.map(drop)
}

/// Pulls `image` unless the engine's copy was built locally. A copy that was pulled earlier may be
/// stale, because each push of the same revisions overwrites the tag.
async fn refresh_image(engine: &DockerEngine, image: &ImageName) -> Result<()> {
    let local = engine.inspect(&image.to_string()).await?;
    let digest_prefix = format!("{}@", image.repository.trim_start_matches("docker.io/"));
    if let Some(local) = &local
        && !local
            .repo_digests
            .iter()
            .flatten()
            .any(|digest| digest.starts_with(&digest_prefix))
    {
        return Ok(());
    }
    // The containerd image store gives every tag a repository digest, so there the digest does not
    // prove that the image was published.
    let may_be_unpublished = local.as_ref().filter(|local| is_in_containerd_store(local));
    let can_be_published = image.repository.contains('/');
    if may_be_unpublished.is_some() && !can_be_published {
        return Ok(());
    }
    ensure!(
        can_be_published,
        "this engine has no image {image}; make it with `bench build`, or publish it first"
    );
    let pulled = match may_be_unpublished {
        Some(local) => pull_if_newer(engine, image, local).await,
        None => engine.pull(image, "").await.map(drop),
    };
    match pulled {
        Ok(()) => Ok(()),
        Err(error) if local.is_some() => {
            tracing::warn!(
                "{error:#}; using the engine's own copy, so check the commits in the result"
            );
            Ok(())
        }
        Err(error) => Err(error),
    }
}
