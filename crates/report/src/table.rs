//! Defines the table that all report formats share. Its cells are plain text, which each format
//! lays out and escapes in its own way.

use bench_core::text::printable;

const MAX_COLUMN_WIDTH: usize = 200;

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

    /// Lays the table out as lines of plain text, with the columns padded to line up.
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
        let mut lines = Vec::new();
        for row in &rows {
            let line: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:<width$}  "))
                .collect();
            lines.push(line.trim_end().to_owned());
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
}
