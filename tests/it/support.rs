//! A throwaway repository and home, and `bench` run in them.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

/// Reads `speed: 12 MH/s` from `./prog`, which exits.
pub const RECIPE: &str = "run = './prog'\n[[metric]]\nname = 'speed'\npattern = 'speed: (?P<value>\\S+) (?P<unit>\\S+)'\n";
pub const SHORT: &str = "--seconds 0.4 --warmup 0.1 --repeats 2";

pub struct Project {
    folder: tempfile::TempDir,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn script(body: &str) -> String {
    format!("#!/bin/sh\n{body}\n")
}

/// A program that prints this speed until it is stopped.
pub fn steady(speed: &str) -> String {
    format!("while :; do echo 'speed: {speed}'; sleep 0.02; done")
}

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(name)
}

/// Each read of profanity2's output: when, whether from standard error, and what.
pub fn recording(name: &str) -> Vec<(Duration, bool, String)> {
    let file = flate2::read::GzDecoder::new(
        std::fs::File::open(data(&format!("{name}.jsonl.gz"))).unwrap(),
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

impl Project {
    pub fn new() -> Project {
        Project::in_a_folder_named("bench test ")
    }

    /// For builds that, as most do, cannot take a space in their path.
    pub fn without_spaces() -> Project {
        Project::in_a_folder_named("bench-test-")
    }

    fn in_a_folder_named(prefix: &str) -> Project {
        let project = Project {
            folder: tempfile::Builder::new().prefix(prefix).tempdir().unwrap(),
        };
        for folder in ["repo", "home", "tmp"] {
            std::fs::create_dir(project.path(folder)).unwrap();
        }
        project.git("init -q -b main");
        project
    }

    /// Branches `main` and `new`, whose `./prog` are these shell scripts. `keys` go above [`RECIPE`].
    pub fn pair(keys: &str, a: &str, b: &str) -> Project {
        Project::with_recipe(&format!("{keys}\n{RECIPE}"), a, b)
    }

    pub fn with_recipe(recipe: &str, a: &str, b: &str) -> Project {
        let project = Project::new();
        project.commit("main", &[("bench.toml", recipe), ("prog", &script(a))]);
        project.commit("new", &[("prog", &script(b))]);
        project
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(inside)
    }

    /// A path as one word of a command.
    pub fn word(&self, inside: &str) -> String {
        format!("'{}'", self.path(inside).display())
    }

    pub fn write(&self, inside: &str, content: impl AsRef<[u8]>) {
        let path = self.path(inside);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
    }

    pub fn read(&self, inside: &str) -> String {
        std::fs::read_to_string(self.path(inside)).unwrap_or_default()
    }

    /// Commits on `branch`, which starts from the current one if it is new, and stays there.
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
        Ran::from(self.command("git", arguments).output().unwrap())
            .exits(0)
            .out
            .trim()
            .to_owned()
    }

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
        // No default may lead out of this machine.
        command
            .env("VAST_URL", "http://127.0.0.1:9")
            .env("BENCH_NETWORK", "none")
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

    pub fn run(&self, arguments: &str) -> Ran {
        self.run_with(arguments, &[])
    }

    pub fn run_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Ran {
        self.bench(arguments)
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .into()
    }

    pub fn compare(&self, options: &str) -> Ran {
        self.run(&format!("compare main new {options}"))
    }
}

pub fn spawn(command: &mut Command) -> Child {
    use nix::sys::signal::{SigHandler, Signal, signal};
    // The tests may run under nohup, or in a script's background.
    let heed = || {
        [Signal::SIGHUP, Signal::SIGINT]
            .into_iter()
            .try_for_each(|it| {
                // SAFETY: no handler is set.
                Ok(unsafe { signal(it, SigHandler::SigDfl) }.map(drop)?)
            })
    };
    // SAFETY: two system calls, with no allocation and no lock.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, heed) };
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub fn signal(child: Child, signal: nix::sys::signal::Signal) -> Ran {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "waited in vain"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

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

/// A server that ends with the test.
pub struct Server(pub Child);

impl Server {
    pub fn on(port: u16, command: &mut Command) -> Server {
        let server = Server(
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

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

fn field_of<'l>(line: &'l str, field: &str) -> Option<&'l str> {
    line.split(' ')
        .find_map(|pair| pair.strip_prefix(field)?.strip_prefix('='))
}

impl Ran {
    pub fn all(&self) -> String {
        format!("{}\n{}", self.err, self.out)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(self.all().contains(text), "no `{text}` in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Ran {
        assert!(!self.all().contains(text), "`{text}` in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn fails(self, cause: &str) -> Ran {
        self.exits(1).says(cause).never_says("BENCH_RESULT")
    }

    #[track_caller]
    pub fn refuses(self, cause: &str) -> Ran {
        self.exits(2)
            .says(cause)
            .never_says("building")
            .never_says("revision A")
    }

    pub fn last_line(&self) -> &str {
        self.out.lines().last().unwrap_or_default()
    }

    pub fn result_lines(&self) -> Vec<&str> {
        self.out
            .lines()
            .filter(|line| line.starts_with("BENCH_RESULT "))
            .collect()
    }

    /// Exits 0, with each of these fields in its last line.
    #[track_caller]
    pub fn gives(self, fields: &str) -> Ran {
        let last: Vec<&str> = self.last_line().split(' ').collect();
        assert!(
            last[0] == "BENCH_RESULT" && fields.split(' ').all(|field| last.contains(&field)),
            "no `{fields}` in:\n{}",
            self.all()
        );
        self.exits(0)
    }

    /// That field of each result line, by its metric.
    pub fn rows(&self, field: &str) -> BTreeMap<String, String> {
        self.fields_by("BENCH_RESULT ", "metric", field)
    }

    pub fn fields_by(&self, mark: &str, key: &str, field: &str) -> BTreeMap<String, String> {
        let row = |line| {
            let name =
                percent_encoding::percent_decode_str(field_of(line, key)?).decode_utf8_lossy();
            Some((name.into_owned(), field_of(line, field)?.to_owned()))
        };
        self.out
            .lines()
            .filter(|line| line.starts_with(mark))
            .filter_map(row)
            .collect()
    }

    pub fn number(&self, field: &str) -> f64 {
        field_of(self.last_line(), field)
            .unwrap_or_else(|| panic!("no {field} in:\n{}", self.all()))
            .parse()
            .unwrap()
    }
}
