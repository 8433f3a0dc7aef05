//! Serves the mock of vast.ai over HTTP on loopback, for tests that run `bench rent` or the
//! official client as a process. The same port also serves a minimal image registry that answers as
//! GHCR does.

use super::{KEY, MockVast};
use crate::support::TestProject;
use serde_json::json;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

/// An HTTP server on loopback for the mock of vast.ai and a mock image registry. Dropping it kills
/// the processes that the mock's instances started.
pub struct MockVastServer {
    /// The server's address, as `127.0.0.1:PORT`.
    pub host: String,
    service: Arc<Mutex<MockVast>>,
}

pub fn unix_now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

impl MockVastServer {
    pub fn start(mut service: MockVast) -> MockVastServer {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let host = server.server_addr().to_string();
        service.log_base_url = format!("http://{host}");
        let mock = MockVastServer {
            host: host.clone(),
            service: Arc::new(Mutex::new(service)),
        };
        let service = mock.service.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let url = reqwest::Url::parse(&format!("http://{host}{}", request.url())).unwrap();
                let login = request
                    .headers()
                    .iter()
                    .find(|header| header.field.equiv("Authorization"));
                let key = login
                    .map(|header| {
                        header
                            .value
                            .as_str()
                            .trim_start_matches("Bearer ")
                            .to_owned()
                    })
                    .unwrap_or_default();
                let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let (status, answer) = answer_registry_request(&url, &key).unwrap_or_else(|| {
                    let query = url.query_pairs().into_owned().collect();
                    service.lock().unwrap().answer(
                        unix_now(),
                        request.method().as_str(),
                        url.path(),
                        &query,
                        &key,
                        body,
                    )
                });
                let header = |text: String| text.parse::<tiny_http::Header>().unwrap();
                let challenge = header(format!(
                    "WWW-Authenticate: Bearer realm=\"http://{host}/token\",service=\"test\""
                ));
                let response = tiny_http::Response::from_data(answer)
                    .with_header(header("Content-Type: application/json".into()));
                let _ = request.respond(response.with_status_code(status).with_header(challenge));
            }
        });
        mock
    }

    pub fn service(&self) -> MutexGuard<'_, MockVast> {
        self.service.lock().unwrap()
    }

    /// Gives a command the mock's URL and API key, through its environment.
    pub fn direct_to_mock(&self, mut command: Command) -> Command {
        command
            .env("VAST_URL", format!("http://{}", self.host))
            .env("VAST_API_KEY", KEY);
        command
    }

    /// Prepares a `bench rent` command for an image in the mock registry. `image` is `public`,
    /// `private`, `expired`, `current` or `outdated`. Only the last two have bench's labels, and
    /// those of `outdated` show that its runner cannot take a spec.
    pub fn rent_command(&self, project: &TestProject, image: &str, options: &str) -> Command {
        self.direct_to_mock(
            project.bench(&format!("rent --image {}/{image}:1 {options}", self.host)),
        )
    }
}

impl Drop for MockVastServer {
    fn drop(&mut self) {
        self.service
            .lock()
            .iter_mut()
            .for_each(|service| service.instances.clear());
    }
}

/// Answers a request to the mock image registry, or returns `None` if the URL is not the
/// registry's. The private image requires the login `reader:pull-token`.
fn answer_registry_request(url: &reqwest::Url, login: &str) -> Option<(u16, String)> {
    let (path, is_private) = (url.path(), url.as_str().contains("private"));
    let (status, body) = match () {
        () if path == "/token" && is_private && login != "Basic cmVhZGVyOnB1bGwtdG9rZW4=" => {
            (401, json!({}))
        }
        () if path == "/token" => (200, json!({ "token": "granted" })),
        () if !path.starts_with("/v2/") => return None,
        () if login != "granted" => (401, json!({})),
        () if path.contains("expired") => (404, json!({})),
        () if path.contains("manifests") => (
            200,
            json!({ "config": { "digest": "sha256:0" }, "layers": [{ "size": 50_000_000 }] }),
        ),
        () if path.contains("current") => (
            200,
            json!({ "config": { "Labels": { "bench.spec": "1" } } }),
        ),
        () if path.contains("outdated") => (
            200,
            json!({ "config": { "Labels": { "bench.a.commit": "a", "bench.b.commit": "b" } } }),
        ),
        () => (200, json!({ "architecture": "amd64", "config": {} })),
    };
    Some((status, body.to_string()))
}
