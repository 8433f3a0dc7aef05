//! Projects whose program and CUPTI are the stand-ins in `tests/data/cuda`.

use crate::support::*;
use std::collections::BTreeMap;

pub const SPEED: &str = "'say:speed: 100.00 MH/s'";
pub const BY_KERNEL: &str = "run = './prog'\n[[metric]]\nkind = 'kernel'\n";

/// Each side is a shell script, in which `cuda` takes the steps of `program.c`, and `$LOG` is a file.
pub fn cuda_project(recipe: &str, a: &str, b: &str) -> Project {
    let project = Project::new();
    std::fs::create_dir(project.path("lib")).unwrap();
    for (source, options) in [
        (
            "cupti",
            "-shared -fPIC -Wl,-soname,libcupti.so.13 -o ../lib/libcupti.so.13",
        ),
        ("program", "-o ../lib/cuda"),
    ] {
        let mut cc = project.command("cc", &format!("-O1 {options}"));
        Ran::from(
            cc.arg(data(&format!("cuda/{source}.c")))
                .arg("-ldl")
                .output()
                .unwrap(),
        )
        .exits(0);
    }
    let (lib, log) = (project.word("lib"), project.word("log"));
    let side = |steps| {
        script(&format!(
            "export LD_LIBRARY_PATH={lib} PATH={lib}:\"$PATH\" LOG={log}\n{steps}"
        ))
    };
    project.commit("main", &[("bench.toml", recipe), ("prog", &side(a))]);
    project.commit("new", &[("prog", &side(b))]);
    project
}

/// That field of each `BENCH_KERNEL` line, by its name.
pub fn kernels(ran: &Ran, field: &str) -> BTreeMap<String, String> {
    ran.fields_by("BENCH_KERNEL ", "name", field)
}

#[track_caller]
pub fn assert_verdicts(ran: &Ran, expected: &[(&str, &str)]) {
    let expected = expected
        .iter()
        .map(|(name, verdict)| (name.to_string(), verdict.to_string()));
    assert_eq!(kernels(ran, "verdict"), expected.collect(), "{}", ran.all());
}
