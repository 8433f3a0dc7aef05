//! `bench clean`.

use crate::build::cache::{self, Item, KINDS};
use crate::model::units::Scale;
use crate::report::Table;
use crate::{console, folders};
use anyhow::Result;

fn size<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    match items.map(|item| item.bytes).sum::<u64>() as f64 {
        0.0 => "0 B".to_owned(),
        bytes => Scale::fitting(bytes, "B").show(bytes),
    }
}

/// Only says what it would remove, unless it `is_meant`.
pub fn clean(is_meant: bool) -> Result<()> {
    let (limit, items) = (cache::limit()? as f64 / f64::from(1 << 30), cache::items());
    let mut free = Vec::new();
    for item in &items {
        let is_free = if is_meant {
            item.remove()?
        } else {
            !item.is_in_use()
        };
        if is_free {
            free.push(item);
        }
    }
    let mut table = Table::headed([
        "",
        "count",
        "size",
        "in use",
        if is_meant { "removed" } else { "to remove" },
    ]);
    for kind in KINDS {
        let (all, free) = (
            items.iter().filter(|it| it.kind == kind),
            free.iter().copied().filter(|it| it.kind == kind),
        );
        let (count, in_use) = (
            all.clone().count(),
            all.clone().count() - free.clone().count(),
        );
        table.push([
            kind.to_string(),
            count.to_string(),
            size(all),
            in_use.to_string(),
            size(free),
        ]);
    }
    console::print_line(&format!(
        "{}: {}, with a limit of {limit:.1} GiB",
        folders::cache().display(),
        size(items.iter())
    ));
    table
        .aligned()
        .iter()
        .for_each(|line| console::print_line(line));
    if !is_meant && !free.is_empty() {
        console::print_line(&format!(
            "`bench clean --yes` would remove {}. Records are always kept.",
            size(free.into_iter())
        ));
    }
    Ok(())
}
