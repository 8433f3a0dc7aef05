//! Finds out whether commits are public: whether a well-known forge hands them to a git that has no
//! login and none of the user's settings. A forge in the user's own network may do that too for
//! private code, so only these few count.

use super::remote::anonymous_fetch;
use super::repository::GitSource;
use super::submodules::{MayFetch, NestedRepository};
use super::tree_leaves::leaves_under;
use anyhow::Result;
use bench_core::regex;
use git2::Oid;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Returns the https address of a repository on a well-known forge, given any of its addresses.
fn address_on_a_forge(url: &str) -> Option<String> {
    let on_a_forge = regex!(
        r"(?xi-u) ^ (?: (?:https?|ssh|git):// )? (?: [!-.0-~]+@ )?
        ( github\.com | gitlab\.com | bitbucket\.org | codeberg\.org | git\.sr\.ht ) (?: :[0-9]+/ | [:/] ) ( [\w./~-]+ ) $"
    );
    let (_, [host, path]) = on_a_forge.captures(url)?.extract();
    Some(format!("https://{host}/{path}"))
}

/// Adds `commit` and those of its submodules to `by_url`.
fn collect(
    repository: &NestedRepository,
    commit: Oid,
    by_url: &mut BTreeMap<String, BTreeSet<Oid>>,
) -> Result<()> {
    by_url
        .entry(repository.url.expose().to_owned())
        .or_default()
        .insert(commit);
    let leaves = leaves_under(&repository.objects, commit, Path::new(""))?;
    for leaf in leaves.iter().filter(|it| it.is_submodule()) {
        if let Some(submodule) = repository.submodule(commit, &leaf.path, leaf.id, MayFetch::Yes)? {
            collect(&submodule, leaf.id, by_url)?;
        }
    }
    Ok(())
}

impl GitSource {
    /// Whether anyone can fetch `commits`, with their submodules.
    pub fn are_public(&self, commits: &[Oid]) -> Result<bool> {
        if self.is_a_plain_folder() {
            return Ok(false);
        }
        let (top_level, mut by_url) = (NestedRepository::top_level(self)?, BTreeMap::new());
        for commit in commits {
            collect(&top_level, *commit, &mut by_url)?;
        }
        for (url, commits) in by_url {
            match address_on_a_forge(&url) {
                Some(address) if anonymous_fetch(&address, &Vec::from_iter(commits))? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::address_on_a_forge;

    #[test]
    fn only_a_well_known_host_counts_and_no_login_is_kept() {
        for url in [
            "https://me:token@github.com/a/b.git",
            "git@github.com:a/b.git",
            "ssh://git@github.com:22/a/b.git",
        ] {
            assert_eq!(
                address_on_a_forge(url).unwrap(),
                "https://github.com/a/b.git"
            );
        }
        for url in [
            "https://github.com.corp/a/b",
            "https://corp/x@github.com/a/b",
            "https://gitlab.corp/a/b",
            "/home/me/github.com/a/b",
        ] {
            assert_eq!(address_on_a_forge(url), None, "{url}");
        }
    }
}
