//! The mock of vast.ai as a transport on a fake clock, with a data folder of its own.

use crate::vast_mock::{KEY, Service};
use revbench::interrupt::Interrupt;
use revbench::model::Secret;
use revbench::places::vast::api::{Answer, Call, Transport, Vast};
use revbench::places::vast::{self, Quote, RentalJob, RentalReport, Renter};
use std::cell::RefCell;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const LATENCY: Duration = Duration::from_millis(50);

pub struct World {
    pub service: RefCell<Service>,
    pub began: Instant,
    pub data: tempfile::TempDir,
}

impl Transport for &World {
    async fn send(&self, call: &Call, key: &Secret) -> Result<Answer, String> {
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
            Ok(Answer {
                status,
                retry_after: None,
                body,
            })
        }
    }

    async fn download(&self, url: &str) -> Result<Answer, String> {
        let call = Call {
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

impl World {
    pub fn new(mut service: Service) -> World {
        (service.seconds_to_load, service.seconds_to_run) = (60.0, 90.0);
        // In memory where possible: every change of a ledger is synced.
        let data = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        World {
            service: service.into(),
            began: Instant::now(),
            data,
        }
    }

    pub fn vast(&self) -> Vast<&World> {
        Vast::new(self, "mock".into(), vec![Secret::new(KEY)])
    }

    pub async fn rent(
        &self,
        job: &RentalJob,
        interrupt: &Interrupt,
    ) -> anyhow::Result<RentalReport> {
        let vast = self.vast();
        let plan = interrupt.or(Quote::make(&vast, job)).await?;
        vast::rent(
            &Renter {
                vast: &vast,
                data: self.data.path().into(),
                interrupt,
            },
            job,
            plan,
        )
        .await
    }
}
