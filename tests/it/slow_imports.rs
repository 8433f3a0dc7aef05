//! Makes projects whose launches are worth forking. The module `slow` stands for a large package outside
//! the project.
#![cfg(target_os = "linux")]

use crate::support::*;
use std::process::Command;

/// The start of `slow`, which notes each time that it is really imported.
pub const SLOW: &str = "import os, time\ntime.sleep(0.7)\nFACTOR = 1\n\
    with open(os.path.dirname(__file__) + '/../imports', 'a') as log: log.write('x')\n\
    def launch_number():\n with open(os.path.dirname(__file__) + '/../launches', 'a') as log:\n  \
    log.write('x')\n  return log.tell()\n";
pub const FORKED: &str = "the launches were forked";

pub fn speed(expression: &str) -> String {
    format!("print('speed:', float({expression}), 'H/s')\n")
}

/// Creates a project whose `main` and `new` have these `main.py`. `slow` ends in `more_of_slow`.
pub fn slow_project(run: &str, more_of_slow: &str, a: &str, b: &str) -> TestProject {
    let project = TestProject::new();
    project.write("lib/slow.py", format!("{SLOW}{more_of_slow}"));
    let recipe = RECIPE.replace("'./prog'", &format!("\"{run}\""));
    project.commit("main", &[("bench.toml", &recipe), ("main.py", a)]);
    project.commit("new", &[("main.py", b), ("changed", "")]);
    project
}

/// The same, with a candidate that is twice as fast. Each side first runs `before`.
pub fn twice_as_fast(run: &str, more_of_slow: &str, before: &str) -> TestProject {
    let [a, b] = ["100", "200"].map(|it| format!("import slow, os\n{before}\n{}", speed(it)));
    slow_project(run, more_of_slow, &a, &b)
}

pub fn bench_with_slow(project: &TestProject, arguments: &str) -> Command {
    let mut bench = project.bench(arguments);
    bench.env("PYTHONPATH", project.path("lib"));
    bench
}

pub fn run(project: &TestProject, arguments: &str) -> FinishedCommand {
    project.write("imports", "");
    bench_with_slow(project, arguments).output().unwrap().into()
}

pub fn imports(project: &TestProject) -> usize {
    project.read("imports").len()
}

/// Returns the processes that a parent in the project's temporary folder has started, and itself.
pub fn parents(project: &TestProject) -> Vec<String> {
    let folder = project.path("").display().to_string();
    let is_one = |id: &String| {
        let command = std::fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
        command.contains("bench-python-") && command.contains(folder.trim_end_matches('/'))
    };
    let ids = std::fs::read_dir("/proc").unwrap().flatten();
    let ids = ids.map(|it| it.file_name().into_string().unwrap());
    ids.filter(is_one).collect()
}
