//! Parses tables in a program's output whose units appear in the heading rather than beside each
//! number. `bench init` uses this to find speeds and times in aligned or comma-separated columns,
//! and to generate the patterns that extract them.

use super::loose_text::loose_pattern;
use super::quantity::{QuantityKind, quantity_kind};
use bench_core::model::units::PrintedNumber;
use bench_core::regex;
use std::ops::Range;

const UNIT: &str = r"[\pL/]+";

/// The heading line of a table in a program's output, in which at least one column has a unit of
/// speed or time.
pub struct TableHeading {
    line: String,
    is_csv: bool,
    cells: Vec<Range<usize>>,
    /// For each heading cell, the byte range and kind of its unit, if it has one.
    units: Vec<Option<(Range<usize>, QuantityKind)>>,
}

/// The table column in which a value was found, described well enough to generate a regular
/// expression that extracts it.
#[derive(Debug, Clone, PartialEq)]
pub struct TableColumn {
    pub title: String,
    /// A regular expression that matches the table's heading and captures this column's unit.
    pub heading_pattern: String,
    is_csv: bool,
    /// The number of consecutive numeric cells just before the value, not counting the row's label.
    pub numbers_before: usize,
    /// The number of cells after the value in its row.
    cells_after: usize,
}

fn split_cells(line: &str, is_csv: bool) -> Vec<Range<usize>> {
    let cell = if is_csv {
        regex!(r"[^,\s](?:[^,]*[^,\s])?")
    } else {
        regex!(r"[^\s|]+(?: [(\[][\pL/]+[)\]])?")
    };
    cell.find_iter(line).map(|cell| cell.range()).collect()
}

impl TableHeading {
    pub fn parse(line: &str) -> Option<TableHeading> {
        let is_csv = regex!(r"\S,\S").is_match(line);
        let cells = split_cells(line, is_csv);
        // Finds the unit at the end of a heading cell, such as `ms` in `time (ms)` or `time_ms`.
        let unit_in = |cell: &Range<usize>| {
            let unit = regex!(r"([\pL/]+)[)\]]?$")
                .captures(&line[cell.clone()])?
                .get(1)?;
            let kind = quantity_kind(unit.as_str())
                .filter(|_| !unit.as_str().eq_ignore_ascii_case("min"))?;
            Some((cell.start + unit.start()..cell.start + unit.end(), kind))
        };
        let units: Vec<_> = cells.iter().map(unit_in).collect();
        (cells.len() > 1 && units.iter().any(Option::is_some)).then(|| TableHeading {
            line: line.to_owned(),
            is_csv,
            cells,
            units,
        })
    }

    pub fn has_a_speed(&self) -> bool {
        self.units.iter().flatten().any(|(_, kind)| kind.is_speed)
    }

    /// Returns the byte range, kind and column of each number in the row `line` whose column has a
    /// unit of speed or time.
    pub fn values_in(&self, line: &str) -> Vec<(Range<usize>, QuantityKind, TableColumn)> {
        let row = split_cells(line, self.is_csv);
        let is_a_number =
            |cell: &&Range<usize>| PrintedNumber::is_exactly_one_number(&line[(*cell).clone()]);
        let numbers_at_the_end = row.iter().rev().take_while(is_a_number).count();
        let has_every_cell = row.len() == self.cells.len()
            || (row.len() > self.cells.len() && numbers_at_the_end + 1 >= self.cells.len());
        let mut values = Vec::new();
        for (index, cell) in row
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, cell)| is_a_number(cell))
        {
            let cells_after = row.len() - 1 - index;
            // Match cells to columns by counting from the right. If the row has empty cells, go by
            // right alignment with the heading instead.
            let column = if has_every_cell {
                self.cells.len().checked_sub(cells_after + 1)
            } else {
                self.cells
                    .iter()
                    .position(|title| title.end.abs_diff(cell.end) <= 1)
            };
            if let Some(column) = column
                && let Some((_, kind)) = &self.units[column]
            {
                let column = TableColumn {
                    title: self.line[self.cells[column].clone()].to_owned(),
                    heading_pattern: self.section_pattern(column),
                    is_csv: self.is_csv,
                    numbers_before: row[1..index].iter().rev().take_while(is_a_number).count(),
                    cells_after,
                };
                values.push((cell.clone(), kind.clone(), column));
            }
        }
        values
    }

    /// Returns a regular expression that matches this heading and captures the unit of `column`.
    fn section_pattern(&self, column: usize) -> String {
        let mut pattern = "^".to_owned();
        let mut from = 0;
        for (index, unit) in self.units.iter().enumerate().take(column + 1) {
            if let Some((unit, _)) = unit {
                pattern += &loose_pattern(&format!(
                    "{}{}",
                    if from == 0 { " " } else { "" },
                    &self.line[from..unit.start]
                ));
                pattern += &if index == column {
                    format!("(?P<unit>{UNIT})")
                } else {
                    format!(r"{UNIT}\b")
                };
                from = unit.end;
            }
        }
        // Also match the punctuation after the unit. A pattern made only of units would match any
        // line of words.
        let next = regex!(r"^[^\pL]*")
            .find(&self.line[from..])
            .map_or("", |marks| marks.as_str());
        pattern + &loose_pattern(next.trim_end())
    }
}

