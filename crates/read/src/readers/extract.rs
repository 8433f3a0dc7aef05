//! Extracts one metric's readings from lines of output, by the regular expression or JSON path that
//! the recipe gives. It applies the recipe's `from`, `until` and `section` keys, and converts each
//! number to its base unit so that `990 MH/s` and `1.0 GH/s` can be compared.

use super::capture_context::{
    RawReading, ReadingLabel, is_part_of_compound_time, is_part_of_longer_number, unit_after,
    unit_in_brackets, whole_unit,
};
use super::json::JsonPathScanner;
use crate::recipe::{RecipeRegex, ValueFinder, ValueSource};
use bench_core::model::NotRunKind;
use bench_core::model::units::{DecimalMark, PrintedNumber, Unit};
use regex::CaptureLocations;

/// One number from a program's output, parsed and converted to its base unit.
#[derive(Debug)]
pub struct ParsedReading<'a> {
    /// The name of the row. It is empty unless the metric captures names.
    pub row_name: &'a str,
    /// The number, scaled to the base unit, or `None` if the program printed a placeholder such as
    /// `nan`.
    pub number: Option<PrintedNumber>,
    pub unit: &'a str,
    pub label: ReadingLabel<'a>,
    /// If the output marks this row as failed or skipped, which of the two, and the reason.
    pub not_run: Option<(NotRunKind, &'a str)>,
}

/// Finds and parses the readings of one recipe metric in successive lines of a program's output.
pub struct ReadingExtractor<'r> {
    source: &'r ValueSource,
    scanner: LineScanner<'r>,
    /// Whether the output is currently between the recipe's `from` and `until` lines.
    is_between_from_and_until: bool,
    parser: ReadingParser,
}

/// The means by which a metric's readings are located in the output: a regular expression or a JSON
/// path.
enum LineScanner<'r> {
    Pattern(PatternScanner<'r>),
    Json(JsonPathScanner),
}

/// Locates readings in lines of text by the `value`, `unit` and `name` groups of a recipe's regular
/// expression.
struct PatternScanner<'r> {
    pattern: &'r RecipeRegex,
    locations: CaptureLocations,
    value_group: usize,
    unit_group: Option<usize>,
    name_group: Option<usize>,
    declared_unit: Option<&'r Unit>,
    /// The previous line, if it held no reading and might hold the next reading's name.
    previous_line: String,
    /// Whether the pattern matches a literal `\n`, and so expects a reading to span two lines.
    pattern_has_newline: bool,
}

/// Parses the text of a reading into a number in its base unit, applying the recipe's declared unit
/// and the current section heading.
#[derive(Default)]
struct ReadingParser {
    decimal: DecimalMark,
    declared_unit: Option<Unit>,
    /// The name captured from the latest section heading. It is prefixed to each row's name.
    section: String,
    /// The last unit that was parsed, with its text. It is cached because most lines repeat it.
    cached_unit: Option<(String, Unit)>,
    /// A reusable buffer for the text of the current reading's unit.
    unit_text_buffer: String,
}

