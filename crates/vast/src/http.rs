//! Sends vast.ai API requests over real HTTP, whereas tests may substitute another transport. It
//! also finds the user's API key, in the environment or where the official `vastai` client stores
//! it.

use crate::api::{VastClient, VastRequest, VastResponse, VastTransport};
use anyhow::Result;
use bench_core::model::{Secret, UserText};
use bench_core::{folders, refuse, text};
use std::time::{Duration, SystemTime};

const DEFAULT_URL: &str = "https://console.vast.ai";
const TIMEOUT: Duration = Duration::from_secs(30);

/// The `VastTransport` that sends real HTTP requests.
pub struct VastHttpTransport {
    client: reqwest::Client,
    base: UserText,
}

/// Creates a client with the user's API keys: `VAST_API_KEY`, or else those that the official
/// client has stored.
pub fn connect() -> Result<VastClient<VastHttpTransport>> {
    let raw_keys = folders::env_var("VAST_API_KEY").map_or_else(stored_keys, |key| vec![key]);
    let keys: Vec<Secret> = raw_keys
        .iter()
        .map(|key| key.trim())
        .filter(|key| !key.is_empty())
        .map(Secret::new)
        .collect();
    if keys.is_empty() {
        refuse!(
            "there is no vast.ai key; set VAST_API_KEY, or store one with `vastai set api-key KEY`"
        );
    }
    if keys
        .iter()
        .any(|key| !key.expose().chars().all(|c| c.is_ascii_graphic()))
    {
        refuse!(
            "the vast.ai key holds a space or an odd character; copy it again, and set VAST_API_KEY"
        );
    }
    with_keys(keys)
}

pub fn with_keys(keys: Vec<Secret>) -> Result<VastClient<VastHttpTransport>> {
    let url = folders::env_var("VAST_URL").unwrap_or(DEFAULT_URL.to_owned());
    let base = UserText::new(url.trim_end_matches('/'));
    let client = reqwest::Client::builder()
        .timeout(TIMEOUT)
        .user_agent(concat!("bench/", env!("CARGO_PKG_VERSION")))
        .build()?;
    Ok(VastClient::new(
        VastHttpTransport {
            client,
            base: base.clone(),
        },
        base.to_string(),
        keys,
    ))
}

/// Reads the keys that the official client has stored. The two-factor session key, if any, comes
/// first.
fn stored_keys() -> Vec<String> {
    let config =
        folders::env_path("XDG_CONFIG_HOME").unwrap_or_else(|| folders::home().join(".config"));
    let mut ordinary = config.join("vastai/vast_api_key");
    if !ordinary.exists() {
        ordinary = folders::home().join(".vast_api_key");
    }
    let files = [config.join("vastai/vast_tfa_key"), ordinary];
    files
        .iter()
        .filter_map(|file| std::fs::read(file).ok())
        .map(|bytes| text::decode(&bytes))
        .collect()
}

impl VastTransport for VastHttpTransport {
    async fn send(&self, api_request: &VastRequest, key: &Secret) -> Result<VastResponse, String> {
        let mut request = self
            .client
            .request(
                api_request.method.clone(),
                format!("{}{}", self.base.expose(), api_request.path),
            )
            .query(&api_request.query)
            .bearer_auth(key.expose());
        if !api_request.body.is_null() {
            request = request.json(&api_request.body);
        }
        send_request(request).await
    }

    async fn download(&self, url: &str) -> Result<VastResponse, String> {
        send_request(self.client.get(url)).await
    }

    fn now(&self) -> f64 {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64()
    }
}

async fn send_request(request: reqwest::RequestBuilder) -> Result<VastResponse, String> {
    // Leave the URL out of errors, because anyone who has a log's URL can read that log.
    let describe_error =
        |error: reqwest::Error| format!("{:#}", anyhow::anyhow!(error.without_url()));
    let response = request.send().await.map_err(describe_error)?;
    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|value| value.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    Ok(VastResponse {
        status: response.status().as_u16(),
        retry_after,
        body: text::decode(&response.bytes().await.map_err(describe_error)?),
    })
}
