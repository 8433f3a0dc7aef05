//! Turns the user's `--on` and `--engine` arguments into places, and runs a comparison on all of
//! them concurrently. This module holds the list of address kinds, so a new kind of place is
//! registered here.

use super::address::PlaceAddress;
use super::follow::{MachineResult, follow};
use super::job_name::JobName;
use super::job_request::{JobOptions, JobRequest};
use super::place::RemoteRun;
use super::progress::RemoteProgressDisplay;
use super::shell::ReusableJob;
use super::{docker, kubernetes, slurm, ssh};
use crate::image::name::ImageName;
use anyhow::Result;
use bench_core::model::{RunSpec, UserText};
use bench_core::{folders, refuse};
use bench_runner::cleanup::CleanupItem;
use bench_runner::interrupt::Interrupt;
use futures_util::future::join_all;

/// Parses one kind of `--on` address. It returns `None` if the text is of another kind.
type AddressParser = fn(&str) -> Option<Box<dyn PlaceAddress>>;

/// One parser for each kind of `--on` address. Docker engines are absent because they have their
/// own flag, and rented machines because they have no address.
const ADDRESS_PARSERS: &[AddressParser] = &[ssh::parse, slurm::parse, kubernetes::parse];
const MAX_PLACES: usize = 64;

/// A parsed `--on` address, with the name that identifies it in the report.
pub struct NamedOnAddress {
    pub name: String,
    pub address: Box<dyn PlaceAddress>,
}

impl NamedOnAddress {
    /// Parses the addresses and checks `options` against each. A repeated address gets a suffix
    /// such as `#2` in its name.
    pub fn parse_all(addresses: &[String], options: &JobOptions) -> Result<Vec<NamedOnAddress>> {
        if addresses.len() > MAX_PLACES {
            refuse!(
                "that is {} places, and the limit is {MAX_PLACES}; run on fewer at a time",
                addresses.len()
            );
        }
        let named = |(index, text): (usize, &String)| {
            let Some(address) = ADDRESS_PARSERS.iter().find_map(|parse| parse(text)) else {
                let text = UserText::new(text);
                refuse!(
                    "--on `{text}` names no place; write ssh://[USER@]HOST[:PORT], slurm[:PARTITION] or k8s[:CONTEXT[/NAMESPACE]]"
                );
            };
            address.check(options)?;
            let name = text.trim_start_matches("ssh://");
            let name = match addresses[..index].iter().filter(|it| *it == text).count() {
                0 => name.to_owned(),
                earlier => format!("{name}#{}", earlier + 1),
            };
            Ok(NamedOnAddress { name, address })
        };
        addresses.iter().enumerate().map(named).collect()
    }

    pub fn place(&self, request: &JobRequest) -> Box<dyn RemoteRun> {
        self.address.place(self.name.clone(), request)
    }

    /// Returns a job at this address that can run several comparisons in turn, as a bisection does.
    pub fn reusable_job(&self) -> ReusableJob<'_> {
        ReusableJob::new(&self.name, |request| self.address.transport(request))
    }
}

/// Creates a place for each Docker engine address, or one for the default engine if there are no
/// addresses.
pub fn docker_places(
    addresses: &[String],
    image: &ImageName,
    spec: &RunSpec,
    options: &JobOptions,
) -> Vec<Box<dyn RemoteRun>> {
    let default = [docker::DEFAULT_ENGINE.to_owned()];
    let addresses = if addresses.is_empty() {
        &default[..]
    } else {
        addresses
    };
    addresses
        .iter()
        .map(|it| docker::create_place(it, image, spec, options))
        .collect()
}

/// Runs on all places concurrently, and returns a result for each. If there is only one place, the
/// header that its runner prints is passed to `print`.
pub async fn run_on_all(
    places: Vec<Box<dyn RemoteRun>>,
    print: fn(&str),
    interrupt: &Interrupt,
) -> Vec<MachineResult> {
    let is_only_place = places.len() == 1;
    let run_on = async |mut place: Box<dyn RemoteRun>| {
        let mut progress = match is_only_place {
            true => RemoteProgressDisplay::relay(print),
            false => RemoteProgressDisplay::status_line(&place.name()),
        };
        follow(place.as_mut(), &mut progress, &folders::data(), interrupt).await
    };
    join_all(places.into_iter().map(run_on)).await
}

/// Removes the containers and cluster jobs that a killed bench left behind. Errors are ignored,
/// because the cleanup process that calls this has no user to report them to.
pub async fn remove_leftover_jobs(items: Vec<CleanupItem>) {
    let remove = async |item: &CleanupItem| match item {
        CleanupItem::Container { engine, name } => docker::remove_from_engine(engine, name).await,
        CleanupItem::Job { address, name } => {
            if let Some((address, job)) = ADDRESS_PARSERS
                .iter()
                .find_map(|parse| parse(address))
                .zip(JobName::parse_if_owned(name))
            {
                let _ = address.remove_job(&job).await;
            }
        }
        CleanupItem::Group(_) | CleanupItem::Tree(_) | CleanupItem::Folder(_) => {}
    };
    join_all(items.iter().map(remove)).await;
}
