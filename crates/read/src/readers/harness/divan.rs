//! Parses the table that divan, a Rust benchmark harness, prints. The table draws the benchmarks as
//! a tree, so a row is named by its path through that tree.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::model::units::{DecimalMark, PrintedNumber};
use bench_core::regex;

pub const HARNESS: Harness =
    Harness::new::<DivanScanner>("divan", r"^Timer precision: |fastest +│ slowest");

const DEFAULT_COLUMN: &str = "median";
const COLUMNS: [&str; 4] = ["fastest", "slowest", DEFAULT_COLUMN, "mean"];
/// Maps the ending of a throughput's unit to its column name. divan prints throughputs on unnamed
/// lines below a benchmark's times.
const THROUGHPUTS: [(&str, &str); 4] = [
    ("B/s", "bytes"),
    ("item/s", "items"),
    ("char/s", "chars"),
    ("Hz", "cycles"),
];
/// The number of characters by which each level of the tree is indented.
const INDENT: usize = 3;

/// Parses the table of results that the divan benchmark harness prints.
#[derive(Default)]
struct DivanScanner {
    is_in_table: bool,
    /// The names from the root of the tree down to the current benchmark.
    path: Vec<String>,
}

impl HarnessScanner for DivanScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(heading) =
            regex!(r"^(\S+) +fastest +│ slowest +│ median +│ mean").captures(line)
        {
            sheet.enter_scope(&heading[1]);
            self.is_in_table = true;
            return;
        }
        if !self.is_in_table {
            return;
        }
        // The line is split from the right, because the tree on the left is drawn with the same bar
        // that separates the columns.
        let mut cells: Vec<&str> = line.rsplitn(6, '│').collect();
        cells.reverse();
        let [first, slowest, median, mean, _, _] = &cells[..] else {
            return;
        };
        let branch =
            regex!(r"^([│ ]*)[├╰]─ (.*?)(?: +([0-9.]+ [pnµum]?s|[0-9.]+ [mhd]|\(ignored\)))? *$");
        let Some(branch) = branch.captures(first) else {
            let throughput = THROUGHPUTS
                .iter()
                .find(|(ending, _)| median.trim().ends_with(ending));
            if let (Some((_, column)), Some(value)) = (throughput, parse_cell(median)) {
                sheet
                    .continue_row(&self.path.join("/"), DEFAULT_COLUMN)
                    .put(column, value);
            }
            return;
        };
        self.path.truncate(branch[1].chars().count() / INDENT);
        let fastest = branch.get(3).map_or("", |it| it.as_str());
        if median.trim().is_empty() && fastest != "(ignored)" {
            // This is a group. Its whole name is kept, even if the end of it looks like a time.
            self.path.push(
                first[branch.get(2).map_or(0, |name| name.start())..]
                    .trim()
                    .to_owned(),
            );
            return;
        }
        self.path.push(branch[2].to_owned());
        if fastest == "(ignored)" {
            return sheet.mark_not_run(&self.path.join("/"), NotRunKind::Skipped, "ignored");
        }
        let mut row = sheet.new_row(&self.path.join("/"), DEFAULT_COLUMN);
        for (column, cell) in COLUMNS.into_iter().zip([fastest, slowest, median, mean]) {
            if let Some(value) = parse_cell(cell) {
                row.put(column, value);
            }
        }
    }
}

/// Parses a cell of divan's table. divan prints four significant digits but drops trailing zeros,
/// so the rounding step is computed from the value's magnitude.
fn parse_cell(cell: &str) -> Option<HarnessValue<'_>> {
    let (PrintedNumber { value, .. }, unit) =
        PrintedNumber::parse(cell, DecimalMark::Point).ok()??;
    let resolution = 10f64.powf(value.max(1.0).log10().floor() - 3.0);
    let unit = match unit.trim() {
        "m" => "min",
        "h" => "hour",
        unit => unit,
    };
    Some(HarnessValue::Rounded(
        PrintedNumber { value, resolution },
        unit,
    ))
}
