//! Verifies the matching addresses that profanity2 prints in exact mode. They must fit the mask and
//! be distinct, and a random subset must derive from the public key. This keeps a GPU kernel that
//! is fast but wrong from getting a result.

use super::derive::{self, Offset};
use super::options::{Key, Mask};
use crate::readers::fault::Fault;
use bench_core::analysis::matches::{FROM_THE_KEY, OVERFLOW, PRINTED};
use bench_core::model::Tallies;
use std::collections::HashSet;

/// How many matches per launch are verified against the key. Deriving this many addresses fits in
/// the pause between two launches.
const DERIVED: usize = 400;
/// The most address hashes that are stored. Beyond this, duplicates are sought only among a
/// fraction of the addresses, chosen by their hash.
const REMEMBERED: usize = 50_000;

/// An address that profanity2 found, with the private key offset that leads to it. Both are kept as
/// hex digits, because decoding every match would be most of the cost of reading it.
#[derive(Clone, Copy)]
struct Match {
    offset: Offset,
    address: [u8; 40],
    /// Whether the address is that of the account's first contract, rather than the account's own.
    contract: bool,
}

/// Counts and verifies the matching addresses that profanity2 prints during one launch.
pub struct MatchChecker {
    mask: Mask,
    key: Key,
    pub printed: u64,
    /// The number of further matches that the program only counted in an overflow warning.
    pub overflow: u64,
    /// A random subset of the matches, to be verified against the key after the launch.
    sample: Vec<Match>,
    random: fastrand::Rng,
    /// Hashes (fingerprints) of the addresses so far, for finding duplicates.
    seen: HashSet<u64>,
    /// Only fingerprints with this many low zero bits are remembered.
    thinning: u32,
}

impl MatchChecker {
    pub fn new(mask: Mask, key: Key) -> MatchChecker {
        let random = fastrand::Rng::new();
        MatchChecker {
            mask,
            key,
            printed: 0,
            overflow: 0,
            sample: Vec::new(),
            random,
            seen: HashSet::new(),
            thinning: 0,
        }
    }

    pub fn line(&mut self, line: &str) -> Result<(), Fault> {
        let line = line.trim_ascii();
        if let Some((count, _)) = line
            .strip_prefix("warning: ")
            .and_then(|rest| rest.split_once(" additional matches"))
        {
            let count: u32 = count
                .parse()
                .map_err(|_| Fault::failed("cannot read an overflow warning").quoting(line))?;
            self.overflow += u64::from(count);
        } else if line.starts_with("Time:") {
            let found =
                parse(line).ok_or_else(|| Fault::failed("cannot read a match").quoting(line))?;
            self.take(found)
                .map_err(|problem| wrong(&found, &problem))?;
        }
        Ok(())
    }

    fn take(&mut self, found: Match) -> Result<(), String> {
        if !self.mask.fits(&found.address) {
            return Err(format!("does not fit the mask {}", self.mask.text));
        }
        let (words, _) = found.address.as_chunks();
        let fingerprint = words.iter().fold(0u64, |hash, word| {
            (hash ^ u64::from_le_bytes(*word))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        });
        if fingerprint.trailing_zeros() >= self.thinning && !self.seen.insert(fingerprint) {
            return Err("is a duplicate: it was found twice in one launch".to_owned());
        }
        if self.seen.len() > REMEMBERED {
            self.thinning += 1;
            // The set is rebuilt, because removing entries leaves tombstones that make it grow.
            self.seen = self
                .seen
                .iter()
                .copied()
                .filter(|kept| kept.trailing_zeros() >= self.thinning)
                .collect();
        }
        self.printed += 1;
        if self.sample.len() < DERIVED {
            self.sample.push(found);
        } else if let Some(slot) = self
            .sample
            .get_mut(self.random.u64(..self.printed) as usize)
        {
            *slot = found;
        }
        Ok(())
    }

    /// Verifies the sampled matches against the public key, and returns the counts of matches. This
    /// is slow, so it is done after the launch.
    pub fn finish(self) -> Result<Box<Tallies>, Fault> {
        let accounts = derive::accounts(self.key, self.sample.iter().map(|it| &it.offset));
        for (found, account) in self.sample.iter().zip(accounts) {
            let address = if found.contract {
                derive::first_contract(account)
            } else {
                account
            };
            if hex::encode(address).as_bytes() != found.address {
                return Err(wrong(found, "does not derive from the key"));
            }
        }
        Ok(Box::new(Tallies::from([
            (PRINTED.to_owned(), self.printed),
            (OVERFLOW.to_owned(), self.overflow),
            (FROM_THE_KEY.to_owned(), self.sample.len() as u64),
        ])))
    }
}

fn wrong(found: &Match, problem: &str) -> Fault {
    Fault::wrong(format!(
        "wrong results: the match 0x{} {problem}",
        found.address.escape_ascii()
    ))
}

/// Parses a line that ends in `Private: 0x<64 digits> Address: 0x<40
/// digits>`, or has `Contract:` in place of `Address:`.
fn parse(line: &str) -> Option<Match> {
    let (rest, address) = line.split_at_checked(line.len().checked_sub(40)?)?;
    let contract = rest.ends_with(" Contract: 0x");
    let rest = rest.strip_suffix(if contract {
        " Contract: 0x"
    } else {
        " Address: 0x"
    })?;
    let (rest, offset) = rest.split_at_checked(rest.len().checked_sub(64)?)?;
    let found = Match {
        offset: hex_digits(offset)?,
        address: hex_digits(address)?,
        contract,
    };
    rest.ends_with("Private: 0x").then_some(found)
}

/// Returns `text` in lower case if it consists of exactly `COUNT` hex digits.
fn hex_digits<const COUNT: usize>(text: &str) -> Option<[u8; COUNT]> {
    let mut digits: [u8; COUNT] = text.as_bytes().try_into().ok()?;
    digits.make_ascii_lowercase();
    // No early exit, so that the scan is vectorised.
    let are_hex = digits
        .iter()
        .fold(true, |all, digit| all & digit.is_ascii_hexdigit());
    are_hex.then_some(digits)
}
