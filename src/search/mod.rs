//! Bisection and history: which commits to compare next, and what those comparisons show.
//! `docs/bisecting.md` gives the method.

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
