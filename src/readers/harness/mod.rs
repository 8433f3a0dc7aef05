//! Readers for the common benchmark harnesses, which a metric names with `format`.

mod criterion;
mod divan;
mod go;
mod google_benchmark;
mod hashcat;
mod hyperfine;
mod jmh;
mod libtest;
mod llama_bench;
mod nvbench;
mod pytest_benchmark;
mod rows;
mod scanner;
mod sheet;
mod triton;
mod vllm;

pub use google_benchmark::not_run;
pub use rows::HarnessRows;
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
];

pub fn named(format: &str) -> &'static Harness {
    HARNESSES
        .iter()
        .find(|harness| harness.name == format)
        .expect("the recipe was checked")
}
