//! The options that control measuring, shared by every command that measures, locally or remotely.
//! This module merges flags with their `BENCH_*` environment variables, rejects contradictory
//! combinations, and produces a `RunSpec`.

use super::values;
use anyhow::Result;
use bench_core::model::{Check, RunSpec, Schedule, SideOrder, Vars};
use bench_core::{folders, refuse};
use bench_runner::measure;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::time::Duration;

const DEFAULT_FIXED_REPEATS: usize = 2;

// The options that set the variables of a recipe (`bench.toml`).
#[derive(Args)]
#[command(next_help_heading = "Variables of the recipe")]
pub struct VariableArgs {
    /// Set a variable; may be repeated [env: BENCH_SET]
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Short for --set mode=…
    #[arg(long, env = "BENCH_MODE")]
    mode: Option<String>,
    /// Short for --set mask=…
    #[arg(long, env = "BENCH_EXACT_MASK")]
    mask: Option<String>,
    /// Short for --set public-key=…
    #[arg(
        long,
        env = "BENCH_PUBLIC_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    public_key: Option<String>,
    /// Short for --set extra-args=…; split into words as a shell would
    #[arg(
        long,
        env = "BENCH_EXTRA_ARGS",
        value_name = "WORDS",
        allow_hyphen_values = true
    )]
    extra_args: Option<String>,
}

// The options that control how a comparison is measured. They convert to a `RunSpec`.
#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub struct RunArgs {
    /// adaptive, the default, stops at --precision; --seconds, --warmup and --repeats imply fixed
    #[arg(long, env = "BENCH_SCHEDULE", value_parser = ["adaptive", "fixed"])]
    pub schedule: Option<String>,
    /// Of the sides in each adaptive round [default: the recipe's, or shuffled]
    #[arg(long, env = "BENCH_ORDER", value_parser = PossibleValuesParser::new(["alternate", "shuffled"]).try_map(|word| word.parse::<SideOrder>()))]
    order: Option<SideOrder>,
    /// Half the width of the interval to reach [default: 0.5, or 1 in exact mode, or a tenth of the difference]
    #[arg(long, env = "BENCH_PRECISION", value_name = "PCT", value_parser = values::positive_percent)]
    pub precision: Option<f64>,
    /// Stop an adaptive run after this long [default: 10m, for each cell of a sweep]
    #[arg(long, env = "BENCH_MAX_TIME", value_name = "TIME", value_parser = values::positive_time)]
    pub max_time: Option<Duration>,
    /// The measured window of a launch [fixed default: 120]
    #[arg(long, env = "BENCH_SECONDS", value_name = "TIME", value_parser = values::positive_time, allow_negative_numbers = true)]
    pub seconds: Option<Duration>,
    /// Dropped from each launch, counted from its first reading [fixed default: 30]
    #[arg(long, env = "BENCH_WARMUP", value_name = "TIME", value_parser = values::time, allow_negative_numbers = true)]
    pub warmup: Option<Duration>,
    /// Launches of each side [fixed default: 2]
    #[arg(long, env = "BENCH_REPEATS", value_name = "N", value_parser = values::count, allow_negative_numbers = true)]
    pub repeats: Option<usize>,
    /// An interval inside ±PCT that holds 0 is `same` [default: twice the precision]
    #[arg(long, env = "BENCH_MARGIN", value_name = "PCT", value_parser = values::percent)]
    margin: Option<f64>,
    /// Exit 3 if a candidate is shown to be over PCT slower, and 4 if that stays undecided
    #[arg(long, env = "BENCH_FAIL_IF_SLOWER", value_name = "PCT", value_parser = values::percent)]
    pub fail_if_slower: Option<f64>,
    /// Exit 0 only if a candidate is shown to be over PCT faster, 3 if it is shown not to be, and else 4
    #[arg(long, env = "BENCH_REQUIRE_FASTER", value_name = "PCT", value_parser = values::percent)]
    require_faster: Option<f64>,
    /// A name for this run, by which `bench list` and attempt/TEXT find it again
    #[arg(long, env = "BENCH_LABEL", value_name = "TEXT", value_parser = values::label)]
    label: Option<String>,
    #[command(flatten)]
    pub allowed_missing: AllowMissingArgs,
    #[command(flatten)]
    pub accepted: AcceptArgs,
    /// Compare the sides at each of these values; may be repeated [env: BENCH_SWEEP]
    #[arg(long, value_name = "NAME=V1,V2")]
    sweep: Vec<String>,
    /// Keep all sides on the same few CPUs, whatever the recipe says [env: BENCH_PIN=1]
    #[arg(long, overrides_with = "no_pin")]
    pin: bool,
    /// Do not pin [env: BENCH_PIN=0, or BENCH_NO_PIN=1]
    #[arg(long, overrides_with = "pin")]
    no_pin: bool,
    /// Add traced launches, and a table of the GPU's kernels
    #[arg(long, env = "BENCH_KERNELS", value_parser = values::switch)]
    kernels: bool,
    /// As --kernels, and say what changed, and where
    #[arg(long, env = "BENCH_EXPLAIN", value_parser = values::switch)]
    explain: bool,
    /// Add sampled launches, and a table of the host's functions
    #[arg(long, env = "BENCH_PROFILE", value_parser = values::switch)]
    profile: bool,
    /// Start many launches together, and let each use the GPU in its turn [env: BENCH_STAGED=1]
    #[arg(long, overrides_with = "no_staged")]
    staged: bool,
    /// Start each launch in its turn, whatever the recipe says [env: BENCH_STAGED=0]
    #[arg(long, overrides_with = "staged")]
    no_staged: bool,
    /// Start each Python afresh, instead of forking it from one that has loaded its modules
    #[arg(long, env = "BENCH_NO_FORK", value_parser = values::switch)]
    no_fork: bool,
    /// Keep Python and its imports alive for this long, so that the next command starts sooner
    #[arg(long, env = "BENCH_KEEP_WARM", value_name = "TIME", value_parser = values::positive_time)]
    keep_warm: Option<Duration>,
    /// Fail a launch that gives no reading for this long [default: 15m]
    #[arg(long, env = "BENCH_STARTUP_TIMEOUT", value_name = "TIME", value_parser = values::positive_time)]
    startup_timeout: Option<Duration>,
    /// Fail a launch that runs this long [default: 1h, if it should end by itself]
    #[arg(long, env = "BENCH_LAUNCH_TIMEOUT", value_name = "TIME", value_parser = values::positive_time)]
    launch_timeout: Option<Duration>,
    /// Start even if no GPU is found
    #[arg(long, env = "BENCH_SKIP_GPU_CHECK", value_parser = values::switch)]
    skip_gpu_check: bool,
    #[command(flatten)]
    pub variables: VariableArgs,
}

