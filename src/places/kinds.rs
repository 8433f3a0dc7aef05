//! The list of places that an address can name.

use super::docker;
use super::follow::{MachineResult, follow};
use super::place::{Order, Place};
use super::progress::RemoteProgress;
use crate::folders;
use crate::interrupt::Interrupt;

/// Opens the place that an address names, or returns `None` if the address is not of its kind.
type Opener = fn(&str, &Order) -> Option<Box<dyn Place>>;

/// The first to take an address gets it. Docker takes any, so it stays last. Rented machines have
/// no address: `vast/` makes their places.
const KINDS: &[Opener] = &[docker::open];

/// Side by side. No address means the usual Docker engine. A lone machine's header goes to `print`.
pub async fn run_on_all(
    addresses: &[String],
    order: &Order,
    print: fn(&str),
    interrupt: &Interrupt,
) -> Vec<MachineResult> {
    let usual = [docker::USUAL.to_owned()];
    let addresses = if addresses.is_empty() {
        &usual[..]
    } else {
        addresses
    };
    let run_on = async |address: &String| {
        let mut place = KINDS
            .iter()
            .find_map(|open| open(address, order))
            .expect("Docker takes any address");
        let mut progress = match addresses.len() {
            1 => RemoteProgress::relayed_to(print),
            _ => RemoteProgress::status_of(&place.name()),
        };
        follow(place.as_mut(), &mut progress, &folders::data(), interrupt).await
    };
    futures_util::future::join_all(addresses.iter().map(run_on)).await
}
