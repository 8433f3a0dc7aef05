//! Verifies the matching addresses that profanity2 prints in exact mode. They must fit the mask and
//! be distinct, and a random subset must derive from the public key. This keeps a GPU kernel that
//! is fast but wrong from getting a result.

use super::derive::{self, KeyOffset};
use super::options::{AddressMask, Profanity2SeedPublicKey};
use bench_core::analysis::matches::{KEY_CHECKED_MATCHES, PRINTED_MATCHES, UNPRINTED_MATCHES};
use bench_core::model::{LaunchError, ReaderCounts};
use std::collections::HashSet;

/// How many matches per launch are verified against the key. Deriving this many addresses fits in
/// the pause between two launches.
const MAX_DERIVED_MATCHES: usize = 400;
/// The most address hashes that are stored. Beyond this, duplicates are sought only among a
/// fraction of the addresses, chosen by their hash.
const MAX_FINGERPRINTS: usize = 50_000;

/// An address that profanity2 found, with the private key offset that leads to it. Both are kept as
/// hex digits, because decoding every match would be most of the cost of reading it.
#[derive(Clone, Copy)]
struct AddressMatch {
    offset: KeyOffset,
    address: [u8; 40],
    /// Whether the address is that of the account's first contract, rather than the account's own.
    is_contract: bool,
}

/// Counts and verifies the matching addresses that profanity2 prints during one launch.
pub struct AddressMatchChecker {
    mask: AddressMask,
    key: Profanity2SeedPublicKey,
    pub printed: u64,
    /// The number of further matches that the program only counted in an overflow warning.
    pub unprinted: u64,
    /// A random subset of the matches, to be verified against the key after the launch.
    subset_to_verify: Vec<AddressMatch>,
    random: fastrand::Rng,
    /// Hashes (fingerprints) of the addresses so far, for finding duplicates.
    fingerprints: HashSet<u64>,
    /// How many low bits of a fingerprint must be zero for it to be stored. This rises to limit
    /// memory.
    fingerprint_sampling_bits: u32,
}

impl AddressMatchChecker {
    pub fn new(mask: AddressMask, key: Profanity2SeedPublicKey) -> AddressMatchChecker {
        let random = fastrand::Rng::new();
        AddressMatchChecker {
            mask,
            key,
            printed: 0,
            unprinted: 0,
            subset_to_verify: Vec::new(),
            random,
            fingerprints: HashSet::new(),
            fingerprint_sampling_bits: 0,
        }
    }

    pub fn check_line(&mut self, line: &str) -> Result<(), LaunchError> {
        let line = line.trim_ascii();
        if let Some((count, _)) = line
            .strip_prefix("warning: ")
            .and_then(|rest| rest.split_once(" additional matches"))
        {
            let count: u32 = count.parse().map_err(|_| {
                LaunchError::failed("cannot read an overflow warning").quoting(line)
            })?;
            self.unprinted += u64::from(count);
        } else if line.starts_with("Time:") {
            let found = parse_match(line)
                .ok_or_else(|| LaunchError::failed("cannot read a match").quoting(line))?;
            self.check_match(found)
                .map_err(|problem| wrong_match(&found, &problem))?;
        }
        Ok(())
    }

    fn check_match(&mut self, found: AddressMatch) -> Result<(), String> {
        if !self.mask.fits(&found.address) {
            return Err(format!("does not fit the mask {}", self.mask.text));
        }
        let (words, _) = found.address.as_chunks();
        let fingerprint = words.iter().fold(0u64, |hash, word| {
            (hash ^ u64::from_le_bytes(*word))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        });
        if fingerprint.trailing_zeros() >= self.fingerprint_sampling_bits
            && !self.fingerprints.insert(fingerprint)
        {
            return Err("is a duplicate: it was found twice in one launch".to_owned());
        }
        if self.fingerprints.len() > MAX_FINGERPRINTS {
            self.fingerprint_sampling_bits += 1;
            // The set is rebuilt, because removing entries leaves tombstones that make it grow.
            self.fingerprints = self
                .fingerprints
                .iter()
                .copied()
                .filter(|kept| kept.trailing_zeros() >= self.fingerprint_sampling_bits)
                .collect();
        }
        self.printed += 1;
        if self.subset_to_verify.len() < MAX_DERIVED_MATCHES {
            self.subset_to_verify.push(found);
        } else if let Some(slot) = self
            .subset_to_verify
            .get_mut(self.random.u64(..self.printed) as usize)
        {
            *slot = found;
        }
        Ok(())
    }

    /// Verifies the sampled matches against the public key, and returns the counts of matches. This
    /// is slow, so it is done after the launch.
    pub fn finish(self) -> Result<Box<ReaderCounts>, LaunchError> {
        let accounts =
            derive::account_addresses(self.key, self.subset_to_verify.iter().map(|it| &it.offset));
        for (found, account) in self.subset_to_verify.iter().zip(accounts) {
            let address = if found.is_contract {
                derive::first_contract_address(account)
            } else {
                account
            };
            if hex::encode(address).as_bytes() != found.address {
                return Err(wrong_match(found, "does not derive from the key"));
            }
        }
        Ok(Box::new(ReaderCounts::from([
            (PRINTED_MATCHES.to_owned(), self.printed),
            (UNPRINTED_MATCHES.to_owned(), self.unprinted),
            (
                KEY_CHECKED_MATCHES.to_owned(),
                self.subset_to_verify.len() as u64,
            ),
        ])))
    }
}

fn wrong_match(found: &AddressMatch, problem: &str) -> LaunchError {
    LaunchError::wrong_output(format!(
        "wrong results: the match 0x{} {problem}",
        found.address.escape_ascii()
    ))
}

/// Parses a line that ends in `Private: 0x<64 digits> Address: 0x<40 digits>`, or has `Contract:`
/// in place of `Address:`.
fn parse_match(line: &str) -> Option<AddressMatch> {
    let (rest, address) = line.split_at_checked(line.len().checked_sub(40)?)?;
    let is_contract = rest.ends_with(" Contract: 0x");
    let rest = rest.strip_suffix(if is_contract {
        " Contract: 0x"
    } else {
        " Address: 0x"
    })?;
    let (rest, offset) = rest.split_at_checked(rest.len().checked_sub(64)?)?;
    let found = AddressMatch {
        offset: hex_digits(offset)?,
        address: hex_digits(address)?,
        is_contract,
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
