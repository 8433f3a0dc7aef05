//! Measures what watching costs, by running the same commands watched and unwatched in turns.

use crate::support::TestProject;
use bench_runner::watch::{Watch, WatchRules};
use std::process::Stdio;
use std::time::Instant;

const ROUNDS: usize = 7;
const SOURCE_FILES: usize = 12;

/// Rules that allow everything, for a build or for a launch.
struct AllowAll {
    is_for_a_build: bool,
}

impl WatchRules for AllowAll {
    fn is_for_a_build(&self) -> bool {
        self.is_for_a_build
    }

    fn sees_realpath(&self) -> bool {
        !self.is_for_a_build
    }
}

/// Prints how much longer the shell command `script` takes when it is watched.
fn print_cost(project: &TestProject, name: &str, script: &str, is_for_a_build: bool) {
    let seconds = |watch: Option<Watch>| {
        let mut command = project.command("sh", "-ec");
        command.arg(script).stdout(Stdio::null());
        let started = Instant::now();
        let (id, _threads) = match watch {
            Some(watch) => watch.spawn(command, &[]).map(|(id, it)| (id, Some(it))),
            None => command.spawn().map(|child| (child.id(), None)),
        }
        .unwrap();
        let id = nix::unistd::Pid::from_raw(id as i32);
        let status = nix::sys::wait::waitpid(id, None).unwrap();
        assert_eq!(status, nix::sys::wait::WaitStatus::Exited(id, 0));
        started.elapsed().as_secs_f64()
    };
    let plain = seconds(None);
    let ratio = |_| seconds(Some(Watch::new(AllowAll { is_for_a_build }).unwrap())) / seconds(None);
    let ratio = bench_core::stats::median((0..ROUNDS).map(ratio));
    println!("watching {name}, of {plain:.1} s: {ratio:.3} times the time");
}

pub fn watching() {
    let project = TestProject::without_spaces();
    let lists = "cmake_minimum_required(VERSION 3.17)\nproject(p CXX)\nfile(GLOB all *.cpp)\nadd_library(p ${all})";
    project.write("repo/CMakeLists.txt", lists);
    for number in 0..SOURCE_FILES {
        let source = format!(
            "#include <map>\n#include <sstream>\nstd::string f{number}(int n) {{ std::map<int, std::string> m; \
             std::ostringstream s; s << n; m[n] = s.str(); return m.begin()->second; }}"
        );
        project.write(&format!("repo/{number}.cpp"), source);
    }
    let build =
        "rm -rf build; cmake -B build -DCMAKE_BUILD_TYPE=Release; cmake --build build -j $(nproc)";
    print_cost(&project, "a CMake build", build, true);
    let imports = "python3 -c 'import asyncio, decimal, email.mime.text, http.server, json, multiprocessing, \
                   pydoc, sqlite3, unittest.mock, xml.dom.minidom'";
    print_cost(&project, "Python's imports", imports, false);
}
