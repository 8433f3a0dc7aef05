//! Fetches from a remote git repository, and looks up its refs. It reads the user's git
//! configuration, so that it uses the same credentials as git itself would.

use super::transport::{self, Settings};
use anyhow::{Result, anyhow};
use bench_core::model::{Secret, UserText, secret};
use git2::{Config, FetchOptions, FetchPrune, Oid, Repository};

const TIMEOUT_MS: i32 = 60_000;

/// A remote git repository: its URL, and the user's settings for connecting to it.
pub struct GitRemote {
    pub url: UserText,
    settings: Settings,
}

impl GitRemote {
    /// Reads the connection settings from the git configuration of `checkout`, or without one from
    /// the user's global configuration.
    pub fn new(url: &UserText, checkout: Option<&Repository>) -> Result<GitRemote> {
        // SAFETY: only this thread uses libgit2.
        unsafe {
            git2::opts::set_server_connect_timeout_in_milliseconds(TIMEOUT_MS)?;
            git2::opts::set_server_timeout_in_milliseconds(5 * TIMEOUT_MS)?;
        }
        let mut config = checkout.map_or_else(Config::open_default, Repository::config)?;
        if let Some(file) = bench_core::folders::env_path("GIT_CONFIG_GLOBAL") {
            config.add_file(&file, git2::ConfigLevel::Global, true)?;
        }
        Ok(GitRemote {
            url: url.clone(),
            settings: Settings::read(&config, url.shown())?,
        })
    }

    /// Fetches `refspecs` into `repository`, and points its `HEAD` at the remote's default branch.
    pub fn fetch(&self, repository: &Repository, refspecs: &[String]) -> Result<(), git2::Error> {
        let mut remote = repository.remote_anonymous(self.url.expose())?;
        remote.fetch(refspecs, Some(&mut self.fetch_options()), Some("fetch"))?;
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

    /// Returns the current target of the first of the refs `names` that exists at the remote.
    /// Nothing is downloaded into `repository`.
    pub fn look_up(&self, repository: &Repository, names: &[String]) -> Result<Option<Oid>> {
        let look = || {
            let mut remote = repository.remote_anonymous(self.url.expose())?;

            remote.download(&["refs/none/none"], Some(&mut self.fetch_options()))?;
            let heads = remote.list()?;
            let found = names
                .iter()
                .find_map(|name| heads.iter().find(|head| head.name() == name));
            Ok(found.map(git2::RemoteHead::oid))
        };
        look().map_err(|error| self.explain_error(&error))
    }

    fn fetch_options(&self) -> FetchOptions<'static> {
        transport::prepare(&self.settings);
        let mut options = FetchOptions::new();
        options
            .prune(FetchPrune::On)
            .update_fetchhead(false)
            .download_tags(git2::AutotagOption::None);
        options
    }

    /// Turns a libgit2 error into a message for the user, with advice and without secrets.
    pub fn explain_error(&self, error: &git2::Error) -> anyhow::Error {
        let message = Secret::hide_all(&self.settings.headers, &secret::redact(error.message()));
        anyhow!(
            "cannot fetch {}: {message}; check the address; a private repository needs git's credential helper, or an ssh key or agent",
            self.url
        )
    }
}
