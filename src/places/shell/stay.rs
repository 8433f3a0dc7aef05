//! One job for comparison after comparison, as a search makes them.

use super::carrier::Carrier;
use super::visit::Visit;
use crate::exit::{self, Refusal};
use crate::interrupt::Interrupt;
use crate::model::Record;
use crate::places::follow;
use crate::places::order::Order;
use crate::places::place::{Failed, Place};
use crate::places::progress::RemoteProgress;
use anyhow::{Result, anyhow};

type Opener<'a> = Box<dyn Fn(&Order) -> Box<dyn Carrier> + 'a>;

pub struct Stay<'a> {
    name: &'a str,
    open: Opener<'a>,
    visit: Option<Visit>,
}

impl<'a> Stay<'a> {
    pub(crate) fn new(name: &'a str, open: impl Fn(&Order) -> Box<dyn Carrier> + 'a) -> Stay<'a> {
        Stay {
            name,
            open: Box::new(open),
            visit: None,
        }
    }

    /// A comparison whose job is lost starts again, once, in another.
    pub async fn compare(&mut self, order: &Order, interrupt: &Interrupt) -> Result<Record> {
        let mut outcome = self.attempt(order, interrupt).await;
        if let Err(failed) = &outcome
            && failed.is_the_machines_fault
            && interrupt.raised().is_none()
        {
            tracing::warn!(
                "{}: {}\nthis comparison starts again, in a new job",
                self.name,
                failed.message
            );
            self.end().await;
            outcome = self.attempt(order, interrupt).await;
        }
        outcome.map_err(|failed| {
            match (
                interrupt.raised(),
                format!("{}: {}", self.name, failed.message),
            ) {
                (Some(signal), _) => signal.into(),
                (None, message) if failed.exit_code == exit::REFUSED => Refusal(message).into(),
                (None, message) => anyhow!(message),
            }
        })
    }

    async fn attempt(&mut self, order: &Order, interrupt: &Interrupt) -> Result<Record, Failed> {
        if self.visit.as_mut().is_some_and(|it| !it.go_on_with(order)) {
            tracing::info!("{}: the job has ended, so another is asked for", self.name);
            self.end().await;
        }
        let visit = self.visit.get_or_insert_with(|| {
            Visit::new(self.name.to_owned(), (self.open)(order), order.clone())
        });
        follow::once(visit, &mut RemoteProgress::status_of(self.name), interrupt).await
    }

    pub async fn end(&mut self) {
        if let Some(mut visit) = self.visit.take() {
            visit.release(None).await;
        }
    }
}
