//! Measures what `--explain` adds to `--kernels`, with real machine code and a fake CUDA program.

use crate::fake_cuda::{SPEED, cuda_project};
use crate::measure_cost;
use crate::support::RECIPE;

/// Builds three kernels, and 45 further modules of 1 MB that are loaded but never run.
const BUILD: &str = "nvcc -cubin -lineinfo -arch=sm_90 k.cu
for i in $(seq 45); do { cat k.cubin; head -c 1000000 /dev/urandom; } | head -c 1000000 > m$i.cubin; done";

/// Returns three kernels of about 4,000 instructions each.
fn source(operator: char) -> String {
    let kernel = |name| {
        format!(
            "extern \"C\" __global__ void {name}(float *x, int n) {{\n#pragma unroll\n\
             for (int i = 0; i < 800; i++) x[i * n] = x[i * n + 1] {operator} x[i]; }}\n"
        )
    };
    ["one", "two", "three"].map(kernel).concat()
}

pub fn explaining() {
    let program = format!(
        "cuda init cubin:k.cubin $(seq -f cubin:m%g.cubin 45) one:9000:5 two:9000:5 three:9000:5 \
         'sh:grep VmHWM /proc/$PPID/status >\"$LOG\"' {SPEED}"
    );
    let recipe = format!("build = 'sh build.sh'\n{RECIPE}");
    let project = cuda_project(&recipe, &program, &program);
    for (branch, operator) in [("old", '+'), ("newer", '*')] {
        project.commit(branch, &[("k.cu", &source(operator)), ("build.sh", BUILD)]);
    }
    let tools = std::env::var("TEST_NVCC_FOLDER").expect("scripts/benchmarks sets it");
    let path = format!("{tools}:{}", std::env::var("PATH").unwrap());
    let compare = |options: &str| {
        let arguments = format!("compare old newer --repeats 4 --json ../r.json {options}");
        let seconds = measure_cost(project.bench(&arguments).env("PATH", &path)).seconds;
        let log = project.read("log");
        let program_kb: f64 = log.split_whitespace().nth(1).unwrap().parse().unwrap();
        (seconds, program_kb / 1000.0)
    };
    let [(_, plain_mb), (kernels_s, _), (explain_s, explain_mb)] =
        ["", "--kernels", "--explain"].map(compare);
    let report = project.run("report ../r.json").stdout;
    assert_eq!(report.matches("The machine code of").count(), 3);
    println!(
        "three changed kernels among 45 MB of modules: --explain {explain_s:.1} s and --kernels {kernels_s:.1} s; \
         the program {explain_mb:.1} MB, and {plain_mb:.1} MB without either"
    );
}
