//! The options of a run, wherever it takes place.

use super::values;
use crate::measure::Schedule;
use crate::reading::Limits;
use crate::recipe::Vars;
use crate::refuse;
use crate::runner::Options;
use anyhow::Result;
use clap::Args;
use clap::builder::FalseyValueParser;
use std::time::Duration;

const FIXED_REPEATS: usize = 2;

#[derive(Args, Clone, Default)]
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
    #[arg(long, env = "BENCH_PUBLIC_KEY", value_name = "KEY", hide_env_values = true)]
    public_key: Option<String>,
    /// Short for --set extra-args=…; split into words as a shell would
    #[arg(long, env = "BENCH_EXTRA_ARGS", value_name = "WORDS", allow_hyphen_values = true)]
    extra_args: Option<String>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Measuring")]
pub struct RunArgs {
    /// adaptive, the default, stops at --precision; --seconds, --warmup and --repeats imply fixed
    #[arg(long, env = "BENCH_SCHEDULE", value_parser = ["adaptive", "fixed"])]
    pub schedule: Option<String>,
    /// Half the width of the interval to reach [default: 0.5, or 1 in exact mode]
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
    /// Compare the sides at each of these values; may be repeated [env: BENCH_SWEEP]
    #[arg(long, value_name = "NAME=V1,V2")]
    sweep: Vec<String>,
    /// Keep all sides on the same few CPUs, whatever the recipe says [env: BENCH_PIN=1]
    #[arg(long, overrides_with = "no_pin")]
    pin: bool,
    /// Do not pin [env: BENCH_PIN=0, or BENCH_NO_PIN=1]
    #[arg(long, overrides_with = "pin")]
    no_pin: bool,
    /// Fail a launch that gives no reading for this long [default: 15m]
    #[arg(long, env = "BENCH_STARTUP_TIMEOUT", value_name = "TIME", value_parser = values::positive_time)]
    startup_timeout: Option<Duration>,
    /// Fail a launch that should end by itself, and runs this long [default: 1h]
    #[arg(long, env = "BENCH_LAUNCH_TIMEOUT", value_name = "TIME", value_parser = values::positive_time)]
    launch_timeout: Option<Duration>,
    /// Start even if no GPU is found
    #[arg(long, env = "BENCH_SKIP_GPU_CHECK", value_parser = FalseyValueParser::new())]
    skip_gpu_check: bool,
    #[command(flatten)]
    pub variables: VariableArgs,
}

/// One option as the runner takes it. A switch has no value.
pub struct Given {
    pub flag: &'static str,
    pub value: Option<String>,
}

impl VariableArgs {
    fn short_forms(&self) -> [(&'static str, &'static str, &Option<String>); 4] {
        [
            ("--mode", "BENCH_MODE", &self.mode),
            ("--mask", "BENCH_EXACT_MASK", &self.mask),
            ("--public-key", "BENCH_PUBLIC_KEY", &self.public_key),
            ("--extra-args", "BENCH_EXTRA_ARGS", &self.extra_args),
        ]
    }

    /// Takes from `other` what is not given here.
    #[cfg(feature = "host")]
    pub fn underlay(&mut self, other: &VariableArgs) {
        self.set.splice(0..0, other.set.iter().cloned());
        let own = [&mut self.mode, &mut self.mask, &mut self.public_key, &mut self.extra_args];
        for (own, (_, variable, theirs)) in own.into_iter().zip(other.short_forms()) {
            if *own == crate::folders::variable(variable) {
                own.clone_from(theirs);
            }
        }
    }

    /// Any flag wins over any variable.
    pub fn vars(&self) -> Result<Vars> {
        let assignments =
            |flag, texts: &[String]| texts.iter().map(|text| values::assignment(flag, text)).collect::<Result<Vars>>();
        let (mut vars, typed) =
            (assignments("BENCH_SET", &values::listed_in("BENCH_SET")?)?, assignments("--set", &self.set)?);
        vars.extend(typed.clone());
        for (flag, variable, value) in self.short_forms() {
            let is_overruled = typed.contains_key(&flag[2..]) && crate::folders::variable(variable) == *value;
            vars.extend(value.clone().filter(|_| !is_overruled).map(|value| (flag[2..].to_owned(), value)));
        }
        Ok(vars)
    }
}

impl RunArgs {
    fn pinning(&self) -> Option<bool> {
        let is_on = |variable| {
            crate::folders::variable(variable).map(|value| !["0", "false", "no", "off"].contains(&value.as_str()))
        };
        (self.pin || self.no_pin)
            .then_some(self.pin)
            .or(is_on("BENCH_NO_PIN").filter(|on| *on).map(|_| false))
            .or(is_on("BENCH_PIN"))
    }

    fn sweeps(&self) -> Result<Vec<String>> {
        if self.sweep.is_empty() { values::listed_in("BENCH_SWEEP") } else { Ok(self.sweep.clone()) }
    }

