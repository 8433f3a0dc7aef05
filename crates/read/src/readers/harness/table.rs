//! Reads any table of times or rates whose units are not beside its numbers. They may be in the
//! columns' headings, in a heading above a list, or in a sentence below the table.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use crate::infer::quantity::quantity_kind;
use bench_core::model::NotRunKind;
use bench_core::model::units::PrintedNumber;
use bench_core::regex;
use std::ops::Range;

/// A table has no first line by which it could be known, so the pattern matches nothing.
pub const HARNESS: Harness = Harness::new::<TableScanner>("table", r"\b\B");

const DEFAULT_COLUMN: &str = "the first rate or time";
const MAX_LINE_BYTES: usize = 2000;
const MAX_CELLS_WITHOUT_A_UNIT: usize = 100_000;

/// A cell's text, and where it stands in its line.
struct TextCell<'l> {
    text: &'l str,
    span: Range<usize>,
}

struct TableColumnHeading {
    title: String,
    span: Range<usize>,
    /// The unit of time or speed in the heading, and whether it is one of speed.
    unit: Option<(String, bool)>,
}

/// A figure that waits for the sentence that gives its unit.
struct CellWithoutAUnit {
    table: String,
    name: String,
    number: String,
    line: String,
}

#[derive(Default)]
struct TableScanner {
    columns: Vec<TableColumnHeading>,
    /// The same headings, if their titles have several words and wider gaps between them.
    wide_columns: Vec<TableColumnHeading>,
    /// The title and the unit of the list that is being read.
    list: Option<(String, String)>,
    /// The title of a table between bars, and of the part of it that is being read.
    title: String,
    part: String,
    waiting: Vec<CellWithoutAUnit>,
    previous_line: String,
}

fn cells_of(line: &str) -> Vec<TextCell<'_>> {
    let cell = match line.contains('|') {
        true => regex!(r"[^|]+"),
        false => regex!(r"[^\s#]+(?: [(\[][\pL/]+[)\]])?"),
    };
    let cells = cell.find_iter(line).map(|it| TextCell {
        text: it.as_str().trim(),
        span: it.range(),
    });
    cells.collect()
}

/// Whether `text` stands where a program has no figure to give.
fn is_a_placeholder(text: &str) -> bool {
    regex!(r"(?i)^(?:-?nan|-?inf|n/a|-)$").is_match(text)
}

