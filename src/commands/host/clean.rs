//! Implements `bench clean`. It lists or removes the contents of the local cache or, with `--on`,
//! the jobs that bench left on other machines. Nothing is removed without `--yes`, and saved
//! records are always kept.

use anyhow::Result;
use bench_core::model::units::DisplayScale;
use bench_core::{exit, folders};
use bench_host::places::{JobName, NamedOnAddress};
use bench_report::ReportTable;
use bench_runner::cache::{self, CACHE_SECTIONS, CacheItem};
use bench_runner::console;

fn format_total_size<'a>(items: impl Iterator<Item = &'a CacheItem>) -> String {
    match items.map(|item| item.bytes).sum::<u64>() as f64 {
        0.0 => "0 B".to_owned(),
        bytes => DisplayScale::fitting(bytes, "B").show(bytes),
    }
}

/// Prints a summary of the local cache. If `should_remove` is set, it also removes every item that
/// is not in use.
pub fn clean(should_remove: bool) -> Result<()> {
    let (limit_gib, items) = (cache::limit()? as f64 / f64::from(1 << 30), cache::items());
    let stopped = bench_runner::launch::fork::stop_kept_parents();
    if stopped > 0 {
        console::print_line(&format!(
            "Pythons that --keep-warm had left, and that are now stopped: {stopped}"
        ));
    }
    if should_remove {
        folders::remove(&bench_host::build::logs_folder())?;
    }
    let mut unused = Vec::new();
    for item in &items {
        let is_unused = if should_remove {
            item.remove()?
        } else {
            !item.is_in_use()
        };
        if is_unused {
            unused.push(item);
        }
    }
    let mut table = ReportTable::with_header([
        "",
        "count",
        "size",
        "in use",
        if should_remove {
            "removed"
        } else {
            "to remove"
        },
    ]);
    for section in CACHE_SECTIONS {
        let (all, unused) = (
            items.iter().filter(|it| it.section == section),
            unused.iter().copied().filter(|it| it.section == section),
        );
        let (count, in_use) = (
            all.clone().count(),
            all.clone().count() - unused.clone().count(),
        );
        table.push([
            section.to_string(),
            count.to_string(),
            format_total_size(all),
            in_use.to_string(),
            format_total_size(unused),
        ]);
    }
    console::print_line(&format!(
        "{}: {}, with a limit of {limit_gib:.1} GiB",
        folders::cache().display(),
        format_total_size(items.iter())
    ));
    table
        .aligned_lines()
        .iter()
        .for_each(|line| console::print_line(line));
    if !should_remove && !unused.is_empty() {
        console::print_line(&format!(
            "`bench clean --yes` would remove {}. Records are always kept.",
            format_total_size(unused.into_iter())
        ));
    }
    Ok(())
}

/// Lists the remote jobs that this user started from this machine, and removes the abandoned ones
/// if `should_remove` is set. A failure at one place does not stop the others from being cleaned.
/// Returns the exit code.
pub async fn clean_places(places: &[NamedOnAddress], should_remove: bool) -> u8 {
    let mut code = exit::SUCCESS;
    for place in places {
        if let Err(error) = clean_place(place, should_remove).await {
            code = exit::log(&error.context(place.name.clone()));
        }
    }
    code
}

async fn clean_place(
    NamedOnAddress { name, address }: &NamedOnAddress,
    should_remove: bool,
) -> Result<()> {
    let bench_jobs = Vec::from_iter(
        address
            .list_jobs()
            .await?
            .iter()
            .filter_map(|it| JobName::parse_if_owned(it)),
    );
    for job in &bench_jobs {
        let status = match (job.is_creator_running(), should_remove) {
            (true, _) => "is in use",
            (false, true) => address.remove_job(job).await.map(|()| "was removed")?,
            (false, false) => "was left behind; --yes removes it",
        };
        console::print_line(&format!("{name}: {job} {status}"));
    }
    if bench_jobs.is_empty() {
        console::print_line(&format!("{name}: no job of ours is there"));
    }
    if should_remove && address.clear_cache().await? {
        console::print_line(&format!("{name}: what had been sent there was removed"));
    }
    Ok(())
}
