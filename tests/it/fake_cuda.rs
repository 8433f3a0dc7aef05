//! Test projects that use a fake CUDA program and a fake CUPTI library, both compiled from C in the
//! test data. They let the tests run the real probe (the library that bench injects into GPU
//! programs) on a machine without a GPU.

use crate::support::*;
use std::collections::BTreeMap;

/// An argument that makes the fake CUDA program print a speed.
pub const SPEED: &str = "'say:speed: 100.00 MH/s'";
/// A recipe whose metric is the time that the program's GPU kernels take.
pub const BY_KERNEL: &str = "run = './prog'\n[[metric]]\nkind = 'kernel'\n";

/// Creates a project whose branches `main` and `new` run the shell scripts `a` and `b`. In those,
/// `cuda` is the fake CUDA program (`program.c` lists its arguments), and `$LOG` is the path of the
/// project's file `log`.
pub fn cuda_project(recipe: &str, a: &str, b: &str) -> TestProject {
    let project = TestProject::new();
    std::fs::create_dir(project.path("lib")).unwrap();
    for (source, options) in [
        (
            "cupti",
            "-shared -fPIC -Wl,-soname,libcupti.so.13 -o ../lib/libcupti.so.13",
        ),
        ("program", "-o ../lib/cuda"),
    ] {
        let mut cc = project.command("cc", &format!("-O1 {options}"));
        FinishedCommand::from(
            cc.arg(data_file(&format!("cuda/{source}.c")))
                .arg("-ldl")
                .output()
                .unwrap(),
        )
        .exits(0);
    }
    let (lib, log) = (project.quoted_path("lib"), project.quoted_path("log"));
    let side = |steps| {
        script(&format!(
            "export LD_LIBRARY_PATH={lib} PATH={lib}:\"$PATH\" LOG={log}\n{steps}"
        ))
    };
    project.commit("main", &[("bench.toml", recipe), ("prog", &side(a))]);
    project.commit("new", &[("prog", &side(b))]);
    project
}

/// Maps each kernel's name to the value of `field` in its `BENCH_KERNEL` line.
pub fn field_by_kernel(ran: &FinishedCommand, field: &str) -> BTreeMap<String, String> {
    ran.fields_by("BENCH_KERNEL ", "name", field)
}

#[track_caller]
pub fn assert_kernel_verdicts(ran: &FinishedCommand, expected: &[(&str, &str)]) {
    let expected = expected
        .iter()
        .map(|(name, verdict)| (name.to_string(), verdict.to_string()));
    assert_eq!(
        field_by_kernel(ran, "verdict"),
        expected.collect(),
        "{}",
        ran.both_streams()
    );
}
