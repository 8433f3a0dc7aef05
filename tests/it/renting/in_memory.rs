//! Connects the vast.ai client directly to the mock service, with no HTTP in between. All waiting
//! is on tokio's clock, so tests can pause it and simulate long rentals instantly.

use crate::vast_mock::{KEY, MockVast};
use bench_core::model::Secret;
use bench_host::places::vast::{self, RentalContext, RentalJob, RentalQuote, RentalReport};
use bench_runner::interrupt::Interrupt;
use bench_vast::api::{VastClient, VastRequest, VastResponse, VastTransport};
use std::cell::RefCell;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// The simulated network delay, in each direction.
pub const LATENCY: Duration = Duration::from_millis(50);

/// A mock of vast.ai that the client calls in memory, as its `VastTransport`, on tokio's pausable
/// clock.
pub struct InMemoryVast {
    pub service: RefCell<MockVast>,
    pub began: Instant,
    /// The folder in which the client keeps its ledger of rented instances.
    pub ledger_folder: tempfile::TempDir,
}

impl VastTransport for &InMemoryVast {
    async fn send(&self, call: &VastRequest, key: &Secret) -> Result<VastResponse, String> {
        sleep(LATENCY).await;
        let query = call
            .query
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()))
            .collect();
        let (status, body) = self.service.borrow_mut().answer(
            self.now(),
            call.method.as_str(),
            &call.path,
            &query,
            key.expose(),
            call.body.clone(),
        );
        sleep(LATENCY).await;
        if status == 504 {
            Err("timed out".into())
        } else {
            Ok(VastResponse {
                status,
                retry_after: None,
                body,
            })
        }
    }

    async fn download(&self, url: &str) -> Result<VastResponse, String> {
        let call = VastRequest {
            method: reqwest::Method::GET,
            path: url.into(),
            query: Vec::new(),
            body: ().into(),
        };
        self.send(&call, &Secret::new("")).await
    }

    fn now(&self) -> f64 {
        1.8e9 + self.began.elapsed().as_secs_f64()
    }
}

impl InMemoryVast {
    pub fn new(mut service: MockVast) -> InMemoryVast {
        (service.seconds_to_load, service.seconds_to_run) = (60.0, 90.0);
        // Prefer a folder in RAM, because every change to a ledger is synced to disk.
        let ledger_folder = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        InMemoryVast {
            service: service.into(),
            began: Instant::now(),
            ledger_folder,
        }
    }

    pub fn client(&self) -> VastClient<&InMemoryVast> {
        VastClient::new(self, "mock".into(), vec![Secret::new(KEY)])
    }

    /// Gets a quote for the job and rents the machines, as `bench rent --yes` does.
    pub async fn rent(
        &self,
        job: &RentalJob,
        interrupt: &Interrupt,
    ) -> anyhow::Result<RentalReport> {
        let vast = self.client();
        let plan = interrupt
            .run_or_cancel(RentalQuote::make(&vast, job))
            .await?;
        vast::rent(
            &RentalContext {
                vast: &vast,
                data_folder: self.ledger_folder.path().into(),
                interrupt,
            },
            job,
            plan,
        )
        .await
    }
}
