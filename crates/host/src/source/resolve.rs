//! Resolves a revision as the user typed it, such as `main~2` or `pr/57`, to a commit. It fetches
//! from the remote what the local repository lacks. Ambiguous names are refused, so that the wrong
//! commit is never measured.

use super::mirror::{self, RemoteMirror, pull_request_number};
use super::remote_refs::UpstreamOfLocalRef;
use super::repository::GitSource;
use anyhow::{Context, Result, bail};
use bench_core::refuse;
use bench_core::store::attempts;
use git2::{ErrorCode, Oid, Repository};

const ORIGIN_TRACKING_PREFIX: &str = "refs/remotes/origin/";

impl GitSource {
    /// Returns the commit that `revision` names, fetching it from the remote if necessary.
    pub fn resolve(&mut self, revision: &str) -> Result<Oid> {
        let is_a_ref = |it: &Repository| it.resolve_reference_from_short_name(revision).is_ok();
        if !self.local.as_ref().is_some_and(is_a_ref)
            && let Some(commit) = self.restore_attempt(revision)?
        {
            return Ok(commit);
        }
        let suffix_start = [revision.find(['~', '^']), revision.find("@{")]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(revision.len());
        let (name, suffix) = revision.split_at(suffix_start);
        let name = if name == "@" || name.is_empty() {
            "HEAD"
        } else {
            name
        };
        if let Some(upstream) = self
            .local
            .as_ref()
            .and_then(|it| expand_upstream(it, revision))
        {
            return self.resolve(&upstream);
        }
        if let Some(local) = &self.local
            && suffix.starts_with("@{")
        {
            return Ok(local
                .revparse_single(revision)
                .with_context(|| format!("cannot resolve `{revision}`"))?
                .peel_to_commit()?
                .id());
        }
        let is_from_an_attempt = name.starts_with(attempts::PREFIX) && !suffix.is_empty();
        let base = match is_from_an_attempt {
            true => Some(self.resolve(name)?),
            false => self.find_commit_named(name)?,
        };
        let Some(base) = base else {
            let hint = match (&self.bypassed_checkout, pull_request_number(name)) {
                (_, Some(_)) => "check the pull request's number",
                _ if name.starts_with(attempts::PREFIX) => "`bench list` shows the saved attempts",
                (Some(_), _) => "push it, or pass --repo . to use this checkout's own commits",
                _ => "give a branch, a tag, a commit id or pr/N",
            };
            bail!("there is no revision `{name}` in {}; {hint}", self.address);
        };
        let revspec = format!("{base}{suffix}");
        let apply_suffix = |objects: Repository| {
            Ok::<_, git2::Error>(objects.revparse_single(&revspec)?.peel_to_commit()?.id())
        };
        let mut commit = apply_suffix(self.all_objects()?);
        if commit.is_err() && self.local.as_ref().is_some_and(Repository::is_shallow) {
            self.fetch_missing_from_origin(base)?;
            commit = apply_suffix(self.all_objects()?);
        }
        let commit = commit
            .map_err(|error| anyhow::anyhow!("cannot resolve `{revision}`: {}", error.message()))?;
        self.fetch_files_of(commit)?;
        let in_checkout = self.bypassed_checkout.as_ref().and_then(|checkout| {
            let object = checkout.revparse_single(revision).ok()?;
            Some(object.peel_to_commit().ok()?.id())
        });
        if let Some(in_checkout) = in_checkout.filter(|in_checkout| *in_checkout != commit) {
            tracing::warn!(
                "`{revision}` is {commit:.7} at origin, which is what counts here, and {in_checkout:.7} in this checkout (--repo .)"
            );
        }
        Ok(commit)
    }

    /// Fetches the files of `commit` from the origin, if a partial clone is missing them.
    pub fn fetch_files_of(&mut self, commit: Oid) -> Result<()> {
        if self.lacks_files_of(commit)? {
            self.fetch_missing_from_origin(commit)?;
        }
        Ok(())
    }

