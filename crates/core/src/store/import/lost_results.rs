//! Detects signs that a log has lost some of its results, for instance because it was truncated.
//! The results that remain could hide a regression, so such a log must not pass a gate.

use crate::store::result_line::{self, BLOCK_TITLE, ResultLineFields};
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

const BLOCK_END: &str = "========================================";
/// Phrases in a human-readable result block which show that a run or a side has no `BENCH_RESULT`
/// line.
const SIGNS_OF_NO_RESULT: [&str; 3] = ["No result", "Partial: the run", "failed: "];

/// Returns whether one run's result lines show that results are missing: their `part=n/count`
/// fields do not add up, or a line has a `gaps` field.
pub fn detected_in_run(lines: &[ResultLineFields]) -> bool {
    let parts: HashSet<&String> = lines
        .iter()
        .filter_map(|fields| fields.get("part"))
        .collect();
    let has_wrong_count = |part: &&String| {
        part.split_once('/')
            .and_then(|(_, count)| count.parse().ok())
            != Some(parts.len())
    };
    parts.iter().any(has_wrong_count) || lines.iter().any(|fields| fields.contains_key("gaps"))
}

/// Returns whether the rest of a log shows more results than its `BENCH_RESULT` lines do. This also
/// works for result lines that have no `part` field. `runs` is the number of runs that were read
/// from the log, none of them from an intact packed record.
pub fn detected_in_log(lines: &[&str], runs: usize) -> bool {
    let mut evidence = LostResultEvidence::default();
    lines.iter().for_each(|line| evidence.add_line(line));
    // Without `part` fields, a sweep is known to be complete only if the log has both its last
    // result lines (the best cell's) and its grid, which shows the cells that have no result.
    let may_lack_cells = evidence.swept_result_lines > 0
        && !evidence.has_part_field
        && (evidence.headline_result_lines == 0 || evidence.lost_block_start);
    evidence.reports_missing_result
        || evidence.intervals_shown > evidence.headline_result_lines
        || evidence.sweep_grid_entries > evidence.swept_result_lines
        || evidence.run_headers > runs
        || evidence.machines_claimed > evidence.machines.len()
        || may_lack_cells
}

/// Counts and flags gathered from a log's lines. They are compared with each other to detect that
/// results have been lost.
#[derive(Default)]
struct LostResultEvidence {
    /// Whether the current line is inside a human-readable result block.
    is_in_result_block: bool,
    /// Whether a result block's closing line appeared without its opening line.
    lost_block_start: bool,
    /// Whether the log shows a failed or partial run, or has a truncated result line.
    reports_missing_result: bool,
    /// The number of run headers, of which each run prints one.
    run_headers: usize,
    /// The number of `95% interval:` lines. Each should have a matching result line.
    intervals_shown: usize,
    /// The number of results shown in the grids of sweeps.
    sweep_grid_entries: usize,
    /// The number of result lines for a sweep's best cell or for a run that is not a sweep.
    headline_result_lines: usize,
    /// The number of result lines for a sweep's cells, other than the best cell.
    swept_result_lines: usize,
    has_part_field: bool,
    /// The largest value of any result line's `machines` field.
    machines_claimed: usize,
    /// The machine names that appear in result lines.
    machines: HashSet<String>,
}

impl LostResultEvidence {
    fn add_line(&mut self, line: &str) {
        static GRID_ENTRY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[0-9]% (?:faster|slower|same|inconclusive|unreliable)(?: |$)")
                .expect("valid")
        });
        if let Some(fields) = result_line::fields(line) {
            return self.add_result_line(fields);
        }
        if line.contains(BLOCK_TITLE) {
            self.is_in_result_block = true;
        } else if line.contains(BLOCK_END) {
            self.lost_block_start |= !self.is_in_result_block;
            self.is_in_result_block = false;
        } else if line.contains("95% interval: ") {
            self.intervals_shown += 1;
        } else if line.contains("order:    A B") {
            self.run_headers += 1;
        } else if line.contains("BENCH_FAILED exit=") {
            self.reports_missing_result = true;
        } else if self.is_in_result_block && !line.contains("bench: ") {
            self.reports_missing_result |=
                SIGNS_OF_NO_RESULT.iter().any(|sign| line.contains(sign));
            if line.contains('=') && !line.contains(": ") {
                self.sweep_grid_entries += GRID_ENTRY.find_iter(line).count();
            }
        }
    }

    fn add_result_line(&mut self, mut fields: ResultLineFields) {
        self.is_in_result_block = false;
        if !fields.contains_key("b") {
            // The lines of profanity2's shell scripts end at `delta_pct`. Any other line without a
            // `b` field was truncated.
            let is_from_script =
                fields.contains_key("a_hs") && !fields.contains_key("a_spread_pct");
            self.reports_missing_result |= !is_from_script && !fields.is_empty();
            return;
        }
        match fields.get("cell") {
            Some(cell) if cell != "best" => self.swept_result_lines += 1,
            _ => self.headline_result_lines += 1,
        }
        self.has_part_field |= fields.contains_key("part");
        let claimed = fields.get("machines").and_then(|count| count.parse().ok());
        self.machines_claimed = self.machines_claimed.max(claimed.unwrap_or(0));
        self.machines.extend(fields.shift_remove("machine"));
    }
}
