//! Searches vast.ai's offers, and chooses which machines to rent. Offers are ranked by the total
//! cost of this job, including download and disk, rather than by hourly price. The budget is then
//! divided among the chosen machines.

use super::job::RentalJob;
use crate::image::publish::MIN_DISK_GB;
use anyhow::{Result, bail, ensure};
use bench_core::text;
use bench_vast::api::{VastClient, VastTransport};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashSet;

const MIN_RELIABILITY: f64 = 0.98;
/// A whole machine is preferred to a shared one at up to this multiple of its cost, because other
/// tenants' work on the same CPUs adds noise.
const WHOLE_MACHINE_PREMIUM: f64 = 1.15;
/// The assumed number of seconds between pulling the image and running the program.
const CONTAINER_START_S: f64 = 90.0;

/// A vast.ai offer of GPUs on one machine, with its prices worked out for a particular job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RentalOffer {
    pub id: u64,
    pub machine_id: u64,
    pub gpu_name: String,
    /// The hourly price, including the rented disk.
    pub dollars_per_hour: f64,
    /// The cost of downloading the image.
    pub download_dollars: f64,
    /// The estimated number of seconds from creating the instance to running the program.
    pub start_s: f64,
    /// The fraction of the machine's GPUs that the offer covers.
    pub share: Option<f64>,
    /// The machine's geographical location.
    #[serde(rename = "place")]
    pub location: String,
}

/// One machine that is to be rented, with the offers that can supply it and its budget.
#[derive(Debug, Clone)]
pub struct RentalSlot {
    /// The machine's name in the report.
    pub name: String,
    /// The chosen offer, followed by fallbacks from best to worst.
    pub offers: Vec<RentalOffer>,
    /// This slot's share of `--max-cost` in dollars, which must also pay for any replacements.
    pub budget: f64,
}

/// The plan for a rental, shown to the user before anything is spent: the offers and the budget for
/// each machine.
#[derive(Debug, Clone)]
pub struct RentalQuote {
    pub slots: Vec<RentalSlot>,
}

/// Returns the number of seconds to reserve for destroying this many instances. They are destroyed
/// one at a time, and some need a second attempt.
pub fn destroy_margin_s(machines: usize) -> f64 {
    45.0 + 8.0 * machines as f64
}

pub fn disk_gb(job: &RentalJob) -> f64 {
    // The disk holds the image's layers both compressed and unpacked.
    f64::from(MIN_DISK_GB).max((4.0 * job.image_info.download_gigabytes + 4.0).ceil())
}

