//! A checkout's copies of a remote's refs, which may have been rewritten or deleted there since.

use super::mirror::{self, Mirror};
use super::repository::Source;
use crate::model::UserText;
use crate::refuse;
use anyhow::{Result, bail};
use git2::{Oid, Repository};

/// The ref that a name in the checkout stands for.
pub(super) struct Original {
    /// Absent for the origin.
    other_remote: Option<(String, UserText)>,
    /// The remote has at most one of these.
    names: Vec<String>,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// Asked for as a remote's branch. It may be behind, as it may for git.
    Tracking,
    Current,
    /// A branch that is called `pr/N`. It may be the user's own work, or an old fetch.
    LikeAPullRequest,
}

impl Original {
    /// `typed` led to `found`. A bare repository is taken at its word.
    pub fn of(local: &Repository, typed: &str, found: &str) -> Option<Original> {
        let reference = local.resolve_reference_from_short_name(found).ok()?;
        let full = reference.name().ok().filter(|_| !local.is_bare())?;
        let of_pull_request =
            |name| mirror::pull_request(name).map(|it| mirror::pull_refs(it).to_vec());
        let at_origin = |names, kind| Original {
            other_remote: None,
            names,
            kind,
        };
        if reference.is_branch() {
            return Some(at_origin(of_pull_request(typed)?, Kind::LikeAPullRequest));
        }
        let Some(tracking) = full.strip_prefix("refs/remotes/") else {
            return Some(at_origin(of_pull_request(full)?, Kind::Current));
        };
        let (remote, branch) = tracking.split_once('/')?;
        let url = local
            .find_remote(remote)
            .ok()
            .and_then(|it| Some(UserText::new(it.url().ok()?)));
        let mut names = vec![format!("refs/heads/{branch}")];
        names.extend(of_pull_request(branch).into_iter().flatten());
        Some(Original {
            other_remote: match remote {
                "origin" => None,
                _ => Some((remote.to_owned(), url?)),
            },
            names,
            kind: if typed == found {
                Kind::Tracking
            } else {
                Kind::Current
            },
        })
    }
}

impl Source {
    /// The commit that counts for `typed`, whose `copy` the checkout has.
    pub(super) fn refresh(&mut self, typed: &str, original: &Original, copy: Oid) -> Result<Oid> {
        let of_other_remote = original
            .other_remote
            .as_ref()
            .map(|(_, url)| Mirror::open(url, self.own_repository()));
        let of_other_remote = of_other_remote.transpose()?;
        if of_other_remote.is_none() {
            self.open_mirror()?;
        }
        let Some(mirror) = of_other_remote.as_ref().or(self.mirror.as_ref()) else {
            return Ok(copy);
        };
        let remote = original
            .other_remote
            .as_ref()
            .map_or("origin", |(name, _)| name);
        match mirror.remote.look_up(&mirror.repository, &original.names) {
            Ok(Some(present)) if present != copy => {}
            Ok(Some(_)) => return Ok(copy),
            Ok(None) if original.kind == Kind::LikeAPullRequest => return Ok(copy),
            Ok(None) => bail!(
                "`{typed}` is gone from the {remote}, and this checkout has an old copy; \
                 give its new name, or the commit {copy:.12}"
            ),
            Err(error) => {
                tracing::warn!("{error:#}. This checkout's copy of `{typed}` is used, unchecked");
                return Ok(copy);
            }
        }
        let present = {
            let _lock = mirror.lock()?;
            mirror.fetch_first_of(&original.names)?
        };
        let Some(present) = present else {
            bail!("`{typed}` has just gone from the {remote}; give its new name")
        };
        match original.kind {
            Kind::Tracking if mirror.repository.graph_descendant_of(present, copy) == Ok(true) => {
                tracing::info!(
                    "the {remote} has newer commits on `{typed}`; `git fetch` brings them"
                );
                Ok(copy)
            }
            Kind::LikeAPullRequest
                if self.objects()?.graph_descendant_of(copy, present) == Ok(true) =>
            {
                Ok(copy)
            }
            Kind::LikeAPullRequest => refuse!(
                "`{typed}` is ambiguous: your branch is {copy:.7}, and the pull request is now \
                 {present:.7}; give heads/{typed}, or that commit"
            ),
            _ if of_other_remote.is_some() => {
                bail!("`{typed}` was rewritten since it was fetched; run `git fetch {remote}`")
            }
            _ => {
                tracing::warn!(
                    "`{typed}` is {present:.7} at origin, which is what counts, and {copy:.7} in this checkout"
                );
                Ok(present)
            }
        }
    }
}
