//! A fake Docker engine on loopback. It builds nothing, but keeps the context of each build, so
//! that tests can check the generated Dockerfiles without Docker.

use serde_json::json;
use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::mpsc::{Receiver, channel};

/// The text files in the context of a Docker build, as a map from path to content.
pub type BuildContextFiles = BTreeMap<String, String>;

/// An HTTP server that imitates a Docker engine, and records build requests without running them.
pub struct FakeDockerEngine {
    pub address: String,
    /// Receives the files of each build that was requested.
    pub contexts: Receiver<BuildContextFiles>,
}

impl FakeDockerEngine {
    pub fn start() -> FakeDockerEngine {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let address = format!("tcp://{}", server.server_addr());
        let (sender, contexts) = channel();
        std::thread::spawn(move || {
            let mut built = HashSet::new();
            for mut request in server.incoming_requests() {
                let url = reqwest::Url::parse(&format!("http://engine{}", request.url())).unwrap();
                let (status, body) = if url.path().ends_with("/build") {
                    let _ = sender.send(text_files(request.as_reader()));
                    built.extend(
                        url.query_pairs()
                            .filter(|pair| pair.0 == "t")
                            .map(|pair| pair.1.into_owned()),
                    );
                    (200, json!({ "stream": "done" }))
                } else if let Some((_, image)) = url.path().split_once("/images/") {
                    let image = image.trim_end_matches("/json").trim_end_matches("/tag");
                    // Claim that all base and runner images exist, so that bench neither pulls nor
                    // packs them. Only a comparison image is missing until it is built.
                    if image.contains("-bench:") && !built.contains(image) {
                        (404, json!({ "message": "no such image" }))
                    } else {
                        (
                            200,
                            json!({ "Id": "sha256:0", "Os": "linux", "Architecture": "amd64" }),
                        )
                    }
                } else {
                    (
                        200,
                        json!({ "ApiVersion": "1.47", "Os": "linux", "Arch": "amd64" }),
                    )
                };
                let _ = request.respond(
                    tiny_http::Response::from_string(format!("{body}\n")).with_status_code(status),
                );
            }
        });
        FakeDockerEngine { address, contexts }
    }
}

fn text_files(archive: impl Read) -> BuildContextFiles {
    let mut files = BuildContextFiles::new();
    let mut archive = tar::Archive::new(archive);
    for entry in archive.entries().unwrap() {
        let mut entry = entry.unwrap();
        let mut text = String::new();
        if entry.header().entry_type().is_file() && entry.read_to_string(&mut text).is_ok() {
            files.insert(entry.path().unwrap().display().to_string(), text);
        }
    }
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).unwrap();
    files
}
