//! Readings from JSON documents, on one line or many, among other output.

use super::edges::Spelled;
use serde_json::Value;

const MAX_DOCUMENT: usize = 16 << 20;

pub struct JsonReader {
    path: Vec<String>,
    name_field: Option<String>,
    document: String,
    depth: usize,
}

impl JsonReader {
    /// `results.*.speed`, `results[0].speed` and `/results/0/speed` are all paths.
    pub fn new(path: &str, name_field: Option<String>) -> JsonReader {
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
            document: String::new(),
            depth: 0,
        }
    }

    pub fn read(
        &mut self,
        line: &str,
        take: &mut impl FnMut(Spelled) -> Result<(), String>,
    ) -> Result<(), String> {
        let line = line.trim();
        if self.document.is_empty() && !starts_a_document(line) {
            return Ok(());
        }
        self.document.extend([line, "\n"]);
        if self.document.len() > MAX_DOCUMENT {
            return Err(format!(
                "a JSON document is larger than the limit of {} MiB",
                MAX_DOCUMENT >> 20
            ));
        }
        self.depth = self.depth.saturating_add_signed(depth_change(line));
        if self.depth > 0 {
            return Ok(());
        }
        match serde_json::from_str(&std::mem::take(&mut self.document)) {
            Ok(document) => self.walk(&document, &self.path, "", take),
            Err(error) => Err(format!(
                "the JSON that ends here is broken ({error}); is other output mixed into it?"
            )),
        }
    }

    fn walk(
        &self,
        value: &Value,
        path: &[String],
        name: &str,
        take: &mut impl FnMut(Spelled) -> Result<(), String>,
    ) -> Result<(), String> {
        let Some((key, rest)) = path.split_first() else {
            return take(Spelled {
                name,
                value: &as_text(value),
                unit: "",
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
                return child.map_or(Ok(()), |child| self.walk(child, rest, name, take));
            }
        };
        children.into_iter().try_for_each(|(key, child)| {
            let own = self
                .name_field
                .as_ref()
                .and_then(|field| child.get(field))
                .map_or(key, as_text);
            self.walk(
                child,
                rest,
                &if name.is_empty() {
                    own
                } else {
                    format!("{name}/{own}")
                },
                take,
            )
        })
    }
}

/// A line such as `[info] hello` does not.
fn starts_a_document(line: &str) -> bool {
    if !line.starts_with(['{', '[']) {
        return false;
    }
    match serde_json::from_str::<serde::de::IgnoredAny>(line) {
        Ok(_) => true,
        Err(error) => error.is_eof(),
    }
}

fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

fn depth_change(line: &str) -> isize {
    let mut change = 0;
    let mut in_string = false;
    let mut bytes = line.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', true) => _ = bytes.next(),
            (b'"', _) => in_string = !in_string,
            (b'{' | b'[', false) => change += 1,
            (b'}' | b']', false) => change -= 1,
            _ => {}
        }
    }
    change
}
