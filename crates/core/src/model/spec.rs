//! The options of a run, as data. A spec is independent of the command line and can be serialised,
//! so the same run can be made on this machine or sent to another.

use super::check::Check;
use super::search_goal::SearchStepGoal;
use super::vars::{VariableAxis, Vars};
use super::verdict::Gate;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const DEFAULT_MAX_TIME: Duration = Duration::from_secs(600);
const FIXED_WARMUP: Duration = Duration::from_secs(30);
const FIXED_WINDOW: Duration = Duration::from_secs(120);

/// The options that the user gave for a run. An option that is `None` gets its default later.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSpec {
    /// The variables given with `--set`. They may hold secrets, so serde skips them, and the sender
    /// of a spec must add them explicitly.
    #[serde(skip)]
    pub vars: Vars,
    /// The axes given with `--sweep`. Their values may hold secrets, so serde skips them, and the
    /// sender of a spec must add them explicitly.
    #[serde(skip)]
    pub sweep: Vec<VariableAxis>,
    pub schedule: Schedule,
    /// The order of the sides in each round. It overrides the recipe's.
    pub order: Option<SideOrder>,
    /// How much of each launch to discard, for a program that runs until it is stopped.
    pub warmup: Option<Duration>,
    /// How long to measure after the warm-up, for a program that runs until it is stopped.
    pub window: Option<Duration>,
    pub margin_pct: Option<f64>,
    pub fail_if_slower_pct: Option<f64>,
    pub require_faster_pct: Option<f64>,
    /// The user's name for the run.
    pub label: Option<String>,
    /// The names of the rows, or of a sweep's cells, that a candidate is allowed to lack.
    pub allow_missing: Vec<String>,
    /// The checks whose findings are intended, and so do not stop a verdict.
    pub accept: Vec<Check>,
    /// Whether to pin the program to fixed CPUs.
    pub pin: Option<bool>,
    /// Whether to add traced launches, which time each GPU kernel.
    pub kernels: bool,
    /// Whether to say how the machine code of the changed kernels differs. It implies `kernels`.
    pub explain: bool,
    /// Whether to add launches under a sampling profiler, which time the host's functions.
    pub profile: bool,
    /// Whether to start launches together and pause each until its turn. It overrides the recipe's
    /// setting.
    pub staged: Option<bool>,
    /// Whether to start every Python afresh, and never fork it from a preloaded parent.
    pub no_fork: bool,
    /// How long the preloaded parent stays alive after the command, for the next one.
    pub keep_warm: Option<Duration>,
    pub skip_gpu_check: bool,
    pub startup_timeout: Option<Duration>,
    pub launch_timeout: Option<Duration>,
    /// The question that a bisection or a history asks of this run. With one, the run stops as soon
    /// as it has the answer.
    #[serde(rename = "aim")]
    pub search_goal: Option<SearchStepGoal>,
}

/// How a run decides the number of launches to make.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Schedule {
    /// Each side is launched exactly `repeats` times.
    Fixed { repeats: usize },
    /// The sides are launched until the result is precise enough, or time runs out.
    Adaptive {
        /// The wanted half-width of the interval. Without it, a run with a gate stops as soon as
        /// the gate is decided.
        precision_pct: Option<f64>,
        /// The time limit of the whole run. Without it, each cell gets `DEFAULT_MAX_TIME`.
        max_time: Option<Duration>,
    },
}

/// The order in which the sides are launched within each round of the adaptive schedule.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(rename = "Order")]
pub enum SideOrder {
    Alternate,
    #[default]
    Shuffled,
}

impl Default for Schedule {
    fn default() -> Schedule {
        Schedule::Adaptive {
            precision_pct: None,
            max_time: None,
        }
    }
}

impl Schedule {
    pub fn is_fixed(self) -> bool {
        matches!(self, Schedule::Fixed { .. })
    }

    pub fn precision_pct(self) -> Option<f64> {
        match self {
            Schedule::Adaptive { precision_pct, .. } => precision_pct,
            Schedule::Fixed { .. } => None,
        }
    }

    pub fn max_time(self) -> Option<Duration> {
        match self {
            Schedule::Adaptive { max_time, .. } => max_time,
            Schedule::Fixed { .. } => None,
        }
    }
}

/// The time limits for one launch of the measured program.
#[derive(Debug, Clone, Copy)]
pub struct LaunchTimeouts {
    /// The longest wait for the first reading.
    pub startup: Duration,
    /// The longest duration of the whole launch.
    pub launch: Duration,
    /// Whether `launch` also limits a launch that bench will stop itself at the end of its
    /// measuring window. A limit that the user gave does, and the default does not.
    pub launch_limit_covers_windowed: bool,
}

impl Default for LaunchTimeouts {
    fn default() -> LaunchTimeouts {
        LaunchTimeouts {
            startup: Duration::from_secs(15 * 60),
            launch: Duration::from_secs(60 * 60),
            launch_limit_covers_windowed: false,
        }
    }
}

