//! Signs that a log has lost results. What is left may then hide a regression.

use crate::store::result_line::{self, BLOCK_TITLE, Fields};
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

const BLOCK_END: &str = "========================================";
/// In a block, these tell of a run or side that has no result line.
const SIGNS_OF_NO_RESULT: [&str; 3] = ["No result", "Partial: the run", "failed: "];

/// By what one run's own lines say of their number.
pub fn in_a_run(lines: &[Fields]) -> bool {
    let parts: HashSet<&String> = lines
        .iter()
        .filter_map(|fields| fields.get("part"))
        .collect();
    let is_short = |part: &&String| {
        part.split_once('/').and_then(|(_, all)| all.parse().ok()) != Some(parts.len())
    };
    parts.iter().any(is_short) || lines.iter().any(|fields| fields.contains_key("gaps"))
}

/// By what the rest of the log shows, which serves for lines that do not count themselves too.
/// `runs` were read from it, and none from a whole record.
pub fn in_a_log(lines: &[&str], runs: usize) -> bool {
    let mut tally = Tally::default();
    lines.iter().for_each(|line| tally.line(line));
    tally.tells_of_no_result
        || tally.intervals_shown > tally.headline_results
        || tally.grid_entries > tally.swept_results
        || tally.headers > runs
        || tally.machines_claimed > tally.machines.len()
        // A sweep's last lines are its best cell's, and its grid tells of cells that have none.
        || (tally.swept_results > 0 && tally.headline_results == 0 && !tally.counts_itself)
        || (tally.swept_results > 0 && tally.lost_a_blocks_start && !tally.counts_itself)
}

#[derive(Default)]
struct Tally {
    is_in_a_block: bool,
    lost_a_blocks_start: bool,
    tells_of_no_result: bool,
    headers: usize,
    intervals_shown: usize,
    grid_entries: usize,
    headline_results: usize,
    swept_results: usize,
    counts_itself: bool,
    machines_claimed: usize,
    machines: HashSet<String>,
}

impl Tally {
    fn line(&mut self, line: &str) {
        static GRID_ENTRY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[0-9]% (?:faster|slower|same|inconclusive|unreliable)(?: |$)")
                .expect("valid")
        });
        if let Some(fields) = result_line::fields(line) {
            return self.result(fields);
        }
        if line.contains(BLOCK_TITLE) {
            self.is_in_a_block = true;
        } else if line.contains(BLOCK_END) {
            self.lost_a_blocks_start |= !self.is_in_a_block;
            self.is_in_a_block = false;
        } else if line.contains("95% interval: ") {
            self.intervals_shown += 1;
        } else if line.contains("order:    A B") {
            self.headers += 1;
        } else if line.contains("BENCH_FAILED exit=") {
            self.tells_of_no_result = true;
        } else if self.is_in_a_block && !line.contains("bench: ") {
            self.tells_of_no_result |= SIGNS_OF_NO_RESULT.iter().any(|sign| line.contains(sign));
            if line.contains('=') && !line.contains(": ") {
                self.grid_entries += GRID_ENTRY.find_iter(line).count();
            }
        }
    }

    fn result(&mut self, mut fields: Fields) {
        self.is_in_a_block = false;
        if !fields.contains_key("b") {
            // The shell tool's lines end at `delta_pct`, and any other was cut.
            let is_the_shell_tools =
                fields.contains_key("a_hs") && !fields.contains_key("a_spread_pct");
            self.tells_of_no_result |= !is_the_shell_tools && !fields.is_empty();
            return;
        }
        match fields.get("cell") {
            Some(cell) if cell != "best" => self.swept_results += 1,
            _ => self.headline_results += 1,
        }
        self.counts_itself |= fields.contains_key("part");
        let claimed = fields.get("machines").and_then(|count| count.parse().ok());
        self.machines_claimed = self.machines_claimed.max(claimed.unwrap_or(0));
        self.machines.extend(fields.shift_remove("machine"));
    }
}
