//! Runs bisections and histories, which find how performance changed along a chain of commits. This
//! module chooses which commits to compare next and interprets the results. Building and measuring
//! are left to a `SearchLab`, so that tests can fake them. The manual's page on bisecting describes
//! the method.

mod bisect;
mod chain;
mod change_map;
mod classify;
mod history;
mod narrowing;
mod package_steps;
mod searcher;

pub use bisect::BisectFollowUps;
pub use history::{DEFAULT_POINTS, MAX_POINTS};
pub use searcher::{DEFAULT_MAX_TIME, SearchLab, SearchStopReason, SearchTask, Searcher};
