//! Which machines to rent, by what this job will cost on each in all.

use super::Job;
use super::vast::{Transport, Vast};
use crate::image::publish::DISK_GB;
use crate::text;
use anyhow::{Result, anyhow, bail, ensure};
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
pub struct Plan {
    pub slots: Vec<Slot>,
}

/// The time to keep in hand for destroying: destroys go one at a time, and some need a second try.
pub fn margin_s(machines: usize) -> f64 {
    45.0 + 8.0 * machines as f64
}

pub fn disk_gb(job: &Job) -> f64 {
    // Layers are held packed and unpacked.
    f64::from(DISK_GB).max((4.0 * job.facts.gigabytes + 4.0).ceil())
}

impl Offer {
    fn read(row: &Value, job: &Job) -> Option<Offer> {
        let number = |name: &str| row[name].as_f64().filter(|number| *number >= 0.0);
        let with_disk =
            number("dph_base").map(|base| base + number("storage_cost").unwrap_or(0.0) * disk_gb(job) / 720.0);
        let is_unfit = number("reliability").or(number("reliability2")).is_some_and(|it| it < LEAST_RELIABILITY)
            || number("num_gpus").is_some_and(|count| count != f64::from(job.gpu_count));
        Some(Offer {
            id: row["id"].as_u64().filter(|_| !is_unfit)?,
            machine_id: row["machine_id"].as_u64()?,
            gpu_name: row["gpu_name"].as_str()?.to_owned(),
            dollars_per_hour: [number("dph_total"), with_disk].into_iter().flatten().reduce(f64::max)?.max(1e-4),
            download_dollars: number("inet_down_cost").unwrap_or(0.0) * job.facts.gigabytes,
            start_s: START_S + job.facts.gigabytes * 8000.0 / number("inet_down").unwrap_or(100.0).max(1.0),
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

    pub fn expected_cost(&self, job: &Job, machines: usize) -> f64 {
        self.cost(self.start_s + job.expected_run.as_secs_f64() + margin_s(machines))
    }
}

fn query(job: &Job, model: &str) -> Value {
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

impl Plan {
    pub async fn make<T: Transport>(vast: &Vast<T>, job: &Job) -> Result<Plan> {
        let (machines, mut slots) = (job.models.len() * job.replicas, Vec::new());
        for model in &job.models {
            let rows =
                vast.search(query(job, &model.replace('_', " "))).await.map_err(|trouble| anyhow!(trouble.message))?;
            let mut offers: Vec<Offer> = rows.iter().filter_map(|row| Offer::read(row, job)).collect();
            let rank = |offer: &Offer| {
                offer.expected_cost(job, machines) / if offer.share == Some(1.0) { WHOLE_MACHINE_PREMIUM } else { 1.0 }
            };
            offers.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
            let mut seen = HashSet::new();
            offers.retain(|offer| seen.insert(offer.machine_id));
            match offers.len() {
                0 => bail!(
                    "there are no offers for {model} on reliable machines; check the name against `vastai search offers`, or try later"
                ),
                found if found < job.replicas => {
                    bail!("only {found} reliable machines offer {model}; lower --replicas")
                }
                _ => {}
            }
            for replica in 0..job.replicas {
                let name = if job.replicas > 1 { format!("{model}-{}", replica + 1) } else { model.clone() };
                let own = [&offers[replica..=replica], &offers[job.replicas..]].concat();
                slots.push(Slot { name, allowance: own[0].expected_cost(job, machines), offers: own });
            }
        }
        let (expected, limit) = (slots.iter().map(|slot| slot.allowance).sum::<f64>(), job.max_cost);
        ensure!(
            expected <= limit,
            "this would cost about ${expected:.3}, over --max-cost ${limit}; raise it, or rent fewer or shorter runs"
        );
        slots.iter_mut().for_each(|slot| slot.allowance *= limit / expected);
        Ok(Plan { slots })
    }

    pub fn describe(&self, job: &Job) -> String {
        let cost = |offer: &Offer| offer.expected_cost(job, self.slots.len());
        let line = |slot: &Slot| {
            let offer = &slot.offers[0];
            let share = match offer.share {
                Some(1.0) => ", a whole machine".to_owned(),
                Some(share) => format!(", {:.0}% of a machine", share * 100.0),
                None => String::new(),
            };
            let (name, id, machine, place, price) =
                (&slot.name, offer.id, offer.machine_id, &offer.place, offer.dollars_per_hour);
            text::printable(&format!(
                "  {name}: offer {id}, machine {machine}{share}, {place}, ${price:.3}/h, about ${:.3}",
                cost(offer)
            )) + "\n"
        };
        let total: f64 = self.slots.iter().map(|slot| cost(&slot.offers[0])).sum();
        let lines: String = self.slots.iter().map(line).collect();
        format!(
            "Plan for {}:\n{lines}About ${total:.3} in all, and at most ${} (--max-cost).\n",
            job.image, job.max_cost
        )
    }
}