    /// Finds the commit for a name without a `~` or `^` suffix, first locally and then at the
    /// remote.
    fn find_commit_named(&mut self, name: &str) -> Result<Option<Oid>> {
        let name_at_origin = ["origin/", "remotes/origin/", "refs/remotes/origin/"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix));
        if let Some(local) = &self.local {
            let pull_refs = pull_request_number(name)
                .into_iter()
                .flat_map(mirror::pull_refs);
            let mut spellings: Vec<String> =
                std::iter::once(name.to_owned()).chain(pull_refs).collect();
            // `origin/pr/N` is not tried: the origin does not keep a pull request under that name.
            if pull_request_number(name).is_none() {
                spellings.push(format!("{ORIGIN_TRACKING_PREFIX}{name}"));
            }
            for spelling in spellings {
                if let Some(commit) = resolve_unambiguously(local, &spelling)? {
                    return match UpstreamOfLocalRef::of(local, name, &spelling) {
                        Some(remote_ref) => self
                            .check_against_remote(name, &remote_ref, commit)
                            .map(Some),
                        None => Ok(Some(commit)),
                    };
                }
            }
            if pull_request_number(name).is_none()
                && !looks_like_commit_id(name)
                && !may_lack_branches(local)
            {
                return Ok(None);
            }
        }
        // Inside a checkout, `origin/main` means the branch that the origin itself calls `main`.
        let name = name_at_origin
            .filter(|_| self.user_repository().is_some())
            .unwrap_or(name);
        let is_remote = self.local.is_none();
        let Some(mirror) = self.open_mirror()? else {
            return Ok(None);
        };
        if is_remote {
            // With no local clone, fetch the branches and tags even for a pull request, since a
            // build may need the tags for its version.
            let _lock = mirror.lock()?;
            mirror.fetch_branches()?;
        }
        find_in_mirror(mirror, name)
    }

    /// Fetches `commit` from the origin into the mirror, to supply what a shallow or partial clone
    /// is missing.
    fn fetch_missing_from_origin(&mut self, commit: Oid) -> Result<()> {
        if let Some(mirror) = self.open_mirror()? {
            find_in_mirror(mirror, &commit.to_string())
                .context("this clone is shallow or partial, and lacks what is needed")?;
        }
        Ok(())
    }
}

/// Expands `@{u}` to the upstream branch's name, so that `fix@{u}~1` becomes
/// `refs/remotes/origin/fix~1`. Returns `None` if the revision names no upstream.
fn expand_upstream(local: &Repository, revision: &str) -> Option<String> {
    let (braced, suffix) = revision.split_at(revision.find('}')? + 1);
    braced.split_once("@{")?.1.strip_prefix(['u', 'U'])?;
    let (_, upstream) = local.revparse_ext(braced).ok()?;
    Some(format!("{}{suffix}", upstream?.name().ok()?))
}

/// Whether the clone is shallow or single-branch, as CI clones are, so that the origin may have
/// branches that it lacks.
fn may_lack_branches(local: &Repository) -> bool {
    let is_single_branch = local.find_remote("origin").is_ok_and(|origin| {
        origin
            .refspecs()
            .all(|refspec| !refspec.src_bytes().contains(&b'*'))
    });
    local.is_shallow() || (is_single_branch && !local.is_bare())
}

/// Fetches what is needed to resolve `name` into the mirror, and returns the commit if the remote
/// has it.
pub(super) fn find_in_mirror(mirror: &mut RemoteMirror, name: &str) -> Result<Option<Oid>> {
    let _lock = mirror.lock()?;
    if let Some(number) = pull_request_number(name)
        && let Some(head) = mirror.fetch_pull_request(number)?
    {
        return Ok(Some(head));
    }
    mirror.fetch_branches()?;
    if resolve_unambiguously(&mirror.repository, name)?.is_none() {
        // The name may be a commit or ref outside all branches and tags, such as `pull/57/merge`.
        let as_ref = format!("refs/{}", name.trim_start_matches("refs/"));
        if looks_like_commit_id(name) {
            mirror.fetch_unreachable_commit(name)?;
        } else if name.contains('/') && git2::Reference::is_valid_name(&as_ref) {
            mirror.fetch_first_of(&[as_ref])?;
        }
    }
    resolve_unambiguously(&mirror.repository, name)
}

fn looks_like_commit_id(name: &str) -> bool {
    (4..=40).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Resolves `name` in `repository`, and refuses it if it means different commits as a branch, a tag
/// or a commit id. git would silently pick one of them, and the wrong commit might be measured.
fn resolve_unambiguously(repository: &Repository, name: &str) -> Result<Option<Oid>> {
    let mut meanings = Vec::new();
    for (kind, ref_name) in [
        ("the branch", format!("refs/heads/{name}")),
        ("the tag", format!("refs/tags/{name}")),
    ] {
        let commit = repository
            .find_reference(&ref_name)
            .and_then(|reference| reference.peel_to_commit());
        if let Ok(commit) = commit {
            meanings.push((format!("{kind} {ref_name}"), commit.id()));
        }
    }
    match looks_like_commit_id(name).then(|| repository.find_commit_by_prefix(name)) {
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
    if let Some((_, commit)) = meanings.first() {
        return Ok(Some(*commit));
    }
    // git knows other kinds of name too, such as `HEAD` and `origin/main`.
    let Ok(object) = repository.revparse_single(name) else {
        return Ok(None);
    };
    Ok(object.peel_to_commit().ok().map(|commit| commit.id()))
}
