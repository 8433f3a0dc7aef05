//! A test project together with the rest of a user's machine: installed software, caches, data and
//! a server. In every text that a test gives it, `@/` stands for the project's folder, so `@/repo`
//! is the checkout and any other name lies outside it.

use crate::support::*;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

/// The result of a comparison in which each side of `with_kernel` or `with_c_kernel` ran its own
/// code.
pub const OWN_VALUES: &str = "a_value=100 b_value=50";
/// A C program that prints what `kernel()` returns as its speed.
pub const C_MAIN: &str = r#"#include <stdio.h>
int kernel(void);
int main(void) { printf("speed: %d H/s\n", kernel()); }
"#;

/// A `TestProject` whose commands can name files outside the repository.
pub struct UserMachine {
    pub project: TestProject,
}

/// Whether a command is a side's build or its launch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Build,
    Launch,
}

/// Returns a script that prints this speed.
pub fn kernel_script(speed: u32) -> String {
    script(&format!("speed={speed}\necho \"speed: $speed H/s\""))
}

/// Returns the C source of a `kernel()` that returns this speed.
pub fn kernel_source(speed: u32) -> String {
    format!("int kernel(void) {{ return {speed}; }}\n")
}

/// Checks every row of a table, and then names all that failed.
#[track_caller]
pub fn check_rows<T: Debug>(rows: impl IntoIterator<Item = T>, check: impl Fn(&T)) {
    let fails = |row: &T| catch_unwind(AssertUnwindSafe(|| check(row))).is_err();
    let failed = Vec::from_iter(rows.into_iter().filter(fails));
    assert!(failed.is_empty(), "these rows failed: {failed:#?}");
}

/// Pairs each row with each `Step`.
pub fn in_both_steps<T: Copy>(rows: &[T]) -> Vec<(Step, T)> {
    let in_both = |row: &T| [(Step::Build, *row), (Step::Launch, *row)];
    rows.iter().flat_map(in_both).collect()
}

impl UserMachine {
    /// Creates the branch `main`, whose recipe is the TOML in `keys` followed by `RECIPE`. Its
    /// `./prog` runs the shell code `launch`, and its build runs `build` unless that is empty. Both
    /// lie in files, where bench cannot rewrite their paths.
    pub fn new(keys: &str, build: &str, launch: &str) -> UserMachine {
        let machine = UserMachine {
            project: TestProject::without_spaces(),
        };
        let mut recipe = format!("{keys}\n{RECIPE}");
        if !build.is_empty() {
            recipe.insert_str(0, "build = 'sh -e build.sh'\n");
            machine.write("repo/build.sh", build);
        }
        let files = [
            ("bench.toml", &*recipe),
            ("prog", &script(launch)),
            (".gitignore", "/ignored\n"),
        ];
        machine.commit("main", &files);
        machine
    }

    /// Like `new`, with a `kernel.sh` that prints 100 on `main` and 50 on `new`.
    pub fn with_kernel(keys: &str, build: &str, launch: &str) -> UserMachine {
        let machine = UserMachine::new(keys, build, launch);
        machine.change("kernel.sh", &kernel_script(100), &kernel_script(50));
        machine
    }

    /// Like `with_kernel`, where the shell code `command` prints the speed in the given step.
    pub fn with_kernel_in(step: Step, keys: &str, command: &str) -> UserMachine {
        match step {
            Step::Build => {
                UserMachine::with_kernel(keys, &format!("{{ {command}\n}} >result"), "cat result")
            }
            Step::Launch => UserMachine::with_kernel(keys, "", command),
        }
    }

    /// Like `new`, with `C_MAIN` in `main.c`, and a `kernel.c` that returns 100 on `main` and 50 on
    /// `new`.
    pub fn with_c_kernel(keys: &str, build: &str, launch: &str) -> UserMachine {
        let machine = UserMachine::new(keys, build, launch);
        machine.write("repo/main.c", C_MAIN);
        machine.change("kernel.c", &kernel_source(100), &kernel_source(50));
        machine
    }

    /// Commits `a` as the content of `file` on `main`, and then `b` on the branch `new`.
    pub fn change(&self, file: &str, a: &str, b: &str) {
        self.commit("main", &[(file, a)]);
        self.commit("new", &[(file, b)]);
    }

    /// Replaces each `@/` in `text` with the project's folder.
    pub fn expand(&self, text: &str) -> String {
        text.replace("@/", &self.project.path("").to_string_lossy())
    }

    pub fn write(&self, inside: &str, content: &str) {
        self.project.write(inside, self.expand(content));
    }

    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let contents = Vec::from_iter(files.iter().map(|(_, it)| self.expand(it)));
        let names = files.iter().map(|(name, _)| *name);
        let files = Vec::from_iter(names.zip(contents.iter().map(String::as_str)));
        self.project.commit(branch, &files)
    }

    /// Runs shell code in the checkout, as the user would by hand, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, code: &str) -> String {
        let mut shell = self.project.command("sh", "-ec");
        let output = shell.arg(self.expand(code)).output().unwrap();
        FinishedCommand::from(output).exits(0).stdout
    }

    /// Prepares `bench` with `variables`, which are words such as `PATH=@/bin:$PATH`.
    pub fn bench(&self, arguments: &str, variables: &str) -> Command {
        let mut command = self.project.bench(&self.expand(arguments));
        let path = std::env::var("PATH").unwrap();
        for word in shlex::split(&self.expand(variables)).unwrap() {
            let (name, value) = word.split_once('=').unwrap();
            command.env(name, value.replace("$PATH", &path));
        }
        command
    }

    pub fn run(&self, arguments: &str, variables: &str) -> FinishedCommand {
        self.bench(arguments, variables).output().unwrap().into()
    }

    /// Compares `main` with `new` in one round.
    pub fn compare(&self, variables: &str) -> FinishedCommand {
        self.run("compare main new --repeats 1", variables)
    }

    /// Asserts that comparing `main` with `new` fails with a message that holds `cause`.
    #[track_caller]
    pub fn assert_refused(&self, variables: &str, cause: &str) -> FinishedCommand {
        self.compare(variables).fails(&self.expand(cause))
    }

    /// Returns how many lines the file `inside` has, and empties it.
    pub fn take_line_count(&self, inside: &str) -> usize {
        let count = self.project.read(inside).lines().count();
        self.project.write(inside, "");
        count
    }

    /// Starts a loopback server that answers every request with the file `@/served`. Its address is
    /// written to `@/address`.
    pub fn start_server(&self) {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        self.write("address", &format!("http://{}/", server.server_addr()));
        let file = self.project.path("served");
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let content = std::fs::read(&file).unwrap_or_default();
                let _ = request.respond(tiny_http::Response::from_data(content));
            }
        });
    }
}
