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
    /// How many others the run was sent to. With any, its result lines name it.
    pub other_machines: usize,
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
