//! Where a run took place.

#[derive(Debug, Clone, Default)]
pub struct Machine {
    pub name: String,
    pub system: String,
    pub cpu: String,
    pub gpus: Vec<String>,
    pub driver: Option<String>,
    pub pinned_cpus: Vec<usize>,
    pub rental: Option<Rental>,
    /// Its result lines name it, even if the other machines gave no record.
    pub is_one_of_several: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Rental {
    pub machine_id: u64,
    /// The rented share of the machine's GPUs, from 0 to 1.
    pub share: Option<f64>,
    pub dollars_per_hour: f64,
    /// Our estimate of what it cost, from the offer's prices.
    pub dollars: f64,
}
