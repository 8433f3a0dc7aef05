//! Measures what forking Python's launches saves, and whether it biases verdicts.

use crate::support::{FinishedCommand, RECIPE, TestProject};
use std::time::Instant;

const COMPARISONS: usize = 200;

/// Creates a project whose package `slow`, outside the repository, is busy for `import_s` as it loads.
fn project_with_imports(import_s: f64, a: &str, b: &str) -> TestProject {
    let project = TestProject::new();
    let slow = format!(
        "import time\nend = time.process_time() + {import_s}\nwhile time.process_time() < end: pass"
    );
    project.write("lib/slow.py", slow);
    let recipe = format!(
        "env.PYTHONPATH = {:?}\n{}",
        project.path("lib"),
        RECIPE.replace("./prog", "python3 main.py")
    );
    project.commit("main", &[("bench.toml", &recipe), ("main.py", a)]);
    project.commit("new", &[("main.py", b)]);
    project
}

/// Times a verdict against one plain launch of a program that spends nearly all its time on imports.
pub fn forking() {
    let program = |seconds: f64| {
        format!(
            "import slow, time\nstart = time.perf_counter()\ntime.sleep({seconds})\nprint('speed:', 1 / (time.perf_counter() - start), 'H/s')"
        )
    };
    let project = project_with_imports(4.0, &program(0.1), &program(0.08));
    let seconds = |mut command: std::process::Command| {
        let started = Instant::now();
        FinishedCommand::from(
            command
                .env("PYTHONPATH", project.path("lib"))
                .output()
                .unwrap(),
        )
        .exits(0);
        started.elapsed().as_secs_f64()
    };
    let plain = seconds(project.command("python3", "main.py"));
    let compare = |options| seconds(project.bench(&format!("compare main . {options}"))) / plain;
    let (unforked, cold) = (compare("--no-fork"), compare("--force --keep-warm 1m"));
    project.write("repo/main.py", program(0.07));
    println!(
        "a verdict on Python, in plain launches of {plain:.1} s: {unforked:.1} unforked, {cold:.1} from cold \
         (at most 4.5), {:.2} kept warm after an edit (at most 1)",
        compare("--keep-warm 1m")
    );
    project.run("clean").exits(0);
}

/// Counts how often two programs that differ only in their names are called different. They look up
/// strings in a small dictionary, which makes their speed depend on the hash seed.
pub fn forking_bias() {
    let program = |prefix: &str| {
        format!(
            "import slow, time\ntable = {{'{prefix}%d' % it: it for it in range(5)}}\nkeys = list(table) * 100000\n\
             def look_up():\n start = time.perf_counter()\n for key in keys: table[key]\n return time.perf_counter() - start\n\
             print('speed:', 1 / min(look_up() for _ in range(3)), 'H/s')"
        )
    };
    let project = project_with_imports(0.3, &program("left"), &program("side"));
    let count = std::env::var("COMPARISONS").map_or(COMPARISONS, |it| it.parse().unwrap());
    let mut different = [0, 0];
    for _ in 0..count {
        for (options, different) in ["", "--no-fork"].iter().zip(&mut different) {
            let ran = project
                .run(&format!("compare main new --precision 20 {options}"))
                .exits(0);
            let verdicts = ["verdict=faster", "verdict=slower"];
            *different += usize::from(verdicts.iter().any(|it| ran.last_line().contains(it)));
        }
    }
    println!(
        "{count} comparisons of equivalent, busy Python are called different: {} by default, {} with --no-fork",
        different[0], different[1]
    );
}
