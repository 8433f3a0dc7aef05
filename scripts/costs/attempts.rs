//! Measures what comparing large outputs costs, and how often an attempt that changes nothing is kept.

use crate::measure_cost;
use crate::support::{RECIPE, TestProject};
use bench_core::model::SideId;
use bench_core::store;

const ATTEMPTS: usize = 100;

/// Compares arrays of 20 MB and of 2 GB, in which the sides' numbers all differ by their last bit.
pub fn large_outputs() {
    for count in [5_000_000_u64, 500_000_000] {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({count},), }}");
        let program = |last_bits: &str| {
            format!(
                "printf '\\223NUMPY\\1\\0\\166\\0%-117s\\n' \"{header}\" > out.npy\n\
                 yes {last_bits}AA | tr '\\n' @ | head -c {} >> out.npy; echo 'speed: 100.0 H/s'",
                4 * count
            )
        };
        let recipe = format!("outputs = ['out.npy']\n{RECIPE}");
        let project = TestProject::with_recipe(&recipe, &program("B"), &program("C"));
        project
            .run(&format!(
                "prepare main new --workdir {}",
                project.quoted_path("bundle")
            ))
            .exits(0);
        let cost = measure_cost(&mut project.bench("run --repeats 1"));
        println!(
            "arrays of {} MB: {}",
            4 * count / 1_000_000,
            cost.cpu_and_memory_summary()
        );
    }
}

/// Makes attempts that only add a comment to a busy Python function.
pub fn empty_attempts() {
    let project = TestProject::new();
    let case =
        "import random, kernel\ndef case(seed): return kernel.f, (random.randbytes(1 << 16),)";
    let kernel = "import zlib\ndef f(data): return zlib.compress(data)\n";
    project.commit("main", &[("speed.py", case), ("kernel.py", kernel)]);
    let (mut by_gate, mut by_one_run, mut undecided) = (0, 0, 0);
    for attempt in 0..ATTEMPTS {
        project.write("repo/kernel.py", format!("{kernel}# {attempt}"));
        let options = "--call speed.py:case --require-faster 1 --max-time 6 --json ../r.json";
        let code = project.run(&format!("compare {options}")).code;
        let run = store::from_json(&project.read("r.json"))
            .unwrap()
            .measurements;
        let first = |side| run.measured().find(|it| it.side == side).unwrap().samples[0].value;
        by_gate += usize::from(code == 0);
        undecided += usize::from(code == 4);
        by_one_run += usize::from(first(SideId::B) < 0.99 * first(SideId::A));
    }
    println!(
        "{ATTEMPTS} attempts that change nothing: {by_gate} kept by --require-faster 1 (at most 2; {undecided} \
         undecided), and {by_one_run} if the first round's gain of 1% is enough"
    );
}