    fn is_fixed(&self) -> Result<bool> {
        let first_given =
            |options: &[(&'static str, bool)]| options.iter().find(|option| option.1).map(|option| option.0);
        let repeats = ("--repeats (BENCH_REPEATS)", self.repeats.is_some());
        let timing =
            [("--seconds (BENCH_SECONDS)", self.seconds.is_some()), ("--warmup (BENCH_WARMUP)", self.warmup.is_some())];
        let limits = [
            ("--precision (BENCH_PRECISION)", self.precision.is_some()),
            ("--max-time (BENCH_MAX_TIME)", self.max_time.is_some()),
        ];
        let (fixed, adaptive) = match self.schedule.as_deref() {
            Some("adaptive") => (first_given(&[repeats]), Some("--schedule adaptive")),
            Some(_) => (Some("--schedule fixed"), first_given(&limits)),
            None => (first_given(&[repeats, timing[0], timing[1]]), first_given(&limits)),
        };
        if let Some((fixed, adaptive)) = fixed.zip(adaptive) {
            let other_way =
                if self.repeats.is_none() && self.schedule.is_none() { ", or add --schedule adaptive" } else { "" };
            refuse!("{fixed} belongs to the fixed schedule, and {adaptive} to the adaptive one; drop one{other_way}");
        }
        Ok(fixed.is_some())
    }

    pub fn options(&self) -> Result<Options> {
        let usual = Limits::default();
        Ok(Options {
            vars: self.variables.vars()?,
            sweep: values::axes("--sweep", &self.sweeps()?)?,
            repeats: self.is_fixed()?.then(|| self.repeats.unwrap_or(FIXED_REPEATS)),
            schedule: Schedule {
                seconds: self.seconds,
                warmup: self.warmup,
                max_time: self.max_time,
                precision_given: self.precision.is_some(),
            },
            precision_pct: self.precision,
            margin_pct: self.margin,
            fail_if_slower_pct: self.fail_if_slower,
            pin: self.pinning(),
            skip_gpu_check: self.skip_gpu_check,
            limits: Limits {
                startup: self.startup_timeout.unwrap_or(usual.startup),
                launch: self.launch_timeout.unwrap_or(usual.launch),
            },
            words: words(&self.given()?),
        })
    }

    /// What another bench needs to run with these options, whether they came from flags or variables.
    pub fn given(&self) -> Result<Vec<Given>> {
        let number = |number: Option<f64>| number.map(|number| number.to_string());
        let time = |time: Option<Duration>| number(time.map(|time| time.as_secs_f64()));
        let mut valued = vec![
            ("--schedule", self.schedule.clone()),
            ("--precision", number(self.precision)),
            ("--max-time", time(self.max_time)),
            ("--seconds", time(self.seconds)),
            ("--warmup", time(self.warmup)),
            ("--repeats", self.repeats.map(|repeats| repeats.to_string())),
            ("--margin", number(self.margin)),
            ("--fail-if-slower", number(self.fail_if_slower)),
            ("--startup-timeout", time(self.startup_timeout)),
            ("--launch-timeout", time(self.launch_timeout)),
        ];
        valued.extend(self.sweeps()?.into_iter().map(|sweep| ("--sweep", Some(sweep))));
        for (name, value) in self.variables.vars()? {
            let short = self.variables.short_forms().into_iter().find(|form| form.0[2..] == name);
            valued.push(short.map_or(("--set", Some(format!("{name}={value}"))), |form| (form.0, Some(value))));
        }
        let switches = [
            self.pinning().map(|pin| if pin { "--pin" } else { "--no-pin" }),
            self.skip_gpu_check.then_some("--skip-gpu-check"),
        ];
        let valued = valued.into_iter().filter(|(_, value)| value.is_some());
        Ok(valued
            .chain(switches.into_iter().flatten().map(|flag| (flag, None)))
            .map(|(flag, value)| Given { flag, value })
            .collect())
    }
}

pub fn words<'a>(options: impl IntoIterator<Item = &'a Given>) -> Vec<String> {
    options.into_iter().flat_map(|option| [Some(option.flag.to_owned()), option.value.clone()]).flatten().collect()
}

/// Arguments, and variables for the values that a platform might split at their spaces.
#[cfg(feature = "host")]
pub fn for_a_platform(options: &[Given]) -> (Vec<String>, Vec<(String, String)>) {
    let has_space = |option: &Given| {
        option.value.as_ref().is_some_and(|value| value.is_empty() || value.contains(char::is_whitespace))
    };
    let sweeps_move = options.iter().any(|option| option.flag == "--sweep" && has_space(option));
    let (moved, kept): (Vec<&Given>, Vec<&Given>) =
        options.iter().partition(|it| has_space(it) || (sweeps_move && it.flag == "--sweep"));
    let (mut sets, mut sweeps) = (Vec::new(), Vec::new());
    for (flag, value) in moved.iter().map(|option| (option.flag, option.value.clone().unwrap_or_default())) {
        match flag {
            "--sweep" => sweeps.push(value),
            "--set" => sets.push(value),
            short => sets.push(format!("{}={value}", &short[2..])),
        }
    }
    let variables = [("BENCH_SET", sets), ("BENCH_SWEEP", sweeps)].into_iter().filter(|(_, values)| !values.is_empty());
    (words(kept), variables.map(|(name, values)| (name.to_owned(), crate::text::shell_words(values))).collect())
}