fn is_a_number(cell: &TextCell) -> bool {
    PrintedNumber::is_exactly_one_number(cell.text) || is_a_placeholder(cell.text)
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// Returns the unit that ends a heading, as in `time (ms)`, and whether it is one of speed.
fn unit_in(heading: &str) -> Option<(String, bool)> {
    let unit = regex!(r"([\pL/]+)[)\]]?$")
        .captures(heading)?
        .get(1)?
        .as_str();
    let kind = quantity_kind(unit).filter(|_| !unit.eq_ignore_ascii_case("min"))?;
    Some((unit.to_owned(), kind.is_speed))
}

fn put(sheet: &mut ResultSheet, name: &str, number: &str, unit: &str) {
    match number.parse() == Ok(0.0) || is_a_placeholder(number) {
        true => sheet.mark_not_run(name, NotRunKind::Skipped, "it has no figure above 0"),
        false => (sheet.new_row(name, DEFAULT_COLUMN))
            .put_as_default(HarnessValue::Printed(number, unit)),
    }
}

impl TableScanner {
    /// Takes `line` for the headings of columns, if it can be. A line that holds only units, in
    /// brackets, gets its titles from the line above.
    fn read_heading(&mut self, line: &str, cells: &[TextCell]) {
        let has_only_units = cells.iter().all(|it| it.text.starts_with(['(', '[']));
        let above = cells_of(&self.previous_line);
        let column = |cell: &TextCell| {
            let title = above
                .iter()
                .find(|it| has_only_units && overlap(&it.span, &cell.span));
            TableColumnHeading {
                title: title.unwrap_or(cell).text.to_owned(),
                span: cell.span.clone(),
                unit: unit_in(cell.text),
            }
        };
        let columns = Vec::from_iter(cells.iter().map(column));
        if columns.iter().any(|it| it.unit.is_some()) || line.contains('|') {
            let titles = regex!(r"\S+(?:\p{Zs}\S+)*")
                .find_iter(line)
                .filter(|_| !line.contains('|'));
            self.wide_columns = Vec::from_iter(titles.map(|it| TableColumnHeading {
                title: it.as_str().to_owned(),
                span: it.range(),
                unit: unit_in(it.as_str()),
            }));
            self.columns = columns;
            self.part.clear();
        }
    }

    /// Returns the column of each cell. Without a cell for each column, that goes by their places.
    fn columns_of(&self, cells: &[TextCell]) -> Vec<Option<&TableColumnHeading>> {
        let unit_count = |all: &[TableColumnHeading]| all.iter().flat_map(|it| &it.unit).count();
        let fitting = [&self.columns, &self.wide_columns]
            .into_iter()
            .find(|it| it.len() == cells.len() && unit_count(it) == unit_count(&self.columns));
        match fitting {
            Some(columns) => columns.iter().map(Some).collect(),
            None => (cells.iter())
                .map(|cell| self.columns.iter().find(|it| overlap(&it.span, &cell.span)))
                .collect(),
        }
    }

    /// Reads a row under headings with units. Its figure is the last of its first adjacent rates,
    /// since such columns go from the raw to the derived, or else its first time.
    fn read_row(&self, cells: &[TextCell], sheet: &mut ResultSheet) -> Option<()> {
        let placed = Vec::from_iter(cells.iter().zip(self.columns_of(cells)));
        let figures = placed
            .iter()
            .enumerate()
            .filter_map(|(index, (cell, column))| {
                let (unit, is_speed) = column.as_ref()?.unit.as_ref()?;
                is_a_number(cell).then_some((
                    index,
                    cell.text,
                    &column.as_ref()?.title,
                    unit,
                    *is_speed,
                ))
            });
        let figures = Vec::from_iter(figures);
        if figures.len() != self.columns.iter().filter(|it| it.unit.is_some()).count() {
            return None;
        }
        // A count of repeats may differ from launch to launch, and so may any number with decimals.
        let names_the_row = |(cell, column): &&(&TextCell, Option<&TableColumnHeading>)| {
            let is_a_count = regex!(r"(?i)iter|count|samples|runs|calls|reps|loops");
            match is_a_number(cell) {
                true => {
                    !cell.text.contains('.')
                        && !column.is_some_and(|it| is_a_count.is_match(&it.title))
                }
                false => !regex!(r"^[-+]?\d+\.\d+ ?[%x×]$").is_match(cell.text),
            }
        };
        let label = placed[..figures.first()?.0].iter().filter(names_the_row);
        let mut name = Vec::from_iter(label.map(|it| it.0.text.trim_end_matches(':'))).join(" ");
        if name.is_empty() {
            // nanobench puts the name last, in backticks, with remarks on the noise around it.
            name = regex!(r"`([^`]+)`").captures(cells.last()?.text)?[1].to_owned();
        }
        let rates = figures.iter().skip_while(|it| !it.4).take_while(|it| it.4);
        let first_rate = rates.clone().next().map(|it| it.0);
        let adjacent = rates
            .enumerate()
            .take_while(|(step, it)| Some(it.0 - step) == first_rate);
        let (_, number, _, unit, _) = adjacent.last().map_or(&figures[0], |it| it.1);
        put(sheet, &name, number, unit);
        for (index, (_, number, title, unit, _)) in figures.iter().enumerate() {
            if figures[..index].iter().all(|it| it.2 != *title) {
                (sheet.continue_row(&name, DEFAULT_COLUMN))
                    .put(title, HarnessValue::Printed(number, unit));
            }
        }
        Some(())
    }

    /// Keeps each figure of a row between bars, under headings without units.
    fn keep_row(&mut self, line: &str, cells: &[TextCell]) {
        if cells.len() != self.columns.len() || self.waiting.len() >= MAX_CELLS_WITHOUT_A_UNIT {
            return;
        }
        for (cell, column) in cells.iter().zip(&self.columns).skip(1) {
            // PyTorch marks a noisy figure, as in `12.5 (! 30%)`.
            if let Some(found) = regex!(r"^([\d.]+)(?: +\(!.*)?$").captures(cell.text) {
                let parts = [&self.part, cells[0].text, &column.title].into_iter();
                self.waiting.push(CellWithoutAUnit {
                    table: self.title.clone(),
                    name: Vec::from_iter(parts.filter(|it| !it.is_empty())).join("/"),
                    number: found[1].to_owned(),
                    line: line.to_owned(),
                });
            }
        }
    }

    /// Reads a line of a list, or the heading of one. Returns whether it was either.
    fn read_list(&mut self, line: &str, sheet: &mut ResultSheet) -> bool {
        if let Some((title, unit)) = &self.list
            && let Some(item) = regex!(r"^\s*(\S.*?)\s*[:=]\s*(\S+)\s*$").captures(line)
            && (PrintedNumber::is_exactly_one_number(&item[2]) || is_a_placeholder(&item[2]))
        {
            put(sheet, &format!("{title}/{}", &item[1]), &item[2], unit);
            // The list's heading was taken for that of columns too.
            self.columns.clear();
            return true;
        }
        let heading = regex!(r"^\s*(\pL\S*(?: \S+)*) ([(\[][\pL/]+[)\]]):?\s*$").captures(line);
        self.list = heading.and_then(|it| Some((it[1].to_owned(), unit_in(&it[2])?.0)));
        false
    }
}

impl HarnessScanner for TableScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if line.len() > MAX_LINE_BYTES || self.read_list(line, sheet) {
            return;
        }
        let legend = regex!(r"(?i)^\W*(?:all )?(?:times|values|results|numbers) (?:are )?in .*");
        let cells = cells_of(line);
        let has_units = self.columns.iter().any(|it| it.unit.is_some());
        if legend.is_match(line)
            && let Some((unit, _)) = unit_in(line.trim_end_matches(['.', ' ']))
        {
            for cell in self.waiting.drain(..) {
                sheet.enter_scope(&cell.table);
                sheet.set_current_line(&cell.line);
                put(sheet, &cell.name, &cell.number, &unit);
            }
            sheet.enter_scope("");
        } else if let Some(title) = regex!(r"^\[-* (.*?) -*\]$").captures(line) {
            title[1].clone_into(&mut self.title);
        } else if let Some(part) = regex!(r"^(\S.*): -{3,}$").captures(line) {
            part[1].clone_into(&mut self.part);
        } else if regex!(r"^[-=+:|#\s]*$").is_match(line) {
            // This is a rule, which belongs to the table.
        } else if cells.len() > 1 && !cells.iter().skip(1).any(is_a_number) && !line.contains("(!")
        {
            self.read_heading(line, &cells);
        } else if has_units {
            self.read_row(&cells, sheet);
        } else if line.contains('|') {
            self.keep_row(line, &cells);
        }
        line.clone_into(&mut self.previous_line);
    }
}

