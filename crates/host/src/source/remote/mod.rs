//! Fetches from a remote repository, and looks up its refs, by running the user's `git`. Whatever
//! git can reach is therefore within reach, with the same logins, proxies and certificates. git
//! writes only to bench's mirror, and git2 reads the result.

mod address;
mod config;
mod connection;
mod failure;
mod process;

pub use process::git_command;

use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::model::UserText;
use connection::{GitConnection, REMOTE_NAME};
use git2::{Oid, Repository};
use std::path::PathBuf;

/// Who named a remote repository. This decides which of the user's settings apply to it.
pub enum RemoteRole {
    /// The user gave the repository's URL as `--repo`.
    GivenByUser,
    /// The repository is the remote with this name in the user's checkout.
    OfCheckout(String),
    /// A `.gitmodules` file named the repository. That file may come from an untrusted pull
    /// request.
    Submodule {
        /// The URL of the repository that is being compared.
        top_level: UserText,
        /// Whether the repository that names the submodule is itself on this machine.
        has_local_parent: bool,
    },
}

/// The location of the user's checkout, whose git configuration applies to a fetch.
struct CheckoutPaths {
    git_folder: PathBuf,
    /// The folder that relative paths in the configuration start from.
    root: PathBuf,
}

/// A remote git repository. git is not needed until it is contacted.
pub struct GitRemote {
    pub url: UserText,
    role: RemoteRole,
    checkout: Option<CheckoutPaths>,
}

impl GitRemote {
    /// Describes the remote at `url`. It is reached with the git configuration of `checkout`, or
    /// without one with the configuration that git finds from the working folder.
    pub fn new(url: &UserText, role: RemoteRole, checkout: Option<&Repository>) -> GitRemote {
        GitRemote {
            url: url.clone(),
            role,
            checkout: checkout.map(|it| CheckoutPaths {
                git_folder: it.path().to_owned(),
                root: super::discovery::folder_of(it),
            }),
        }
    }

    /// Fetches `refspecs` into `mirror`, and deletes the refs they match that the remote lacks.
    pub fn fetch(&self, mirror: &Repository, refspecs: &[String]) -> Result<()> {
        let mut arguments = vec![
            "fetch",
            "--prune",
            "--no-tags",
            "--no-recurse-submodules",
            "--update-shallow",
            // The progress is not shown, but it keeps a slow fetch from being taken for a stalled
            // one.
            "--progress",
            REMOTE_NAME,
        ];
        arguments.extend(refspecs.iter().map(String::as_str));
        let fetched = self.run_git(mirror, &arguments);
        // This file would make `FETCH_HEAD` a revision of the remote. The option that leaves it
        // unwritten needs git 2.29.
        folders::remove_file(&mirror.path().join("FETCH_HEAD"))?;
        fetched.map(drop)
    }

    /// Returns the current target of the first of the refs `names` that exists at the remote.
    /// Nothing is downloaded into `mirror`.
    pub fn look_up(&self, mirror: &Repository, names: &[String]) -> Result<Option<Oid>> {
        let mut arguments = vec!["ls-remote", REMOTE_NAME];
        arguments.extend(names.iter().map(String::as_str));
        let listing = self.run_git(mirror, &arguments)?;
        let target_of = |name: &String| {
            let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
            refs.find(|(_, listed)| listed == name)?.0.parse().ok()
        };
        Ok(names.iter().find_map(target_of))
    }

    fn run_git(&self, mirror: &Repository, arguments: &[&str]) -> Result<String> {
        GitConnection::to(self, mirror.path())
            .and_then(|connection| connection.run(arguments))
            .with_context(|| format!("cannot fetch {}", self.url))
    }
}

/// Whether the https address `url` hands out `commits` to a git that has an empty home folder, and so
/// no login. Of the environment, it gets only the proxies and the certificates.
pub fn anonymous_fetch(url: &str, commits: &[Oid]) -> Result<bool> {
    let home = folders::private_scratch("bench-anonymous-")?;
    Repository::init_bare(home.path())?;
    let is_kept =
        bench_core::regex!(r"^(PATH|GIT_EXEC_PATH|GIT_SSL_CA\w+|SSL_CERT_\w+|(?i:\w*_proxy))$");
    let kept = std::env::vars_os().filter(|(name, _)| is_kept.is_match(&name.to_string_lossy()));
    let mut git = process::git_command();
    git.env_clear()
        .envs(kept)
        .env("HOME", home.path())
        .current_dir(home.path());
    git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
    // The commits alone are proof enough, so their files and ancestors are not downloaded.
    git.args(["-c", &format!("remote.forge.url={url}"), "--git-dir=."]);
    git.args([
        "fetch",
        "--depth=1",
        "--filter=tree:0",
        "--no-tags",
        "forge",
    ]);
    git.args(commits.iter().map(Oid::to_string));
    Ok(process::run(git)?.succeeded)
}