// The `--allow-missing` option, which names results that a candidate may lack and still pass the
// `--fail-if-slower` gate.
#[derive(Args)]
pub struct AllowMissingArgs {
    /// Let a gate pass although a candidate lacks this row or cell; may be repeated [env: BENCH_ALLOW_MISSING]
    #[arg(long, value_name = "NAME")]
    pub allow_missing: Vec<String>,
}

// The `--accept` option, which names checks whose findings are intended.
#[derive(Args)]
pub struct AcceptArgs {
    /// Give a verdict in spite of what this check finds; may be repeated
    #[arg(long, env = "BENCH_ACCEPT", value_name = "CHECK", value_delimiter = ',', value_parser = PossibleValuesParser::new(Check::NAMES).try_map(|name| name.parse::<Check>()))]
    pub accept: Vec<Check>,
}

impl AllowMissingArgs {
    /// Returns the names given with `--allow-missing`, or else those in `BENCH_ALLOW_MISSING`.
    pub fn names(&self) -> Result<Vec<String>> {
        if self.allow_missing.is_empty() {
            return values::words_in_env_var("BENCH_ALLOW_MISSING");
        }
        Ok(self.allow_missing.clone())
    }
}

impl VariableArgs {
    /// Returns the flag, environment variable and value of each shorthand for `--set`.
    fn shorthand_options(&self) -> [(&'static str, &'static str, &Option<String>); 4] {
        [
            ("--mode", "BENCH_MODE", &self.mode),
            ("--mask", "BENCH_EXACT_MASK", &self.mask),
            ("--public-key", "BENCH_PUBLIC_KEY", &self.public_key),
            ("--extra-args", "BENCH_EXTRA_ARGS", &self.extra_args),
        ]
    }

    /// Takes from `other` each setting for which `self` was given no flag.
    #[cfg(feature = "host")]
    pub fn fill_in_from(&mut self, other: &VariableArgs) {
        self.set.splice(0..0, other.set.iter().cloned());
        let fields = [
            &mut self.mode,
            &mut self.mask,
            &mut self.public_key,
            &mut self.extra_args,
        ];
        for (field, (_, variable, fallback)) in fields.into_iter().zip(other.shorthand_options()) {
            // Without a flag, clap fills the field from its environment variable.
            if *field == folders::env_var(variable) {
                field.clone_from(fallback);
            }
        }
    }

