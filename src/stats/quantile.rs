//! Student's t.

use statrs::distribution::{ContinuousCDF, StudentsT};
use std::cell::RefCell;
use std::collections::HashMap;

pub fn two_sided_t(error_rate: f64, freedom: usize) -> f64 {
    thread_local! {
        /// Finding one is slow, and every round asks for the same few.
        static KNOWN: RefCell<HashMap<(u64, usize), f64>> = RefCell::default();
    }
    // Past 1,000 the quantile no longer moves.
    let freedom = freedom.clamp(1, 1000);
    KNOWN.with_borrow_mut(|known| {
        *known
            .entry((error_rate.to_bits(), freedom))
            .or_insert_with(|| {
                let t = StudentsT::new(0.0, 1.0, freedom as f64).expect("positive parameters");
                t.inverse_cdf(1.0 - error_rate / 2.0)
            })
    })
}

/// The t-test's mixture martingale, with a standard normal prior on the effect size, solved for the
/// t at which it reaches 1 / `error_rate`. By Ville's inequality such intervals hold at every look
/// at once.
pub fn anytime_t(error_rate: f64, freedom: usize) -> f64 {
    let n = freedom as f64 + 1.0;
    let root = (error_rate.powi(2) / (n + 1.0)).powf(1.0 / n);
    ((n - 1.0) * (n + 1.0) * (1.0 - root) / (root * (n + 1.0) - 1.0).max(0.0)).sqrt()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantiles_match_the_tables() {
        for (freedom, quantile) in [(2, 4.303), (5, 2.571), (30, 2.042), (100_000, 1.962)] {
            assert!(
                (super::two_sided_t(0.05, freedom) - quantile).abs() < 0.001,
                "{freedom}"
            );
        }
    }
}
