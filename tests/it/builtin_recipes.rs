//! Tests of the built-in recipes other than profanity2's. Each recipe reads sample text that is
//! laid out like its program's real output, so the programs themselves are not needed.

use crate::number_parsing::read_metrics;
use crate::support::*;
use bench_read::readers::Workload;
use bench_read::recipe::builtin;

/// Reads `output` with the named built-in recipe. Returns `NAME VALUE UNIT` for each metric, or the
/// error message.
fn read_with_builtin(name: &str, output: &str) -> Result<Vec<String>, String> {
    let found = read_metrics(
        &Workload::parse(builtin::named(name).unwrap(), name).unwrap(),
        output.as_bytes(),
    )?;
    Ok(found
        .iter()
        .map(|(name, value, unit)| {
            format!(
                "{name} {} {unit}",
                bench_core::model::units::plain_number(*value)
            )
        })
        .collect())
}

#[test]
fn erg_vanity_is_read_by_stage_and_device() {
    let output = "    unique=16, xor_fold=1a2b3c4d, all_zero=false, all_identical=false\nValidation passed.\n\
        Device 0: NVIDIA Corporation - NVIDIA GeForce RTX 3080 Ti\n\
        PBKDF2:       41943.0 ms ( 63.4%)  avg  419.430 ms    1600 ns/seed\n\
        Base58:         314.6 ms (  0.5%)  avg    3.146 ms      12 ns/addr\nTOTAL:        66191.4 ms\n\
        Combined (2 devices):\nPBKDF2:       41943.0 ms ( 63.4%)  avg  200.000 ms    1600 ns/seed\n";
    assert_eq!(
        read_with_builtin("erg-vanity", output).unwrap(),
        [
            "Device 0/PBKDF2 0.41943 s",
            "Device 0/Base58 0.003146 s",
            "Combined/PBKDF2 0.2 s"
        ]
    );
    assert!(
        read_with_builtin("erg-vanity", &output.replace("passed", "failed"))
            .unwrap_err()
            .contains("requires")
    );
}

#[test]
fn the_quantus_miner_has_two_metrics() {
    let output = "checked (default): correctness OK\nchecked (default): 8000000 nonces x4 in 2.726s = 11.740 MH/s\n\
        trusted (no checks): correctness OK\ntrusted (no checks): 8000000 nonces x4 in 2.514s = 12.730 MH/s\n";
    assert_eq!(
        read_with_builtin("quantus-miner", output).unwrap(),
        ["checked 11740000 H/s", "trusted 12730000 H/s"]
    );
}

#[test]
fn blake_bench_may_decline_a_width() {
    let output = "  [V2Unrolled] thread_execution_width=32  max_threads_per_group=1024\nV2Unrolled count=67108864 tg=32 -> 1625.00 MH/s\n";
    assert_eq!(
        read_with_builtin("blake-bench", output).unwrap(),
        ["rate 1625000000 H/s"]
    );
    assert!(
        read_with_builtin("blake-bench", "unsupported tg width\n")
            .unwrap_err()
            .contains("does not support")
    );
}

#[test]
fn igneum_gets_no_result_after_a_failed_check() {
    let block = "dataset fill: 1.10 ms first, 0.70 ms second -> 1534 GB/s write (second, GPU time)\n\
        \x20 GPU 400.00 ms -> 209.715 Mhash/s (209715200 hashes/s), 107.37 GB/s useful (loads x 4 B)\n  wall 400.20 ms -> 209.610 Mhash/s\n";
    let output = |body: &str, verdict: &str| {
        format!(
            "GPU: NVIDIA GeForce RTX 5090 (170 SMs)\nseed words: 1 2\n{body}OVERALL: {verdict}\n"
        )
    };
    assert_eq!(
        read_with_builtin("igneum-bench-cuda", &output(block, "PASS")).unwrap(),
        ["gpu 209715000 H/s", "wall 209610000 H/s"]
    );
    assert!(
        read_with_builtin("igneum-bench-cuda", &output(block, "FAIL"))
            .unwrap_err()
            .contains("| OVERALL: FAIL")
    );
    let swept = format!("=== dataset 64 MiB (x) ===\n{block}=== dataset 128 MiB (x) ===\n{block}");
    assert_eq!(
        read_with_builtin("igneum-bench-cuda", &output(&swept, "PASS")).unwrap()[1],
        "gpu/128 MiB 209715000 H/s"
    );
}

#[test]
fn a_built_in_recipe_refuses_what_its_program_would_get_wrong() {
    let project = TestProject::new();
    project.commit("main", &[("Cargo.toml", "")]);
    project
        .run("compare main main --recipe quantus-miner")
        .refuses("pass --build");
    project
        .run("compare --vary kernel=v2,v5 --recipe blake-bench")
        .refuses("is not one of v2, v1");
}
