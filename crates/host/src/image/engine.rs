//! Connects to the Docker engine, and inspects, tags and pulls images on it. The engine and the
//! registry credentials are found as the `docker` command finds them, so that the user's set-up
//! works unchanged.

use super::labels::ImageLabels;
use super::name::ImageName;
use anyhow::{Context, Result, anyhow};
use bench_core::model::{UserText, secret};
use bench_core::{folders, text};
use bench_runner::console::TerminalStatusLine;
use bollard::auth::DockerCredentials;
use bollard::models::ImageInspect;
use bollard::query_parameters::{CreateImageOptions, TagImageOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use docker_credential::DockerCredential;
use futures_util::TryStreamExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The timeout for a request to the Docker engine. It is long because it must cover the upload of a
/// build context.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection to a Docker engine.
pub struct DockerEngine {
    pub docker: Docker,
    /// The engine's operating system and architecture, such as `linux/amd64`.
    pub native_platform: String,
}

impl DockerEngine {
    /// Connects to the engine at `host`. Without one, it uses `DOCKER_HOST`, else the current
    /// Docker context, else the default socket.
    pub async fn connect(host: Option<&str>) -> Result<DockerEngine> {
        let (host, certificates) =
            host.map_or_else(default_address, |it| Ok((it.to_owned(), None)))?;
        let shown = UserText::new(&host);
        // bollard would treat the port as part of the host's name.
        if reqwest::Url::parse(&host).is_ok_and(|url| url.scheme() == "ssh" && url.port().is_some())
        {
            bench_core::refuse!(
                "{shown} names a port; give the host an alias with its Port in ~/.ssh/config, and use ssh://ALIAS"
            );
        }
        let connect = async {
            let docker = match certificates {
                Some(folder) => Docker::connect_with_ssl(
                    &host,
                    &folder.join("key.pem"),
                    &folder.join("cert.pem"),
                    &folder.join("ca.pem"),
                    120,
                    API_DEFAULT_VERSION,
                ),
                None => Docker::connect_with_host(&host),
            };
            let docker = docker?
                .with_timeout(CONNECT_TIMEOUT)
                .negotiate_version()
                .await?;
            let version = docker.version().await?;
            let native_platform = format!(
                "{}/{}",
                version.os.unwrap_or_default(),
                version.arch.unwrap_or_default()
            );
            anyhow::Ok(DockerEngine {
                docker: docker.with_timeout(REQUEST_TIMEOUT),
                native_platform,
            })
        };
        connect.await.map_err(|error| {
            let cause = text::sanitise_line(&format!("{error:#}"));
            anyhow!(
                "cannot reach the Docker engine at {shown}: {cause}; \
                 is it running, and may you use it?"
            )
        })
    }

    pub async fn inspect(&self, image: &str) -> Result<Option<ImageInspect>> {
        match self.docker.inspect_image(image).await {
            Err(bollard::errors::Error::DockerResponseServerError {
                status_code: 404, ..
            }) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    /// Returns bench's labels on a local image. They are empty if the image does not exist.
    pub async fn labels(&self, image: &ImageName) -> Result<ImageLabels> {
        let labels = self
            .inspect(&image.to_string())
            .await?
            .and_then(|image| image.config?.labels);
        Ok(ImageLabels::read(&labels.unwrap_or_default()))
    }

    pub async fn tag(&self, image: &str, name: &ImageName) -> Result<()> {
        let options = TagImageOptions {
            repo: Some(name.repository.clone()),
            tag: Some(name.tag.clone()),
        };
        Ok(self.docker.tag_image(image, Some(options)).await?)
    }

    /// Tags the image with a name made from its id, which no registry has, and returns that name.
    pub async fn tag_by_id(&self, image: &ImageInspect) -> Result<ImageName> {
        let id = image.id.as_deref().unwrap_or_default();
        let name = format!("bench-local:{:.24}", id.trim_start_matches("sha256:"));
        let name = ImageName::parse(&name, "the image's id")?;
        self.tag(id, &name).await?;
        Ok(name)
    }

    pub async fn pull(&self, image: &ImageName, platform: &str) -> Result<ImageInspect> {
        tracing::info!("pulling {image}");
        let options = CreateImageOptions {
            from_image: Some(image.repository.clone()),
            tag: Some(image.tag.clone()),
            platform: platform.to_owned(),
            ..CreateImageOptions::default()
        };
        let live = TerminalStatusLine::default();
        let mut messages = std::pin::pin!(self.docker.create_image(
            Some(options),
            None,
            stored_credentials(image.host_and_path().0)
        ));
        while let Some(message) = messages
            .try_next()
            .await
            .map_err(|error| anyhow!("cannot pull {image}: {}", engine_error_message(error)))?
        {
            live.set(&message.status.unwrap_or_default());
        }
        self.inspect(&image.to_string())
            .await?
            .with_context(|| format!("{image} is absent after its pull"))
    }
}

/// Whether the engine keeps `image` in the containerd image store. That store uses the manifest's
/// digest as the image's id, and from Docker 28 on it also reports a descriptor.
pub fn is_in_containerd_store(image: &ImageInspect) -> bool {
    let mut digests = image.repo_digests.iter().flatten();
    image.descriptor.is_some()
        || digests.any(|digest| digest.split('@').nth(1) == image.id.as_deref())
}

pub fn platform_of(image: &ImageInspect) -> String {
    format!(
        "{}/{}",
        image.os.as_deref().unwrap_or_default(),
        image.architecture.as_deref().unwrap_or_default()
    )
}

/// Returns the Docker engine's own error message, without the client library's wrapping and with
/// secrets redacted.
pub fn engine_error_message(error: bollard::errors::Error) -> String {
    let message = match error {
        bollard::errors::Error::DockerStreamError { error } => error,
        bollard::errors::Error::DockerResponseServerError { message, .. } => message,
        other => format!("{:#}", anyhow!(other)),
    };
    secret::redact(&message).into_owned()
}

pub fn config_folder() -> PathBuf {
    folders::env_path("DOCKER_CONFIG").unwrap_or_else(|| folders::home().join(".docker"))
}

/// Returns the address of the engine that the `docker` command would use, and the folder of its TLS
/// certificates if its context has any.
pub fn default_address() -> Result<(String, Option<PathBuf>)> {
    if let Some(host) = folders::env_var("DOCKER_HOST") {
        return Ok((host, None));
    }
    let folder = config_folder();
    let read_json = |path: &Path| {
        serde_json::from_str::<serde_json::Value>(&text::decode(&std::fs::read(path).ok()?)).ok()
    };
    let configured = || {
        read_json(&folder.join("config.json"))?["currentContext"]
            .as_str()
            .map(String::from)
    };
    let Some(name) = folders::env_var("DOCKER_CONTEXT")
        .or_else(configured)
        .filter(|name| !["", "default"].contains(&name.as_str()))
    else {
        return Ok(("unix:///var/run/docker.sock".to_owned(), None));
    };
    let context_folders = std::fs::read_dir(folder.join("contexts/meta"))
        .into_iter()
        .flatten()
        .flatten();
    let mut contexts = context_folders.filter_map(|entry| {
        let meta = read_json(&entry.path().join("meta.json"))?;
        Some((entry.file_name(), meta))
    });
    let (id, meta) = contexts
        .find(|(_, meta)| meta["Name"] == *name)
        .with_context(|| format!("there is no Docker context `{name}`; see `docker context ls`"))?;
    let host = meta["Endpoints"]["docker"]["Host"]
        .as_str()
        .with_context(|| format!("the Docker context `{name}` names no host"))?;
    let certificates = folder.join("contexts/tls").join(id).join("docker");
    let has_certificates = certificates.join("ca.pem").exists();
    Ok((host.to_owned(), has_certificates.then_some(certificates)))
}

/// Returns the credentials that `docker login` stored for the registry `host`, or `None` if there
/// are none.
pub fn stored_credentials(host: &str) -> Option<DockerCredentials> {
    let server = if host == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        host
    };
    let anonymous = DockerCredentials {
        serveraddress: Some(server.to_owned()),
        ..DockerCredentials::default()
    };
    let login = match docker_credential::get_credential(server).ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials {
            identitytoken: Some(token),
            ..anonymous
        },
        DockerCredential::UsernamePassword(user, password) => DockerCredentials {
            username: Some(user),
            password: Some(password),
            ..anonymous
        },
    };
    Some(login)
}
