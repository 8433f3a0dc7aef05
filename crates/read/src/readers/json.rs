//! Reads a metric that the recipe locates with a JSON path, such as `results.*.speed`. Each element
//! that a `*` matches becomes a named row. Units are taken from neighbouring fields where the
//! document has them.

use super::capture_context::{RawReading, ReadingLabel};
use super::harness;
use super::json_documents::JsonDocumentFinder;
use bench_core::model::units::Unit;
use serde_json::Value;

/// Finds the JSON documents in a program's output, and extracts the values at one path in each.
pub struct JsonPathScanner {
    path: Vec<String>,
    /// The field whose value names each element that a `*` matches. Without it, the element's key
    /// or index is the name.
    name_field: Option<String>,
    /// The base unit of the `unit` that the recipe declares, if any.
    declared_unit: Option<String>,
    documents: JsonDocumentFinder,
}

/// The context gathered so far while following a path down into a JSON document.
#[derive(Clone, Copy)]
struct JsonCursor<'a> {
    /// The row's name: the names of the elements that each `*` matched, joined by slashes.
    row_name: &'a str,
    /// The element that the last `*` matched, or the whole document before any `*`.
    last_wildcard_match: &'a Value,
    /// The unit that a sibling field gives for the value, or an empty string.
    unit: &'a str,
}

impl JsonPathScanner {
    /// Creates a scanner for `path`, which may be written as `results.*.speed`, `results[0].speed`
    /// or `/results/0/speed`.
    pub fn new(path: &str, name_field: Option<String>, declared: Option<&Unit>) -> JsonPathScanner {
        let separators: &[char] = if path.starts_with('/') {
            &['/']
        } else {
            &['.', '[', ']']
        };
        let path = path
            .trim_start_matches('$')
            .split(separators)
            .filter(|key| !key.is_empty())
            .map(String::from)
            .collect();
        JsonPathScanner {
            path,
            name_field,
            declared_unit: declared.map(|unit| unit.base.clone()),
            documents: JsonDocumentFinder::default(),
        }
    }

    pub fn read(
        &mut self,
        line: &str,
        emit: &mut impl FnMut(RawReading) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some(document) = self.documents.push_line(line)? else {
            return Ok(());
        };
        match serde_json::from_str(&document) {
            Ok(element) => self.walk(
                &element,
                &self.path,
                JsonCursor {
                    row_name: "",
                    last_wildcard_match: &element,
                    unit: "",
                },
                emit,
            ),
            Err(error) => Err(format!(
                "the JSON that ends here is broken ({error}); is other output mixed into it?"
            )),
        }
    }

    /// Returns the parser's error for JSON that was broken from its first line, or cut short.
    pub fn into_error(self) -> Option<serde_json::Error> {
        self.documents.into_error()
    }

    /// Follows the remaining `path` down from `value`, and calls `emit` for each value that it
    /// reaches.
    fn walk(
        &self,
        value: &Value,
        path: &[String],
        cursor: JsonCursor,
        emit: &mut impl FnMut(RawReading) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some((key, rest)) = path.split_first() else {
            if is_spread_aggregate(cursor.last_wildcard_match) {
                return Ok(());
            }
            return emit(RawReading {
                name: cursor.row_name,
                value: &as_text(value),
                unit: if value.is_number() { cursor.unit } else { "" },
                label: ReadingLabel::EnclosingJson(cursor.last_wildcard_match),
                not_run: cursor
                    .last_wildcard_match
                    .as_object()
                    .and_then(harness::not_run_status),
            });
        };
        let children: Vec<(String, &Value)> = match (key.as_str(), value) {
            ("*", Value::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), item))
                .collect(),
            ("*", Value::Object(fields)) => fields
                .iter()
                .map(|(key, item)| (key.clone(), item))
                .collect(),
            _ => {
                let child = value
                    .get(key)
                    .or_else(|| value.get(key.parse::<usize>().ok()?));
                let unit = if rest.is_empty() {
                    self.unit_beside(key, value)
                } else {
                    ""
                };
                return child.map_or(Ok(()), |child| {
                    self.walk(child, rest, JsonCursor { unit, ..cursor }, emit)
                });
            }
        };
        children
            .into_iter()
            .try_for_each(|(key, last_wildcard_match)| {
                let segment = self
                    .name_field
                    .as_ref()
                    .and_then(|field| last_wildcard_match.get(field))
                    .map_or(key, as_text);
                let name = if cursor.row_name.is_empty() {
                    segment
                } else {
                    format!("{}/{segment}", cursor.row_name)
                };
                self.walk(
                    last_wildcard_match,
                    rest,
                    JsonCursor {
                        row_name: &name,
                        last_wildcard_match,
                        unit: "",
                    },
                    emit,
                )
            })
    }

    /// Returns the unit that a sibling field, such as `time_unit`, gives for `key`, or an empty
    /// string. The document's unit is preferred because it can change between launches, while the
    /// recipe's is fixed.
    fn unit_beside<'a>(&self, key: &str, object: &'a Value) -> &'a str {
        let ending = key.rsplit('_').next().unwrap_or(key);
        let specific_fields = [
            format!("{ending}_unit"),
            format!("{key}_unit"),
            format!("{key}Unit"),
        ];
        // A field called just `unit` may describe another field, so it is checked more strictly.
        let applies_to_key = |unit: &&str| match &self.declared_unit {
            Some(declared) => Unit::parse(unit).is_ok_and(|unit| unit.base == *declared),
            None => key == "value" && Unit::parse(unit).is_ok_and(|unit| unit.recognised),
        };
        let field = |name: &str| object.get(name)?.as_str();
        let fits_declared_unit = |unit: &&str| {
            Unit::parse(unit).is_ok_and(|unit| {
                unit.recognised
                    && self
                        .declared_unit
                        .as_ref()
                        .is_none_or(|declared| *declared == unit.base)
            })
        };
        let generic_unit = || {
            ["unit", "units"]
                .into_iter()
                .find_map(field)
                .filter(applies_to_key)
        };
        specific_fields
            .iter()
            .find_map(|name| field(name))
            .filter(fits_declared_unit)
            .or_else(generic_unit)
            .unwrap_or_default()
    }
}

/// Whether `element` is a standard deviation or coefficient of variation. Google Benchmark reports
/// those in the same field as its times.
fn is_spread_aggregate(element: &Value) -> bool {
    element
        .get("aggregate_name")
        .is_some_and(|name| name == "stddev" || name == "cv")
}

fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
