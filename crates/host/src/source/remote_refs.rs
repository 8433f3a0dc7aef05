//! Checks a checkout's local copy of a remote ref, such as `origin/fix` or `pr/57`, against the
//! remote. The ref may have been rewritten or deleted there since it was fetched, and a stale copy
//! would have the wrong commit measured.

use super::discovery::fetch_url;
use super::mirror::{self, RemoteMirror};
use super::remote::{GitRemote, RemoteRole};
use super::repository::GitSource;
use anyhow::{Result, bail};
use bench_core::exit::Interrupted;
use bench_core::model::UserText;
use bench_core::refuse;
use git2::{Oid, Repository};

/// The ref at a remote that a name in the user's checkout is a local copy of.
pub(super) struct UpstreamOfLocalRef {
    /// The remote's name and URL, or `None` if the remote is `origin`.
    other_remote: Option<(String, UserText)>,
    /// The full names that the ref may have at the remote. At most one of them exists there.
    possible_names: Vec<String>,
    kind: LocalCopyKind,
}

/// How a local ref relates to the remote's ref, which decides what happens when the two differ.
#[derive(PartialEq)]
enum LocalCopyKind {
    /// The user named a remote-tracking branch, such as `origin/main`. As in git, it may be behind
    /// the remote.
    TrackingBranch,
    /// The user meant the remote's ref itself, so its current commit is wanted.
    MustBeCurrent,
    /// A local branch named `pr/N`. It may be the user's own work, or an old fetch of the pull
    /// request.
    BranchNamedLikePullRequest,
}

impl UpstreamOfLocalRef {
    /// Returns the remote ref behind the local ref `found`, to which the user's name `typed` was
    /// resolved. Returns `None` if it is no copy of a remote ref, or if the repository is bare,
    /// whose refs are trusted as they are.
    pub fn of(local: &Repository, typed: &str, found: &str) -> Option<UpstreamOfLocalRef> {
        let reference = local.resolve_reference_from_short_name(found).ok()?;
        let full = reference.name().ok().filter(|_| !local.is_bare())?;
        let pull_request_refs =
            |name| mirror::pull_request_number(name).map(|it| mirror::pull_refs(it).to_vec());
        let at_origin = |possible_names, kind| UpstreamOfLocalRef {
            other_remote: None,
            possible_names,
            kind,
        };
        if reference.is_branch() {
            return Some(at_origin(
                pull_request_refs(typed)?,
                LocalCopyKind::BranchNamedLikePullRequest,
            ));
        }
        let Some(tracking) = full.strip_prefix("refs/remotes/") else {
            return Some(at_origin(
                pull_request_refs(full)?,
                LocalCopyKind::MustBeCurrent,
            ));
        };
        let (remote, branch) = tracking.split_once('/')?;
        let url = fetch_url(local, remote).map(|url| UserText::new(&url));
        let mut possible_names = vec![format!("refs/heads/{branch}")];
        possible_names.extend(pull_request_refs(branch).into_iter().flatten());
        Some(UpstreamOfLocalRef {
            other_remote: match remote {
                "origin" => None,
                _ => Some((remote.to_owned(), url?)),
            },
            possible_names,
            kind: if typed == found {
                LocalCopyKind::TrackingBranch
            } else {
                LocalCopyKind::MustBeCurrent
            },
        })
    }
}

impl GitSource {
    /// Decides which commit to use for the name `typed`, by comparing the checkout's `copy` with
    /// the ref at the remote. If the remote cannot be reached, it warns and uses the copy.
    pub(super) fn check_against_remote(
        &mut self,
        typed: &str,
        remote_ref: &UpstreamOfLocalRef,
        copy: Oid,
    ) -> Result<Oid> {
        let other_mirror = remote_ref.other_remote.as_ref().map(|(name, url)| {
            let role = RemoteRole::OfCheckout(name.clone());
            RemoteMirror::open(GitRemote::new(url, role, self.user_repository()))
        });
        let other_mirror = other_mirror.transpose()?;
        if other_mirror.is_none() {
            self.open_mirror()?;
        }
        let Some(mirror) = other_mirror.as_ref().or(self.mirror.as_ref()) else {
            return Ok(copy);
        };
        let remote = remote_ref
            .other_remote
            .as_ref()
            .map_or("origin", |(name, _)| name);
        match mirror
            .remote
            .look_up(&mirror.repository, &remote_ref.possible_names)
        {
            Ok(Some(current)) if current != copy => {}
            Ok(Some(_)) => return Ok(copy),
            Ok(None) if remote_ref.kind == LocalCopyKind::BranchNamedLikePullRequest => {
                return Ok(copy);
            }
            Ok(None) => bail!(
                "`{typed}` is gone from the {remote}, and this checkout has an old copy; \
                 give its new name, or the commit {copy:.12}"
            ),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => {
                tracing::warn!("{error:#}. This checkout's copy of `{typed}` is used, unchecked");
                return Ok(copy);
            }
        }
        let current = {
            let _lock = mirror.lock()?;
            mirror.fetch_first_of(&remote_ref.possible_names)?
        };
        let Some(current) = current else {
            bail!("`{typed}` has just gone from the {remote}; give its new name")
        };
        match remote_ref.kind {
            LocalCopyKind::TrackingBranch
                if mirror.repository.graph_descendant_of(current, copy) == Ok(true) =>
            {
                tracing::info!(
                    "the {remote} has newer commits on `{typed}`; `git fetch` brings them"
                );
                Ok(copy)
            }
            LocalCopyKind::BranchNamedLikePullRequest
                if self.all_objects()?.graph_descendant_of(copy, current) == Ok(true) =>
            {
                Ok(copy)
            }
            LocalCopyKind::BranchNamedLikePullRequest => refuse!(
                "`{typed}` is ambiguous: your branch is {copy:.7}, and the pull request is now \
                 {current:.7}; give heads/{typed}, or that commit"
            ),
            _ if other_mirror.is_some() => {
                bail!("`{typed}` was rewritten since it was fetched; run `git fetch {remote}`")
            }
            _ => {
                tracing::warn!(
                    "`{typed}` is {current:.7} at origin, which is what counts, and {copy:.7} in this checkout"
                );
                Ok(current)
            }
        }
    }
}
