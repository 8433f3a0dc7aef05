//! Tests of kernel timing in OpenCL programs. The probe is loaded as a layer of the real OpenCL
//! loader, and PoCL runs the kernels on the CPU, so no GPU is needed.

use crate::stand_in::kernels;
use crate::support::*;

/// Commits an OpenCL program on the branches `main` and `new`. On `new`, its kernel `spin` does
/// four times the work.
pub fn spinning(project: &Project, keys: &str, arguments: &str) {
    let recipe = format!("gpu = 'opencl'\nbuild = 'cc -o spin spin.c -lOpenCL'\n{keys}");
    let source = std::fs::read_to_string(data("opencl/spin.c")).unwrap();
    let side = |rounds| script(&format!("exec ./spin {rounds} {arguments}"));
    project.commit(
        "main",
        &[
            ("bench.toml", &recipe),
            ("spin.c", &source),
            ("prog", &side(500_000)),
        ],
    );
    project.commit("new", &[("prog", &side(2_000_000))]);
}

#[track_caller]
pub fn assert_spins_longer(ran: &Ran) {
    let change = kernels(ran, "delta_pct")
        .get("spin")
        .map(|pct| pct.parse::<f64>().unwrap());
    assert!(
        change.is_some_and(|pct| (50.0..1500.0).contains(&pct)),
        "{}",
        ran.all()
    );
}

#[test]
#[ignore = "needs PoCL"]
fn kernels_and_copies_are_traced_staged_or_not() {
    let project = Project::new();
    spinning(&project, RECIPE, "");
    for options in ["", "--staged"] {
        let ran = project
            .compare(&format!("--kernels --skip-gpu-check {options}"))
            .gives("verdict=same");
        assert_spins_longer(&ran);
        assert_eq!(
            Vec::from_iter(kernels(&ran, "b_calls").into_values()),
            ["1", "10"]
        );
        ran.says("starting 2 launches side by side")
            .never_says("could not");
    }
}

#[test]
#[ignore = "needs PoCL"]
fn a_program_that_is_stopped_by_a_signal_is_timed() {
    let project = Project::new();
    spinning(
        &project,
        &format!("ends = 'window'\n{}", crate::stand_in::BY_KERNEL),
        "forever",
    );
    let ran = project.compare("--skip-gpu-check --seconds 0.5 --warmup 0.2 --repeats 3");
    assert_spins_longer(&ran.gives("metric=spin").never_says("abruptly"));
}
