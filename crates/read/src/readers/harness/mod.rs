//! Holds the built-in readers for common benchmark harnesses, such as Google Benchmark and
//! Criterion. A recipe's metric selects one with its `format` key, and then needs no pattern.

mod catch2;
mod criterion;
mod divan;
mod go;
mod google_benchmark;
mod hashcat;
mod hyperfine;
mod jmh;
mod libtest;
mod llama_bench;
mod metric_reader;
mod nvbench;
mod pyperf;
mod pytest_benchmark;
mod scanner;
mod sheet;
pub mod table;
mod triton;
mod vllm;

pub use google_benchmark::not_run_status;
pub use metric_reader::HarnessMetricReader;
pub use scanner::Harness;

pub const HARNESSES: &[Harness] = &[
    google_benchmark::HARNESS,
    nvbench::HARNESS,
    criterion::HARNESS,
    divan::HARNESS,
    libtest::HARNESS,
    go::HARNESS,
    pytest_benchmark::HARNESS,
    triton::HARNESS,
    llama_bench::HARNESS,
    vllm::HARNESS,
    hashcat::HARNESS,
    hyperfine::HARNESS,
    jmh::HARNESS,
    catch2::HARNESS,
    pyperf::HARNESS,
    table::HARNESS,
];

pub fn named(format: &str) -> &'static Harness {
    HARNESSES
        .iter()
        .find(|harness| harness.name == format)
        .expect("the format was validated when the recipe was parsed")
}
