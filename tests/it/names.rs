//! Image names.

use proptest::prelude::*;
use revbench::image::name::{Destination, Name, tag};

fn published(registry: &str, name: Option<&str>, ttl: Option<&str>) -> Result<String, u8> {
    let local = Name::parse(&format!("profanity2-bench:{}", tag("master__pr/57")), "").unwrap();
    Destination::parse(registry, name, ttl)
        .map(|it| it.name_for(&local).to_string())
        .map_err(|error| revbench::exit::for_error(&error))
}

#[test]
fn ghcr_names_are_lower_case_and_need_an_owner() {
    assert_eq!(published("ghcr.io/MyUser/", None, None).unwrap(), "ghcr.io/myuser/profanity2-bench:master__pr-57");
    assert_eq!(published("ghcr.io/me", Some("mine:v1"), None).unwrap(), "ghcr.io/me/mine:v1");
    assert_eq!(published("ghcr.io", None, None), Err(2));
    assert_eq!(published("ghcr.io/$(x)", None, None), Err(2));
}

#[test]
fn on_ttl_sh_the_tag_is_the_lifetime() {
    let random = published("ttl.sh", None, None).unwrap();
    assert!(regex::Regex::new("^ttl.sh/profanity2-bench-[0-9a-f-]{36}:24h$").unwrap().is_match(&random), "{random}");
    assert_eq!(published("ttl.sh", Some("mine"), Some("1h30m")).unwrap(), "ttl.sh/mine:90m");
    assert_eq!(published("ttl.sh", Some("mine:latest"), None).unwrap(), "ttl.sh/mine:24h");
    for ttl in ["48h", "one day", "0s"] {
        assert_eq!(published("ttl.sh", None, Some(ttl)), Err(2));
    }
}

#[test]
fn odd_revisions_give_distinct_tags() {
    let long = "x".repeat(130);
    let tags = ["fix/größe#1", "fix/grüße#1", "HEAD~1", "HEAD^1", "@", ".a", &long, &format!("{long}y")].map(tag);
    assert_eq!(tags.iter().collect::<std::collections::HashSet<_>>().len(), tags.len());
}

proptest! {
    #![proptest_config(crate::numbers::seeded())]

    #[test]
    fn any_revision_gives_a_valid_tag(revision in "\\PC{0,200}") {
        let name = format!("x:{}", tag(&revision));
        prop_assert!(Name::parse(&name, "").is_ok(), "{}", name);
    }
}
