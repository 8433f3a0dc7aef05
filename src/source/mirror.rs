//! A cached copy of a remote, refreshed on each use. It never stores the remote's URL, which may hold a token.

use crate::model::{UserText, secret};
use crate::{folders, text};
use anyhow::{Context, Result, anyhow};
use git2::{
    Cred, CredentialType, FetchOptions, FetchPrune, Oid, ProxyOptions, RemoteCallbacks, Repository,
};
use std::fs::File;

/// Where GitHub and Gitea, GitLab, and Bitbucket Server keep a pull request's head.
pub const PULL_REFS: [&str; 3] = [
    "refs/pull/*/head",
    "refs/merge-requests/*/head",
    "refs/pull-requests/*/from",
];
const TIMEOUT_MS: i32 = 60_000;

pub struct Mirror {
    pub repository: Repository,
    url: UserText,
    has_branches: bool,
}

impl Mirror {
    pub fn open(url: &UserText) -> Result<Mirror> {
        let folder = folders::cache()
            .join("mirrors")
            .join(&text::digest(url.shown())[..24]);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}; set XDG_CACHE_HOME", folder.display()))?;
        let lock = File::open(&folder)?;
        let _ = lock.lock();
        // SAFETY: only this thread uses libgit2.
        unsafe {
            git2::opts::set_server_connect_timeout_in_milliseconds(TIMEOUT_MS)?;
            git2::opts::set_server_timeout_in_milliseconds(5 * TIMEOUT_MS)?;
        }
        let repository =
            Repository::open_bare(&folder).or_else(|_| Repository::init_bare(&folder))?;
        Ok(Mirror {
            repository,
            url: url.clone(),
            has_branches: false,
        })
    }

    /// Keeps other runs of bench from moving refs between a fetch and the look at them.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(self.repository.path())?;
        let _ = lock.lock();
        Ok(lock)
    }

    pub fn fetch_branches(&mut self) -> Result<()> {
        if !self.has_branches {
            self.fetch(&[
                "+refs/heads/*:refs/heads/*".into(),
                "+refs/tags/*:refs/tags/*".into(),
            ])?;
            self.has_branches = true;
        }
        Ok(())
    }

    /// A refspec that matches nothing is no error, so the old copy goes first.
    pub fn fetch_pull_request(&self, number: &str) -> Result<Option<Oid>> {
        let names = PULL_REFS.map(|pattern| pattern.replace('*', number));
        for name in &names {
            let _ = self
                .repository
                .find_reference(name)
                .and_then(|mut old| old.delete());
        }
        self.fetch(&names.clone().map(|name| format!("+{name}:{name}")))?;
        Ok(names
            .iter()
            .find_map(|name| self.repository.refname_to_id(name).ok()))
    }

    /// Looks for a commit that no branch reaches.
    pub fn fetch_hidden(&self, id: &str) -> Result<()> {
        let has_it = || self.repository.find_commit_by_prefix(id).is_ok();
        if id.len() == 40 {
            // Many servers refuse this.
            let _ = self.fetch(&[format!("+{id}:refs/commits/{id}")]);
        }
        if has_it() {
            Ok(())
        } else {
            self.fetch(&PULL_REFS.map(|pattern| format!("+{pattern}:{pattern}")))
        }
    }

    fn fetch(&self, refspecs: &[String]) -> Result<()> {
        tracing::info!("fetching {}", self.url);
        let mut callbacks = RemoteCallbacks::new();
        let mut proxy = ProxyOptions::new();
        let mut options = FetchOptions::new();
        callbacks.credentials(credentials());
        proxy.auto();
        options
            .remote_callbacks(callbacks)
            .proxy_options(proxy)
            .prune(FetchPrune::On)
            .update_fetchhead(false);
        options.download_tags(git2::AutotagOption::None);
        let failed = |error: git2::Error| {
            let advice = match error.class() {
                git2::ErrorClass::Ssh => {
                    "check `ssh-add -l` and ~/.ssh/known_hosts; ~/.ssh/config is not read"
                }
                _ => {
                    "check the address; a private repository needs git's credential helper or an ssh agent"
                }
            };
            anyhow!(
                "cannot fetch {}: {}; {advice}",
                self.url,
                secret::redact(error.message())
            )
        };
        let mut remote = self
            .repository
            .remote_anonymous(self.url.expose())
            .map_err(failed)?;
        remote
            .fetch(refspecs, Some(&mut options), Some("fetch"))
            .map_err(failed)?;
        if let Ok(branch) = remote.default_branch() {
            self.repository.reference_symbolic(
                "HEAD",
                &String::from_utf8_lossy(&branch),
                true,
                "fetch",
            )?;
        }
        Ok(())
    }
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
