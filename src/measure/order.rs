//! Whose turn it is within each round.

use crate::model::{CellId, Order, Plan, SideId};

/// The first rounds are so many orders and their mirror images.
const MIRRORED_ORDERS: usize = 4;

pub struct Shuffle {
    order: Order,
    sides: Vec<SideId>,
    random: fastrand::Rng,
    /// The last comes first.
    opening: Vec<Vec<SideId>>,
}

/// The run's seed gives each cell's sides, and the cells themselves, a sequence of their own.
pub fn random(plan: &Plan, cell: Option<CellId>) -> fastrand::Rng {
    let seed = plan.turns.map_or(0, |turns| turns.seed);
    let stream = cell.map_or(0, |cell| cell.0 as u64 + 1);
    fastrand::Rng::with_seed(stream << 32 | u64::from(seed)).fork()
}

impl Shuffle {
    pub fn new(plan: &Plan, cell: CellId) -> Shuffle {
        let mut shuffle = Shuffle {
            order: plan.order(),
            sides: plan.sides.keys().collect(),
            random: random(plan, Some(cell)),
            opening: Vec::new(),
        };
        shuffle.restart();
        shuffle
    }

    /// A balanced opening lets drift cancel in a short run, from its second round on. Balance
    /// throughout would fall in step with periodic noise.
    pub fn restart(&mut self) {
        self.opening.clear();
        for _ in 0..MIRRORED_ORDERS {
            let order = self.any_order();
            self.opening.push(order.iter().rev().copied().collect());
            self.opening.push(order);
        }
        self.random
            .shuffle(&mut self.opening[..2 * (MIRRORED_ORDERS - 1)]);
    }

    fn any_order(&mut self) -> Vec<SideId> {
        let mut sides = self.sides.clone();
        self.random.shuffle(&mut sides);
        sides
    }

    pub fn next_round(&mut self) -> Vec<SideId> {
        match self.order {
            Order::Alternate => self.sides.clone(),
            Order::Shuffled => self.opening.pop().unwrap_or_else(|| self.any_order()),
        }
    }
}
