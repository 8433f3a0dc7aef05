//! Keeps one remote job alive for a series of comparisons. A bisection or history then waits in the
//! queue only once, and gets a new job only if the first is lost.

use super::job::ShellJob;
use super::transport::ShellTransport;
use crate::places::follow;
use crate::places::job_request::JobRequest;
use crate::places::place::{RemoteRun, RemoteRunError};
use crate::places::progress::RemoteProgressDisplay;
use anyhow::{Result, anyhow};
use bench_core::exit::{self, Refusal};
use bench_core::model::Record;
use bench_runner::interrupt::Interrupt;

/// Creates the shell transport for a new remote job.
type TransportFactory<'a> = Box<dyn Fn(&JobRequest) -> Box<dyn ShellTransport> + 'a>;

/// A remote job that runs several comparisons in turn. It is started on first use, and replaced if
/// it ends or is lost.
pub struct ReusableJob<'a> {
    machine_name: &'a str,
    new_transport: TransportFactory<'a>,
    job: Option<ShellJob>,
}

impl<'a> ReusableJob<'a> {
    pub(crate) fn new(
        machine_name: &'a str,
        new_transport: impl Fn(&JobRequest) -> Box<dyn ShellTransport> + 'a,
    ) -> ReusableJob<'a> {
        ReusableJob {
            machine_name,
            new_transport: Box::new(new_transport),
            job: None,
        }
    }

    /// Runs one comparison. If the job is lost meanwhile, the comparison is retried once in a new
    /// job.
    pub async fn compare(&mut self, request: &JobRequest, interrupt: &Interrupt) -> Result<Record> {
        let mut outcome = self.attempt(request, interrupt).await;
        if let Err(error) = &outcome
            && error.is_machine_fault
            && interrupt.raised().is_none()
        {
            tracing::warn!(
                "{}: {}\nthis comparison starts again, in a new job",
                self.machine_name,
                error.message
            );
            self.release().await;
            outcome = self.attempt(request, interrupt).await;
        }
        outcome.map_err(|error| {
            let message = format!("{}: {}", self.machine_name, error.message);
            match interrupt.raised() {
                Some(signal) => signal.into(),
                None if error.exit_code == exit::REFUSED => Refusal(message).into(),
                None => anyhow!(message),
            }
        })
    }

    async fn attempt(
        &mut self,
        request: &JobRequest,
        interrupt: &Interrupt,
    ) -> Result<Record, RemoteRunError> {
        if self.job.as_mut().is_some_and(|it| !it.reuse_for(request)) {
            tracing::info!(
                "{}: the job has ended, so another is asked for",
                self.machine_name
            );
            self.release().await;
        }
        let job = self.job.get_or_insert_with(|| {
            ShellJob::new(
                self.machine_name.to_owned(),
                (self.new_transport)(request),
                request.clone(),
            )
        });
        follow::follow_without_release(
            job,
            &mut RemoteProgressDisplay::status_line(self.machine_name),
            interrupt,
        )
        .await
    }

    pub async fn release(&mut self) {
        if let Some(mut job) = self.job.take() {
            job.release(None).await;
        }
    }
}
