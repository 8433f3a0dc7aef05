//! Defines the table that all report formats share. Its cells are plain text, which each format
//! lays out and escapes in its own way.

use bench_core::text::printable;

const WIDEST_COLUMN: usize = 200;

/// A table of unescaped text for a report, with one header row.
#[derive(Debug, Default)]
pub struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn headed<S: Into<String>>(head: impl IntoIterator<Item = S>) -> Table {
        Table {
            head: head.into_iter().map(S::into).collect(),
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// Lays the table out as lines of plain text, with the columns padded to line up.
    pub fn aligned(&self) -> Vec<String> {
        let all = [&self.head].into_iter().chain(&self.rows);
        let rows: Vec<Vec<String>> = all
            .map(|row| row.iter().map(|cell| printable(cell)).collect())
            .collect();
        let mut widths = vec![0; self.head.len()];
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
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
    use super::Table;

    #[test]
    fn columns_are_as_wide_as_their_widest_cell() {
        let mut table = Table::headed(["a", "long"]);
        table.push(["größe".to_owned(), "b".to_owned()]);
        assert_eq!(table.aligned(), ["a      long", "größe  b"]);
    }
}