impl RunSpec {
    pub fn gate(&self) -> Option<Gate> {
        Gate::new(self.fail_if_slower_pct, self.require_faster_pct)
    }

    /// Whether this is a halving step of a bisection, which only steers. No reported figure comes from it.
    pub fn is_a_halving_step(&self) -> bool {
        (self.search_goal.as_ref())
            .is_some_and(|it| it.question != super::SearchQuestion::ConsecutiveChanges)
    }

    /// Returns the warm-up of a launch on the fixed schedule.
    pub fn fixed_warmup(&self) -> Duration {
        self.warmup.unwrap_or(FIXED_WARMUP)
    }

    /// Returns how long a launch is measured after its warm-up on the fixed schedule.
    pub fn fixed_window(&self) -> Duration {
        self.window.unwrap_or(FIXED_WINDOW)
    }

    pub fn timeouts(&self) -> LaunchTimeouts {
        let defaults = LaunchTimeouts::default();
        LaunchTimeouts {
            startup: self.startup_timeout.unwrap_or(defaults.startup),
            launch: self.launch_timeout.unwrap_or(defaults.launch),
            launch_limit_covers_windowed: self.launch_timeout.is_some(),
        }
    }

    /// Returns the number of cells, including a sweep's final cell, which measures the best
    /// settings again.
    pub fn cell_count(&self) -> usize {
        VariableAxis::count_combinations(&self.sweep)
            .saturating_add(usize::from(!self.sweep.is_empty()))
    }

    /// Returns the time limit of the adaptive schedule for all cells together.
    pub fn adaptive_time_limit(&self) -> Duration {
        let default_limit = DEFAULT_MAX_TIME.saturating_mul(self.cell_count() as u32);
        self.schedule.max_time().unwrap_or(default_limit)
    }

    /// Shortens an adaptive run's time limit to `time_left`. A fixed schedule is not affected.
    pub fn finish_within(&mut self, time_left: Duration) {
        let is_too_long = time_left < self.adaptive_time_limit();
        if let Schedule::Adaptive { max_time, .. } = &mut self.schedule
            && is_too_long
        {
            *max_time = Some(time_left);
        }
    }

    /// Fills the options that this spec leaves unset from `base`, and merges the two specs'
    /// variables and lists. The search goal is never inherited.
    pub fn with_defaults_from(self, base: RunSpec) -> RunSpec {
        let schedule = match (self.schedule, base.schedule) {
            (Schedule::Fixed { .. }, _) => self.schedule,
            _ if self.schedule == Schedule::default() => base.schedule,
            (preferred, fallback) => Schedule::Adaptive {
                precision_pct: preferred.precision_pct().or(fallback.precision_pct()),
                max_time: preferred.max_time().or(fallback.max_time()),
            },
        };
        RunSpec {
            vars: base.vars.with(&self.vars),
            sweep: if self.sweep.is_empty() {
                base.sweep
            } else {
                self.sweep
            },
            schedule,
            order: self.order.or(base.order),
            warmup: self.warmup.or(base.warmup),
            window: self.window.or(base.window),
            margin_pct: self.margin_pct.or(base.margin_pct),
            fail_if_slower_pct: self.fail_if_slower_pct.or(base.fail_if_slower_pct),
            require_faster_pct: self.require_faster_pct.or(base.require_faster_pct),
            label: self.label.or(base.label),
            allow_missing: [base.allow_missing, self.allow_missing].concat(),
            accept: [base.accept, self.accept].concat(),
            pin: self.pin.or(base.pin),
            kernels: self.kernels || base.kernels,
            explain: self.explain || base.explain,
            profile: self.profile || base.profile,
            staged: self.staged.or(base.staged),
            no_fork: self.no_fork || base.no_fork,
            keep_warm: self.keep_warm.or(base.keep_warm),
            skip_gpu_check: self.skip_gpu_check || base.skip_gpu_check,
            startup_timeout: self.startup_timeout.or(base.startup_timeout),
            launch_timeout: self.launch_timeout.or(base.launch_timeout),
            search_goal: self.search_goal,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_keeps_what_it_asks_for_and_inherits_the_rest() {
        let base = RunSpec {
            vars: Vars::from_user_input([("a", "1"), ("b", "1")]),
            schedule: Schedule::Fixed { repeats: 3 },
            skip_gpu_check: true,
            ..RunSpec::default()
        };
        let spec = RunSpec {
            vars: Vars::from_user_input([("b", "2")]),
            ..RunSpec::default()
        };
        let expected = RunSpec {
            vars: Vars::from_user_input([("a", "1"), ("b", "2")]),
            ..base.clone()
        };
        assert_eq!(spec.with_defaults_from(base), expected);
    }

    #[test]
    fn a_deadline_only_ever_shortens_a_run() {
        let mut spec = RunSpec::default();
        spec.finish_within(2 * DEFAULT_MAX_TIME);
        assert_eq!(spec.schedule.max_time(), None);
        spec.finish_within(Duration::from_secs(9));
        assert_eq!(spec.schedule.max_time(), Some(Duration::from_secs(9)));
    }
}
