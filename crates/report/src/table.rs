//! Defines the table that all report formats share. Its cells are plain text, which each format
//! lays out and escapes in its own way.

use crate::wrap::TEXT_WIDTH;
use bench_core::text::printable;

const MAX_COLUMN_WIDTH: usize = 200;
/// The columns of remarks, which may move to a line of their own.
const REMARK_COLUMNS: [&str; 4] = ["source", "subject", "what changed", "hardware"];
/// A first column that is wider than this holds names, which may move to a line of their own.
const MIN_NAME_WIDTH: usize = 20;

/// A table of unescaped text for a report, with one header row.
#[derive(Debug, Default)]
pub struct ReportTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl ReportTable {
    pub fn with_header<S: Into<String>>(header: impl IntoIterator<Item = S>) -> ReportTable {
        ReportTable {
            header: header.into_iter().map(S::into).collect(),
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// Lays the table out as lines of plain text, with the columns padded to line up. In a table that
    /// would be too wide, remarks go below their rows, and if that is not enough, long names go
    /// above theirs.
    pub fn aligned_lines(&self) -> Vec<String> {
        let all = [&self.header].into_iter().chain(&self.rows);
        let rows: Vec<Vec<String>> = all
            .map(|row| row.iter().map(|cell| printable(cell)).collect())
            .collect();
        let mut widths = vec![0; self.header.len()];
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, MAX_COLUMN_WIDTH);
            }
        }
        let excess = |widths: &[usize]| {
            (widths.iter().map(|it| it + 2).sum::<usize>()).saturating_sub(TEXT_WIDTH + 2)
        };
        let has_remarks = (self.header.last()).is_some_and(|it| REMARK_COLUMNS.contains(&&**it));
        if has_remarks && excess(&widths) > 0 {
            widths.pop();
        }
        if excess(&widths) > 0 && widths[0] > MIN_NAME_WIDTH {
            let room = widths[0].saturating_sub(excess(&widths));
            let lengths = rows.iter().map(|row| row[0].chars().count());
            widths[0] = lengths.filter(|it| *it <= room).max().unwrap_or(0);
        }
        let mut lines = Vec::new();
        for (index, mut row) in rows.into_iter().enumerate() {
            if row[0].chars().count() > widths[0] {
                lines.push(std::mem::take(&mut row[0]));
            }
            let cells = row.iter().zip(&widths);
            let line: String = cells
                .map(|(cell, width)| format!("{cell:<width$}  "))
                .collect();
            lines.push(line.trim_end().to_owned());
            let remarks = row
                .iter()
                .skip(widths.len())
                .filter(|it| index > 0 && !it.is_empty());
            lines.extend(remarks.map(|remark| format!("    {remark}")));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::ReportTable;

    #[test]
    fn columns_are_as_wide_as_their_widest_cell() {
        let mut table = ReportTable::with_header(["a", "long"]);
        table.push(["größe".to_owned(), "b".to_owned()]);
        assert_eq!(table.aligned_lines(), ["a      long", "größe  b"]);
    }

    #[test]
    fn only_a_name_that_is_too_long_gets_a_line_of_its_own() {
        let (mut table, long) = (ReportTable::with_header(["row", "change"]), "x".repeat(99));
        table.push(["short".to_owned(), "+1%".to_owned()]);
        table.push([long.clone(), "+2%".to_owned()]);
        let expected = ["row    change", "short  +1%", &long, "       +2%"];
        assert_eq!(table.aligned_lines(), expected);
    }
}
