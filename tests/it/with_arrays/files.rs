//! Tests `outputs` on the files that NumPy and safetensors really write.

use super::run;
use crate::support::*;

const START: &str = "import sys, numpy as np, safetensors.numpy as st\n\
    x = np.random.default_rng(int(sys.argv[1])).standard_normal((40, 2000), np.float32)\n";

/// Compares two expressions for `y`, which `save` writes to the recipe's `output`.
fn compare(output: &str, save: &str, sides: [&str; 2]) -> FinishedCommand {
    let project = TestProject::new();
    let recipe = RECIPE.replace("'./prog'", "'python3 main.py {seed}'");
    let recipe = format!("outputs = [{output}]\n{recipe}");
    for (branch, y) in ["main", "new"].into_iter().zip(sides) {
        let program = format!("{START}y = {y}\n{save}\nprint('speed: 100.00 H/s')");
        project.commit(branch, &[("bench.toml", &recipe), ("main.py", &program)]);
    }
    let ran = run(&project, "compare main new --repeats 2 --json ../r.json");
    assert!(project.read("r.json").len() < 20_000);
    ran
}

#[test]
#[ignore = "needs NumPy"]
fn each_format_accepts_a_reordered_sum_and_rejects_half_precision() {
    let half = "(x.astype('f2').astype('f4') @ x.T)";
    for (file, save, name) in [
        ("o.npy", "np.save('o.npy', y)", "it"),
        ("o.npz", "np.savez(open('o.npz', 'wb'), x=x, y=y)", "`y`"),
        (
            "o.npz",
            "np.savez_compressed('o.npz', when=np.datetime64(1, 's'), y=y, s='é')",
            "`y`",
        ),
        (
            "o.safetensors",
            "st.save_file({'y': np.ascontiguousarray(y)}, 'o.safetensors')",
            "`y`",
        ),
    ] {
        let output = format!("'{file}'");
        compare(
            &output,
            save,
            ["x @ x.T", "(x[:, None] * x).cumsum(2)[..., -1].T"],
        )
        .exits(0);
        compare(&output, save, ["x @ x.T", half]).fails(&format!("in {file}: {name} differs in"));
    }
    let wide = "{ file = 'o.npy', relative = 1e-2, absolute = 0.1 }";
    compare(wide, "np.save('o.npy', y)", ["x @ x.T", half]).exits(0);
}

#[test]
#[ignore = "needs NumPy"]
fn the_baselines_scatter_is_allowed_for_unless_it_hides_everything() {
    let noisy = |size| format!("x + np.random.uniform(0, {size}, x.shape).astype('f4')");
    let with = |a: &str, b: &str| compare("'o.npy'", "np.save('o.npy', y)", [a, b]);
    with(&noisy(0.002), &noisy(0.002)).exits(0);
    with(&noisy(0.002), "x * 1.1").fails("with A in o.npy");
    with(&noisy(3.0), &noisy(3.0))
        .fails("with its own first launch")
        .says("seed all random numbers");
}

#[test]
#[ignore = "needs NumPy"]
fn a_pickle_and_a_tolerance_that_checks_nothing_are_refused() {
    let save = "np.save('o.npy', y)";
    compare("'o.npy'", save, ["np.array([{}])"; 2]).fails("never unpickles");
    compare("{ file = 'o.npy', absolute = 10 }", save, ["x"; 2]).fails("zeros would pass");
}
