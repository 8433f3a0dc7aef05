//! `bench rent`: an image on rented vast.ai GPUs, with no instance left running. `docs/renting.md` gives the rules.

pub mod http;
mod instance;
mod ledger;
mod offers;
mod pull;
mod recover;
mod run_time;
mod slot;
pub mod vast;

pub use offers::{Offer, Plan};
pub use pull::check_pull;
pub use recover::{cleanup, resume};
pub use run_time::fit_run_time;

use crate::fleet::Outcome;
use crate::image::registry::Facts;
use crate::interrupt::Interrupt;
use anyhow::Result;
use ledger::Ledger;
use std::path::PathBuf;
use std::time::Duration;
use vast::{Transport, Vast};

#[derive(Clone, Default)]
pub struct Job {
    pub image: String,
    pub facts: Facts,
    /// `-u USER -p TOKEN HOST`
    pub image_login: Option<String>,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub models: Vec<String>,
    pub replicas: usize,
    pub gpu_count: u32,
    pub max_cost: f64,
    pub expected_run: Duration,
    pub longest_run: Duration,
    /// The run can be told to end sooner, when the budget asks for that.
    pub is_adaptive: bool,
    pub start_timeout: Duration,
}

/// What every part of a rental works with.
pub struct Desk<'a, T> {
    pub vast: &'a Vast<T>,
    /// Holds `rentals/` and `records/`.
    pub data: PathBuf,
    pub interrupt: &'a Interrupt,
}

#[derive(Debug, Default)]
pub struct Report {
    pub outcomes: Vec<Outcome>,
    /// An upper estimate, from the offers' prices.
    pub dollars: f64,
    /// What may still be billing, each with the command that ends it.
    pub left_running: Vec<String>,
}

pub async fn rent<T: Transport>(desk: &Desk<'_, T>, job: &Job, plan: Plan) -> Result<Report> {
    let ledger = Ledger::create(desk, &job.image, &job.facts.commits)?;
    let taken = std::cell::RefCell::new(plan.slots.iter().map(|slot| slot.offers[0].machine_id).collect());
    let market =
        slot::Market { desk, job, ledger: &ledger, taken, machines: plan.slots.len(), closed: Default::default() };
    let outcomes = futures_util::future::join_all(plan.slots.iter().map(|slot| market.fill(slot))).await;
    let left_running = instance::settle(desk, &ledger).await;
    Ok(Report { outcomes, dollars: ledger.dollars(desk.vast.now()), left_running })
}
