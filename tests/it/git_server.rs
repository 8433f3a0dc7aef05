//! A git server on loopback, which serves a test project's repository over HTTP to the login
//! `me:sekrit`. It records the headers that it receives, so that tests can check where a token
//! went.

use crate::support::*;
use bench_core::text::digest;
use std::sync::{Arc, Mutex};

/// The login `me:sekrit` as it appears in an `Authorization: Basic` header.
pub const ENCODED_LOGIN: &str = "bWU6c2Vrcml0";

/// A running git server. Every path leads to the repository, except that `/to/HOST:PORT/PATH`
/// redirects to `http://HOST:PORT/PATH`. It ignores the host in a request, so it is also a proxy.
pub struct GitServer {
    /// The host and port.
    pub address: String,
    received: Arc<Mutex<String>>,
}

impl GitServer {
    pub fn start(project: &TestProject) -> GitServer {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let (address, repository) = (server.server_addr().to_string(), project.path("repo"));
        let received = Arc::new(Mutex::new(String::new()));
        let log = received.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let headers = request.headers().iter().map(|it| format!("{it}\n"));
                log.lock().unwrap().extend(headers);
                let Some(target) = request.url().strip_prefix("/to/") else {
                    serve_git(request, &repository);
                    continue;
                };
                let location: tiny_http::Header =
                    format!("Location: http://{target}").parse().unwrap();
                let redirect = tiny_http::Response::empty(301).with_header(location);
                request.respond(redirect).unwrap();
            }
        });
        GitServer { address, received }
    }

    /// Returns the headers that have arrived since the last call, one to a line.
    pub fn take_headers(&self) -> String {
        std::mem::take(&mut self.received.lock().unwrap())
    }
}

/// Answers one request of git's smart HTTP protocol, or returns 401 unless the login is
/// `me:sekrit`. Paths under `/digest/` ask for Digest authentication, and the others for Basic.
pub fn serve_git(mut request: tiny_http::Request, repository: &std::path::Path) {
    use std::process::{Command, Stdio};
    let header = |text: &str| text.parse::<tiny_http::Header>().unwrap();
    let (challenge, proof) = if request.url().starts_with("/digest/") {
        let secret = digest("me:r:sekrit");
        let target = digest(format!("{}:{}", request.method(), request.url()));
        (
            "Digest realm=\"r\", nonce=\"n\", algorithm=SHA-256",
            digest(format!("{secret}:n:{target}")),
        )
    } else {
        ("Basic realm=\"r\"", format!("Basic {ENCODED_LOGIN}"))
    };
    let has_proof = |header: &tiny_http::Header| header.value.as_str().contains(&proof);
    if !request.headers().iter().any(has_proof) {
        let challenge = header(&format!("WWW-Authenticate: {challenge}"));
        return request
            .respond(tiny_http::Response::empty(401).with_header(challenge))
            .unwrap();
    }
    let is_listing = request.url().contains("info/refs");
    let mut git = Command::new("git");
    git.args(["upload-pack", "--stateless-rpc"])
        .args(is_listing.then_some("--advertise-refs"))
        .arg(repository);
    let mut git = git
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::copy(request.as_reader(), &mut git.stdin.take().unwrap()).unwrap();
    let (opening, kind) = if is_listing {
        ("001e# service=git-upload-pack\n0000", "advertisement")
    } else {
        ("", "result")
    };
    let body = [opening.as_bytes(), &git.wait_with_output().unwrap().stdout].concat();
    request
        .respond(
            tiny_http::Response::from_data(body).with_header(header(&format!(
                "Content-Type: application/x-git-upload-pack-{kind}"
            ))),
        )
        .unwrap();
}
