//! Encodes a `RunSpec` so that it can be sent to the runner on another machine. The encoding is
//! gzipped JSON in base64, which is a single word that needs no shell quoting.

use super::packed;
use crate::model::{RunSpec, Secret, VariableAxis, Vars};
use crate::{refusal, refuse};
use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const FORMAT: u32 = 1;

/// The versioned JSON form in which a run's options (`RunSpec`) are sent to another machine.
#[derive(Serialize, Deserialize)]
struct EncodedSpec {
    format: u32,
    /// The options that differ from their defaults. Omitting the rest lets an older runner accept
    /// the spec unless it uses an option that the runner does not know.
    spec: Map<String, Value>,
    vars: IndexMap<String, String>,
    sweep: Vec<(String, Vec<String>)>,
}

fn fields(spec: &RunSpec) -> Map<String, Value> {
    match serde_json::to_value(spec) {
        Ok(Value::Object(fields)) => fields,
        _ => unreachable!("a spec is a plain struct"),
    }
}

/// Encodes the spec as one base64 word. The word is a `Secret` because it contains the variables'
/// values as they were typed, including any keys or passwords.
pub fn encode(spec: &RunSpec) -> Secret {
    let defaults = fields(&RunSpec::default());
    let mut non_default = fields(spec);
    non_default.retain(|name, value| defaults.get(name) != Some(value));
    let exposed = |axis: &VariableAxis| {
        axis.values
            .iter()
            .map(|value| value.expose().to_owned())
            .collect()
    };
    let encoded = EncodedSpec {
        format: FORMAT,
        spec: non_default,
        vars: spec.vars.exposed(),
        sweep: spec
            .sweep
            .iter()
            .map(|axis| (axis.name.clone(), exposed(axis)))
            .collect(),
    };
    let json = serde_json::to_string(&encoded).expect("a spec is plain data");
    Secret::new(STANDARD.encode(packed::compress(&json)))
}

pub fn decode(word: &str) -> Result<RunSpec> {
    let json = STANDARD
        .decode(word)
        .ok()
        .and_then(|bytes| packed::decompress(&bytes).ok());
    let Some(encoded) = json.and_then(|json| serde_json::from_str::<EncodedSpec>(&json).ok())
    else {
        refuse!("the run's options were damaged on their way here; give them as flags")
    };
    let too_new = |cause: String| {
        refusal!(
            "this runner is older than the options that it was sent ({cause}); build the image \
             again"
        )
    };
    if encoded.format > FORMAT {
        return Err(too_new(format!("format {}", encoded.format)));
    }
    let spec: RunSpec =
        serde_json::from_value(encoded.spec.into()).map_err(|error| too_new(error.to_string()))?;
    let sweep = encoded
        .sweep
        .iter()
        .map(|(name, values)| VariableAxis::new(name, values))
        .collect();
    Ok(RunSpec {
        vars: Vars::from_user_input(encoded.vars),
        sweep,
        ..spec
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Schedule;
    use std::time::Duration;

    fn word(json: &str) -> String {
        STANDARD.encode(packed::compress(json))
    }

    #[test]
    fn every_field_survives_a_round_trip() {
        let time = |millis| Some(Duration::from_millis(millis));
        let spec = RunSpec {
            vars: Vars::from_user_input([("token", "hunter2"), ("args", "a 'b' $(c) %j\n")]),
            sweep: vec![
                VariableAxis::new("n", ["1", "2 3"]),
                VariableAxis::new("api-key", ["x", "y"]),
            ],
            schedule: Schedule::Adaptive {
                precision_pct: Some(0.1),
                max_time: time(1),
            },
            order: Some(crate::model::SideOrder::Alternate),
            warmup: time(2),
            window: time(3),
            margin_pct: Some(4.0),
            fail_if_slower_pct: Some(5.0),
            require_faster_pct: Some(6.0),
            label: Some("17".into()),
            allow_missing: vec!["a b".into()],
            accept: vec![crate::model::Check::KernelTime],
            pin: Some(false),
            kernels: true,
            explain: true,
            profile: true,
            staged: Some(true),
            no_fork: true,
            keep_warm: time(8),
            skip_gpu_check: true,
            startup_timeout: time(6),
            launch_timeout: time(7),
            search_goal: Some(crate::model::SearchStepGoal {
                metric: Some("speed".into()),
                question: crate::model::SearchQuestion::WhichHalf {
                    change: -0.1,
                    variance: 1e-5,
                },
            }),
        };
        let arrived = decode(encode(&spec).expose()).unwrap();
        assert_eq!(arrived, spec);
        assert!(!format!("{arrived:?}").contains("hunter2"));
    }

    #[test]
    fn format_1_is_read_and_an_unknown_option_is_never_ignored() {
        let with = |spec: &str| {
            decode(&word(&format!(
                r#"{{"format":1,"spec":{spec},"vars":{{}},"sweep":[]}}"#
            )))
        };
        assert_eq!(
            with(r#"{"schedule":{"fixed":{"repeats":3}}}"#)
                .unwrap()
                .schedule,
            Schedule::Fixed { repeats: 3 }
        );
        assert!(
            with(r#"{"later":true}"#)
                .unwrap_err()
                .to_string()
                .contains("build the image again")
        );
        let searching = with(r#"{"aim":{"metric":null,"question":"links"}}"#).unwrap();
        assert!(searching.search_goal.is_some());
        assert!(decode("H4sI").unwrap_err().to_string().contains("damaged"));
    }
}
