//! Tests that a forked launch finds the threads of OpenBLAS, which SciPy's wheel brings, as a plain one does.

use super::search_path;
use crate::slow_imports::*;
use crate::support::*;

/// The end of the module `slow`. Its first `product` tells whether the threads were there, and idle.
const SCIPY: &str = "import numpy, scipy.linalg\ntime.sleep(0.3)\n\
    def states(): return [open(f'/proc/self/task/{it}/stat').read().split(') ')[1][0] \
    for it in os.listdir('/proc/self/task')]\n\
    def product():\n before, matrix = states(), numpy.ones((500, 500))\n scipy.linalg.blas.dgemm(1, matrix, matrix)\n \
    return len(states()) == len(before) and before.count('R') == 1";

#[test]
#[ignore = "needs SciPy"]
fn no_measured_launch_starts_the_threads_of_openblas_again() {
    for is_fast in [
        "slow.product()",
        "slow.launch_number() < 3 or slow.product()",
    ] {
        let [a, b] = ["100", &format!("200 if {is_fast} else 50")]
            .map(|it| format!("import slow\n{}", speed(it)));
        let project = slow_project("python3 main.py", SCIPY, &a, &b);
        let mut bench = bench_with_slow(&project, "compare main new");
        FinishedCommand::from(bench.env("PATH", search_path()).output().unwrap())
            .gives("a_value=100 b_value=200 b_spread_pct=0.0")
            .says(FORKED);
    }
}
