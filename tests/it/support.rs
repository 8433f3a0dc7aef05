//! Helpers that all integration tests share. `TestProject` is a throwaway git repository and home
//! folder to run `bench` in, isolated from the user's own settings. `FinishedCommand` holds what a
//! command printed, and has chainable assertions on it.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

/// A minimal recipe. It runs `./prog` until it exits, and reads lines such as `speed: 12 MH/s`.
pub const RECIPE: &str = "run = './prog'\n[[metric]]\nname = 'speed'\npattern = 'speed: (?P<value>\\S+) (?P<unit>\\S+)'\n";
/// Options for a quick comparison of programs that run until they are stopped.
pub const SHORT: &str = "--seconds 0.4 --warmup 0.1 --repeats 2";

/// A temporary folder for one test. It holds a git repository (`repo`), and the `home` and `tmp`
/// folders of the commands that the test runs. It is deleted on drop.
pub struct TestProject {
    folder: tempfile::TempDir,
}

/// The exit code and output of a command that has ended. Its assertion methods return `self`, so
/// they can be chained.
pub struct FinishedCommand {
    /// The exit code, or -1 if a signal ended the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn script(body: &str) -> String {
    format!("#!/bin/sh\n{body}\n")
}

/// Returns shell code that prints this speed repeatedly until it is stopped.
pub fn printing_forever(speed: &str) -> String {
    format!("while :; do echo 'speed: {speed}'; sleep 0.02; done")
}

/// Returns the path of a file in the folder of test data.
pub fn data_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(name)
}

/// Loads a recording of profanity2's output. Each item is one read from its pipes: the time of the
/// read, whether it came from standard error, and the text.
pub fn recording(name: &str) -> Vec<(Duration, bool, String)> {
    let file = flate2::read::GzDecoder::new(
        std::fs::File::open(data_file(&format!("{name}.jsonl.gz"))).unwrap(),
    );
    let read = |line: String| {
        let read: serde_json::Value = serde_json::from_str(&line).unwrap();
        (
            Duration::from_secs_f64(read["t"].as_f64().unwrap()),
            read["stream"] == "stderr",
            read["text"].as_str().unwrap().to_owned(),
        )
    };
    std::io::BufReader::new(file)
        .lines()
        .map(Result::unwrap)
        .map(read)
        .collect()
}

impl TestProject {
    /// Creates a project with an empty repository. Its path contains spaces, to expose quoting
    /// bugs.
    pub fn new() -> TestProject {
        TestProject::in_a_folder_named("bench test ")
    }

    /// Creates a project whose path has no spaces, since most real builds cannot handle them.
    pub fn without_spaces() -> TestProject {
        TestProject::in_a_folder_named("bench-test-")
    }

    fn in_a_folder_named(prefix: &str) -> TestProject {
        let project = TestProject {
            folder: tempfile::Builder::new().prefix(prefix).tempdir().unwrap(),
        };
        for folder in ["repo", "home", "tmp"] {
            std::fs::create_dir(project.path(folder)).unwrap();
        }
        project.git("init -q -b main");
        project
    }

    /// Creates the branches `main` and `new`, whose `./prog` are the shell scripts `a` and `b`. The
    /// recipe is the TOML in `keys`, followed by `RECIPE`.
    pub fn with_two_programs(keys: &str, a: &str, b: &str) -> TestProject {
        TestProject::with_recipe(&format!("{keys}\n{RECIPE}"), a, b)
    }

    /// Creates the branches `main` and `new` with this recipe. Their `./prog` are the shell scripts
    /// `a` and `b`.
    pub fn with_recipe(recipe: &str, a: &str, b: &str) -> TestProject {
        let project = TestProject::new();
        project.commit("main", &[("bench.toml", recipe), ("prog", &script(a))]);
        project.commit("new", &[("prog", &script(b))]);
        project
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(inside)
    }

    /// Returns a path in the project, quoted for use as one word of a shell command.
    pub fn quoted_path(&self, inside: &str) -> String {
        format!("'{}'", self.path(inside).display())
    }

    /// Writes a file in the project, and makes it executable if it starts with `#!`.
    pub fn write(&self, inside: &str, content: impl AsRef<[u8]>) {
        let path = self.path(inside);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
    }

    /// Reads a file in the project. A missing file reads as empty.
    pub fn read(&self, inside: &str) -> String {
        std::fs::read_to_string(self.path(inside)).unwrap_or_default()
    }

    /// Checks out `branch`, writes the files, commits everything and returns the commit's id. A new
    /// branch starts from the current one.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let exists = !self.git(&format!("branch --list '{branch}'")).is_empty();
        self.git(&format!(
            "checkout -q {} '{branch}'",
            if exists { "" } else { "-B" }
        ));
        files
            .iter()
            .for_each(|(name, content)| self.write(&format!("repo/{name}"), content));
        self.git("add -A");
        self.git(&format!("commit -q --allow-empty -m 'on {branch}'"));
        self.git("rev-parse HEAD")
    }

    pub fn git(&self, arguments: &str) -> String {
        FinishedCommand::from(self.command("git", arguments).output().unwrap())
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Prepares a command to run in the repository, with an almost empty environment. `arguments`
    /// is split into words as a shell would split it.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.path("repo"))
            .stdin(Stdio::null())
            .env_clear();
        command.envs(
            ["PATH", "DOCKER_HOST"]
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        command
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"))
            .env("BENCH_ROOT", self.path("bundle"));
        // Override the defaults that would reach the network or read the system's git settings.
        command
            .env("VAST_URL", "http://127.0.0.1:9")
            .env("BENCH_NETWORK", "none")
            .env("PIP_INDEX_URL", "http://127.0.0.1:9")
            .env("PIP_RETRIES", "0")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        command
    }

    pub fn bench(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_bench"), arguments)
    }

    /// Runs `bench` with these arguments, and waits for it to end.
    pub fn run(&self, arguments: &str) -> FinishedCommand {
        self.run_with_env(arguments, &[])
    }

    pub fn run_with_env(&self, arguments: &str, variables: &[(&str, &str)]) -> FinishedCommand {
        self.bench(arguments)
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .into()
    }

    /// Runs `bench compare main new` with these options.
    pub fn compare(&self, options: &str) -> FinishedCommand {
        self.run(&format!("compare main new {options}"))
    }
}