impl<'r> ReadingExtractor<'r> {
    pub fn new(source: &'r ValueSource) -> ReadingExtractor<'r> {
        let scanner = match &source.finder {
            ValueFinder::Pattern(pattern) => LineScanner::Pattern(PatternScanner {
                pattern,
                locations: pattern.capture_locations(),
                value_group: pattern.group_index("value").unwrap_or_default(),
                unit_group: pattern.group_index("unit"),
                name_group: pattern.group_index("name"),
                declared_unit: source.unit.as_ref(),
                previous_line: String::new(),
                pattern_has_newline: pattern.as_str().replace(r"[^\n]", "").contains(r"\n"),
            }),
            ValueFinder::Json { path, name_field } => LineScanner::Json(JsonPathScanner::new(
                path,
                name_field.clone(),
                source.unit.as_ref(),
            )),
        };
        let parser = ReadingParser {
            decimal: source.decimal,
            declared_unit: source.unit.clone(),
            ..ReadingParser::default()
        };
        ReadingExtractor {
            source,
            scanner,
            is_between_from_and_until: source.from.is_none(),
            parser,
        }
    }

    /// Reads one line, and calls `emit` for each reading that is found.
    pub fn read(
        &mut self,
        line: &str,
        mut emit: impl FnMut(&ParsedReading) -> Result<(), String>,
    ) -> Result<(), String> {
        let is_match = |pattern: &Option<RecipeRegex>| {
            pattern
                .as_ref()
                .is_some_and(|pattern| pattern.is_match(line))
        };
        self.is_between_from_and_until = is_match(&self.source.from)
            || (self.is_between_from_and_until && !is_match(&self.source.until));
        if let Some(section) = &self.source.section_heading
            && section.is_match(line)
        {
            self.parser.enter_section(section.captures(line))?;
        }
        if !self.is_between_from_and_until {
            return Ok(());
        }
        let mut convert = |raw: RawReading| self.parser.parse(raw, &mut emit);
        match &mut self.scanner {
            LineScanner::Pattern(scanner) => scanner.read(line, &mut convert),
            LineScanner::Json(scanner) => scanner.read(line, &mut convert),
        }
    }

    /// Returns the parser's error, if JSON was to be read and some of it could not be.
    pub fn into_json_error(self) -> Option<serde_json::Error> {
        match self.scanner {
            LineScanner::Pattern(_) => None,
            LineScanner::Json(scanner) => scanner.into_error(),
        }
    }
}

impl PatternScanner<'_> {
    fn read(
        &mut self,
        line: &str,
        emit: &mut impl FnMut(RawReading) -> Result<(), String>,
    ) -> Result<(), String> {
        if self.name_group.is_none() {
            return self.read_text(line, emit);
        }
        let joined = self.join_with_previous_line(line);
        let mut has_read = false;
        self.read_text(joined.as_deref().unwrap_or(line), &mut |raw| {
            has_read = true;
            emit(raw)
        })?;
        self.previous_line.clear();
        if !has_read && (self.pattern_has_newline || !line.starts_with([' ', '\t'])) {
            self.previous_line.push_str(line);
        }
        Ok(())
    }

    /// Returns the previous line and `line` joined, if the pattern then finds a name in the former
    /// and the value in the latter. Some programs print a long name on a line of its own.
    fn join_with_previous_line(&mut self, line: &str) -> Option<String> {
        if self.previous_line.is_empty()
            || !(self.pattern_has_newline || line.starts_with([' ', '\t']))
        {
            return None;
        }
        let (name, value) = (self.name_group?, self.value_group);
        let mut name_and_value_starts = |text: &str| {
            self.pattern.captures_read(&mut self.locations, text)?;
            let name = self
                .locations
                .get(name)
                .filter(|(start, end)| !text[*start..*end].trim().is_empty())?;
            Some((name.0, self.locations.get(value)?.0))
        };
        if name_and_value_starts(line).is_some() {
            return None;
        }
        let joined = format!("{}\n{line}", self.previous_line);
        let (name, value) = name_and_value_starts(&joined)?;
        (name < self.previous_line.len() && self.previous_line.len() < value).then_some(joined)
    }

