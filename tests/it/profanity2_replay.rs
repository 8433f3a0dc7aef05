//! Tests of the profanity2 reader on real output, recorded on an H100. The recordings are fed
//! straight to the reader with their original timestamps, so no process or GPU is needed.

use crate::support::recording;
use bench_core::model::{LaunchError, Vars};
use bench_read::output::LaunchResult;
use bench_read::output::{LineSplitter, OutputHandler, ProcessEnd};
use bench_read::readers::{WindowMode, Workload};
use bench_read::recipe::builtin;
use std::time::Duration;

/// Feeds recorded output to the profanity2 reader, split at random into chunks of at most
/// `largest_piece` bytes.
fn replay(
    reads: &[(Duration, bool, String)],
    vars: &[(&str, &str)],
    timing: WindowMode,
    largest_piece: usize,
) -> Result<LaunchResult, LaunchError> {
    let workload = Workload::parse(builtin::named("profanity2").unwrap(), "").unwrap();
    let values = workload
        .resolve_vars(&Vars::from_user_input(vars.iter().copied()))
        .unwrap();
    let mut observer = crate::number_parsing::observer(&workload, &values, timing);
    let (mut streams, mut random) = (
        [LineSplitter::default(), LineSplitter::default()],
        fastrand::Rng::with_seed(7),
    );
    for (at, is_stderr, text) in reads {
        for piece in text.as_bytes().chunks(random.usize(1..=largest_piece)) {
            streams[usize::from(*is_stderr)]
                .feed(*at, piece, &mut |at, line| observer.on_line(at, line));
        }
        if observer.wants_stop(*at) {
            break;
        }
    }
    observer.finish(ProcessEnd::Stopped, reads.last().unwrap().0)
}

/// A measuring window that is long enough to reach the end of every recording.
const TO_THE_END: WindowMode = WindowMode::Fixed {
    warmup: Duration::from_millis(200),
    length: Duration::from_secs(60),
};

#[test]
fn the_known_speeds_are_read_however_the_bytes_are_split() {
    let known = [
        ("leading-069d100", "leading", 1393.0),
        ("leading-069d100", "rounds", 1223.0),
        ("leading-9011bcd", "leading", 1225.0),
        ("leading-9011bcd", "rounds", 1225.0),
        ("leading-aad8e13", "leading", 1293.0),
        ("leading-aad8e13", "rounds", 1292.0),
        ("exact-dead", "exact", 1279.0),
        ("exact-deadb", "exact", 1253.0),
        ("exact-deadbe", "exact", 1318.0),
    ];
    for (name, mode, megahashes) in known {
        let (reads, vars) = (
            recording(name),
            [
                ("mode", mode),
                ("mask", name.strip_prefix("exact-").unwrap_or("dead")),
            ],
        );
        let [whole, split] = [1 << 30, 9].map(|piece| {
            replay(&reads, &vars, TO_THE_END, piece)
                .unwrap()
                .values
                .samples[0]
                .sample
                .value
        });
        // Exact mode needs more tolerance: bench counts matches between two status lines, whereas
        // the known speeds count them up to the end of the recording.
        let tolerance = if mode == "exact" { 0.006 } else { 0.001 };
        assert!(
            (whole / 1e6 / megahashes - 1.0).abs() < tolerance,
            "{name} in {mode} mode: {whole}"
        );
        assert_eq!(whole, split);
    }
}

#[test]
fn overflowed_matches_are_counted_and_a_sample_of_matches_is_verified() {
    let matches = replay(
        &recording("exact-dead"),
        &[("mode", "exact"), ("mask", "dead")],
        TO_THE_END,
        1 << 30,
    )
    .unwrap()
    .values
    .reader_counts
    .unwrap();
    assert!(
        matches["printed"] > 12_472 && matches["overflow"] > 7_610 && matches["derived"] == 400,
        "{matches:?}"
    );
}

#[test]
fn wrong_matches_fail_without_showing_a_key() {
    let honest = recording("exact-deadbe");
    let edited = |edit: &dyn Fn(&str) -> String| {
        honest
            .iter()
            .map(|(at, stream, text)| (*at, *stream, edit(text)))
            .collect::<Vec<_>>()
    };
    let twice = edited(&|text| text.repeat(if text.contains("Private") { 2 } else { 1 }));
    let other_key = "c6047f9441ed7d6d3045406e95c07cd85c778e4b8cef3ca7abac09b95c709ee5\
                     1ae168fea63dc339a3c58419466ceaeef7f632653266d0e1236431a950cfe52a";
    let cases = [
        (&twice, "deadbe", "", "duplicate"),
        (&honest, "deadbf", "", "does not fit the mask"),
        (&honest, "deadbe", other_key, "does not derive from the key"),
        (
            &edited(&|text| text.replace("Address:", "Contract:")),
            "deadbe",
            "",
            "does not derive from the key",
        ),
        (
            &edited(&|text| {
                if text.contains("Private") {
                    String::new()
                } else {
                    text.into()
                }
            }),
            "deadbe",
            "",
            "too few matches",
        ),
    ];
    for (reads, mask, key, cause) in cases {
        let fault = replay(
            reads,
            &[("mode", "exact"), ("mask", mask), ("public-key", key)],
            TO_THE_END,
            1 << 30,
        )
        .unwrap_err();
        assert!(
            fault.cause.contains(cause) && !fault.to_string().contains("Private: 0x"),
            "{fault}"
        );
    }
}

#[test]
fn a_match_on_a_contract_address_is_verified() {
    // The generator plus 0 is the public key of the private key 1, whose account address and first
    // contract address are well known.
    let found = format!(
        "  Time: 0s Private: 0x{} Contract: 0xf2e246bb76df876cef8b38ae84130f4f55de395b\n",
        "0".repeat(64)
    );
    let at = Duration::from_millis;
    let reads = [
        (at(0), true, "Total: 1 H/s\r".into()),
        (at(300), true, "Total: 1 H/s\r".into()),
        (at(400), false, found),
        (at(500), true, "Total: 1 H/s\r".into()),
    ];
    let fault = replay(
        &reads,
        &[("mode", "exact"), ("mask", "f2e2")],
        TO_THE_END,
        99,
    )
    .unwrap_err();
    assert!(
        fault.cause.starts_with("too few matches: 1 in"),
        "{}",
        fault.cause
    );
}

#[test]
fn the_calibrated_warmup_and_window_adapt_to_the_program() {
    let probe = WindowMode::Calibration {
        limit: Duration::from_secs(200),
    };
    let pace = |reads: &[_]| {
        replay(reads, &[], probe, 1 << 30)
            .unwrap()
            .calibration
            .unwrap()
    };
    let real = pace(&recording("leading-aad8e13"));
    assert!(
        real.settled && real.warmup + real.window < Duration::from_secs(2),
        "{real:?}"
    );

    let reporting = |gap: f64, speed: fn(f64) -> f64| {
        let report = |time: f64| {
            (
                Duration::from_secs_f64(time),
                true,
                format!("Total: {:.1} MH/s\r", speed(time)),
            )
        };
        (0..(400.0 / gap) as u32)
            .map(|index| report(f64::from(index) * gap))
            .collect::<Vec<_>>()
    };
    let rare = pace(&reporting(10.0, |_| 300.0));
    assert!(
        rare.window >= Duration::from_secs(30) && rare.warmup >= Duration::from_secs(5),
        "{rare:?}"
    );
    let laptop = pace(&reporting(0.5, |time| 240.0 + 100.0 * (-time / 20.0).exp()));
    assert!(laptop.warmup > Duration::from_secs(60), "{laptop:?}");
}
