//! The real way to vast.ai, and the key that the official client stores.

use super::vast::{Answer, Call, Transport, Vast};
use crate::runner::container::VAST_URL;
use crate::{folders, refuse, text};
use anyhow::Result;
use std::time::{Duration, SystemTime};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Http {
    client: reqwest::Client,
    base: String,
}

pub fn connect() -> Result<Vast<Http>> {
    let base = folders::variable("VAST_URL").unwrap_or(VAST_URL.to_owned()).trim_end_matches('/').to_owned();
    let config =
        folders::variable_path("XDG_CONFIG_HOME").unwrap_or_else(|| folders::home().join(".config")).join("vastai");
    let ordinary = Some(config.join("vast_api_key")).filter(|file| file.exists());
    let files = [config.join("vast_tfa_key"), ordinary.unwrap_or_else(|| folders::home().join(".vast_api_key"))];
    let stored = || files.iter().filter_map(|file| Some(text::decode(&std::fs::read(file).ok()?))).collect();
    let keys: Vec<String> = folders::variable("VAST_API_KEY").map_or_else(stored, |key| vec![key]);
    let keys: Vec<String> = keys.iter().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()).collect();
    if keys.is_empty() {
        refuse!("there is no vast.ai key; set VAST_API_KEY, or store one with `vastai set api-key KEY`");
    } else if keys.iter().any(|key| !key.chars().all(|c| c.is_ascii_graphic())) {
        refuse!("the vast.ai key holds a space or an odd character; copy it again, and set VAST_API_KEY");
    }
    let client = reqwest::Client::builder().timeout(TIMEOUT).build()?;
    Ok(Vast::new(Http { client, base: base.clone() }, base, keys))
}

impl Transport for Http {
    async fn send(&self, call: &Call, key: &str) -> Result<Answer, String> {
        let request = self
            .client
            .request(call.method.clone(), format!("{}{}", self.base, call.path))
            .query(&call.query)
            .bearer_auth(key);
        answer(if call.body.is_null() { request } else { request.json(&call.body) }).await
    }

    async fn download(&self, url: &str) -> Result<Answer, String> {
        answer(self.client.get(url)).await
    }

    fn now(&self) -> f64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
    }
}

async fn answer(request: reqwest::RequestBuilder) -> Result<Answer, String> {
    // Anyone who has a log's address can read the log.
    let unreachable = |error: reqwest::Error| format!("{:#}", anyhow::anyhow!(error.without_url()));
    let response = request.send().await.map_err(unreachable)?;
    let retry_after = response
        .headers()
        .get("retry-after")
        .and_then(|value| value.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    Ok(Answer {
        status: response.status().as_u16(),
        retry_after,
        body: text::decode(&response.bytes().await.map_err(unreachable)?),
    })
}
