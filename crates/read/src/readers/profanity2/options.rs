//! Parses and validates profanity2's settings: the mode, the address mask, the public key and any
//! extra arguments. They are checked before anything is built, so that a mistake is reported at
//! once.

use anyhow::Result;
use bench_core::model::{UserText, Vars};
use bench_core::{folders, refusal, refuse};
use k256::elliptic_curve::sec1::ToEncodedPoint;
use k256::{AffinePoint, PublicKey};

const MODE_SWITCHES: &str = "--benchmark --zeros --letters --numbers --leading --matching --leading-range --range --mirror \
    --leading-doubles --zero-bytes --exact -0 -1 -2 -3 -4 -5 -6 -7 -8 -9 -b -e";
const SWITCHES_WITH_A_VALUE: &str =
    "-m --min -M --max -s --skip -w --work -W --work-max -i --inverse-size -I --inverse-multiple";

/// How bench measures the speed of profanity2, a vanity address search.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profanity2MeasuringMode {
    /// Uses the speed that the program prints, cross-checked against bench's clock.
    Leading,
    /// Times the program's rounds of work by bench's clock alone.
    Rounds,
    /// Counts and verifies the addresses that match a mask, and infers the speed from their rate.
    Exact,
}

/// The validated settings for launching and measuring profanity2, a vanity address search.
pub struct Profanity2Options {
    pub mode: Profanity2MeasuringMode,
    pub mask: AddressMask,
    pub key: Profanity2SeedPublicKey,
    pub extra_args: Vec<String>,
    /// How many keys one GPU tries in each of the program's rounds of work.
    pub keys_per_round: f64,
}

impl Profanity2Options {
    pub fn from_vars(vars: &Vars) -> Result<Profanity2Options> {
        let value = |name: &str| vars.get(name).map_or("", UserText::expose);
        let mode = match value("mode") {
            "leading" => Profanity2MeasuringMode::Leading,
            "rounds" => Profanity2MeasuringMode::Rounds,
            "exact" => Profanity2MeasuringMode::Exact,
            other => refuse!("--mode (BENCH_MODE) is `{other}`; use leading, exact or rounds"),
        };
        let extra_args = shlex::split(value("extra-args")).unwrap_or_default();
        let keys_per_round = keys_per_round(&extra_args)?;
        Ok(Profanity2Options {
            mode,
            mask: AddressMask::parse(value("mask"))?,
            key: Profanity2SeedPublicKey::choose(value("public-key"))?,
            extra_args,
            keys_per_round,
        })
    }

    pub fn mode_arguments(&self) -> [String; 2] {
        match self.mode {
            Profanity2MeasuringMode::Exact => ["--exact".into(), self.mask.text.clone()],
            _ => ["--leading".into(), "0".into()],
        }
    }
}

/// Computes how many keys a GPU tries per round, from the `-i` and `-I` in the extra arguments. It
/// also rejects arguments that would change what is measured.
fn keys_per_round(extra_args: &[String]) -> Result<f64> {
    let (mut inverse_size, mut inverse_multiple) = (255.0, 16384.0);
    let mut words = extra_args.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let switch = word.split('=').next().unwrap_or(word);
        if MODE_SWITCHES
            .split_whitespace()
            .any(|known| known == switch)
        {
            let why = match switch {
                "--benchmark" | "-0" => "in some revisions it lets the compiler drop the hashing",
                _ => "it would change what is measured",
            };
            refuse!(
                "--extra-args holds the mode switch {switch}, and {why}; choose the mode with --mode"
            );
        }
        if ["-z", "--publicKey"].contains(&switch) {
            refuse!(
                "--extra-args holds {switch}; give the key with --public-key, so that matches can be checked against it"
            );
        }
        if SWITCHES_WITH_A_VALUE
            .split_whitespace()
            .any(|known| known == word)
        {
            let value = words.next().and_then(|value| value.parse::<u64>().ok());
            let count = || {
                value
                    .filter(|count| *count > 0)
                    .ok_or_else(|| refusal!("in --extra-args, {word} needs a number above 0"))
            };
            match word {
                "-i" | "--inverse-size" => inverse_size = count()? as f64,
                "-I" | "--inverse-multiple" => inverse_multiple = count()? as f64,
                _ => {}
            }
        }
    }
    Ok(inverse_size * inverse_multiple)
}

/// The pattern that an Ethereum address must match, of up to 40 characters. A hex digit must match
/// exactly, and any other character is a wildcard.
#[derive(Debug, Clone)]
pub struct AddressMask {
    pub text: String,
}

