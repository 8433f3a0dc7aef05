//! Which machines to rent, by what this job will cost on each in all.

use super::api::{Transport, Vast};
use super::job::RentalJob;
use crate::image::publish::DISK_GB;
use crate::text;
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashSet;

const LEAST_RELIABILITY: f64 = 0.98;
/// Other tenants' work on the same CPUs is noise, so a whole machine is worth this much more.
const WHOLE_MACHINE_PREMIUM: f64 = 1.15;
/// From a pulled image to a running program.
const START_S: f64 = 90.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    pub id: u64,
    pub machine_id: u64,
    pub gpu_name: String,
    /// With the disk that we rent.
    pub dollars_per_hour: f64,
    pub download_dollars: f64,
    pub start_s: f64,
    pub share: Option<f64>,
    pub place: String,
}

/// One machine to rent: the best offer first, then its replacements.
#[derive(Debug, Clone)]
pub struct Slot {
    pub name: String,
    pub offers: Vec<Offer>,
    /// Its part of `--max-cost`, replacements included.
    pub allowance: f64,
}

#[derive(Debug, Clone)]
pub struct Quote {
    pub slots: Vec<Slot>,
}

/// The time to keep in hand for destroying: destroys go one at a time, and some need a second try.
pub fn margin_s(machines: usize) -> f64 {
    45.0 + 8.0 * machines as f64
}

pub fn disk_gb(job: &RentalJob) -> f64 {
    // Layers are held packed and unpacked.
    f64::from(DISK_GB).max((4.0 * job.facts.gigabytes + 4.0).ceil())
}

impl Offer {
    fn read(row: &Value, job: &RentalJob) -> Option<Offer> {
        let number = |name: &str| row[name].as_f64().filter(|number| *number >= 0.0);
        let with_disk = number("dph_base")
            .map(|base| base + number("storage_cost").unwrap_or(0.0) * disk_gb(job) / 720.0);
        let is_unfit = number("reliability")
            .or(number("reliability2"))
            .is_some_and(|it| it < LEAST_RELIABILITY)
            || number("duration").is_some_and(|seconds| seconds < seconds_needed(job))
            || number("num_gpus").is_some_and(|count| count != f64::from(job.gpu_count));
        if is_unfit {
            return None;
        }
        Some(Offer {
            id: row["id"].as_u64()?,
            machine_id: row["machine_id"].as_u64()?,
            gpu_name: row["gpu_name"].as_str()?.to_owned(),
            dollars_per_hour: [number("dph_total"), with_disk]
                .into_iter()
                .flatten()
                .reduce(f64::max)?
                .max(1e-4),
            download_dollars: number("inet_down_cost").unwrap_or(0.0) * job.facts.gigabytes,
            start_s: START_S
                + job.facts.gigabytes * 8000.0 / number("inet_down").unwrap_or(100.0).max(1.0),
            share: number("gpu_frac"),
            place: row["geolocation"].as_str().unwrap_or_default().to_owned(),
        })
    }

    /// Counted from creation, although the GPU is said to be free while the image loads.
    pub fn cost(&self, seconds: f64) -> f64 {
        self.download_dollars + self.dollars_per_hour * seconds / 3600.0
    }

    pub fn seconds_for(&self, dollars: f64) -> f64 {
        (dollars - self.download_dollars) / self.dollars_per_hour * 3600.0
    }

    pub fn expected_cost(&self, job: &RentalJob) -> f64 {
        self.cost(self.start_s + job.run_time.expected.as_secs_f64() + margin_s(job.machines()))
    }
}

/// An offer's end would stop the instance.
fn seconds_needed(job: &RentalJob) -> f64 {
    (job.start_timeout + job.run_time.longest).as_secs_f64() + margin_s(job.machines())
}

fn query(job: &RentalJob, model: &str) -> Value {
    let mut query = json!({
        "verified": { "eq": true }, "external": { "eq": false }, "rentable": { "eq": true },
        "gpu_name": { "eq": model }, "num_gpus": { "eq": job.gpu_count }, "cpu_arch": { "eq": "amd64" },
        "reliability": { "gte": LEAST_RELIABILITY }, "disk_space": { "gte": disk_gb(job) },
        "order": [["dph_total", "asc"]], "type": "on-demand", "limit": 64 + 2 * job.replicas, "allocated_storage": disk_gb(job),
    });
    if let Some(version) = job.facts.cuda_version {
        query["cuda_max_good"] = json!({ "gte": version });
    }
    query
}

/// One for each machine, the best first.
async fn ranked_offers<T: Transport>(
    vast: &Vast<T>,
    job: &RentalJob,
    model: &str,
) -> Result<Vec<Offer>> {
    let rows = vast.search(query(job, &model.replace('_', " "))).await?;
    let mut offers: Vec<Offer> = rows
        .iter()
        .filter_map(|row| Offer::read(row, job))
        .collect();
    let rank = |offer: &Offer| {
        let premium = if offer.share == Some(1.0) {
            WHOLE_MACHINE_PREMIUM
        } else {
            1.0
        };
        offer.expected_cost(job) / premium
    };
    offers.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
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

impl Quote {
    pub async fn make<T: Transport>(vast: &Vast<T>, job: &RentalJob) -> Result<Quote> {
        let mut slots = Vec::new();
        for model in &job.models {
            let offers = ranked_offers(vast, job, model).await?;
            let (chosen, spare) = offers.split_at(job.replicas);
            for (index, offer) in chosen.iter().enumerate() {
                slots.push(Slot {
                    name: if job.replicas > 1 {
                        format!("{model}-{}", index + 1)
                    } else {
                        model.clone()
                    },
                    allowance: offer.expected_cost(job),
                    offers: [offer].into_iter().chain(spare).cloned().collect(),
                });
            }
        }
        let expected: f64 = slots.iter().map(|slot| slot.allowance).sum();
        let limit = job.max_cost;
        ensure!(
            expected <= limit,
            "this would cost about ${expected:.3}, over --max-cost ${limit}; raise it, or rent fewer or shorter runs"
        );
        for slot in &mut slots {
            slot.allowance *= limit / expected;
        }
        Ok(Quote { slots })
    }

    pub fn describe(&self, job: &RentalJob) -> String {
        let mut description = format!("Plan for {}:\n", job.image);
        let mut total = 0.0;
        for Slot { name, offers, .. } in &self.slots {
            let offer = &offers[0];
            let share = match offer.share {
                Some(1.0) => ", a whole machine".to_owned(),
                Some(share) => format!(", {:.0}% of a machine", share * 100.0),
                None => String::new(),
            };
            let cost = offer.expected_cost(job);
            let line = format!(
                "  {name}: offer {}, machine {}{share}, {}, ${:.3}/h, about ${cost:.3}",
                offer.id, offer.machine_id, offer.place, offer.dollars_per_hour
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