    /// Returns the recipe's variables. A value from any flag overrides a value from any environment
    /// variable.
    pub fn vars(&self) -> Result<Vars> {
        let from_set_flags = values::assignments("--set", &self.set)?;
        let mut vars = values::assignments("BENCH_SET", &values::words_in_env_var("BENCH_SET")?)?
            .with(&from_set_flags);
        for (flag, variable, value) in self.shorthand_options() {
            let name = flag.trim_start_matches('-');
            let is_overridden =
                from_set_flags.contains(name) && folders::env_var(variable) == *value;
            if let Some(value) = value
                && !is_overridden
            {
                vars.set(name, value);
            }
        }
        Ok(vars)
    }
}

// The variables of `--pin` and `--staged` are not declared with `env`, because clap would then take
// one for a conflict with the `--no-…` flag that is meant to override it.
impl RunArgs {
    /// Returns whether the user turned CPU pinning on or off, or `None` if they did neither.
    fn pinning(&self) -> Result<Option<bool>> {
        if self.pin || self.no_pin {
            return Ok(Some(self.pin));
        }
        if values::switch_in_env_var("BENCH_NO_PIN")? == Some(true) {
            return Ok(Some(false));
        }
        values::switch_in_env_var("BENCH_PIN")
    }

    /// Returns whether the user turned `--staged` on or off, or `None` if they did neither.
    fn staging(&self) -> Result<Option<bool>> {
        if self.staged || self.no_staged {
            return Ok(Some(self.staged));
        }
        values::switch_in_env_var("BENCH_STAGED")
    }

    /// Returns whether the options select the fixed schedule rather than the adaptive one. Fails if
    /// they mix options of both.
    fn is_fixed(&self) -> Result<bool> {
        let first_given = |options: &[(&'static str, bool)]| {
            options
                .iter()
                .find(|(_, is_given)| *is_given)
                .map(|(name, _)| *name)
        };
        let repeats = ("--repeats (BENCH_REPEATS)", self.repeats.is_some());
        let timing = [
            ("--seconds (BENCH_SECONDS)", self.seconds.is_some()),
            ("--warmup (BENCH_WARMUP)", self.warmup.is_some()),
        ];
        let adaptive_only = [
            ("--precision (BENCH_PRECISION)", self.precision.is_some()),
            ("--max-time (BENCH_MAX_TIME)", self.max_time.is_some()),
            (
                "--order shuffled (BENCH_ORDER)",
                self.order == Some(SideOrder::Shuffled),
            ),
        ];
        let (fixed_option, adaptive_option) = match self.schedule.as_deref() {
            Some("adaptive") => (first_given(&[repeats]), Some("--schedule adaptive")),
            Some(_) => (Some("--schedule fixed"), first_given(&adaptive_only)),
            None => (
                first_given(&[repeats, timing[0], timing[1]]),
                first_given(&adaptive_only),
            ),
        };
        if let Some((fixed_option, adaptive_option)) = fixed_option.zip(adaptive_option) {
            let advice = if self.repeats.is_none() && self.schedule.is_none() {
                ", or add --schedule adaptive"
            } else {
                ""
            };
            refuse!(
                "{fixed_option} belongs to the fixed schedule, and {adaptive_option} to the adaptive one; drop one{advice}"
            );
        }
        Ok(fixed_option.is_some())
    }

    pub fn spec(&self) -> Result<RunSpec> {
        let schedule = if self.is_fixed()? {
            Schedule::Fixed {
                repeats: self.repeats.unwrap_or(DEFAULT_FIXED_REPEATS),
            }
        } else {
            Schedule::Adaptive {
                precision_pct: self.precision,
                max_time: self.max_time,
            }
        };
        let spec = RunSpec {
            vars: self.variables.vars()?,
            sweep: values::axes("--sweep", &self.sweep, "BENCH_SWEEP")?,
            schedule,
            order: self.order,
            warmup: self.warmup,
            window: self.seconds,
            margin_pct: self.margin,
            fail_if_slower_pct: self.fail_if_slower,
            require_faster_pct: self.require_faster,
            label: self.label.clone(),
            allow_missing: self.allowed_missing.names()?,
            accept: self.accepted.accept.clone(),
            pin: self.pinning()?,
            kernels: self.kernels || self.explain,
            explain: self.explain,
            profile: self.profile,
            staged: self.staging()?,
            no_fork: self.no_fork,
            keep_warm: self.keep_warm,
            skip_gpu_check: self.skip_gpu_check,
            startup_timeout: self.startup_timeout,
            launch_timeout: self.launch_timeout,
            search_goal: None,
        };
        measure::check_sweep_size(&spec)?;
        Ok(spec)
    }
}