impl TableColumn {
    /// Returns a regular expression that captures this column's value. It matches rows that start
    /// with the pattern `label`, followed by `numbers_before` other numbers and then the value.
    pub fn pattern(&self, label: &str, numbers_before: usize) -> String {
        let (gap, rest_of_cell) = if self.is_csv {
            (r"\s*,\s*", r"[^,\s]*")
        } else {
            (r"[\s|]+", r"[^\s|]*")
        };
        let repeated = |cell: &str, count: usize| {
            if count == 0 {
                String::new()
            } else {
                format!("(?:{gap}{cell}{rest_of_cell}){{{count}}}")
            }
        };
        let (before, after) = (
            repeated(r"\d", numbers_before),
            repeated(r"[^\s|]", self.cells_after),
        );
        format!(r"^[\s|]*{label}{before}{gap}(?P<value>\d{rest_of_cell}){after}[\s|]*$")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use regex::Regex;

    /// Returns the values in `row` that have a unit, each after its column's title.
    fn values(heading: &str, row: &str) -> Vec<String> {
        let found = TableHeading::parse(heading)
            .unwrap()
            .values_in(row)
            .into_iter();
        found
            .map(|(range, _, column)| format!("{}={}", column.title, &row[range]))
            .collect()
    }

    #[test]
    fn a_heading_needs_several_columns_and_a_unit_of_speed_or_time() {
        let has_a_speed = |line| TableHeading::parse(line).map(|it| it.has_a_speed());
        assert_eq!(
            [
                "name MB/s",
                "name time (ms)",
                "MB/s",
                "name size",
                "name min max"
            ]
            .map(has_a_speed),
            [Some(true), Some(false), None, None, None]
        );
    }

    #[test]
    fn values_are_found_in_aligned_piped_and_comma_separated_rows() {
        for (heading, row, title) in [
            (
                "name  size  time (ms)  GB/s",
                "copy  64  1.5  2.5",
                "time (ms)",
            ),
            (
                "| name | size | time [ms] | GB/s |",
                "| copy | 64 | 1.5 | 2.5 |",
                "time [ms]",
            ),
            ("name,size,time_ms,GB/s", "a copy,64,1.5,2.5", "time_ms"),
            ("name  size  ms  GB/s", "a long label  64  1.5  2.5", "ms"),
        ] {
            assert_eq!(values(heading, row), [&format!("{title}=1.5"), "GB/s=2.5"]);
        }
    }

    #[test]
    fn a_row_with_an_empty_cell_is_matched_by_alignment() {
        assert_eq!(values("name      ms    GB/s", "copy     1.5"), ["ms=1.5"]);
        assert_eq!(
            values("name      ms    GB/s", "copy             2.5"),
            ["GB/s=2.5"]
        );
    }

    #[test]
    fn a_columns_patterns_read_another_unit_and_value() {
        let heading = TableHeading::parse("name  size  time (ms)  GB/s").unwrap();
        let (_, _, column) = heading.values_in("copy  64  1.5  2.5").remove(0);
        let captured = |pattern: &str, line: &'static str, group| {
            Some(
                Regex::new(pattern)
                    .unwrap()
                    .captures(line)?
                    .name(group)?
                    .as_str(),
            )
        };
        assert_eq!(
            captured(
                &column.heading_pattern,
                "name size   time (us) MB/s",
                "unit"
            ),
            Some("us")
        );
        let row = column.pattern("copy", column.numbers_before);
        assert_eq!(
            captured(&row, "copy 128   930.25 7", "value"),
            Some("930.25")
        );
        for other in [
            "scale 128 930.25 7",
            "copy 128 930.25",
            "copy 1 128 930.25 7",
        ] {
            assert_eq!(captured(&row, other, "value"), None, "{other}");
        }
    }
}
