//! What `--on` can name.

use super::job_name::JobName;
use super::order::{JobOptions, Order};
use super::place::Place;
use super::shell::{Carrier, Visit};
use anyhow::Result;
use async_trait::async_trait;

#[async_trait(?Send)]
pub trait Address {
    /// Refuses, before anything is built, what cannot work there.
    fn check(&self, options: &JobOptions) -> Result<()>;

    /// The way to a shell there.
    fn carrier(&self, order: &Order) -> Box<dyn Carrier>;

    fn place(&self, name: String, order: &Order) -> Box<dyn Place> {
        Box::new(Visit::new(name, self.carrier(order), order.clone()))
    }

    /// Whether revisions are built into an image for it, where a registry is given.
    fn prefers_an_image(&self) -> bool {
        false
    }

    /// The names of jobs there, of which some may be ours.
    async fn jobs(&self) -> Result<Vec<String>>;

    /// One that is gone is no error.
    async fn remove(&self, job: &JobName) -> Result<()>;

    /// Removes what was kept there so as not to be sent again. False if it was not.
    async fn empty_the_cache(&self) -> Result<bool> {
        Ok(false)
    }
}
