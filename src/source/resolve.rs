//! From what the user typed to a commit.

use super::mirror::{Mirror, PULL_REFS};
use super::repository::Source;
use crate::refuse;
use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Oid, Repository};

impl Source {
    pub fn resolve(&mut self, revision: &str) -> Result<Oid> {
        let at = [revision.find(['~', '^']), revision.find("@{")]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(revision.len());
        let (name, steps) = revision.split_at(at);
        let name = if name == "@" || name.is_empty() {
            "HEAD"
        } else {
            name
        };
        if let Some(local) = &self.local
            && steps.starts_with("@{")
        {
            return Ok(local
                .revparse_single(revision)
                .with_context(|| format!("cannot resolve `{revision}`"))?
                .peel_to_commit()?
                .id());
        }
        let Some(base) = self.find(name)? else {
            let hint = match (&self.passed_over, pull_request(name)) {
                (_, Some(_)) => "check the pull request's number",
                (Some(_), _) => "push it, or pass --repo . to use this checkout's own commits",
                _ => "give a branch, a tag, a commit id or pr/N",
            };
            bail!("there is no revision `{name}` in {}; {hint}", self.address);
        };
        let objects = self.objects()?;
        let commit = objects
            .revparse_single(&format!("{base}{steps}"))
            .and_then(|found| found.peel_to_commit());
        let commit = commit
            .map_err(|error| anyhow::anyhow!("cannot resolve `{revision}`: {}", error.message()))?
            .id();
        let own = self.passed_over.as_ref().and_then(|it| {
            Some(
                it.revparse_single(revision)
                    .ok()?
                    .peel_to_commit()
                    .ok()?
                    .id(),
            )
        });
        if let Some(own) = own.filter(|own| *own != commit) {
            tracing::warn!(
                "`{revision}` is {commit:.7} at origin, which is what counts here, and {own:.7} in this checkout (--repo .)"
            );
        }
        Ok(commit)
    }

    fn find(&mut self, name: &str) -> Result<Option<Oid>> {
        if let Some(local) = &self.local {
            let pull_refs = pull_request(name)
                .into_iter()
                .flat_map(|number| PULL_REFS.map(|it| it.replace('*', number)));
            let mut spellings: Vec<String> =
                std::iter::once(name.to_owned()).chain(pull_refs).collect();
            // A tracking copy of a pull request may be stale.
            spellings.extend(
                pull_request(name)
                    .is_none()
                    .then(|| format!("refs/remotes/origin/{name}")),
            );
            for spelling in spellings {
                if let Some(commit) = named(local, &spelling)? {
                    return Ok(Some(commit));
                }
            }
            if pull_request(name).is_none() && !is_commit_id(name) {
                return Ok(None);
            }
        }
        let Some(url) = &self.url else {
            return Ok(None);
        };
        let mirror = match &mut self.mirror {
            Some(mirror) => mirror,
            none => none.insert(Mirror::open(url)?),
        };
        // In the checkout, `origin/main` is what the origin itself calls `main`.
        match name.strip_prefix("origin/") {
            Some(at_origin) if self.passed_over.is_some() => find_remote(mirror, at_origin),
            _ => find_remote(mirror, name),
        }
    }
}

pub(super) fn find_remote(mirror: &mut Mirror, name: &str) -> Result<Option<Oid>> {
    let _lock = mirror.lock()?;
    if let Some(number) = pull_request(name)
        && let Some(head) = mirror.fetch_pull_request(number)?
    {
        return Ok(Some(head));
    }
    mirror.fetch_branches()?;
    if is_commit_id(name) && named(&mirror.repository, name)?.is_none() {
        mirror.fetch_hidden(name)?;
    }
    named(&mirror.repository, name)
}

/// The number of `pr/57`, or of the ref that stands for it, whose cached copy may be stale.
fn pull_request(name: &str) -> Option<&str> {
    let as_ref = || {
        name.trim_start_matches("refs/")
            .strip_prefix("pull/")?
            .strip_suffix("/head")
    };
    name.strip_prefix("pr/")
        .or_else(as_ref)
        .filter(|number| number.parse::<u64>().is_ok())
}

fn is_commit_id(name: &str) -> bool {
    (4..=40).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// git would quietly pick one of several meanings, and the wrong commit would be measured.
fn named(repository: &Repository, name: &str) -> Result<Option<Oid>> {
    let mut meanings = Vec::new();
    for (kind, full) in [
        ("the branch", format!("refs/heads/{name}")),
        ("the tag", format!("refs/tags/{name}")),
    ] {
        let commit = repository
            .find_reference(&full)
            .and_then(|reference| reference.peel_to_commit());
        meanings.extend(
            commit
                .ok()
                .map(|commit| (format!("{kind} {full}"), commit.id())),
        );
    }
    match is_commit_id(name).then(|| repository.find_commit_by_prefix(name)) {
        Some(Ok(commit)) => meanings.push(("the commit".to_owned(), commit.id())),
        Some(Err(error)) if error.code() == ErrorCode::Ambiguous && meanings.is_empty() => {
            refuse!("more than one object starts with `{name}`; give more digits");
        }
        _ => {}
    }
    if meanings.iter().any(|(_, commit)| *commit != meanings[0].1) {
        let listed = meanings
            .iter()
            .map(|(kind, commit)| format!("{kind} ({commit})"))
            .collect::<Vec<_>>();
        refuse!(
            "`{name}` is ambiguous: it names {}; give one of those in full",
            listed.join(" and ")
        );
    }
    let any_other = || {
        Some(
            repository
                .revparse_single(name)
                .ok()?
                .peel_to_commit()
                .ok()?
                .id(),
        )
    };
    Ok(meanings
        .first()
        .map(|(_, commit)| *commit)
        .or_else(any_other))
}
