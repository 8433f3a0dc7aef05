//! Talks to a remote, with the logins that git itself would use.

use crate::model::{Secret, UserText, secret};
use crate::{folders, text};
use anyhow::{Result, anyhow};
use git2::{
    Config, Cred, CredentialType, FetchOptions, FetchPrune, Oid, ProxyOptions, RemoteCallbacks,
    RemoteRedirect, Repository,
};

const TIMEOUT_MS: i32 = 60_000;

pub struct Remote {
    pub url: UserText,
    /// Where a CI checkout keeps its token.
    headers: Vec<Secret>,
}

impl Remote {
    /// `checkout`'s settings count, and else the user's.
    pub fn new(url: &UserText, checkout: Option<&Repository>) -> Result<Remote> {
        // SAFETY: only this thread uses libgit2.
        unsafe {
            git2::opts::set_server_connect_timeout_in_milliseconds(TIMEOUT_MS)?;
            git2::opts::set_server_timeout_in_milliseconds(5 * TIMEOUT_MS)?;
        }
        let config = checkout.map_or_else(Config::open_default, Repository::config)?;
        Ok(Remote {
            url: url.clone(),
            headers: extra_headers(&config, url.shown())?,
        })
    }

    /// Fetches into `repository`, whose `HEAD` then follows the remote's.
    pub fn fetch(&self, repository: &Repository, refspecs: &[String]) -> Result<(), git2::Error> {
        let mut remote = repository.remote_anonymous(self.url.expose())?;
        remote.fetch(refspecs, Some(&mut self.options()), Some("fetch"))?;
        if let Ok(branch) = remote.default_branch() {
            repository.reference_symbolic(
                "HEAD",
                &String::from_utf8_lossy(&branch),
                true,
                "fetch",
            )?;
        }
        Ok(())
    }

    /// Where the first of these refs that exists points now. Nothing is downloaded into `repository`.
    pub fn look_up(&self, repository: &Repository, names: &[String]) -> Result<Option<Oid>> {
        let look = || {
            let mut remote = repository.remote_anonymous(self.url.expose())?;
            // Unlike connecting, this takes headers.
            remote.download(&["refs/none/none"], Some(&mut self.options()))?;
            let heads = remote.list()?;
            let found = names
                .iter()
                .find_map(|name| heads.iter().find(|head| head.name() == name));
            Ok(found.map(git2::RemoteHead::oid))
        };
        look().map_err(|error| self.explain(&error))
    }

    fn options(&self) -> FetchOptions<'static> {
        let mut callbacks = RemoteCallbacks::new();
        let mut proxy = ProxyOptions::new();
        let mut options = FetchOptions::new();
        callbacks.credentials(credentials());
        proxy.auto();
        options
            .remote_callbacks(callbacks)
            .proxy_options(proxy)
            .prune(FetchPrune::On)
            .update_fetchhead(false)
            .download_tags(git2::AutotagOption::None);
        if !self.headers.is_empty() {
            let headers: Vec<&str> = self.headers.iter().map(Secret::expose).collect();
            // Another host must not get them.
            options
                .custom_headers(&headers)
                .follow_redirects(RemoteRedirect::None);
        }
        options
    }

    pub fn explain(&self, error: &git2::Error) -> anyhow::Error {
        let advice = match error.class() {
            git2::ErrorClass::Ssh => {
                "check `ssh-add -l` and ~/.ssh/known_hosts; ~/.ssh/config is not read"
            }
            _ => {
                "check the address; a private repository needs git's credential helper or an ssh agent"
            }
        };
        let message = Secret::hide_all(&self.headers, &secret::redact(error.message()));
        anyhow!("cannot fetch {}: {message}; {advice}", self.url)
    }
}

/// `http.extraheader`, and `http.<url>.extraheader` for a URL that `url` lies under.
fn extra_headers(config: &Config, url: &str) -> Result<Vec<Secret>> {
    let mut settings = Vec::new();
    let mut entries = config.entries(Some(r"^http\.(.*\.)?extraheader$"))?;
    while let Some(entry) = entries.next().transpose()? {
        if entry.has_value() {
            settings.push((entry.name()?.to_owned(), entry.value()?.to_owned()));
        }
    }
    // git takes settings from the environment too, and libgit2 does not.
    let count = folders::variable("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok());
    settings.extend((0..count.unwrap_or(0usize)).map_while(|index| {
        let value = folders::variable(&format!("GIT_CONFIG_VALUE_{index}"));
        Some((
            folders::variable(&format!("GIT_CONFIG_KEY_{index}"))?,
            value.unwrap_or_default(),
        ))
    }));
    let mut headers = Vec::new();
    for (key, header) in settings {
        let Some((section, name)) = key.rsplit_once('.') else {
            continue;
        };
        let applies = match section.split_once('.') {
            Some(("http", scope)) => {
                format!("{url}/").starts_with(&format!("{}/", scope.trim_end_matches('/')))
            }
            _ => section == "http",
        };
        match header.as_str() {
            _ if !applies || !name.eq_ignore_ascii_case("extraheader") => {}
            "" => headers.clear(),
            header => headers.push(Secret::new(header)),
        }
    }
    Ok(headers)
}

/// Offers each credential once: libgit2 asks again for as long as it gets an answer.
fn credentials() -> impl FnMut(&str, Option<&str>, CredentialType) -> Result<Cred, git2::Error> {
    let keys =
        ["id_ed25519", "id_ecdsa", "id_rsa"].map(|name| folders::home().join(".ssh").join(name));
    let mut keys = keys.into_iter().filter(|key| key.is_file());
    let mut may_ask_agent = folders::variable("SSH_AUTH_SOCK").is_some();
    let mut may_ask_helper = true;
    move |url, user, wanted| {
        let refused = || git2::Error::from_str("it needs a login, and accepted none that we have");
        let ssh_user = user.unwrap_or("git");
        if wanted.contains(CredentialType::USERNAME) {
            return Cred::username(ssh_user);
        }
        if wanted.contains(CredentialType::SSH_KEY) {
            if std::mem::take(&mut may_ask_agent) {
                return Cred::ssh_key_from_agent(ssh_user);
            }
            return Cred::ssh_key(ssh_user, None, &keys.next().ok_or_else(refused)?, None);
        }
        if !std::mem::take(&mut may_ask_helper) {
            return Err(refused());
        }
        ask_git(url)
            .or_else(|| {
                Cred::credential_helper(&git2::Config::open_default().ok()?, url, user).ok()
            })
            .ok_or_else(refused)
    }
}

/// git follows its whole list of helpers, as `gh auth setup-git` writes it; libgit2 reads only one.
fn ask_git(url: &str) -> Option<Cred> {
    use std::io::Write;
    use std::process::{Command, Stdio};
    let mut git = Command::new("git");
    git.args(["credential", "fill"])
        .env("GIT_TERMINAL_PROMPT", "0");
    let mut git = git
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let _ = writeln!(git.stdin.take()?, "url={url}\n");
    let answer = text::decode(&git.wait_with_output().ok()?.stdout);
    let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name));
    Cred::userpass_plaintext(field("username=")?, field("password=")?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_goes_only_to_its_own_host() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[http \"https://host/\"]\n\textraheader = A: b\n").unwrap();
        let config = Config::open(file.path()).unwrap();
        let counts = ["https://host/me/r", "https://host.other/r", "http://host/r"]
            .map(|url| extra_headers(&config, url).unwrap().len());
        assert_eq!(counts, [1, 0, 0]);
    }
}
