//! Turns a `RunSpec` back into the command-line options of `bench run`. They are needed for the
//! command that repeats a run, and for the key by which a search is resumed.

use crate::model::{RunSpec, Schedule};
use std::time::Duration;

/// The variables that have a flag of their own, such as `--mode`, in place of `--set`.
const VARS_WITH_FLAGS: [&str; 4] = ["mode", "mask", "public-key", "extra-args"];

/// Returns the spec as command-line arguments, with secrets redacted.
pub fn redacted_arguments(spec: &RunSpec) -> Vec<String> {
    // The pattern names every field, so that a new one cannot be forgotten here.
    let RunSpec {
        vars,
        sweep,
        schedule,
        order,
        warmup,
        window,
        margin_pct,
        fail_if_slower_pct,
        require_faster_pct,
        allow_missing,
        accept,
        pin,
        kernels,
        explain,
        profile,
        staged,
        no_fork,
        // These two change nothing that is measured.
        label: _,
        keep_warm: _,
        skip_gpu_check,
        startup_timeout,
        launch_timeout,
        // No flag sets a search's goal.
        search_goal: _,
    } = spec;
    let number = |number: &Option<f64>| number.map(|number| number.to_string());
    let time = |time: &Option<Duration>| time.map(|time| time.as_secs_f64().to_string());
    let (named_schedule, repeats) = match schedule {
        Schedule::Fixed { repeats } => (None, Some(repeats.to_string())),
        // `--warmup` or `--seconds` would otherwise select the fixed schedule.
        Schedule::Adaptive { .. } => (warmup.or(*window).map(|_| "adaptive".to_owned()), None),
    };
    let options_with_values = [
        ("--schedule", named_schedule),
        ("--order", order.map(|order| order.to_string())),
        ("--precision", number(&schedule.precision_pct())),
        ("--max-time", time(&schedule.max_time())),
        ("--seconds", time(window)),
        ("--warmup", time(warmup)),
        ("--repeats", repeats),
        ("--margin", number(margin_pct)),
        ("--fail-if-slower", number(fail_if_slower_pct)),
        ("--require-faster", number(require_faster_pct)),
        ("--startup-timeout", time(startup_timeout)),
        ("--launch-timeout", time(launch_timeout)),
    ];
    let mut arguments = Vec::new();
    let mut option = |flag: &str, value: String| arguments.extend([flag.to_owned(), value]);
    for (flag, value) in options_with_values {
        if let Some(value) = value {
            option(flag, value);
        }
    }
    for name in allow_missing {
        option("--allow-missing", name.clone());
    }
    for check in accept {
        option("--accept", check.to_string());
    }
    for axis in sweep {
        option("--sweep", axis.assignment().to_string());
    }
    for (name, value) in vars.iter() {
        if VARS_WITH_FLAGS.contains(&name) {
            option(&format!("--{name}"), value.to_string());
        } else {
            option("--set", format!("{name}={value}"));
        }
    }
    let switches = [
        pin.map(|pin| if pin { "--pin" } else { "--no-pin" }),
        explain
            .then_some("--explain")
            .or(kernels.then_some("--kernels")),
        staged.map(|staged| if staged { "--staged" } else { "--no-staged" }),
        profile.then_some("--profile"),
        no_fork.then_some("--no-fork"),
        skip_gpu_check.then_some("--skip-gpu-check"),
    ];
    arguments.extend(switches.into_iter().flatten().map(String::from));
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{VariableAxis, Vars};

    #[test]
    fn a_spec_is_written_as_its_flags_without_its_secrets() {
        let spec = RunSpec {
            vars: Vars::from_user_input([("mode", "exact"), ("n", "1"), ("token", "hunter2")]),
            sweep: vec![VariableAxis::new("batch", ["1M", "4M"])],
            schedule: Schedule::Fixed { repeats: 3 },
            pin: Some(false),
            ..RunSpec::default()
        };
        assert_eq!(
            redacted_arguments(&spec).join(" "),
            "--repeats 3 --sweep batch=1M,4M --mode exact --set n=1 --set token=[hidden] --no-pin"
        );
    }
}
