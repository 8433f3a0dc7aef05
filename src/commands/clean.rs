//! `bench clean`.

use crate::build::cache::{self, Item, KINDS};
use crate::model::units::Scale;
use crate::places::{JobName, Named};
use crate::report::Table;
use crate::{console, exit, folders};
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

/// The same for the jobs that this user left there from this machine. One place's failure spares the others.
pub async fn clean_places(places: &[Named], is_meant: bool) -> u8 {
    let mut code = exit::RESULT;
    for place in places {
        if let Err(error) = clean_place(place, is_meant).await {
            code = exit::log(&error.context(place.name.clone()));
        }
    }
    code
}

async fn clean_place(Named { name, address }: &Named, is_meant: bool) -> Result<()> {
    let ours = Vec::from_iter(
        address
            .jobs()
            .await?
            .iter()
            .filter_map(|it| JobName::if_ours(it)),
    );
    for job in &ours {
        let fate = match (job.is_followed(), is_meant) {
            (true, _) => "is in use",
            (false, true) => address.remove(job).await.map(|()| "was removed")?,
            (false, false) => "was left behind; --yes removes it",
        };
        console::print_line(&format!("{name}: {job} {fate}"));
    }
    if ours.is_empty() {
        console::print_line(&format!("{name}: no job of ours is there"));
    }
    if is_meant && address.empty_the_cache().await? {
        console::print_line(&format!("{name}: what had been sent there was removed"));
    }
    Ok(())
}
