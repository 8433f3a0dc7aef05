//! A container on a Docker engine that the user owns. It is removed afterwards.

use super::place::{Failed, News, Order, Place, Stream};
use super::protocol::Invocation;
use crate::image::engine::{Engine, words_of};
use crate::image::name::Name;
use crate::interrupt::Interrupt;
use crate::model::UserText;
use crate::text;
use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, DeviceRequest, HostConfig};
use bollard::query_parameters::{
    CreateContainerOptions, LogsOptions, RemoveContainerOptions, StopContainerOptions,
};
use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, TryStreamExt};
use std::path::Path;
use std::time::Duration;

/// Stands for the engine that the docker command uses.
pub const USUAL: &str = "local";
/// For each step but a pull, so that an engine that stops answering cannot hold the others' results.
const PATIENCE: Duration = Duration::from_secs(60);
const SECONDS_TO_STOP: i32 = 10;

pub fn open(address: &str, order: &Order) -> Option<Box<dyn Place>> {
    Some(Box::new(OnEngine {
        address: (address != USUAL).then(|| UserText::new(address)),
        order: order.clone(),
        container: None,
    }))
}

struct OnEngine {
    address: Option<UserText>,
    order: Order,
    /// From just before we ask for it.
    container: Option<Container>,
}

struct Container {
    docker: Docker,
    name: String,
    output: Option<LocalBoxStream<'static, Result<LogOutput, Error>>>,
}

#[async_trait(?Send)]
impl Place for OnEngine {
    fn name(&self) -> String {
        let address = self.address.as_ref().map_or(USUAL, UserText::shown);
        address
            .split_once("://")
            .map_or(address, |(_, host)| host)
            .to_owned()
    }

    async fn start(&mut self, interrupt: &Interrupt) -> Result<(), Failed> {
        let engine = interrupt
            .or(Engine::connect(self.address.as_ref().map(UserText::expose)))
            .await?;
        interrupt.or(refresh(&engine, &self.order.image)).await?;
        let labels = interrupt.or(engine.labels(&self.order.image)).await?;
        let invocation = Invocation::of(&self.order.spec, labels.spec_format);
        let container = self.container.insert(Container {
            docker: engine.docker.with_timeout(PATIENCE),
            name: format!("bench-{}", uuid::Uuid::new_v4().simple()),
            output: None,
        });
        Ok(container
            .start(&self.order, &invocation)
            .await
            .map_err(explain_start)?)
    }

    async fn news(&mut self) -> Result<News, Failed> {
        let container = self.container.as_mut().expect("it was started");
        if container.output.is_none() {
            container.output = Some(container.logs());
        }
        match container
            .output
            .as_mut()
            .expect("just set")
            .try_next()
            .await
        {
            Ok(Some(chunk)) => {
                let stream = if matches!(chunk, LogOutput::StdOut { .. }) {
                    Stream::Stdout
                } else {
                    Stream::Stderr
                };
                Ok(News::Output(stream, text::decode(chunk.as_ref())))
            }
            Ok(None) => Ok(News::Ended),
            Err(error) => Err(Failed::new(format!(
                "lost the container's log: {}",
                words_of(error)
            ))),
        }
    }

    async fn last_log(&mut self) -> Option<String> {
        let container = self.container.as_ref()?;
        // The runner answers TERM with a partial record.
        let options = StopContainerOptions {
            t: Some(SECONDS_TO_STOP),
            signal: None,
        };
        container
            .docker
            .stop_container(&container.name, Some(options))
            .await
            .ok()?;
        let chunks = container
            .logs()
            .map_ok(|chunk| text::decode(chunk.as_ref()));
        tokio::time::timeout(PATIENCE / 6, chunks.try_collect())
            .await
            .ok()?
            .ok()
    }

    async fn release(&mut self, _saved: Option<&Path>) {
        let Some(Container { docker, name, .. }) = self.container.take() else {
            return;
        };
        let options = RemoveContainerOptions {
            force: true,
            v: true,
            link: false,
        };
        match docker.remove_container(&name, Some(options)).await {
            Ok(())
            | Err(Error::DockerResponseServerError {
                status_code: 404, ..
            }) => {}
            Err(error) => {
                let at = self
                    .address
                    .as_ref()
                    .map(|address| format!(" -H {address}"))
                    .unwrap_or_default();
                tracing::warn!(
                    "cannot remove the container ({}); run `docker{at} rm -f {name}`",
                    words_of(error)
                );
            }
        }
    }
}

impl Container {
    async fn start(&self, order: &Order, invocation: &Invocation) -> Result<(), Error> {
        let body = ContainerCreateBody {
            image: Some(order.image.to_string()),
            cmd: Some(invocation.exposed_arguments()),
            env: Some(
                invocation
                    .exposed_variables()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect(),
            ),
            host_config: Some(HostConfig {
                device_requests: gpu_requests(&order.gpus),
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

    /// From its first line, until it has ended.
    fn logs(&self) -> LocalBoxStream<'static, Result<LogOutput, Error>> {
        let options = LogsOptions {
            follow: true,
            stdout: true,
            stderr: true,
            ..LogsOptions::default()
        };
        self.docker.logs(&self.name, Some(options)).boxed_local()
    }
}

fn gpu_requests(gpus: &str) -> Option<Vec<DeviceRequest>> {
    let mut request = DeviceRequest {
        capabilities: Some(vec![vec!["gpu".into()]]),
        ..DeviceRequest::default()
    };
    match gpus {
        "none" => return None,
        "all" => request.count = Some(-1),
        ids => {
            request.device_ids = Some(
                ids.trim_start_matches("device=")
                    .split(',')
                    .map(String::from)
                    .collect(),
            )
        }
    }
    Some(vec![request])
}

fn explain_start(error: Error) -> anyhow::Error {
    let words = words_of(error);
    if ["device driver", "GPU vendor", "nvidia"]
        .iter()
        .any(|sign| words.contains(sign))
    {
        return anyhow!(
            "cannot start the container: {words}; install the NVIDIA Container Toolkit there, or pass --gpus none"
        );
    }
    anyhow!("cannot start the container: {words}")
}

/// A published tag is overwritten by the next push of its pair, so an engine's copy may be stale.
async fn refresh(engine: &Engine, image: &Name) -> Result<()> {
    let own = engine.inspect(&image.to_string()).await?;
    let published_as = format!("{}@", image.repository.trim_start_matches("docker.io/"));
    if let Some(own) = &own
        && !own
            .repo_digests
            .iter()
            .flatten()
            .any(|digest| digest.starts_with(&published_as))
    {
        return Ok(());
    }
    ensure!(
        image.repository.contains('/'),
        "this engine has no image {image}; make it with `bench build`, or publish it first"
    );
    match engine.pull(image, "").await {
        Ok(_) => Ok(()),
        Err(error) if own.is_some() => {
            tracing::warn!(
                "{error:#}; using the engine's own copy, so check the commits in the result"
            );
            Ok(())
        }
        Err(error) => Err(error),
    }
}
