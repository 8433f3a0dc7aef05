//! Provides plans and recipes for the unit tests of the measuring loop. They need no bundle, and
//! name no real program.

use bench_core::model::{Plan, RunSpec, Side};
use bench_read::readers::Workload;
use bench_read::recipe::Recipe;

/// Returns the plan of a run of this many sides, whose order has a fixed seed.
pub fn plan_of(sides: usize, spec: RunSpec) -> Plan {
    let mut plan = Plan::new(spec, vec![Side::default(); sides].into(), None);
    plan.ordering.as_mut().unwrap().seed = 1;
    plan
}

/// Returns a recipe that reads one speed, and has this TOML at its top.
pub fn recipe_with(top_level_toml: &str) -> Recipe {
    let text = format!(
        "run = 'x'\n{top_level_toml}\n[[metric]]\npattern = '(?P<value>\\S+) (?P<unit>H/s)'"
    );
    Workload::parse(&text, "").unwrap().recipe
}
