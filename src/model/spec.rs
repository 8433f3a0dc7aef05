//! What the user asks of a run, wherever it takes place.

use super::aim::Aim;
use super::vars::{Axis, Vars};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const DEFAULT_MAX_TIME: Duration = Duration::from_secs(600);
const FIXED_WARMUP: Duration = Duration::from_secs(30);
const FIXED_WINDOW: Duration = Duration::from_secs(120);

/// What is absent was not asked for, and gets its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunSpec {
    /// This and `sweep` may hold secrets, so whoever sends a spec adds them on purpose.
    #[serde(skip)]
    pub vars: Vars,
    #[serde(skip)]
    pub sweep: Vec<Axis>,
    pub schedule: Schedule,
    /// Over the recipe's.
    pub order: Option<Order>,
    /// What to drop and what to measure of each launch, if the program runs until stopped.
    pub warmup: Option<Duration>,
    pub window: Option<Duration>,
    pub margin_pct: Option<f64>,
    pub fail_if_slower_pct: Option<f64>,
    /// Rows, or cells of a sweep, that a candidate may lack.
    pub allow_missing: Vec<String>,
    pub pin: Option<bool>,
    /// Adds traced launches.
    pub kernels: bool,
    /// Over the recipe's.
    pub staged: Option<bool>,
    pub skip_gpu_check: bool,
    pub startup_timeout: Option<Duration>,
    pub launch_timeout: Option<Duration>,
    /// Set by a bisection or a history, of which the run is then one step.
    pub aim: Option<Aim>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Schedule {
    /// Exactly so many launches of each side.
    Fixed { repeats: usize },
    Adaptive {
        /// A gate stops at its decision, unless this was asked for too.
        precision_pct: Option<f64>,
        /// Bounds the whole run. Without it each cell gets [`DEFAULT_MAX_TIME`].
        max_time: Option<Duration>,
    },
}

/// Of the sides within each of the adaptive schedule's rounds.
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
pub enum Order {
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

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    /// Until the first reading.
    pub startup: Duration,
    pub launch: Duration,
    /// The usual limit spares a launch that we will stop ourselves. One that was asked for does not.
    pub launch_bounds_a_window: bool,
}

impl Default for Timeouts {
    fn default() -> Timeouts {
        Timeouts {
            startup: Duration::from_secs(15 * 60),
            launch: Duration::from_secs(60 * 60),
            launch_bounds_a_window: false,
        }
    }
}

impl RunSpec {
    pub fn fixed_warmup(&self) -> Duration {
        self.warmup.unwrap_or(FIXED_WARMUP)
    }

    pub fn fixed_window(&self) -> Duration {
        self.window.unwrap_or(FIXED_WINDOW)
    }

    pub fn timeouts(&self) -> Timeouts {
        let usual = Timeouts::default();
        Timeouts {
            startup: self.startup_timeout.unwrap_or(usual.startup),
            launch: self.launch_timeout.unwrap_or(usual.launch),
            launch_bounds_a_window: self.launch_timeout.is_some(),
        }
    }

    /// A sweep ends with one more cell, for the winners.
    pub fn cell_count(&self) -> usize {
        Axis::count_combinations(&self.sweep).saturating_add(usize::from(!self.sweep.is_empty()))
    }

    /// The longest that the adaptive schedule may take over all cells.
    pub fn adaptive_time_limit(&self) -> Duration {
        let usual = DEFAULT_MAX_TIME.saturating_mul(self.cell_count() as u32);
        self.schedule.max_time().unwrap_or(usual)
    }

    /// Cuts an adaptive run to the time that is left. A fixed one makes its launches regardless.
    pub fn finish_within(&mut self, time_left: Duration) {
        let is_too_long = time_left < self.adaptive_time_limit();
        if let Schedule::Adaptive { max_time, .. } = &mut self.schedule
            && is_too_long
        {
            *max_time = Some(time_left);
        }
    }

    /// Takes from `base` whatever this does not ask for.
    pub fn over(self, base: RunSpec) -> RunSpec {
        let schedule = match (self.schedule, base.schedule) {
            (Schedule::Fixed { .. }, _) => self.schedule,
            _ if self.schedule == Schedule::default() => base.schedule,
            (own, theirs) => Schedule::Adaptive {
                precision_pct: own.precision_pct().or(theirs.precision_pct()),
                max_time: own.max_time().or(theirs.max_time()),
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
            allow_missing: [base.allow_missing, self.allow_missing].concat(),
            pin: self.pin.or(base.pin),
            kernels: self.kernels || base.kernels,
            staged: self.staged.or(base.staged),
            skip_gpu_check: self.skip_gpu_check || base.skip_gpu_check,
            startup_timeout: self.startup_timeout.or(base.startup_timeout),
            launch_timeout: self.launch_timeout.or(base.launch_timeout),
            aim: self.aim,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_keeps_what_it_asks_for_and_inherits_the_rest() {
        let base = RunSpec {
            vars: Vars::typed([("a", "1"), ("b", "1")]),
            schedule: Schedule::Fixed { repeats: 3 },
            skip_gpu_check: true,
            ..RunSpec::default()
        };
        let spec = RunSpec {
            vars: Vars::typed([("b", "2")]),
            ..RunSpec::default()
        };
        let expected = RunSpec {
            vars: Vars::typed([("a", "1"), ("b", "2")]),
            ..base.clone()
        };
        assert_eq!(spec.over(base), expected);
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
