//! Holds the measuring loop, which turns a run's plan into `Measurements`. It decides which side to
//! launch next, how long to warm up, and when to stop. All launches go through the `Launcher`
//! trait, so tests can run the loop without processes or sleeping.

mod active_sides;
mod agreement;
mod batches;
mod cell_rounds;
mod cells;
mod checks;
mod consistency;
mod forked_rounds;
mod launcher;
mod level_check;
mod narrowing;
mod order;
mod outputs;
mod plan;
mod process_launcher;
mod race;
mod retuning;
mod session;
mod stopping;
mod suite_mean;
#[cfg(test)]
mod test_plans;
mod traced;
mod warmup;

pub use cells::measure;
pub use launcher::{
    FirstLaunchReview, KeptFile, LaunchRequest, Launcher, StartMethod, VerifyOutcome,
};
pub use plan::{check_sweep_size, plan};
pub use process_launcher::ProcessLauncher;
