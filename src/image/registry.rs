//! What a stranger's machine would get if it pulled an image.

use super::labels::Labels;
use super::name::Name;
use crate::model::Secret;
use anyhow::{Context, Result, bail};
use regex::Regex;
use reqwest::{Client, RequestBuilder, Response, StatusCode, header};
use serde_json::Value;
use std::time::Duration;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Debug, Clone)]
pub struct PullLogin {
    pub user: String,
    pub token: Secret,
}

#[derive(Debug)]
pub enum Access {
    Open(Facts),
    /// GHCR answers alike for a private image and a missing one.
    Denied,
    Missing,
}

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub digest: String,
    pub gigabytes: f64,
    pub labels: Labels,
    pub cuda_version: Option<f64>,
    pub architecture: String,
}

struct Inquiry<'a> {
    client: Client,
    base: String,
    path: String,
    login: Option<&'a PullLogin>,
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

pub async fn look(image: &Name, login: Option<&PullLogin>) -> Result<Access> {
    let (host, path) = image.location();
    let client = Client::builder().timeout(Duration::from_secs(30));
    let (client, base) = match host {
        "docker.io" => (client, "https://registry-1.docker.io".to_owned()),
        host if is_loopback(host) => (client.no_proxy(), format!("http://{host}")),
        host => (client, format!("https://{host}")),
    };
    let mut inquiry = Inquiry {
        client: client.build()?,
        base,
        path,
        login,
        token: None,
    };
    inquiry
        .look(&image.tag)
        .await
        .with_context(|| format!("cannot ask {host} about {image}"))
}

impl Inquiry<'_> {
    async fn look(&mut self, tag: &str) -> Result<Access> {
        let mut answer = self.get(&format!("manifests/{tag}")).await?;
        if answer.status() == StatusCode::UNAUTHORIZED {
            self.token = self.token_for(&answer).await?;
            answer = self.get(&format!("manifests/{tag}")).await?;
        }
        let document = match answer.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Ok(Access::Denied),
            StatusCode::NOT_FOUND => return Ok(Access::Missing),
            _ => answer.error_for_status()?.bytes().await?,
        };
        let mut manifest: Value = serde_json::from_slice(&document)?;
        if let Some(platforms) = manifest["manifests"].as_array() {
            let Some(ours) = platforms
                .iter()
                .find(|it| it["platform"]["architecture"] == "amd64")
            else {
                bail!("it has no amd64 image")
            };
            manifest = self.json("manifests", &ours["digest"]).await?;
        }
        let config = self.json("blobs", &manifest["config"]["digest"]).await?;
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
        Ok(Access::Open(Facts {
            digest: format!("sha256:{}", crate::text::digest(document)),
            gigabytes: bytes / 1e9,
            labels: Labels::read(&labels),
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

    async fn get(&self, what: &str) -> Result<Response> {
        let request = self
            .client
            .get(format!("{}/v2/{}/{what}", self.base, self.path))
            .header(header::ACCEPT, MANIFEST_TYPES);
        let request = match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => self.with_login(request),
        };
        Ok(request.send().await?)
    }

    async fn json(&self, kind: &str, digest: &Value) -> Result<Value> {
        let digest = digest.as_str().context("its manifest lacks a digest")?;
        Ok(self
            .get(&format!("{kind}/{digest}"))
            .await?
            .error_for_status()?
            .json()
            .await?)
    }

    /// Follows a bearer challenge. A refusal gives no token, and the next request is then denied.
    async fn token_for(&self, refusal: &Response) -> Result<Option<Secret>> {
        let challenge = refusal
            .headers()
            .get(header::WWW_AUTHENTICATE)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default();
        let field = |name: &str| {
            Some(
                Regex::new(&format!("{name}=\"([^\"]*)\""))
                    .ok()?
                    .captures(challenge)?[1]
                    .to_owned(),
            )
        };
        let is_for_a_bearer = challenge.to_lowercase().starts_with("bearer");
        let (true, Some(realm)) = (is_for_a_bearer, field("realm")) else {
            return Ok(None);
        };
        let query = [
            ("service", field("service").unwrap_or_default()),
            ("scope", format!("repository:{}:pull", self.path)),
        ];
        let answer = self
            .with_login(self.client.get(realm).query(&query))
            .send()
            .await?;
        if answer.status().is_client_error() {
            return Ok(None);
        }
        let body: Value = answer.error_for_status()?.json().await?;
        Ok(body["token"]
            .as_str()
            .or(body["access_token"].as_str())
            .map(Secret::new))
    }
}
