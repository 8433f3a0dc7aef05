//! Readings at a path in JSON documents.

use super::documents::Documents;
use super::edges::{Label, Spelled};
use super::harness;
use crate::model::units::Unit;
use serde_json::Value;

pub struct JsonReader {
    path: Vec<String>,
    name_field: Option<String>,
    /// The base of the recipe's unit.
    declared: Option<String>,
    documents: Documents,
}

/// Where a walk has come to.
#[derive(Clone, Copy)]
struct Place<'a> {
    name: &'a str,
    /// What the last `*` stands for.
    element: &'a Value,
    unit: &'a str,
}

impl JsonReader {
    /// `results.*.speed`, `results[0].speed` and `/results/0/speed` are all paths.
    pub fn new(path: &str, name_field: Option<String>, declared: Option<&Unit>) -> JsonReader {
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
        JsonReader {
            path,
            name_field,
            declared: declared.map(|unit| unit.base.clone()),
            documents: Documents::default(),
        }
    }

    pub fn read(
        &mut self,
        line: &str,
        take: &mut impl FnMut(Spelled) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some(document) = self.documents.line(line)? else {
            return Ok(());
        };
        match serde_json::from_str(&document) {
            Ok(element) => self.walk(
                &element,
                &self.path,
                Place {
                    name: "",
                    element: &element,
                    unit: "",
                },
                take,
            ),
            Err(error) => Err(format!(
                "the JSON that ends here is broken ({error}); is other output mixed into it?"
            )),
        }
    }

    fn walk(
        &self,
        value: &Value,
        path: &[String],
        place: Place,
        take: &mut impl FnMut(Spelled) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some((key, rest)) = path.split_first() else {
            if is_a_scatter(place.element) {
                return Ok(());
            }
            return take(Spelled {
                name: place.name,
                value: &as_text(value),
                unit: if value.is_number() { place.unit } else { "" },
                label: Label::Element(place.element),
                not_run: place.element.as_object().and_then(harness::not_run),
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
                    self.walk(child, rest, Place { unit, ..place }, take)
                });
            }
        };
        children.into_iter().try_for_each(|(key, element)| {
            let own = self
                .name_field
                .as_ref()
                .and_then(|field| element.get(field))
                .map_or(key, as_text);
            let name = if place.name.is_empty() {
                own
            } else {
                format!("{}/{own}", place.name)
            };
            self.walk(
                element,
                rest,
                Place {
                    name: &name,
                    element,
                    unit: "",
                },
                take,
            )
        })
    }

    /// A unit that the document gives for `key` can change, and the recipe's cannot follow it.
    fn unit_beside<'a>(&self, key: &str, object: &'a Value) -> &'a str {
        let ending = key.rsplit('_').next().unwrap_or(key);
        let own = [
            format!("{ending}_unit"),
            format!("{key}_unit"),
            format!("{key}Unit"),
        ];
        // A plain `unit` may be another field's.
        let is_shared_rightly = |unit: &&str| match &self.declared {
            Some(declared) => Unit::parse(unit).is_ok_and(|unit| unit.base == *declared),
            None => key == "value" && Unit::parse(unit).is_ok_and(|unit| unit.recognised),
        };
        let field = |name: &str| object.get(name)?.as_str();
        let is_of_its_kind = |unit: &&str| {
            Unit::parse(unit).is_ok_and(|unit| {
                unit.recognised
                    && self
                        .declared
                        .as_ref()
                        .is_none_or(|declared| *declared == unit.base)
            })
        };
        let shared = || {
            ["unit", "units"]
                .into_iter()
                .find_map(field)
                .filter(is_shared_rightly)
        };
        own.iter()
            .find_map(|name| field(name))
            .filter(is_of_its_kind)
            .or_else(shared)
            .unwrap_or_default()
    }
}

/// Google Benchmark gives these in the field of a time.
fn is_a_scatter(element: &Value) -> bool {
    element
        .get("aggregate_name")
        .is_some_and(|name| name == "stddev" || name == "cv")
}

fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
