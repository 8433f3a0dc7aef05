//! Notices a program whose launches land on one of two speeds, whichever side they run. A few rounds of
//! it can look like a plain change, so each side's unmeasured first launch is compared too.

use bench_core::model::SideId;
use std::collections::BTreeMap;

/// Sides that are closer than this, on the log scale, are not at two speeds.
const MIN_GAP: f64 = 0.02;

/// The first figure that each side printed in its first launch, and in its latest.
#[derive(Default)]
pub struct LevelCheck(BTreeMap<SideId, [f64; 2]>);

impl LevelCheck {
    pub fn add(&mut self, side: SideId, value: f64) {
        self.0.entry(side).or_insert([value; 2])[1] = value;
    }

    /// Whether a side's first launch ran at the speed that another side has now, and not at its own.
    pub fn has_a_side_swapped_levels(&self) -> bool {
        let distance = |one: f64, other: f64| (one / other).ln().abs();
        self.0.values().any(|&[first, own]| {
            self.0.values().any(|&[_, other]| {
                let gap = distance(own, other);
                gap > MIN_GAP && distance(first, other) < gap / 4.0
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_launch_at_the_other_sides_speed_counts() {
        let has_swapped = |first_of_b, latest_of_b| {
            let mut check = LevelCheck::default();
            check.add(SideId::A, 100.0);
            check.add(SideId::B, first_of_b);
            check.add(SideId::B, latest_of_b);
            check.has_a_side_swapped_levels()
        };
        assert!(has_swapped(101.0, 120.0));
        assert!(!has_swapped(119.0, 120.0));
        assert!(!has_swapped(30.0, 120.0), "a cold first launch");
        assert!(!has_swapped(100.0, 100.5), "sides that are the same");
    }
}
