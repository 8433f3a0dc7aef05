//! An entry of `agree`: a pattern, or a table that gives one a tolerance.

use super::pattern::Pattern;
use serde::de::{self, Deserializer, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone)]
pub struct Agreement {
    pub pattern: Pattern,
    pub tolerance: Option<Tolerance>,
}

#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    pattern: Pattern,
    #[serde(default)]
    relative: f64,
    #[serde(default)]
    absolute: f64,
}

impl Tolerance {
    /// As NumPy's `isclose`: NaN agrees with nothing, and infinity only with itself.
    pub fn allows(self, value: f64, reference: f64) -> bool {
        let is_near = (value - reference).abs() <= self.absolute + self.relative * reference.abs();
        value == reference || (reference.is_finite() && is_near)
    }
}

impl Serialize for Agreement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let pattern = self.pattern.clone();
        match self.tolerance {
            Some(Tolerance { relative, absolute }) => Table {
                pattern,
                relative,
                absolute,
            }
            .serialize(serializer),
            None => pattern.serialize(serializer),
        }
    }
}

// An untagged enum would lose the cause of an error in a pattern.
impl<'de> Deserialize<'de> for Agreement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Agreement, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Agreement;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a pattern, or { pattern = '…', relative = 1e-3, absolute = 1e-6 }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Agreement, E> {
        Ok(Agreement {
            pattern: text.to_owned().try_into().map_err(E::custom)?,
            tolerance: None,
        })
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Agreement, M::Error> {
        let Table {
            pattern,
            relative,
            absolute,
        } = Table::deserialize(MapAccessDeserializer::new(map))?;
        if !(0.0..1.0).contains(&relative) || !(0.0..f64::INFINITY).contains(&absolute) {
            return Err(de::Error::custom(
                "`relative` is a share below 1, such as 1e-3, and `absolute` is 0 or more",
            ));
        }
        Ok(Agreement {
            pattern,
            tolerance: Some(Tolerance { relative, absolute }),
        })
    }
}
