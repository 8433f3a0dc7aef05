//! The list of places that an address can name.

use super::address::Address;
use super::follow::{MachineResult, follow};
use super::job_name::JobName;
use super::order::{JobOptions, Order};
use super::place::Place;
use super::progress::RemoteProgress;
use super::shell::Stay;
use super::{docker, kubernetes, slurm, ssh};
use crate::guardian::Charge;
use crate::image::name::Name;
use crate::interrupt::Interrupt;
use crate::model::{RunSpec, UserText};
use crate::{folders, refuse};
use anyhow::Result;
use futures_util::future::join_all;

/// Returns `None` if the address is not of its kind.
type Parser = fn(&str) -> Option<Box<dyn Address>>;

/// Docker engines have a flag of their own. Rented machines have no address: `vast/` makes their places.
const KINDS: &[Parser] = &[ssh::parse, slurm::parse, kubernetes::parse];
const MOST: usize = 64;

/// An address, with its name in the report.
pub struct Named {
    pub name: String,
    pub address: Box<dyn Address>,
}

impl Named {
    pub fn all(addresses: &[String], options: &JobOptions) -> Result<Vec<Named>> {
        if addresses.len() > MOST {
            refuse!(
                "that is {} places, and the limit is {MOST}; run on fewer at a time",
                addresses.len()
            );
        }
        let named = |(index, text): (usize, &String)| {
            let Some(address) = KINDS.iter().find_map(|parse| parse(text)) else {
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
            Ok(Named { name, address })
        };
        addresses.iter().enumerate().map(named).collect()
    }

    pub fn place(&self, order: &Order) -> Box<dyn Place> {
        self.address.place(self.name.clone(), order)
    }

    /// For one comparison after another.
    pub fn stay(&self) -> Stay<'_> {
        Stay::new(&self.name, |order| self.address.carrier(order))
    }
}

/// No address means the usual one.
pub fn on_engines(
    addresses: &[String],
    image: &Name,
    spec: &RunSpec,
    options: &JobOptions,
) -> Vec<Box<dyn Place>> {
    let usual = [docker::USUAL.to_owned()];
    let addresses = if addresses.is_empty() {
        &usual[..]
    } else {
        addresses
    };
    addresses
        .iter()
        .map(|it| docker::open(it, image, spec, &options.gpus))
        .collect()
}

/// Side by side. A lone machine's header goes to `print`.
pub async fn run_on_all(
    places: Vec<Box<dyn Place>>,
    print: fn(&str),
    interrupt: &Interrupt,
) -> Vec<MachineResult> {
    let is_alone = places.len() == 1;
    let run_on = async |mut place: Box<dyn Place>| {
        let mut progress = match is_alone {
            true => RemoteProgress::relayed_to(print),
            false => RemoteProgress::status_of(&place.name()),
        };
        follow(place.as_mut(), &mut progress, &folders::data(), interrupt).await
    };
    join_all(places.into_iter().map(run_on)).await
}

/// For the guardian, who has nobody to tell of a failure.
pub async fn end_what_is_left(charges: Vec<Charge>) {
    let end = async |charge: &Charge| match charge {
        Charge::Container { engine, name } => docker::remove_from(engine, name).await,
        Charge::Job { address, name } => {
            if let Some((address, job)) = KINDS
                .iter()
                .find_map(|parse| parse(address))
                .zip(JobName::if_ours(name))
            {
                let _ = address.remove(&job).await;
            }
        }
        Charge::Group(_) | Charge::Folder(_) => {}
    };
    join_all(charges.iter().map(end)).await;
}
