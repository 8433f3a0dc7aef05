//! Keeps one remote job alive for a series of comparisons. A bisection or history then waits in the
//! queue only once, and gets a new job only if the first is lost.

use super::carrier::Carrier;
use super::visit::Visit;
use crate::places::follow;
use crate::places::order::Order;
use crate::places::place::{Failed, Place};
use crate::places::progress::RemoteProgress;
use anyhow::{Result, anyhow};
use bench_core::exit::{self, Refusal};
use bench_core::model::Record;
use bench_runner::interrupt::Interrupt;

/// Creates the shell transport for a new remote job.
type Opener<'a> = Box<dyn Fn(&Order) -> Box<dyn Carrier> + 'a>;

/// A remote job that runs several comparisons in turn. It is started on first use, and replaced if
/// it ends or is lost.
pub struct Stay<'a> {
    name: &'a str,
    open: Opener<'a>,
    visit: Option<Visit>,
}

impl<'a> Stay<'a> {
    pub(crate) fn new(
        name: &'a str,
        new_transport: impl Fn(&Order) -> Box<dyn Carrier> + 'a,
    ) -> Stay<'a> {
        Stay {
            name,
            open: Box::new(new_transport),
            visit: None,
        }
    }

    /// Runs one comparison. If the job is lost meanwhile, the comparison is retried once in a new
    /// job.
    pub async fn compare(&mut self, request: &Order, interrupt: &Interrupt) -> Result<Record> {
        let mut outcome = self.attempt(request, interrupt).await;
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
            outcome = self.attempt(request, interrupt).await;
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

    async fn attempt(&mut self, request: &Order, interrupt: &Interrupt) -> Result<Record, Failed> {
        if self
            .visit
            .as_mut()
            .is_some_and(|it| !it.go_on_with(request))
        {
            tracing::info!("{}: the job has ended, so another is asked for", self.name);
            self.end().await;
        }
        let job = self.visit.get_or_insert_with(|| {
            Visit::new(self.name.to_owned(), (self.open)(request), request.clone())
        });
        follow::once(job, &mut RemoteProgress::status_of(self.name), interrupt).await
    }

    pub async fn end(&mut self) {
        if let Some(mut job) = self.visit.take() {
            job.release(None).await;
        }
    }
}
