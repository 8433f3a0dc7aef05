//! Parses and generates Docker image names, both local and for publishing. Revision names may hold
//! characters that Docker forbids, so they are turned into tags that are valid and still distinct.

use anyhow::Result;
use bench_core::model::{BundleManifest, UserText};
use bench_core::{refusal, refuse, text};
use regex::Regex;
use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

const MAX_TAG_LENGTH: usize = 128;
const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
const PATH_PART: &str = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";

/// A validated Docker image reference, such as `ghcr.io/me/app:v1`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageName {
    /// The repository, including the registry's host if the name has one.
    pub repository: String,
    /// The tag, or a digest such as `sha256:…`.
    pub tag: String,
}

impl ImageName {
    /// Parses an image reference, whose tag defaults to `latest`. `origin` says in an error where
    /// the text came from.
    pub fn parse(text: &str, origin: &str) -> Result<ImageName> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            let host =
                r"(?:(?:[a-zA-Z0-9-]*\.[a-zA-Z0-9.-]+|[a-z0-9-]+|\[[0-9a-f:]+\])(?::[0-9]+)?/)?";
            let version = r"(?::([A-Za-z0-9_][A-Za-z0-9_.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?";
            Regex::new(&format!("^({host}{PATH_PART}(?:/{PATH_PART})*){version}$")).expect("valid")
        });
        let Some(found) = NAME.captures(text).filter(|found| found[1].len() <= 255) else {
            let text = UserText::new(text);
            refuse!(
                "{origin} `{text}` is not an image name; write it as [HOST/]name[:TAG], with the name in lower case"
            );
        };
        Ok(ImageName {
            repository: found[1].to_owned(),
            tag: found
                .get(3)
                .or(found.get(2))
                .map_or("latest", |tag| tag.as_str())
                .to_owned(),
        })
    }

    /// Returns the default local name for a comparison's image, such as
    /// `profanity2-bench:master__pr-57`.
    pub fn local(manifest: &BundleManifest) -> ImageName {
        let words: Vec<&str> = manifest
            .name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|it| !it.is_empty())
            .collect();
        let repository =
            format!("{:.100}-bench", words.join("-").to_lowercase()).replace("--", "-");
        let sides = manifest.sides.iter().map(|side| {
            if side.variant.is_empty() && side.label.is_none() && side.revision != "." {
                side.revision.clone()
            } else {
                side.name()
            }
        });
        ImageName {
            repository: repository.trim_start_matches('-').to_owned(),
            tag: sanitise_tag(&sides.collect::<Vec<_>>().join("__")),
        }
    }

    /// Returns the registry's host and the repository's path there, applying Docker Hub's defaults.
    pub fn host_and_path(&self) -> (&str, String) {
        match self.repository.split_once('/') {
            Some((host, path)) if is_host(host) => (host, path.to_owned()),
            Some(_) => ("docker.io", self.repository.clone()),
            None => ("docker.io", format!("library/{}", self.repository)),
        }
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.tag.contains(':') { '@' } else { ':' };
        write!(f, "{}{separator}{}", self.repository, self.tag)
    }
}

fn is_host(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
}

/// Turns `wanted` into a valid Docker tag. If more than its slashes must change, a digest is
/// appended, so that different revisions keep different tags.
pub fn sanitise_tag(wanted: &str) -> String {
    let without_slashes = wanted.replace('/', "-");
    let cleaned: String = without_slashes
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || "_.-".contains(c) {
                c
            } else {
                '-'
            }
        })
        .collect();
    let cleaned = cleaned.trim_start_matches(['.', '-']);
    if cleaned == without_slashes && (1..=MAX_TAG_LENGTH).contains(&cleaned.len()) {
        return without_slashes;
    }
    let suffix = format!("_{:.8}", text::digest(wanted));
    let room = MAX_TAG_LENGTH - suffix.len();
    format!("{cleaned:.room$}{suffix}")
}

/// The registry and name under which an image is to be published. It is validated before anything
/// is built, so that a mistake shows early.
#[derive(Debug, Clone)]
pub struct PublishDestination {
    /// The registry's host and any path below it, such as `ghcr.io/me`.
    registry_prefix: String,
    /// The repository and the optional tag from `--name`.
    repository_and_tag: Option<(String, Option<String>)>,
    /// How long ttl.sh keeps the image, such as `24h`, which is also its tag there. `None` for any
    /// other registry.
    pub ttl: Option<String>,
}

