//! The description of the machine on which a run was measured. A record keeps it because a result
//! holds only for that hardware.

/// The hardware and system on which a run was measured.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Machine {
    pub name: String,
    pub system: String,
    pub cpu: String,
    pub gpus: Vec<String>,
    pub driver: Option<String>,
    pub pinned_cpus: Vec<usize>,
    pub rental: Option<Rental>,
    /// How many other machines the same run was sent to. If there are any, the result lines include
    /// this machine's name.
    pub other_machines_in_run: usize,
}

/// The details and cost of a machine that was rented for a run.
#[derive(Debug, Clone, PartialEq, Copy, Default)]
pub struct Rental {
    pub machine_id: u64,
    /// The rented share of the machine's GPUs, from 0 to 1.
    pub gpu_share: Option<f64>,
    pub dollars_per_hour: f64,
    /// The total cost, as estimated from the offer's prices.
    pub dollars: f64,
}
