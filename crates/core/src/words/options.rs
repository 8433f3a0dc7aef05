//! Turns a `RunSpec` back into the command-line options of `bench run`. They are needed for the
//! command that repeats a run, and for images whose runner accepts only options and not a
//! serialised spec.

use crate::model::{RunSpec, Schedule, UserText};
use std::time::Duration;

/// The variables that have a flag of their own, such as `--mode`, in place of `--set`.
const VARS_WITH_FLAGS: [&str; 4] = ["mode", "mask", "public-key", "extra-args"];

/// One command-line option of `bench run`, with its value if it has one.
pub enum RunOption {
    Switch(&'static str),
    /// A flag with a value that contains no secret.
    Plain(&'static str, String),
    /// Sets a recipe variable, whose value may contain a secret.
    Set {
        name: String,
        value: UserText,
    },
    /// A `--sweep` option, with its value in the form `name=v1,v2`.
    Sweep(UserText),
}

impl RunOption {
    pub fn arguments(&self) -> Vec<UserText> {
        match self {
            RunOption::Switch(flag) => vec![UserText::public(*flag)],
            RunOption::Plain(flag, value) => vec![UserText::public(*flag), UserText::public(value)],
            RunOption::Set { name, value } if VARS_WITH_FLAGS.contains(&name.as_str()) => {
                vec![UserText::public(format!("--{name}")), value.clone()]
            }
            RunOption::Set { name, value } => {
                vec![
                    UserText::public("--set"),
                    value.map(|value| format!("{name}={value}")),
                ]
            }
            RunOption::Sweep(axis) => vec![UserText::public("--sweep"), axis.clone()],
        }
    }
}

pub fn of_spec(spec: &RunSpec) -> Vec<RunOption> {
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
        allow_missing,
        pin,
        kernels,
        staged,
        skip_gpu_check,
        startup_timeout,
        launch_timeout,
        // No flag sets a search's goal, which is sent only to a runner of the same version.
        aim: _,
    } = spec;
    let number = |number: &Option<f64>| number.map(|number| number.to_string());
    let time = |time: &Option<Duration>| time.map(|time| time.as_secs_f64().to_string());
    let (named_schedule, repeats) = match schedule {
        Schedule::Fixed { repeats } => (None, Some(repeats.to_string())),
        // `--warmup` or `--seconds` would otherwise select the fixed schedule.
        Schedule::Adaptive { .. } => (warmup.or(*window).map(|_| "adaptive".to_owned()), None),
    };
    let plain = [
        ("--schedule", named_schedule),
        ("--order", order.map(|order| order.to_string())),
        ("--precision", number(&schedule.precision_pct())),
        ("--max-time", time(&schedule.max_time())),
        ("--seconds", time(window)),
        ("--warmup", time(warmup)),
        ("--repeats", repeats),
        ("--margin", number(margin_pct)),
        ("--fail-if-slower", number(fail_if_slower_pct)),
        ("--startup-timeout", time(startup_timeout)),
        ("--launch-timeout", time(launch_timeout)),
    ];
    let mut options = Vec::new();
    for (flag, value) in plain {
        options.extend(value.map(|value| RunOption::Plain(flag, value)));
    }
    options.extend(
        allow_missing
            .iter()
            .map(|name| RunOption::Plain("--allow-missing", name.clone())),
    );
    options.extend(sweep.iter().map(|axis| RunOption::Sweep(axis.assignment())));
    for (name, value) in vars.iter() {
        options.push(RunOption::Set {
            name: name.to_owned(),
            value: value.clone(),
        });
    }
    options.extend(pin.map(|pin| RunOption::Switch(if pin { "--pin" } else { "--no-pin" })));
    options.extend(kernels.then_some(RunOption::Switch("--kernels")));
    options.extend(
        staged.map(|staged| RunOption::Switch(if staged { "--staged" } else { "--no-staged" })),
    );
    if *skip_gpu_check {
        options.push(RunOption::Switch("--skip-gpu-check"));
    }
    options
}

/// Returns the spec as command-line arguments, with secrets redacted.
pub fn redacted_arguments(spec: &RunSpec) -> Vec<String> {
    of_spec(spec)
        .iter()
        .flat_map(RunOption::arguments)
        .map(|word| word.to_string())
        .collect()
}
