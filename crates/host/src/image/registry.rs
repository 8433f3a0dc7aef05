//! Asks a container registry about a published image, without pulling it. This shows whether
//! another machine, which lacks the user's Docker login, could pull the image, and what it would
//! get.

use super::labels::ImageLabels;
use super::name::ImageName;
use anyhow::{Context, Result, bail};
use bench_core::model::Secret;
use regex::Regex;
use reqwest::{Client, RequestBuilder, Response, StatusCode, header};
use serde_json::Value;
use std::time::Duration;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// A user name and token for pulling a private image from a registry.
#[derive(Debug, Clone)]
pub struct RegistryPullLogin {
    pub user: String,
    pub token: Secret,
}

/// Whether a registry lets an image be pulled, and if so what the image is.
#[derive(Debug)]
pub enum ImageAccess {
    Pullable(PublishedImageInfo),
    /// The registry refused access. GHCR gives this answer both for a private image and for a
    /// missing one.
    Denied,
    Missing,
}

/// What a registry reports about a published image.
#[derive(Debug, Clone, Default)]
pub struct PublishedImageInfo {
    pub digest: String,
    /// The total compressed size of the image's layers, which is what a pull downloads.
    pub download_gigabytes: f64,
    pub labels: ImageLabels,
    /// The major and minor version in the image's `CUDA_VERSION` variable, such as 12.8.
    pub cuda_version: Option<f64>,
    pub architecture: String,
}

/// An HTTP client for one repository of a container registry.
struct RegistryClient<'a> {
    client: Client,
    base_url: String,
    repository_path: String,
    login: Option<&'a RegistryPullLogin>,
    /// The bearer token, once the registry has demanded and issued one.
    token: Option<Secret>,
}

pub fn is_loopback(host: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(&format!("http://{host}")) else {
        return false;
    };
    let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    name == "localhost"
        || name
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// Asks the registry about `image`, anonymously unless `login` is given. For a multi-platform
/// image, it describes the amd64 one.
pub async fn inspect(image: &ImageName, login: Option<&RegistryPullLogin>) -> Result<ImageAccess> {
    let (host, repository_path) = image.host_and_path();
    let client = Client::builder().timeout(Duration::from_secs(30));
    let (client, base_url) = match host {
        "docker.io" => (client, "https://registry-1.docker.io".to_owned()),
        host if is_loopback(host) => (client.no_proxy(), format!("http://{host}")),
        host => (client, format!("https://{host}")),
    };
    let mut registry = RegistryClient {
        client: client.build()?,
        base_url,
        repository_path,
        login,
        token: None,
    };
    registry
        .inspect(&image.tag)
        .await
        .with_context(|| format!("cannot ask {host} about {image}"))
}

impl RegistryClient<'_> {
    async fn inspect(&mut self, tag: &str) -> Result<ImageAccess> {
        let mut response = self.get(&format!("manifests/{tag}")).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.token = self.token_for(&response).await?;
            response = self.get(&format!("manifests/{tag}")).await?;
        }
        let document = match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Ok(ImageAccess::Denied),
            StatusCode::NOT_FOUND => return Ok(ImageAccess::Missing),
            _ => response.error_for_status()?.bytes().await?,
        };
        let mut manifest: Value = serde_json::from_slice(&document)?;
        if let Some(platforms) = manifest["manifests"].as_array() {
            let Some(amd64) = platforms
                .iter()
                .find(|it| it["platform"]["architecture"] == "amd64")
            else {
                bail!("it has no amd64 image")
            };
            manifest = self.get_json("manifests", &amd64["digest"]).await?;
        }
        let config = self
            .get_json("blobs", &manifest["config"]["digest"])
            .await?;
        let bytes: f64 = manifest["layers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|layer| layer["size"].as_f64())
            .sum();
        let labels = serde_json::from_value(config["config"]["Labels"].clone()).unwrap_or_default();
        let mut variables = config["config"]["Env"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let cuda = variables.find_map(|variable| variable.strip_prefix("CUDA_VERSION="));
        Ok(ImageAccess::Pullable(PublishedImageInfo {
            digest: format!("sha256:{}", bench_core::text::digest(document)),
            download_gigabytes: bytes / 1e9,
            labels: ImageLabels::read(&labels),
            cuda_version: cuda.and_then(|version| {
                version
                    .split('.')
                    .take(2)
                    .collect::<Vec<_>>()
                    .join(".")
                    .parse()
                    .ok()
            }),
            architecture: config["architecture"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        }))
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login {
            Some(login) => request.basic_auth(&login.user, Some(login.token.expose())),
            None => request,
        }
    }

    async fn get(&self, resource: &str) -> Result<Response> {
        let request = self
            .client
            .get(format!(
                "{}/v2/{}/{resource}",
                self.base_url, self.repository_path
            ))
            .header(header::ACCEPT, MANIFEST_TYPES);
        let request = match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => self.with_login(request),
        };
        Ok(request.send().await?)
    }

    async fn get_json(&self, kind: &str, digest: &Value) -> Result<Value> {
        let digest = digest.as_str().context("its manifest lacks a digest")?;
        Ok(self
            .get(&format!("{kind}/{digest}"))
            .await?
            .error_for_status()?
            .json()
            .await?)
    }

    /// Requests the bearer token that a 401 response asks for. Returns `None` if there is no bearer
    /// challenge or the token is refused, in which case the next request is denied.
    async fn token_for(&self, unauthorised: &Response) -> Result<Option<Secret>> {
        let challenge = unauthorised
            .headers()
            .get(header::WWW_AUTHENTICATE)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default();
        let field = |name: &str| {
            let pattern = Regex::new(&format!("{name}=\"([^\"]*)\"")).ok()?;
            Some(pattern.captures(challenge)?[1].to_owned())
        };
        if !challenge.to_lowercase().starts_with("bearer") {
            return Ok(None);
        }
        let Some(realm) = field("realm") else {
            return Ok(None);
        };
        let query = [
            ("service", field("service").unwrap_or_default()),
            ("scope", format!("repository:{}:pull", self.repository_path)),
        ];
        let response = self
            .with_login(self.client.get(realm).query(&query))
            .send()
            .await?;
        if response.status().is_client_error() {
            return Ok(None);
        }
        let body: Value = response.error_for_status()?.json().await?;
        Ok(body["token"]
            .as_str()
            .or(body["access_token"].as_str())
            .map(Secret::new))
    }
}
