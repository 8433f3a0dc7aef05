//! Implements `bench list`. It prints a table of the records saved in the data folder, newest last,
//! so that the user can find one to pass to `bench report`.

use super::report::{SavedResults, read_all};
use bench_core::folders;
use bench_core::store::records;
use bench_report as report;
use bench_runner::console;

pub fn list(limit: usize) {
    let files = records::saved_paths(&folders::data());
    if files.is_empty() {
        return tracing::info!("there are no saved records yet; `bench compare` makes one");
    }
    let mut table = report::listing::table();
    let older_count = files.len().saturating_sub(limit);
    for file in &files[older_count..] {
        match read_all(std::slice::from_ref(file)) {
            Ok(SavedResults::Search(search)) => {
                report::listing::add_search(&mut table, &search, file)
            }
            Ok(SavedResults::Records(records)) => {
                report::listing::add_records(&mut table, &records, file)
            }
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
    table
        .aligned_lines()
        .iter()
        .for_each(|line| console::print_line(line));
    if older_count > 0 {
        tracing::info!("and {older_count} older ones; `bench list --all` shows them");
    }
}
