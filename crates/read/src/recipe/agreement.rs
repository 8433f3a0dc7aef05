//! Parses the entries of a recipe's `agree` list, which checks that all sides compute the same
//! answers. An entry is either a bare pattern, or a table with a pattern and a numeric tolerance.

use super::pattern::RecipeRegex;
use serde::de::{self, Deserializer, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize, Serializer};

/// One entry of a recipe's `agree` list. What its pattern captures from the program's output must
/// be the same on all sides.
#[derive(Debug, Clone)]
pub struct AgreementRule {
    pub pattern: RecipeRegex,
    /// How far captured numbers may differ. Without a tolerance, the text must be identical.
    pub tolerance: Option<Tolerance>,
}

/// How far a number may be from a reference value and still count as equal: `absolute`, plus
/// `relative` times the reference's magnitude.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

/// The table form of an entry in a recipe's `agree` list, before its tolerances are validated.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawAgreementTable {
    pattern: RecipeRegex,
    #[serde(default)]
    relative: f64,
    #[serde(default)]
    absolute: f64,
}

impl Tolerance {
    pub(super) fn checked(self) -> Result<Tolerance, &'static str> {
        match (0.0..1.0).contains(&self.relative) && (0.0..f64::INFINITY).contains(&self.absolute) {
            true => Ok(self),
            false => {
                Err("`relative` is a share below 1, such as 1e-3, and `absolute` is 0 or more")
            }
        }
    }

    /// Returns whether `value` is within the tolerance of `reference`. As in NumPy's `isclose`, NaN
    /// equals nothing, and an infinity equals only itself.
    pub fn allows(self, value: f64, reference: f64) -> bool {
        let is_near = (value - reference).abs() <= self.absolute + self.relative * reference.abs();
        value == reference || (reference.is_finite() && is_near)
    }
}

impl Serialize for AgreementRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let pattern = self.pattern.clone();
        match self.tolerance {
            Some(Tolerance { relative, absolute }) => RawAgreementTable {
                pattern,
                relative,
                absolute,
            }
            .serialize(serializer),
            None => pattern.serialize(serializer),
        }
    }
}

// This is written by hand because an untagged enum would hide the syntax error in a bad pattern.
impl<'de> Deserialize<'de> for AgreementRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<AgreementRule, D::Error> {
        deserializer.deserialize_any(AgreementRuleVisitor)
    }
}

/// A serde visitor that reads an entry of a recipe's `agree` list from a string or a table.
struct AgreementRuleVisitor;

impl<'de> Visitor<'de> for AgreementRuleVisitor {
    type Value = AgreementRule;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a pattern, or { pattern = '…', relative = 1e-3, absolute = 1e-6 }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<AgreementRule, E> {
        Ok(AgreementRule {
            pattern: text.to_owned().try_into().map_err(E::custom)?,
            tolerance: None,
        })
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<AgreementRule, M::Error> {
        let RawAgreementTable {
            pattern,
            relative,
            absolute,
        } = RawAgreementTable::deserialize(MapAccessDeserializer::new(map))?;
        let tolerance = Tolerance { relative, absolute }.checked();
        Ok(AgreementRule {
            pattern,
            tolerance: Some(tolerance.map_err(de::Error::custom)?),
        })
    }
}