/// Starts a command with its output captured, and with default handling of SIGHUP and SIGINT.
pub fn spawn(command: &mut Command) -> Child {
    use nix::sys::signal::{SigHandler, Signal, signal};
    // These signals are inherited as ignored if the tests run under nohup or as a background job.
    let reset_signals = || {
        [Signal::SIGHUP, Signal::SIGINT]
            .into_iter()
            .try_for_each(|it| {
                // SAFETY: no handler is set.
                Ok(unsafe { signal(it, SigHandler::SigDfl) }.map(drop)?)
            })
    };
    // SAFETY: two system calls, with no allocation and no lock.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, reset_signals) };
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub fn signal_and_wait(child: Child, signal: nix::sys::signal::Signal) -> FinishedCommand {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

/// Polls a condition until it is true. Panics after two minutes.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "timed out waiting for a condition"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Whether the process with this id exists and is not a zombie.
pub fn is_alive(id: &str) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", id.trim()])
        .output()
        .unwrap()
        .stdout;
    !state.is_empty() && !state.starts_with(b"Z")
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// A child process, usually a server, that is killed when this value is dropped.
pub struct ChildGuard(pub Child);

impl ChildGuard {
    /// Starts a server, and waits until it accepts connections on this loopback port.
    pub fn listening_on(port: u16, command: &mut Command) -> ChildGuard {
        let server = ChildGuard(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl From<Output> for FinishedCommand {
    fn from(output: Output) -> FinishedCommand {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        FinishedCommand {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// Returns the value of `field` in a line of `name=value` pairs.
fn field_of<'l>(line: &'l str, field: &str) -> Option<&'l str> {
    line.split(' ')
        .find_map(|pair| pair.strip_prefix(field)?.strip_prefix('='))
}

impl FinishedCommand {
    pub fn both_streams(&self) -> String {
        format!("{}\n{}", self.stderr, self.stdout)
    }

    /// Whether `text` was printed, even if it was wrapped.
    fn has_said(&self, text: &str) -> bool {
        let printed = self.both_streams();
        let unwrapped = bench_core::regex!(r"\n {4,}").replace_all(&printed, " ");
        printed.contains(text) || unwrapped.contains(text)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> FinishedCommand {
        assert_eq!(self.code, code, "{}", self.both_streams());
        self
    }

    /// Asserts that standard output or standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> FinishedCommand {
        assert!(
            self.has_said(text),
            "no `{text}` in:\n{}",
            self.both_streams()
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> FinishedCommand {
        assert!(
            !self.has_said(text),
            "`{text}` in:\n{}",
            self.both_streams()
        );
        self
    }

    /// Asserts that the command failed with exit code 1, printed `cause`, and gave no result line.
    #[track_caller]
    pub fn fails(self, cause: &str) -> FinishedCommand {
        self.exits(1).says(cause).never_says("BENCH_RESULT")
    }

    /// Asserts that the command was rejected as bad usage (exit code 2) and printed `cause`, before
    /// it built or launched anything.
    #[track_caller]
    pub fn refuses(self, cause: &str) -> FinishedCommand {
        self.exits(2)
            .says(cause)
            .never_says("building")
            .never_says("revision A")
    }

    pub fn last_line(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }

    pub fn result_lines(&self) -> Vec<&str> {
        self.stdout
            .lines()
            .filter(|line| line.starts_with("BENCH_RESULT "))
            .collect()
    }

    /// Asserts that the command exited with 0, and that its last line is a `BENCH_RESULT` line with
    /// each of these space-separated `name=value` fields.
    #[track_caller]
    pub fn gives(self, fields: &str) -> FinishedCommand {
        let last: Vec<&str> = self.last_line().split(' ').collect();
        assert!(
            last[0] == "BENCH_RESULT" && fields.split(' ').all(|field| last.contains(&field)),
            "no `{fields}` in:\n{}",
            self.both_streams()
        );
        self.exits(0)
    }

    /// Maps each metric's name to the value of `field` in its `BENCH_RESULT` line.
    pub fn field_by_metric(&self, field: &str) -> BTreeMap<String, String> {
        self.fields_by("BENCH_RESULT ", "metric", field)
    }

    /// Over the output lines that start with `prefix`, maps the value of the field `key` to the
    /// value of `field`.
    pub fn fields_by(&self, prefix: &str, key: &str, field: &str) -> BTreeMap<String, String> {
        let row = |line| {
            let name =
                percent_encoding::percent_decode_str(field_of(line, key)?).decode_utf8_lossy();
            Some((name.into_owned(), field_of(line, field)?.to_owned()))
        };
        self.stdout
            .lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(row)
            .collect()
    }

    /// Parses `field` of the last output line as a number.
    pub fn numeric_field(&self, field: &str) -> f64 {
        field_of(self.last_line(), field)
            .unwrap_or_else(|| panic!("no {field} in:\n{}", self.both_streams()))
            .parse()
            .unwrap()
    }
}
