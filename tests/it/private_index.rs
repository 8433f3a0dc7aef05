//! Serves a package index on loopback that needs a login.

use crate::git_server::ENCODED_LOGIN;
use crate::support::*;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Whether another user of this machine could read the login while an installer runs.
fn is_login_exposed(address: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let commands = processes.flat_map(|it| std::fs::read_to_string(it.path().join("cmdline")));
    commands.filter(|it| !it.contains("--with")).any(|command| {
        let mut scripts = (command.split('\0')).filter(|it| it.ends_with("install_packages.py"));
        command.contains(&format!("sekrit@{address}"))
            || scripts.any(|it| {
                let folder = Path::new(it).parent().unwrap().metadata();
                folder.is_ok_and(|it| it.mode() & 0o077 != 0)
            })
    })
}

/// Serves the index in the project's folder `index` to the login `me:sekrit`, and returns its address.
/// It refuses a login that others could read.
pub fn serve_with_login(project: &TestProject, index: &str) -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let (address, root) = (server.server_addr().to_string(), project.path(index));
    let own_address = address.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let mut headers = request.headers().iter();
            let has_login = headers.any(|it| it.value.as_str().ends_with(ENCODED_LOGIN));
            let mut file = root.join(request.url().trim_matches('/'));
            if file.is_dir() {
                file.push("index.html");
            }
            let (status, content) = match std::fs::read(file) {
                _ if !has_login || is_login_exposed(&own_address) => (401, Vec::new()),
                Ok(content) => (200, content),
                Err(_) => (404, Vec::new()),
            };
            let kind: tiny_http::Header = "Content-Type: text/html".parse().unwrap();
            let response = tiny_http::Response::from_data(content).with_header(kind);
            let _ = request.respond(response.with_status_code(status));
        }
    });
    address
}