#[cfg(test)]
mod tests {
    use super::super::scanner::HarnessOutputParser;

    /// Returns each row that is read from `output`, with its value and unit.
    fn rows(output: &str) -> Vec<String> {
        let mut parser = HarnessOutputParser::new(&super::HARNESS, None);
        output
            .lines()
            .for_each(|it| _ = parser.read_line(it).unwrap());
        let rows = parser.finish().unwrap().take_rows().into_iter();
        let shown = rows.map(|(name, row)| match row.values[..] {
            [value] => format!("{name} = {:.4} {}", value.value, row.unit),
            _ => format!("{name} is skipped"),
        });
        shown.collect()
    }

    #[test]
    fn a_rate_is_read_before_a_time_and_a_count_names_no_row() {
        let table = "Step   Iterations  Best (ms)  kB/s\n----\npack   17          2.5        4.5\nsend   19          3.5        6.5\nRan 2 steps in 9 s";
        assert_eq!(
            rows(table),
            ["pack = 4500.0000 B/s", "send = 6500.0000 B/s"]
        );
    }

    #[test]
    fn a_title_may_have_several_words() {
        let table =
            "Step    Top Rate kB/s  Mean time\nPack:       4.5     0.25\nSend:       6.5     0.5";
        assert_eq!(
            rows(table),
            ["Pack = 4500.0000 B/s", "Send = 6500.0000 B/s"]
        );
        assert_eq!(rows(&table.replace(' ', "\u{a0}")), rows(table));
    }

    #[test]
    fn a_name_may_stand_last_and_a_percentage_is_no_part_of_it() {
        let table = "| relative | op/s | err% | benchmark\n| 100.0% | 2.5 | 0.7% | `pack`\n\
                     | 180.0% | 4.5 | 9.1% | :wavy_dash: `send` (~1.0 iters. Raise `epochs`)";
        assert_eq!(rows(table), ["pack = 2.5000 op/s", "send = 4.5000 op/s"]);
    }

    #[test]
    fn units_may_stand_on_a_line_of_their_own() {
        let table = "# bytes  kind   took     raw     net\n#   (B)         (ms)  (kB/s)  (kB/s)\n      0  copy   1.50    0.00    0.00\n     64  copy   2.50    1.00    2.00";
        assert_eq!(
            rows(table),
            ["0 copy is skipped", "64 copy = 2000.0000 B/s"]
        );
    }

    #[test]
    fn a_list_takes_the_unit_of_its_heading_until_it_ends() {
        let list = "Cores : 8\nReading (kB/s)\n  near : 2.5\n  far : 1.5\nSkipped!\nErrors : 3\nwait 3.5 us";
        assert_eq!(
            rows(list),
            [
                "Reading/near = 2500.0000 B/s",
                "Reading/far = 1500.0000 B/s"
            ]
        );
    }

    #[test]
    fn a_row_without_a_figure_is_not_dropped_silently() {
        let expected = ["a is skipped", "b = 1234.5000 B/s"];
        assert_eq!(rows("name  B/s\na  nan\nb  1,234.5"), expected);
        assert_eq!(
            rows("In (B/s)\n a : nan\n b : 1,234.5"),
            expected.map(|it| format!("In/{it}"))
        );
    }

    #[test]
    fn a_sentence_below_gives_the_unit_of_every_column() {
        let table =
            "[-- sum --]\n     |  loop  |  tree\n2 threads: -----\n  64 |  1.5   |  2.5 (! 30%)\n";
        assert!(rows(table).is_empty());
        assert_eq!(
            rows(&format!("{table}Times are in milliseconds (ms).")),
            [
                "2 threads/64/loop = 0.0015 s",
                "2 threads/64/tree = 0.0025 s"
            ]
        );
    }
}