impl RentalOffer {
    /// Parses one search result. Returns `None` if it is malformed or does not suit `job`.
    fn parse(raw_offer: &Value, job: &RentalJob) -> Option<RentalOffer> {
        let number = |name: &str| raw_offer[name].as_f64().filter(|number| *number >= 0.0);
        // `storage_cost` is in dollars per gigabyte for a month of 720 hours.
        let price_with_disk = number("dph_base")
            .map(|base| base + number("storage_cost").unwrap_or(0.0) * disk_gb(job) / 720.0);
        let is_unfit = number("reliability")
            .or(number("reliability2"))
            .is_some_and(|it| it < MIN_RELIABILITY)
            || number("duration").is_some_and(|seconds| seconds < seconds_needed(job))
            || number("num_gpus").is_some_and(|count| count != f64::from(job.gpu_count));
        if is_unfit {
            return None;
        }
        Some(RentalOffer {
            id: raw_offer["id"].as_u64()?,
            machine_id: raw_offer["machine_id"].as_u64()?,
            gpu_name: raw_offer["gpu_name"].as_str()?.to_owned(),
            dollars_per_hour: [number("dph_total"), price_with_disk]
                .into_iter()
                .flatten()
                .reduce(f64::max)?
                .max(1e-4),
            download_dollars: number("inet_down_cost").unwrap_or(0.0)
                * job.image_info.download_gigabytes,
            start_s: CONTAINER_START_S
                + job.image_info.download_gigabytes * 8000.0
                    / number("inet_down").unwrap_or(100.0).max(1.0),
            share: number("gpu_frac"),
            location: raw_offer["geolocation"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        })
    }

    /// Returns the cost in dollars of keeping an instance for `seconds`. Time is counted from its
    /// creation, although vast.ai says that the GPU is free while the image loads.
    pub fn cost(&self, seconds: f64) -> f64 {
        self.download_dollars + self.dollars_per_hour * seconds / 3600.0
    }

    /// Returns how many seconds of rental `dollars` pays for, after the image's download.
    pub fn seconds_for(&self, dollars: f64) -> f64 {
        (dollars - self.download_dollars) / self.dollars_per_hour * 3600.0
    }

    pub fn expected_cost(&self, job: &RentalJob) -> f64 {
        self.cost(
            self.start_s
                + job.run_time.expected.as_secs_f64()
                + destroy_margin_s(job.machine_count()),
        )
    }
}

/// Returns how long an offer must remain valid for `job`. An instance is stopped when its offer
/// expires.
fn seconds_needed(job: &RentalJob) -> f64 {
    (job.start_timeout + job.run_time.longest).as_secs_f64() + destroy_margin_s(job.machine_count())
}

fn query(job: &RentalJob, model: &str) -> Value {
    let mut query = json!({
        "verified": { "eq": true }, "external": { "eq": false }, "rentable": { "eq": true },
        "gpu_name": { "eq": model }, "num_gpus": { "eq": job.gpu_count },
        "cpu_arch": { "eq": "amd64" },
        "reliability": { "gte": MIN_RELIABILITY }, "disk_space": { "gte": disk_gb(job) },
        "order": [["dph_total", "asc"]], "type": "on-demand", "limit": 64 + 2 * job.replicas,
        "allocated_storage": disk_gb(job),
    });
    if let Some(version) = job.image_info.cuda_version {
        query["cuda_max_good"] = json!({ "gte": version });
    }
    query
}

/// Returns the suitable offers for a GPU model, best first, with at most one for each physical
/// machine.
async fn ranked_offers<T: VastTransport>(
    vast: &VastClient<T>,
    job: &RentalJob,
    model: &str,
) -> Result<Vec<RentalOffer>> {
    let raw_offers = vast.search(query(job, &model.replace('_', " "))).await?;
    let mut offers: Vec<RentalOffer> = raw_offers
        .iter()
        .filter_map(|raw_offer| RentalOffer::parse(raw_offer, job))
        .collect();
    let weighted_cost = |offer: &RentalOffer| {
        let premium = if offer.share == Some(1.0) {
            WHOLE_MACHINE_PREMIUM
        } else {
            1.0
        };
        offer.expected_cost(job) / premium
    };
    offers.sort_by(|one, other| weighted_cost(one).total_cmp(&weighted_cost(other)));
    let mut seen = HashSet::new();
    offers.retain(|offer| seen.insert(offer.machine_id));
    if offers.is_empty() {
        bail!(
            "there are no offers for {model} on reliable machines; \
             check the name against `vastai search offers`, or try later"
        );
    }
    ensure!(
        offers.len() >= job.replicas,
        "only {} reliable machines offer {model}; lower --replicas",
        offers.len()
    );
    Ok(offers)
}

impl RentalQuote {
    /// Chooses the offers for `job`, and divides its budget in proportion to their expected costs.
    /// Fails if they are expected to exceed the budget.
    pub async fn make<T: VastTransport>(
        vast: &VastClient<T>,
        job: &RentalJob,
    ) -> Result<RentalQuote> {
        let mut slots = Vec::new();
        for model in &job.gpu_models {
            let offers = ranked_offers(vast, job, model).await?;
            let (chosen, fallbacks) = offers.split_at(job.replicas);
            for (index, offer) in chosen.iter().enumerate() {
                slots.push(RentalSlot {
                    name: if job.replicas > 1 {
                        format!("{model}-{}", index + 1)
                    } else {
                        model.clone()
                    },
                    budget: offer.expected_cost(job),
                    offers: [offer].into_iter().chain(fallbacks).cloned().collect(),
                });
            }
        }
        let expected: f64 = slots.iter().map(|slot| slot.budget).sum();
        let limit = job.max_cost;
        ensure!(
            expected <= limit,
            "this would cost about ${expected:.3}, over --max-cost ${limit}; raise it, or rent fewer or shorter runs"
        );
        for slot in &mut slots {
            slot.budget *= limit / expected;
        }
        Ok(RentalQuote { slots })
    }

    pub fn describe(&self, job: &RentalJob) -> String {
        let mut description = format!("Plan for {}:\n", job.image);
        let mut total = 0.0;
        for RentalSlot { name, offers, .. } in &self.slots {
            let offer = &offers[0];
            let share = match offer.share {
                Some(1.0) => ", a whole machine".to_owned(),
                Some(share) => format!(", {:.0}% of a machine", share * 100.0),
                None => String::new(),
            };
            let cost = offer.expected_cost(job);
            let line = format!(
                "  {name}: offer {}, machine {}{share}, {}, ${:.3}/h, about ${cost:.3}",
                offer.id, offer.machine_id, offer.location, offer.dollars_per_hour
            );
            description += &(text::printable(&line) + "\n");
            total += cost;
        }
        description
            + &format!(
                "About ${total:.3} in all, and at most ${} (--max-cost).\n",
                job.max_cost
            )
    }
}