impl AddressMask {
    fn parse(text: &str) -> Result<AddressMask> {
        // A `0x` prefix is removed, or the program would read it as a digit and a wildcard.
        let bare = text
            .strip_prefix("0x")
            .or(text.strip_prefix("0X"))
            .unwrap_or(text);
        let mask = AddressMask {
            text: bare
                .chars()
                .map(|c| {
                    if c.is_ascii_hexdigit() {
                        c.to_ascii_lowercase()
                    } else {
                        c
                    }
                })
                .collect(),
        };
        if !bare.is_ascii() || bare.len() > 40 {
            refuse!(
                "--mask (BENCH_EXACT_MASK) `{text}` must be at most 40 ASCII characters, as an address is"
            );
        }
        if !(4..=10).contains(&mask.fixed_digits()) {
            refuse!(
                "--mask (BENCH_EXACT_MASK) `{text}` fixes {} hex digits; it needs 4 to 10",
                mask.fixed_digits()
            );
        }
        Ok(mask)
    }

    /// Returns the longest mask that yields at least `matches_per_second` at `speed` keys per
    /// second. If none does, returns the shortest mask allowed.
    pub fn for_match_rate(matches_per_second: f64, speed: f64) -> AddressMask {
        let digits = (speed / matches_per_second).log(16.0).clamp(4.0, 10.0) as usize;
        AddressMask {
            text: "deadbeef00"[..digits.max(4)].to_owned(),
        }
    }

    pub fn fixed_digits(&self) -> usize {
        self.text.bytes().filter(u8::is_ascii_hexdigit).count()
    }

    /// Returns how many keys must be tried, on average, to find one matching address.
    pub fn keys_per_match(&self) -> f64 {
        16f64.powi(self.fixed_digits() as i32)
    }

    pub fn fits(&self, address: &[u8]) -> bool {
        self.text.bytes().zip(address).all(|(wanted, digit)| {
            !wanted.is_ascii_hexdigit() || wanted.eq_ignore_ascii_case(digit)
        })
    }
}

/// The secp256k1 public key from which profanity2 starts its search for addresses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Profanity2SeedPublicKey(pub AffinePoint);

impl Profanity2SeedPublicKey {
    /// Parses the `given` key. If it is empty, uses `PUBLIC_KEY`, or else the curve's generator.
    fn choose(given: &str) -> Result<Profanity2SeedPublicKey> {
        match (given, Profanity2SeedPublicKey::public_key_variable()) {
            ("", None) => Ok(Profanity2SeedPublicKey(AffinePoint::GENERATOR)),
            ("", Some(from_env)) => Profanity2SeedPublicKey::parse(&from_env, "PUBLIC_KEY"),
            _ => Profanity2SeedPublicKey::parse(given, "--public-key (BENCH_PUBLIC_KEY)"),
        }
    }

    /// Returns the `PUBLIC_KEY` environment variable if it has the form of a secp256k1 key. Rented
    /// machines often hold an SSH key in that variable instead.
    fn public_key_variable() -> Option<String> {
        folders::env_var("PUBLIC_KEY").filter(|text| parse_coordinates(text).is_some())
    }

    /// Parses a key in hex. Errors name its `source` but never quote `text`, which may be a private
    /// key given by mistake.
    fn parse(text: &str, source: &str) -> Result<Profanity2SeedPublicKey> {
        let Some(coordinates) = parse_coordinates(text) else {
            refuse!(
                "{source} must be a public key of 128 hex digits, x then y; never give a private key"
            );
        };
        match PublicKey::from_sec1_bytes(&[&[4], &coordinates[..]].concat()) {
            Ok(key) => Ok(Profanity2SeedPublicKey(*key.as_affine())),
            Err(_) => refuse!(
                "{source} is not a point on the secp256k1 curve; check it for a typing mistake"
            ),
        }
    }

    pub fn hex(&self) -> String {
        hex::encode(&self.0.to_encoded_point(false).as_bytes()[1..])
    }

    /// Describes the key and where it came from, for the report's header.
    pub fn provenance(&self) -> String {
        let is_in = |name: &str| {
            folders::env_var(name).is_some_and(|text| {
                Profanity2SeedPublicKey::parse(&text, name).is_ok_and(|key| key == *self)
            })
        };
        let mut line = if self.0 == AffinePoint::GENERATOR {
            "the secp256k1 generator; anyone can derive the keys found, so never use one".to_owned()
        } else {
            let source = ["BENCH_PUBLIC_KEY", "PUBLIC_KEY"]
                .into_iter()
                .find(|name| is_in(name));
            format!(
                "{}… from {}",
                &self.hex()[..8],
                source.unwrap_or("--public-key")
            )
        };
        if folders::env_var("PUBLIC_KEY").is_some()
            && Profanity2SeedPublicKey::public_key_variable().is_none()
        {
            line += " (PUBLIC_KEY ignored: it is not 128 hex digits)";
        }
        line
    }
}

/// Decodes the x and y of a public key from 128 hex digits, which may follow `0x` or `04`.
fn parse_coordinates(text: &str) -> Option<[u8; 64]> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix("0x").unwrap_or(&text);
    let digits = digits
        .strip_prefix("04")
        .filter(|rest| rest.len() == 128)
        .unwrap_or(digits);
    hex::decode(digits).ok()?.try_into().ok()
}
