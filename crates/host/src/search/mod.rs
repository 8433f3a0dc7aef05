//! Runs bisections and histories, which find how performance changed along a chain of commits. This
//! module chooses which commits to compare next and interprets the results. Building and measuring
//! are left to a `SearchLab`, so that tests can fake them. The manual's page on bisecting describes
//! the method.

mod bisect;
mod descent;
mod history;
mod line;
mod map;
mod profiles;
mod searcher;

pub use bisect::Afterwards;
pub use history::{MOST_POINTS, USUAL_POINTS};
pub use searcher::{Lab, Searcher, Stop, USUAL_TIME};
