//! Critical values for t intervals. One is the usual quantile of Student's t distribution. The
//! other stays valid however often the result is checked, for runs that stop on their outcome.

use statrs::distribution::{ContinuousCDF, StudentsT};
use std::cell::RefCell;
use std::collections::HashMap;

/// Returns the two-sided critical value of Student's t distribution at the significance level
/// `error_rate`.
pub fn two_sided_t(error_rate: f64, degrees_of_freedom: usize) -> f64 {
    thread_local! {
        /// Computing a quantile is slow, and every round asks for the same few.
        static CACHE: RefCell<HashMap<(u64, usize), f64>> = RefCell::default();
    }
    // Beyond 1,000 degrees of freedom, the quantile barely changes.
    let degrees_of_freedom = degrees_of_freedom.clamp(1, 1000);
    CACHE.with_borrow_mut(|cache| {
        *cache
            .entry((error_rate.to_bits(), degrees_of_freedom))
            .or_insert_with(|| {
                let t = StudentsT::new(0.0, 1.0, degrees_of_freedom as f64)
                    .expect("positive parameters");
                t.inverse_cdf(1.0 - error_rate / 2.0)
            })
    })
}

/// Returns the critical value for an anytime-valid t interval (a confidence sequence). It is the t
/// at which the t-test's mixture martingale, with a standard normal prior on the effect size,
/// reaches 1 / `error_rate`. By Ville's inequality, such intervals hold at all sample sizes at
/// once.
pub fn anytime_valid_t(error_rate: f64, degrees_of_freedom: usize) -> f64 {
    let n = degrees_of_freedom as f64 + 1.0;
    let root = (error_rate.powi(2) / (n + 1.0)).powf(1.0 / n);
    ((n - 1.0) * (n + 1.0) * (1.0 - root) / (root * (n + 1.0) - 1.0).max(0.0)).sqrt()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantiles_match_the_tables() {
        for (degrees_of_freedom, quantile) in
            [(2, 4.303), (5, 2.571), (30, 2.042), (100_000, 1.962)]
        {
            assert!(
                (super::two_sided_t(0.05, degrees_of_freedom) - quantile).abs() < 0.001,
                "{degrees_of_freedom}"
            );
        }
    }
}