impl PublishDestination {
    pub fn parse(
        registry: &str,
        name: Option<&str>,
        ttl: Option<&str>,
    ) -> Result<PublishDestination> {
        let prefix = registry.trim().to_lowercase();
        let registry_prefix = prefix
            .trim_start_matches("https://")
            .trim_start_matches("http://")
            .trim_end_matches('/')
            .to_owned();
        let host = registry_prefix.split('/').next().unwrap_or_default();
        let is_ttl_sh = host.split(':').next().map(|it| it.trim_end_matches('.')) == Some("ttl.sh");
        if !is_host(host) || ImageName::parse(&format!("{registry_prefix}/image"), "").is_err() {
            refuse!(
                "--registry (BENCH_REGISTRY) must be a host and perhaps a path, such as ghcr.io/USER or ttl.sh"
            );
        } else if ["ghcr.io", "docker.io"].contains(&registry_prefix.as_str()) {
            refuse!("--registry {registry_prefix} lacks an owner; write {registry_prefix}/USER");
        }
        let lifetime = ttl_tag(ttl.unwrap_or("24h"))?;
        if ttl.is_some() && !is_ttl_sh {
            tracing::warn!(
                "--ttl applies only to ttl.sh; the image stays on {host} until you delete it"
            );
        }
        let split = |name: &str| match name.split_once(':') {
            Some((repository, tag)) => (repository.to_lowercase(), Some(tag.to_owned())),
            None => (name.to_lowercase(), None),
        };
        let destination = PublishDestination {
            repository_and_tag: name.map(split),
            ttl: is_ttl_sh.then_some(lifetime),
            registry_prefix,
        };
        if let Some((repository, tag)) = &destination.repository_and_tag {
            ImageName::parse(
                &format!(
                    "{}/{repository}:{}",
                    destination.registry_prefix,
                    tag.as_deref().unwrap_or("tag")
                ),
                "with --name,",
            )?;
        }
        Ok(destination)
    }

    pub fn is_readable_by_anyone(&self) -> bool {
        self.ttl.is_some()
    }

    /// Returns the name under which the image `local` is published.
    pub fn name_for(&self, local: &ImageName) -> ImageName {
        let base_name = local.repository.rsplit('/').next().unwrap_or_default();
        let (repository, tag) = match (self.repository_and_tag.clone(), &self.ttl) {
            (Some(named), _) => named,
            // Anyone who knows a name on ttl.sh can overwrite the image, so the name is random.
            (None, Some(_)) => (format!("{base_name}-{}", uuid::Uuid::new_v4()), None),
            (None, None) => (base_name.to_owned(), None),
        };
        ImageName {
            repository: format!("{}/{repository}", self.registry_prefix),
            tag: self
                .ttl
                .clone()
                .or(tag)
                .unwrap_or_else(|| sanitise_tag(&local.tag)),
        }
    }
}

/// Converts a duration such as `1h30m` to a ttl.sh tag such as `90m`. ttl.sh understands only one
/// unit in a tag, and silently uses its default lifetime for any other tag.
fn ttl_tag(text: &str) -> Result<String> {
    let time = humantime::parse_duration(text)
        .map_err(|_| refusal!("--ttl `{text}` is not a time such as 90m or 12h"))?;
    if time > MAX_TTL || time.as_secs() == 0 {
        refuse!("--ttl `{text}` must be between 1s and 24h, the most that ttl.sh allows");
    }
    let (unit_seconds, unit) = [(3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(unit_seconds, _)| time.as_secs() % unit_seconds == 0)
        .unwrap_or((1, 's'));
    Ok(format!("{}{unit}", time.as_secs() / unit_seconds))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn published(registry: &str, name: Option<&str>, ttl: Option<&str>) -> Result<String, u8> {
        let local = ImageName::parse(
            &format!("profanity2-bench:{}", sanitise_tag("master__pr/57")),
            "",
        )
        .unwrap();
        PublishDestination::parse(registry, name, ttl)
            .map(|it| it.name_for(&local).to_string())
            .map_err(|error| bench_core::exit::for_error(&error))
    }

    #[test]
    fn ghcr_names_are_lower_case_and_need_an_owner() {
        assert_eq!(
            published("ghcr.io/MyUser/", None, None).unwrap(),
            "ghcr.io/myuser/profanity2-bench:master__pr-57"
        );
        assert_eq!(
            published("ghcr.io/me", Some("mine:v1"), None).unwrap(),
            "ghcr.io/me/mine:v1"
        );
        assert_eq!(published("ghcr.io", None, None), Err(2));
        assert_eq!(published("ghcr.io/$(x)", None, None), Err(2));
    }

    #[test]
    fn on_ttl_sh_the_tag_is_the_lifetime() {
        let random = published("ttl.sh", None, None).unwrap();
        assert!(
            regex::Regex::new("^ttl.sh/profanity2-bench-[0-9a-f-]{36}:24h$")
                .unwrap()
                .is_match(&random),
            "{random}"
        );
        assert_eq!(
            published("ttl.sh", Some("mine"), Some("1h30m")).unwrap(),
            "ttl.sh/mine:90m"
        );
        assert_eq!(
            published("ttl.sh", Some("mine:latest"), None).unwrap(),
            "ttl.sh/mine:24h"
        );
        for ttl in ["48h", "one day", "0s"] {
            assert_eq!(published("ttl.sh", None, Some(ttl)), Err(2));
        }
    }

    #[test]
    fn odd_revisions_give_distinct_tags() {
        let long = "x".repeat(130);
        let tags = [
            "fix/größe#1",
            "fix/grüße#1",
            "HEAD~1",
            "HEAD^1",
            "@",
            ".a",
            &long,
            &format!("{long}y"),
        ]
        .map(sanitise_tag);
        assert_eq!(
            tags.iter().collect::<std::collections::HashSet<_>>().len(),
            tags.len()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_revision_gives_a_valid_tag(revision in "\\PC{0,200}") {
            let name = format!("x:{}", sanitise_tag(&revision));
            prop_assert!(ImageName::parse(&name, "").is_ok(), "{}", name);
        }
    }
}
