//! Stores a typed value, such as a finding, beside the sentence that words it. Scripts read the
//! sentence, while bench reads the value and words it afresh. If the value is absent or is of a
//! kind that this version does not know, bench falls back to the sentence.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;

/// The typed value that is stored beside a sentence, if there is one. Reading it never fails: JSON
/// that this version does not understand counts as no value.
#[derive(Serialize)]
#[serde(transparent)]
pub struct StoredTypedValue<T>(pub Option<T>);

impl<T> StoredTypedValue<T> {
    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }
}

impl<T: Serialize + Clone> StoredTypedValue<T> {
    /// Wraps `value`, unless it or a part of it is known only by its sentence. Those variants are
    /// the ones that refuse to be serialised.
    pub fn of(value: &T) -> StoredTypedValue<T> {
        let is_typed = serde_json::to_writer(std::io::sink(), value).is_ok();
        StoredTypedValue(is_typed.then(|| value.clone()))
    }

    /// Returns the list to store beside the sentences of `values`, in the same order. It is empty
    /// if none of them is typed.
    pub fn list<'a>(values: impl IntoIterator<Item = &'a T>) -> Vec<StoredTypedValue<T>>
    where
        T: 'a,
    {
        let list = Vec::from_iter(values.into_iter().map(StoredTypedValue::of));
        if list.iter().all(StoredTypedValue::is_absent) {
            return Vec::new();
        }
        list
    }
}

/// Reads a list of sentences and the list of typed values beside it. Each typed value is preferred
/// to the sentence at the same index, which `from_sentence` wraps otherwise.
pub fn prefer_typed<T>(
    typed: Vec<StoredTypedValue<T>>,
    sentences: Vec<String>,
    from_sentence: fn(String) -> T,
) -> Vec<T> {
    let count = typed.len().max(sentences.len());
    let (mut typed, mut sentences) = (typed.into_iter(), sentences.into_iter());
    let values = (0..count).filter_map(|_| {
        let fallback = sentences.next().map(from_sentence);
        typed.next().and_then(|it| it.0).or(fallback)
    });
    values.collect()
}

impl<T> Default for StoredTypedValue<T> {
    fn default() -> StoredTypedValue<T> {
        StoredTypedValue(None)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for StoredTypedValue<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<StoredTypedValue<T>, D::Error> {
        let json = serde_json::Value::deserialize(deserializer)?;
        Ok(StoredTypedValue(serde_json::from_value(json).ok()))
    }
}

impl<T: JsonSchema> JsonSchema for StoredTypedValue<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Option<T>>()
    }
}

#[cfg(test)]
mod tests;
