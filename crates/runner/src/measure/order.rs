//! Chooses the order in which the sides are launched within each round. The order is either always
//! the same, or shuffled so that drift and periodic noise favour no side. Shuffling uses the run's
//! recorded seed, so it can be reproduced.

use bench_core::model::{CellId, Plan, SideId, SideOrder};

/// A shuffled run opens with this many random orders, and the reverse of each.
const MIRRORED_ORDERS: usize = 4;
/// This many of them are followed by their reverse at once, so that a run can stop after each pair.
const PAIRED_ORDERS: usize = 2;

/// Produces the order of the sides for each round of one cell.
pub struct SideOrderGenerator {
    order: SideOrder,
    sides: Vec<SideId>,
    random: fastrand::Rng,
    /// The orders of the opening rounds that are still to come. They are taken from the end.
    opening_rounds: Vec<Vec<SideId>>,
    /// The orders so far whose reverse has not come.
    unmirrored: Vec<Vec<SideId>>,
}

/// Returns a random generator derived from the run's seed. Each cell has its own sequence for
/// ordering its sides, and `None` gives the one for ordering the cells.
pub fn seeded_rng(plan: &Plan, cell: Option<CellId>) -> fastrand::Rng {
    let seed = plan.ordering.map_or(0, |ordering| ordering.seed);
    let stream = cell.map_or(0, |cell| cell.0 as u64 + 1);
    fastrand::Rng::with_seed(stream << 32 | u64::from(seed)).fork()
}

impl SideOrderGenerator {
    pub fn new(plan: &Plan, cell: CellId) -> SideOrderGenerator {
        let mut generator = SideOrderGenerator {
            order: plan.order(),
            sides: plan.sides.keys().collect(),
            random: seeded_rng(plan, Some(cell)),
            opening_rounds: Vec::new(),
            unmirrored: Vec::new(),
        };
        generator.restart();
        generator
    }

    /// Draws new opening rounds, in which each order also appears reversed. That balance cancels
    /// drift in a short run, from its second round on. Later rounds are not balanced, since they
    /// could then fall in step with periodic noise.
    pub fn restart(&mut self) {
        self.opening_rounds.clear();
        self.unmirrored.clear();
        for _ in 0..MIRRORED_ORDERS {
            let order = self.random_order();
            self.opening_rounds
                .push(order.iter().rev().copied().collect());
            self.opening_rounds.push(order);
        }
        self.random
            .shuffle(&mut self.opening_rounds[..2 * (MIRRORED_ORDERS - PAIRED_ORDERS)]);
    }

    fn random_order(&mut self) -> Vec<SideId> {
        let mut sides = self.sides.clone();
        self.random.shuffle(&mut sides);
        sides
    }

    pub fn next_round(&mut self) -> Vec<SideId> {
        match self.order {
            SideOrder::Alternate => self.sides.clone(),
            SideOrder::Shuffled => {
                let Some(order) = self.opening_rounds.pop() else {
                    return self.random_order();
                };
                let is_its_reverse = |it: &Vec<SideId>| it.iter().rev().eq(&order);
                match self.unmirrored.iter().position(is_its_reverse) {
                    Some(index) => _ = self.unmirrored.remove(index),
                    None => self.unmirrored.push(order.clone()),
                }
                order
            }
        }
    }

    /// Whether, in the opening rounds so far, each side has gone before each other as often as after.
    pub fn is_balanced(&self) -> bool {
        self.order == SideOrder::Shuffled && self.unmirrored.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::test_plans::plan_of;
    use bench_core::model::RunSpec;

    fn generator(cell: usize) -> SideOrderGenerator {
        SideOrderGenerator::new(&plan_of(5, RunSpec::default()), CellId(cell))
    }

    fn next_rounds(generator: &mut SideOrderGenerator, count: usize) -> Vec<Vec<SideId>> {
        (0..count).map(|_| generator.next_round()).collect()
    }

    /// Returns whether each of five sides is on average the third to be launched.
    fn is_balanced(rounds: &[Vec<SideId>]) -> bool {
        (0..5).map(SideId).all(|side| {
            let position = |round: &Vec<SideId>| round.iter().position(|it| *it == side).unwrap();
            rounds.iter().map(position).sum::<usize>() == 2 * rounds.len()
        })
    }

    #[test]
    fn the_opening_rounds_are_balanced_and_later_ones_are_random() {
        let rounds = next_rounds(&mut generator(0), 16);
        assert!(
            is_balanced(&rounds[..2]) && is_balanced(&rounds[..8]),
            "{rounds:?}"
        );
        assert!(!is_balanced(&rounds[8..]), "{rounds:?}");
        assert!(rounds[8..].iter().any(|round| *round != rounds[8]));
    }

    #[test]
    fn the_generator_knows_when_its_opening_rounds_are_balanced() {
        for cell in 0..20 {
            let (mut generator, mut rounds) = (generator(cell), Vec::new());
            for count in 1..=8 {
                rounds.push(generator.next_round());
                assert!(is_balanced(&rounds) || !generator.is_balanced());
                assert!(generator.is_balanced() || ![2, 4, 8].contains(&count));
            }
        }
    }

    #[test]
    fn a_restart_opens_with_balanced_rounds_again() {
        let mut generator = generator(0);
        next_rounds(&mut generator, 3);
        generator.restart();
        let rounds = next_rounds(&mut generator, 8);
        assert!(
            is_balanced(&rounds[..2]) && is_balanced(&rounds),
            "{rounds:?}"
        );
    }

    #[test]
    fn each_cell_has_its_own_reproducible_order() {
        let [first, again, second] = [0, 0, 1].map(|cell| next_rounds(&mut generator(cell), 12));
        assert_eq!(first, again);
        assert_ne!(first, second);
    }
}
