//! Rows of plain text, which each format lays out and escapes in its own way.

use crate::text::printable;

#[derive(Debug, Default)]
pub struct Table {
    pub head: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn headed<const N: usize>(head: [&str; N]) -> Table {
        Table { head: head.map(String::from).to_vec(), rows: Vec::new() }
    }

    pub fn aligned(&self) -> Vec<String> {
        let rows: Vec<Vec<String>> = [&self.head]
            .into_iter()
            .chain(&self.rows)
            .map(|row| row.iter().map(|it| printable(it)).collect())
            .collect();
        let width = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.head.len()).map(width).map(|width| width.min(200)).collect();
        let line = |row: &Vec<String>| {
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect::<String>()
        };
        rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
    }
}
