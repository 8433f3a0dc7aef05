//! Serialises floating-point numbers without losing infinity or NaN. JSON has neither, and
//! `serde_json` would write them as a `null` that cannot be read back, so they become strings.

use super::verdict::Interval;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;
use std::marker::PhantomData;

/// Serialises a field of type `T` whose numbers may be infinite or NaN. Use it as
/// `#[serde(with = "LosslessFloats::<f64>")]`.
pub(super) struct LosslessFloats<T>(PhantomData<T>);

impl<T: HasFloats> LosslessFloats<T> {
    pub fn serialize<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        value.to_json().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        T::Json::deserialize(deserializer).map(T::from_json)
    }
}

impl<T: HasFloats> JsonSchema for LosslessFloats<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::Json::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T::Json>()
    }
}

/// A value that consists of floating-point numbers, with a form that JSON can always hold.
pub(super) trait HasFloats: Copy {
    type Json: Serialize + DeserializeOwned + JsonSchema;
    fn to_json(self) -> Self::Json;
    fn from_json(json: Self::Json) -> Self;
}

/// A number, or one of the strings `inf`, `-inf` and `nan`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum AnyNumber {
    Finite(f64),
    NotFinite(NotFinite),
}

/// A floating-point value for which JSON has no number.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) enum NotFinite {
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    NegativeInfinity,
    #[serde(rename = "nan")]
    NotANumber,
}

impl HasFloats for [f64; 2] {
    type Json = [AnyNumber; 2];

    fn to_json(self) -> Self::Json {
        self.map(f64::to_json)
    }

    fn from_json(json: Self::Json) -> Self {
        json.map(f64::from_json)
    }
}

impl HasFloats for f64 {
    type Json = AnyNumber;

    fn to_json(self) -> AnyNumber {
        match self {
            f64::INFINITY => AnyNumber::NotFinite(NotFinite::Infinity),
            f64::NEG_INFINITY => AnyNumber::NotFinite(NotFinite::NegativeInfinity),
            _ if self.is_nan() => AnyNumber::NotFinite(NotFinite::NotANumber),
            _ => AnyNumber::Finite(self),
        }
    }

    fn from_json(json: AnyNumber) -> f64 {
        match json {
            AnyNumber::Finite(number) => number,
            AnyNumber::NotFinite(NotFinite::Infinity) => f64::INFINITY,
            AnyNumber::NotFinite(NotFinite::NegativeInfinity) => f64::NEG_INFINITY,
            AnyNumber::NotFinite(NotFinite::NotANumber) => f64::NAN,
        }
    }
}

/// A confidence interval for a relative change, in percent, whose bounds may be infinite.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct AnyInterval {
    low_pct: AnyNumber,
    high_pct: AnyNumber,
}

impl HasFloats for Interval {
    type Json = AnyInterval;

    fn to_json(self) -> AnyInterval {
        AnyInterval {
            low_pct: self.low_pct.to_json(),
            high_pct: self.high_pct.to_json(),
        }
    }

    fn from_json(json: AnyInterval) -> Interval {
        Interval {
            low_pct: f64::from_json(json.low_pct),
            high_pct: f64::from_json(json.high_pct),
        }
    }
}

impl<T: HasFloats> HasFloats for Option<T> {
    type Json = Option<T::Json>;

    fn to_json(self) -> Self::Json {
        self.map(T::to_json)
    }

    fn from_json(json: Self::Json) -> Self {
        json.map(T::from_json)
    }
}
