//! Turns the output of a failed git command into a one-line error. The error gives the cause and
//! the fix where git's message is a known one, and always quotes git, without secrets.

use bench_core::model::Secret;
use bench_core::{regex, text};

const MAX_QUOTED_LINES: usize = 5;

/// Phrases of git, curl and ssh, each with the cause and the fix that they point to.
const KNOWN_FAILURES: [(&[&str], &str); 7] = [
    (
        &[
            "could not read Username",
            "could not read Password",
            "Authentication failed",
        ],
        "it needs a login, and accepted none that git has; \
         give git one, through a credential helper or ~/.netrc",
    ),
    (
        &[
            "certificate verification failed",
            "SSL certificate",
            "certificate subject name",
        ],
        "its certificate is not trusted; \
         set git's http.sslCAInfo to a file that holds the certificate or its issuer's",
    ),
    (
        &["Host key verification failed"],
        "ssh does not trust the host's key; connect once with ssh, and check the key",
    ),
    (
        &["Permission denied ("],
        "ssh's login was refused; load your key with ssh-add, \
         and check the user in the address, such as git@",
    ),
    (
        &["' not allowed"],
        "git may not use this kind of address here; use https or ssh",
    ),
    (
        &["mismatched algorithms"],
        "bench cannot read SHA-256 repositories; clone it, and pass the clone as --repo to see how to convert it",
    ),
    (
        &[
            "Could not resolve",
            "Failed to connect",
            "unable to connect",
            "Connection refused",
            "timed out",
        ],
        "it cannot be reached; check the address, the network and git's http.proxy",
    ),
];

/// Returns the error for a git command that failed and printed `stderr`.
pub fn explain(stderr: &str, secrets: &[Secret]) -> anyhow::Error {
    let quoted = quote(&Secret::hide_all(secrets, stderr));
    let known = KNOWN_FAILURES
        .iter()
        .find(|(phrases, _)| phrases.iter().any(|it| stderr.contains(it)));
    match known {
        Some((_, advice)) => anyhow::anyhow!("{advice} (git says: {quoted})"),
        None => anyhow::anyhow!(
            "{quoted}; check that `git ls-remote` can read that address; \
             a private repository needs git's credential helper, or an ssh key or agent"
        ),
    }
}

/// Joins git's last messages into one line, leaving out its progress and its stock advice.
fn quote(stderr: &str) -> String {
    let noise = regex!(
        r"^(remote: )?([A-Za-z]+ (objects|deltas):|Total [0-9]|Checking connectivity)|^( [ *+t=-] |From |hint:|Please make sure|and the repository exists)"
    );
    let lines = stderr
        .split(['\r', '\n'])
        .filter(|line| !line.trim().is_empty() && !noise.is_match(line))
        .map(|line| {
            line.trim_start_matches("fatal: ")
                .trim_start_matches("error: ")
        })
        .map(|line| text::sanitise_line(line.trim().trim_end_matches('.')));
    let lines = Vec::from_iter(lines);
    if lines.is_empty() {
        return "git failed without a message".to_owned();
    }
    lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..].join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_is_quoted_without_progress_or_secrets() {
        let stderr = "remote: Counting objects:  50% (1/2)\rReceiving objects: 9%\n\
                      remote: hunter2 has expired.\nfatal: early EOF\n";
        let error = explain(stderr, &[Secret::new("hunter2")]).to_string();
        assert!(
            error.starts_with("remote: [hidden] has expired; early EOF; check"),
            "{error}"
        );
    }
}