    fn read_text(
        &mut self,
        line: &str,
        emit: &mut impl FnMut(RawReading) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut from = 0;
        while let Some(whole_match) = self
            .pattern
            .captures_read_at(&mut self.locations, line, from)
        {
            let text = |group: Option<usize>| {
                group
                    .and_then(|group| self.locations.get(group))
                    .map_or("", |(start, end)| &line[start..end])
            };
            if let Some((start, end)) = self.locations.get(self.value_group) {
                let pattern_has_separators = || self.pattern.as_str().contains([',', '\'', '_']);
                if is_part_of_longer_number(
                    line,
                    start..end,
                    whole_match.range(),
                    pattern_has_separators,
                ) {
                    return Err(format!(
                        "the pattern takes only `{}` of a longer number; capture it with \\S+",
                        &line[start..end]
                    ));
                }
                if !text(self.unit_group).ends_with("/s")
                    && is_part_of_compound_time(line, start..end)
                {
                    return Err(
                        "this time is printed in parts; print one number, or use kind = \"wall\""
                            .to_owned(),
                    );
                }
                let mut unit = match self.unit_group.and_then(|unit| self.locations.get(unit)) {
                    Some((unit_start, unit_end)) if unit_start < unit_end => {
                        whole_unit(line, end, unit_start..unit_end, whole_match.end())?
                    }
                    _ if line[end..whole_match.end()].trim().is_empty() => {
                        unit_after(&line[start..end], &line[end..])
                    }
                    _ => "",
                };
                let before = &line[from..start];
                let has_no_unit =
                    unit.is_empty() && line[..end].ends_with(|c: char| c.is_ascii_digit());
                if let Some(declared) = self.declared_unit.filter(|_| has_no_unit) {
                    unit = unit_in_brackets(before, &line[end..], declared).unwrap_or("");
                }
                // If the number starts the line, whatever identifies it must come after, so the
                // whole line is its label.
                let starts_line =
                    self.name_group.is_none() && before.bytes().all(|byte| byte == b' ');
                emit(RawReading {
                    name: text(self.name_group).trim(),
                    value: &line[start..end],
                    unit,
                    label: ReadingLabel::SurroundingText(if starts_line { line } else { before }),
                    not_run: None,
                })?;
            }
            // Only named rows may repeat within a line, as in `GPU0: 1 MH/s GPU1: 2 MH/s`.
            if self.name_group.is_none() || whole_match.end() == from {
                break;
            }
            from = whole_match.end();
        }
        Ok(())
    }
}

impl ReadingParser {
    fn enter_section(&mut self, heading: Option<regex::Captures>) -> Result<(), String> {
        let group = |name| {
            heading
                .as_ref()
                .and_then(|heading| heading.name(name))
                .map(|group| group.as_str().trim())
        };
        self.section = group("name").unwrap_or_default().to_owned();
        if let Some(unit) = group("unit") {
            self.declared_unit = Some(Unit::parse(unit)?);
            self.cached_unit = None;
        }
        Ok(())
    }

    fn parse(
        &mut self,
        raw: RawReading,
        emit: &mut impl FnMut(&ParsedReading) -> Result<(), String>,
    ) -> Result<(), String> {
        let joined;
        let row_name = match (self.section.as_str(), raw.name) {
            ("", row) | (row, "") => row,
            (section, name) => {
                joined = format!("{section}/{name}");
                &joined
            }
        };
        let reading = ParsedReading {
            row_name,
            number: None,
            unit: "",
            label: raw.label,
            not_run: raw.not_run,
        };
        let Some((number, suffix)) = PrintedNumber::parse(raw.value, self.decimal)? else {
            return emit(&reading);
        };
        self.unit_text_buffer.clear();
        self.unit_text_buffer.extend([suffix, " ", raw.unit]);
        let cached = match self.cached_unit.take() {
            Some(cached) if cached.0 == self.unit_text_buffer => cached,
            _ => (self.unit_text_buffer.clone(), self.resolve_unit()?),
        };
        let (_, unit) = self.cached_unit.insert(cached);
        emit(&ParsedReading {
            number: Some(number.times(unit.factor)),
            unit: &unit.base,
            ..reading
        })
    }

    /// Combines the printed unit in `unit_text_buffer` with the recipe's declared unit. Fails if
    /// they conflict.
    fn resolve_unit(&self) -> Result<Unit, String> {
        let printed = Unit::parse(&self.unit_text_buffer)?;
        let Some(declared) = &self.declared_unit else {
            return Ok(printed);
        };
        let spelling = self.unit_text_buffer.trim();
        match printed.base.as_str() {
            "" if printed.factor != 1.0 && declared.factor != 1.0 => Err(format!(
                "both `{spelling}` and the recipe's `unit` scale the number; give `unit` without a prefix"
            )),
            "" => Ok(Unit {
                factor: printed.factor * declared.factor,
                ..declared.clone()
            }),
            base if base == declared.base
                || bench_core::model::units::reciprocal(base).as_ref() == Some(&declared.base) =>
            {
                Ok(printed)
            }
            _ => Err(format!(
                "`{spelling}` is another kind of unit than the recipe's `{}`; correct or remove `unit`",
                declared.base
            )),
        }
    }
}
