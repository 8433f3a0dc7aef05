//! Implements `bench list`. It prints the records that are saved in the data folder, newest last, as a
//! table for people or as JSON for programs.

use super::report::{SavedResults, read_all, this_projects_addresses};
use anyhow::Result;
use bench_core::folders;
use bench_core::model::{Record, Verdict};
use bench_core::store::records;
use bench_report::listing;
use bench_runner::console;
use std::time::{Duration, SystemTime};

const MAX_TABLE_ROWS: usize = 20;

/// Which records to list, and how.
pub struct ListRequest {
    pub includes_all: bool,
    pub is_json: bool,
    pub label: Option<regex::Regex>,
    pub verdict: Option<Verdict>,
    pub max_age: Option<Duration>,
}

impl ListRequest {
    /// Whether nothing narrows the list, so that even a search without a comparison belongs in it.
    fn selects_all(&self, addresses: &[String]) -> bool {
        addresses.is_empty()
            && self.label.is_none()
            && self.verdict.is_none()
            && self.max_age.is_none()
    }

    fn selects(&self, record: &Record) -> bool {
        let plan = record.plan();
        let started = humantime::parse_rfc3339(&plan.started).unwrap_or(SystemTime::UNIX_EPOCH);
        let mut comparisons = record
            .assessment
            .rows
            .iter()
            .filter_map(|it| it.comparison());
        let label = plan.spec.label.as_deref();
        (self.label.as_ref()).is_none_or(|wanted| label.is_some_and(|it| wanted.is_match(it)))
            && (self.verdict).is_none_or(|wanted| comparisons.any(|it| it.verdict == wanted))
            && (self.max_age).is_none_or(|it| started.elapsed().unwrap_or_default() <= it)
    }
}

pub fn list(request: &ListRequest) -> Result<()> {
    let addresses = match request.includes_all {
        true => Vec::new(),
        false => this_projects_addresses()?,
    };
    let selects = |it: &Record| records::is_of_any(it, &addresses) && request.selects(it);
    let files = records::saved_paths(&folders::data());
    let (mut table, mut objects, mut listed) = (listing::table(), Vec::new(), 0);
    for file in files.iter().rev() {
        if listed == MAX_TABLE_ROWS && !request.includes_all && !request.is_json {
            break;
        }
        match read_all(std::slice::from_ref(file)) {
            Ok(SavedResults::Search(search))
                if search.records().any(selects) || request.selects_all(&addresses) =>
            {
                listing::add_search(&mut table, &search, file);
                objects.push(listing::search_as_json(&search, file));
            }
            Ok(SavedResults::Records(records)) if records.iter().any(selects) => {
                listing::add_records(&mut table, &records, file);
                objects.extend(listing::records_as_json(&records, file));
            }
            Ok(_) => continue,
            Err(error) => tracing::warn!("{error:#}"),
        }
        listed += 1;
    }
    table.rows.reverse();
    objects.reverse();
    if request.is_json {
        console::print_line(&serde_json::to_string_pretty(&objects)?);
    } else if files.is_empty() {
        tracing::info!("there are no saved records yet; `bench compare` makes one");
    } else {
        (table.aligned_lines().iter()).for_each(|line| console::print_line(line));
        if listed < files.len() && !request.includes_all {
            let others = files.len() - listed;
            tracing::info!("and {others} older or other ones; `bench list --all` shows them");
        }
    }
    Ok(())
}
