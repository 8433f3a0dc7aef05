//! Words how the software that sides used differs.

use crate::model::Software;
use crate::text::{and_more, printable};
use std::collections::BTreeSet;

const MAX_PACKAGES_NAMED: usize = 12;

/// Lists the differences among `sides`, which come with the words that place them, as in `numpy (1.26.4
/// in A, 2.2.0 in B)`. Returns `None` if there are none.
pub fn differences(sides: &[(String, &Software)]) -> Option<String> {
    let describe = |what: &str, version: &dyn Fn(&Software) -> String| {
        let versions = sides
            .iter()
            .map(|(place, it)| format!("{} {place}", version(it)));
        format!("{what} ({})", Vec::from_iter(versions).join(", "))
    };
    let tools = |what: &str, of: fn(&Software) -> &BTreeSet<String>| {
        // A side without any may only have gone unwatched.
        let known = sides.iter().map(|it| of(it.1)).filter(|it| !it.is_empty());
        let list = |it: &Software| match of(it).is_empty() {
            true => "none seen".to_owned(),
            false => Vec::from_iter(of(it).iter().cloned()).join(" and "),
        };
        (BTreeSet::from_iter(known).len() > 1).then(|| describe(what, &list))
    };
    let mut found = Vec::from_iter(tools("the interpreter", |it| &it.interpreters));
    found.extend(tools("the compiler", |it| &it.compilers));
    let packages = Software::differing_packages(&Vec::from_iter(sides.iter().map(|it| it.1)));
    found.extend(packages.iter().take(MAX_PACKAGES_NAMED).map(|name| {
        describe(name, &|it| {
            it.packages
                .get(*name)
                .cloned()
                .unwrap_or("not loaded".into())
        })
    }));
    let more = and_more(packages.len().saturating_sub(MAX_PACKAGES_NAMED));
    (!found.is_empty()).then(|| printable(&(found.join(", ") + &more)))
}
