//! Builds the arguments with which the host starts the runner in an image. Docker, Apptainer,
//! Kubernetes and vast.ai all start it in the same way.

use bench_core::model::{RunSpec, Secret, SideOrder, UserText};
use bench_core::words::options::{self, RunOption};
use bench_core::{store, text};

/// The arguments and environment variables with which to start the runner in an image. Any of them
/// may contain a secret.
#[derive(Debug, Default)]
pub struct RunnerInvocation {
    arguments: Vec<Secret>,
    variables: Vec<(&'static str, Secret)>,
}

impl RunnerInvocation {
    /// Encodes `spec` for an image's runner. `spec_format` is the newest spec format that the
    /// runner reads, according to the image's label. An image without that label gets command-line
    /// options.
    pub fn for_spec(spec: &RunSpec, spec_format: Option<u32>) -> RunnerInvocation {
        if spec_format.is_none() {
            // A runner this old knows none of the newer options. It always alternates the sides,
            // and the host applies `allow_missing` itself when the record arrives.
            return RunnerInvocation::as_options(&RunSpec {
                allow_missing: Vec::new(),
                order: spec.order.filter(|order| *order != SideOrder::Alternate),
                ..spec.clone()
            });
        }
        RunnerInvocation {
            arguments: vec![Secret::new("--spec"), store::spec::encode(spec)],
            variables: Vec::new(),
        }
    }

    /// Encodes `spec` as command-line options. A platform may split an argument at its spaces, so
    /// values that are empty or contain whitespace go in environment variables instead.
    fn as_options(spec: &RunSpec) -> RunnerInvocation {
        let may_split = |value: &UserText| {
            value.expose().is_empty() || value.expose().contains(char::is_whitespace)
        };
        // A `--sweep` flag would override `BENCH_SWEEP`, so if one sweep needs the variable, all of
        // them must use it.
        let sweeps_need_variable = spec.sweep.iter().any(|axis| may_split(&axis.assignment()));
        let mut invocation = RunnerInvocation::default();
        let mut sets = Vec::new();
        let mut sweeps = Vec::new();
        for option in options::of_spec(spec) {
            match option {
                RunOption::Set { name, value } if may_split(&value) => {
                    sets.push(format!("{name}={}", value.expose()))
                }
                RunOption::Sweep(axis) if sweeps_need_variable => {
                    sweeps.push(axis.expose().to_owned())
                }
                option => invocation.arguments.extend(
                    option
                        .arguments()
                        .iter()
                        .map(|word| Secret::new(word.expose())),
                ),
            }
        }
        for (name, values) in [("BENCH_SET", sets), ("BENCH_SWEEP", sweeps)] {
            if !values.is_empty() {
                invocation
                    .variables
                    .push((name, Secret::new(text::shell_words(values))));
            }
        }
        invocation
    }

    pub fn exposed_arguments(&self) -> Vec<String> {
        self.arguments
            .iter()
            .map(|word| word.expose().to_owned())
            .collect()
    }

    pub fn exposed_variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.variables
            .iter()
            .map(|(name, value)| (*name, value.expose()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bench_core::model::{Schedule, VariableAxis, Vars};

    #[test]
    fn an_image_without_a_spec_label_gets_command_line_options() {
        let spec = RunSpec {
            vars: Vars::from_user_input([
                ("mode", "exact"),
                ("n", "1"),
                ("extra-args", "-a 'b c'"),
            ]),
            sweep: vec![VariableAxis::new("batch", ["1M", "4M"])],
            schedule: Schedule::Fixed { repeats: 3 },
            pin: Some(false),
            ..RunSpec::default()
        };
        let invocation = RunnerInvocation::for_spec(&spec, None);
        assert_eq!(
            invocation.exposed_arguments().join(" "),
            "--repeats 3 --sweep batch=1M,4M --mode exact --set n=1 --no-pin"
        );
        assert_eq!(
            Vec::from_iter(invocation.exposed_variables()),
            [("BENCH_SET", r"'extra-args=-a '\''b c'\'''")]
        );
        assert_eq!(
            RunnerInvocation::for_spec(&spec, Some(1)).exposed_arguments()[0],
            "--spec"
        );
    }
}
