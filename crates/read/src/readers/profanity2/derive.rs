//! Derives Ethereum addresses from a public key and the private key offsets that profanity2 prints.
//! This repeats the GPU's work on the CPU, so that the program's matches can be verified.

use super::options::Profanity2SeedPublicKey;
use k256::ProjectivePoint;
use k256::elliptic_curve::BatchNormalize;
use k256::elliptic_curve::sec1::ToEncodedPoint;
use sha3::{Digest, Keccak256};
use std::sync::LazyLock;

pub type EthereumAddress = [u8; 20];
/// The amount that profanity2 adds to the seed's private key to reach a match, as 64 hex digits.
pub type KeyOffset = [u8; 64];

/// A table of multiples of the curve's generator. Entry `[position][digit]` is the point that this
/// hex digit, at this position of an offset, adds to the public key.
static GENERATOR_MULTIPLES: LazyLock<Vec<[ProjectivePoint; 16]>> = LazyLock::new(|| {
    let mut positions = vec![[ProjectivePoint::IDENTITY; 16]; size_of::<KeyOffset>()];
    let mut unit = ProjectivePoint::GENERATOR;
    for multiples in positions.iter_mut().rev() {
        for digit in 1..16 {
            multiples[digit] = multiples[digit - 1] + unit;
        }
        unit += multiples[15];
    }
    positions
});

/// Returns the account address for `key` plus each offset. One launch's offsets differ in only a
/// few digits, so each curve point is computed from the previous one.
pub fn account_addresses<'a>(
    key: Profanity2SeedPublicKey,
    offsets: impl Iterator<Item = &'a KeyOffset>,
) -> Vec<EthereumAddress> {
    let digit_value = |digit: u8| {
        char::from(digit)
            .to_digit(16)
            .expect("offsets hold only hex digits") as usize
    };
    let (mut point, mut previous_digits) =
        (ProjectivePoint::from(key.0), [0; size_of::<KeyOffset>()]);
    let points = Vec::from_iter(offsets.map(|offset| {
        let digits = offset.map(digit_value);
        for ((multiples, old), new) in GENERATOR_MULTIPLES.iter().zip(previous_digits).zip(digits) {
            if new > old {
                point += multiples[new - old];
            } else if new < old {
                point -= multiples[old - new];
            }
        }
        previous_digits = digits;
        // k256's batch normalisation panics on any other representation of the identity point.
        if point == ProjectivePoint::IDENTITY {
            point = ProjectivePoint::IDENTITY;
        }
        point
    }));
    if points.is_empty() {
        return Vec::new();
    }
    let points = ProjectivePoint::batch_normalize(points.as_slice()).into_iter();
    points
        .map(|point| address_of(&point.to_encoded_point(false).as_bytes()[1..]))
        .collect()
}

/// Returns the address of the first contract that `account` would create.
pub fn first_contract_address(account: EthereumAddress) -> EthereumAddress {
    // The RLP encoding of [account, nonce 0].
    address_of(&[&[0xd6, 0x94], &account[..], &[0x80]].concat())
}

fn address_of(bytes: &[u8]) -> EthereumAddress {
    let hash = Keccak256::digest(bytes);
    *hash
        .last_chunk()
        .expect("a Keccak hash is longer than an address")
}

#[cfg(test)]
mod tests {
    use super::*;
    use k256::elliptic_curve::ops::Reduce;
    use k256::{AffinePoint, Scalar, U256};

    #[test]
    fn incremental_derivation_agrees_with_scalar_multiplication() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut offsets = Vec::from_iter((0..20).map(|_| [(); 32].map(|()| random.u8(..))));
        // The edge cases are an offset above the group's order, a repeated offset, and the offset
        // that cancels the key.
        offsets.extend([
            [0xff; 32],
            [0; 32],
            [0; 32],
            (-Scalar::ONE).to_bytes().into(),
            [1; 32],
        ]);
        let multiplied = offsets.iter().map(|offset| {
            let factor = <Scalar as Reduce<U256>>::reduce_bytes(offset.into()) + Scalar::ONE;
            let point = (ProjectivePoint::GENERATOR * factor).to_affine();
            address_of(&point.to_encoded_point(false).as_bytes()[1..])
        });
        let printed: Vec<KeyOffset> = offsets
            .iter()
            .map(|it| hex::encode(it).as_bytes().try_into().unwrap())
            .collect();
        assert_eq!(
            account_addresses(
                Profanity2SeedPublicKey(AffinePoint::GENERATOR),
                printed.iter()
            ),
            Vec::from_iter(multiplied)
        );
    }
}
