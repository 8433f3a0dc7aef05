//! Tests of kernel timing in OpenCL programs. The probe is loaded as a layer of the real OpenCL
//! loader, and PoCL runs the kernels on the CPU, so no GPU is needed.

use crate::fake_cuda::field_by_kernel;
use crate::support::*;

/// Commits an OpenCL program on the branches `main` and `new`. On `new`, its kernel `spin` does
/// four times the work.
pub fn commit_spin_program(project: &TestProject, keys: &str, arguments: &str) {
    let recipe = format!("gpu = 'opencl'\nbuild = 'cc -o spin spin.c -lOpenCL'\n{keys}");
    let source = std::fs::read_to_string(data_file("opencl/spin.c")).unwrap();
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
pub fn assert_spins_longer(ran: &FinishedCommand) {
    let change = field_by_kernel(ran, "delta_pct")
        .get("spin")
        .map(|pct| pct.parse::<f64>().unwrap());
    assert!(
        change.is_some_and(|pct| (50.0..1500.0).contains(&pct)),
        "{}",
        ran.both_streams()
    );
}

#[test]
#[ignore = "needs PoCL"]
fn kernels_and_copies_are_traced_staged_or_not() {
    let project = TestProject::new();
    commit_spin_program(&project, RECIPE, "");
    for options in ["", "--staged"] {
        let ran = project
            .compare(&format!("--kernels --skip-gpu-check {options}"))
            .gives("verdict=same");
        assert_spins_longer(&ran);
        assert_eq!(
            Vec::from_iter(field_by_kernel(&ran, "b_calls").into_values()),
            ["1", "10"]
        );
        ran.says("starting 2 launches side by side")
            .never_says("could not");
    }
}

#[test]
#[ignore = "needs PoCL"]
fn a_kernels_source_shows_whether_its_code_has_changed() {
    let project = TestProject::new();
    commit_spin_program(&project, RECIPE, "");
    let code = |revisions: &str| {
        let ran = project.run(&format!(
            "compare {revisions} --kernels --skip-gpu-check --repeats 2"
        ));
        field_by_kernel(&ran, "code")["spin"].clone()
    };
    assert_eq!(code("main new"), "same");
    project.write(
        "repo/spin.c",
        project.read("repo/spin.c").replace("77u", "79u"),
    );
    assert_eq!(code("new ."), "changed");
}

#[test]
#[ignore = "needs PoCL"]
fn a_program_that_is_stopped_by_a_signal_is_timed() {
    let project = TestProject::new();
    commit_spin_program(
        &project,
        &format!("ends = 'window'\n{}", crate::fake_cuda::BY_KERNEL),
        "forever",
    );
    let ran = project.compare("--skip-gpu-check --seconds 0.5 --warmup 0.2 --repeats 3");
    assert_spins_longer(&ran.gives("metric=spin").never_says("abruptly"));
}

/// A layer that enters the probe as Khronos' own loader does: by its newer function alone, and with an
/// attempt to unload it.
const KHRONOS_ENTRY: &str = r#"
#include <dlfcn.h>
#include <stdlib.h>
int clGetLayerInfo(unsigned name, size_t size, unsigned *value, size_t *written) { *value = 100; return 0; }
int clInitLayer(unsigned count, void *next, unsigned *own_count, void **own) {
    void *probe = dlopen(getenv("PROBE"), RTLD_NOW);
    int (*init)(unsigned, void *, unsigned *, void **, void *) = dlsym(probe, "clInitLayerWithProperties");
    int status = init ? init(count, next, own_count, own, NULL) : -30;
    dlclose(probe);
    return status;
}
"#;

#[test]
#[ignore = "needs PoCL"]
fn a_loader_may_use_the_newer_entry_point_and_unload_the_probe() {
    let project = TestProject::new();
    project.write("entry.c", KHRONOS_ENTRY);
    let mut cc = project.command("cc", "-shared -fPIC -o ../entry.so ../entry.c -ldl");
    FinishedCommand::from(cc.output().unwrap()).exits(0);
    let entry = project.quoted_path("entry.so");
    project.write("repo/enter", script(&format!("[ -z \"$OPENCL_LAYERS\" ] || export PROBE=\"$OPENCL_LAYERS\" OPENCL_LAYERS={entry}\nexec ./prog")));
    commit_spin_program(&project, &RECIPE.replace("./prog", "./enter"), "");
    assert_spins_longer(&project.compare("--kernels --skip-gpu-check --repeats 3"));
}

#[test]
#[ignore = "needs PoCL"]
fn the_timeline_shows_a_pause_on_the_host_between_kernels() {
    let project = TestProject::new();
    commit_spin_program(&project, RECIPE, "");
    let paused = "system(\"sleep 0.1\"); clFinish(queue); cl_event done;";
    let source = project.read("repo/spin.c");
    project.write("repo/spin.c", source.replace("cl_event done;", paused));
    project
        .run("compare HEAD . --explain --skip-gpu-check --repeats 6")
        .says("longer for the host")
        .says("Synchronisations went from 11 to 20.");
}
