//! A fixture and shared checks for runs that `--on` sends to a place (an ssh host, Slurm or
//! Kubernetes). Every kind of place must behave alike, so the tests of each call the same checks
//! from here.

use crate::package_index::{PRINTS_SPEED, python_recipe, with_two_wheels};
use crate::support::*;
use nix::sys::signal::Signal;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command};

const RECIPE_KEYS: &str = "vars.text = ''\nvars.pause = '0'\nvars.check = 'true'\nenv.TEXT = '{text}'\nenv.PAUSE = '{pause}'\nenv.CHECK = '{check}'";
/// Options for a run that lasts long enough for a test to interrupt it.
pub const LONG: &str = "--repeats 2000 --set pause=0.2";
/// Text full of characters that a shell or Slurm might expand. It must reach the program unchanged.
const AWKWARD: &str = r#"a 'b' "c" $(X) $$ %j \n `d`"#;

/// A test project whose branch `new` is 10% faster than `main`, together with what `bench` needs to
/// run it on a remote host or cluster.
pub struct PlaceFixture {
    pub project: TestProject,
    /// The options that select the place: `--on`, and any others that it needs.
    pub options: String,
    /// An `nsenter` command that runs a program in the test cluster's namespaces, or empty.
    pub command_prefix: String,
    /// Environment variables for every command that the fixture runs.
    pub env_vars: Vec<(&'static str, String)>,
    /// A shell command that lists the jobs, files and processes that bench has left at the place.
    pub list_leftovers_command: String,
}

/// A `bench` process that is still running, and whose standard error has been read up to a line
/// that the test waited for.
pub struct RunningBench {
    child: Child,
    stderr_so_far: String,
    stderr_reader: BufReader<std::process::ChildStderr>,
}

/// Returns a path in the folder that holds the test clusters' tools and state.
pub fn cluster_file(name: &str) -> String {
    format!(
        "{}/{name}",
        std::env::var("TEST_CLUSTERS").expect("scripts/test starts the clusters")
    )
}

/// Returns the id of a test cluster's first process, for `nsenter` to enter its namespaces.
pub fn cluster_init_pid(cluster: &str) -> String {
    std::fs::read_to_string(cluster_file(&format!("{cluster}/pid")))
        .unwrap()
        .trim()
        .to_owned()
}

impl PlaceFixture {
    pub fn new(options: &str) -> PlaceFixture {
        let project = TestProject::without_spaces();
        project.write("repo/awkward", AWKWARD);
        let program = script(
            "[ -z \"$TEXT\" ] || [ \"$TEXT\" = \"$(cat awkward)\" ] || exit 9\n\
            eval \"$CHECK\" || exit 8\nsleep \"$PAUSE\"; echo \"speed: $(cat speed).000 H/s\"",
        );
        let recipe = format!(
            "name = 't{}'\n{RECIPE_KEYS}\n{RECIPE}",
            uuid::Uuid::new_v4().simple()
        );
        project.commit(
            "main",
            &[
                ("bench.toml", &recipe),
                ("prog", &program),
                ("speed", "100"),
            ],
        );
        project.commit("new", &[("speed", "110")]);
        PlaceFixture {
            project,
            options: options.into(),
            command_prefix: String::new(),
            env_vars: Vec::new(),
            list_leftovers_command: String::new(),
        }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self
            .project
            .command("env", &format!("{} {line}", self.command_prefix));
        command.envs(self.env_vars.clone());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        FinishedCommand::from(self.command("sh -ec").arg(script).output().unwrap())
            .exits(0)
            .stdout
    }

    pub fn bench(&self, arguments: &str) -> Command {
        self.command(&format!("'{}' {arguments}", env!("CARGO_BIN_EXE_bench")))
    }

    pub fn run(&self, arguments: &str) -> FinishedCommand {
        self.bench(&format!("{arguments} {}", self.options))
            .output()
            .unwrap()
            .into()
    }

    pub fn compare(&self, options: &str) -> FinishedCommand {
        self.run(&format!("compare main new {options}"))
    }

    /// Starts `bench`, and waits until its standard error contains `until`.
    #[track_caller]
    pub fn start(&self, arguments: &str, until: &str) -> RunningBench {
        let mut child = spawn(&mut self.bench(&format!("{arguments} {}", self.options)));
        let (mut stderr_reader, mut stderr_so_far) =
            (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !stderr_so_far.contains(until) {
            assert_ne!(
                stderr_reader.read_line(&mut stderr_so_far).unwrap(),
                0,
                "no `{until}` in:\n{stderr_so_far}"
            );
        }
        RunningBench {
            child,
            stderr_so_far,
            stderr_reader,
        }
    }

    /// Starts a long run of the `bench` subcommand, and waits until it reaches its third round.
    #[track_caller]
    pub fn start_long_run(&self, subcommand: &str) -> RunningBench {
        self.start(&format!("{subcommand} {LONG}"), "run 3/")
    }

    /// Asserts that nothing of bench's remains at the place, allowing 90 seconds for the clean-up.
    #[track_caller]
    pub fn assert_left_clean(&self) {
        let started = std::time::Instant::now();
        while !self.shell(&self.list_leftovers_command).trim().is_empty() {
            assert!(
                started.elapsed().as_secs() < 90,
                "left: {}",
                self.shell(&self.list_leftovers_command)
            );
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }

    /// Asserts that a plain run and a sweep both give the expected result at the place.
    /// `subcommand` is the start of the command line, such as `compare main new`.
    pub fn assert_known_result(&self, subcommand: &str) {
        let text = bench_core::text::shell_words([format!("text={AWKWARD}")]);
        self.run(&format!("{subcommand} --set {text}"))
            .gives("delta_pct=+10.0 verdict=faster");
        let swept = self
            .run(&format!(
                "{subcommand} --sweep pause=0,0.01 --fail-if-slower 1 --repeats 3"
            ))
            .gives("cell=best");
        assert_eq!(swept.result_lines().len(), 3);
        self.project.run("report last").gives("cell=best");
        self.assert_left_clean();
    }

    /// Checks that sides get their own packages on the other machine.
    pub fn assert_installs_packages(&self) {
        let project = &self.project;
        let files = [("bench.toml", &*python_recipe()), ("run.py", PRINTS_SPEED)];
        project.commit("python", &files);
        let sides = with_two_wheels(project);
        self.run(&format!(
            "compare --build '' {sides} --repeats 2 --env \"PATH={}\"",
            std::env::var("PATH").unwrap()
        ))
        .gives("a_value=100 b_value=110")
        .says("installing its packages")
        .says("lib (1.0 in A, 2.0 in B)");
    }

    /// Asserts that after `bench` gets SIGINT or SIGKILL, a partial result is kept and nothing
    /// remains at the place.
    pub fn assert_job_ends_with_bench(&self, subcommand: &str) {
        assert_partial(
            self.start_long_run(subcommand)
                .signal_and_wait(Signal::SIGINT)
                .exits(130),
        );
        self.assert_left_clean();
        let saved = || {
            std::fs::read_dir(self.project.path("home/.local/share/bench/records"))
                .unwrap()
                .flatten()
                .filter(|it| it.path().extension().is_some())
                .count()
        };
        let (before, running) = (saved(), self.start_long_run(subcommand));
        wait_until(|| saved() > before);
        running.signal_and_wait(Signal::SIGKILL);
        self.project.run("report last").says("Partial");
        self.assert_left_clean();
    }

    /// Asserts that a bisection at the place finds the slow commit, sending the runner and asking
    /// for a Slurm job at most once.
    pub fn assert_bisects_in_one_job(&self) {
        for speed in ["110", "110", "88", "88"] {
            self.project.commit("new", &[("speed", speed)]);
        }
        let culprit = self.project.git("rev-parse --short=7 new~1");
        let ran = self
            .run("bisect new~4 new")
            .exits(0)
            .says(&format!("outcome=found commit={culprit} delta_pct=-20.0"));
        assert!(
            ran.stderr.matches("sending the runner").count() <= 1
                && ran.stderr.matches("asking Slurm").count() <= 1
        );
        self.assert_left_clean();
    }
}

/// Asserts that the output is a partial report, which shows the +10% so far but has no result line.
#[track_caller]
pub fn assert_partial(ran: FinishedCommand) -> FinishedCommand {
    ran.says("Partial").says("+10.0").never_says("BENCH_RESULT")
}

impl RunningBench {
    /// Sends a signal to `bench` itself, which may be a child of the `nsenter` that was spawned.
    pub fn send_signal(&self, signal: Signal) {
        let spawned = self.child.id();
        let read =
            |file: String| std::fs::read_to_string(format!("/proc/{spawned}/{file}")).unwrap();
        let id = match read("comm".into()).trim() {
            "nsenter" => read(format!("task/{spawned}/children"))
                .trim()
                .parse()
                .unwrap(),
            _ => spawned as i32,
        };
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), signal).unwrap();
    }

    pub fn signal_and_wait(self, signal: Signal) -> FinishedCommand {
        self.send_signal(signal);
        self.wait()
    }

    pub fn wait(mut self) -> FinishedCommand {
        let errors = std::thread::spawn(move || {
            self.stderr_reader
                .read_to_string(&mut self.stderr_so_far)
                .map(|_| self.stderr_so_far)
        });
        let ran = FinishedCommand::from(self.child.wait_with_output().unwrap());
        FinishedCommand {
            stderr: errors.join().unwrap().unwrap(),
            ..ran
        }
    }
}

/// An image registry that both Docker and a test cluster reach at the same loopback address. The
/// cluster has its own network namespace, so two servers share one storage folder and port number.
pub struct ClusterRegistry {
    pub address: String,
    _servers: [ChildGuard; 2],
}

impl ClusterRegistry {
    pub fn start(place: &PlaceFixture, cluster: &str) -> ClusterRegistry {
        let (project, port) = (&place.project, free_port());
        let address = format!("127.0.0.1:{port}");
        let config = format!(
            "version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\nstorage: {{filesystem: {{rootdirectory: ../registry}}}}\nhttp: {{addr: '{address}'}}\n"
        );
        project.write("registry.yml", config);
        let inside = format!(
            "-t {} -n docker-registry serve ../registry.yml",
            cluster_init_pid(cluster)
        );
        let inner = ChildGuard(spawn(&mut project.command("nsenter", &inside)));
        let outer = ChildGuard::listening_on(
            port,
            &mut project.command("docker-registry", "serve ../registry.yml"),
        );
        ClusterRegistry {
            address,
            _servers: [inner, outer],
        }
    }

    pub fn options(&self) -> String {
        format!(
            "--repo . --registry {} --base-image {}",
            self.address,
            std::env::var("TEST_SMALL_IMAGE").unwrap()
        )
    }

    /// Publishes an image to this registry, removes Docker's local copy, and returns the image's
    /// name. `sides` is the revisions, or a `--bundle` option.
    pub fn publish(&self, project: &TestProject, sides: &str) -> String {
        let name = project
            .run(&format!("publish {sides} {}", self.options()))
            .exits(0)
            .last_line()
            .to_owned();
        remove_local_images(project);
        name
    }
}

/// Removes the Docker images that are named after this project's recipe.
pub fn remove_local_images(project: &TestProject) {
    let name = project
        .read("repo/bench.toml")
        .split('\'')
        .nth(1)
        .unwrap()
        .to_owned();
    let script = format!(
        "docker images --format '{{{{.Repository}}}}:{{{{.Tag}}}}' | grep {name} | xargs -r docker rmi -f"
    );
    project.command("sh", "-c").arg(script).output().unwrap();
}

#[test]
fn unknown_places_and_options_that_do_not_suit_the_place_are_refused() {
    let place = PlaceFixture::new("");
    place.project.write(
        "home/.kube/config",
        "contexts: [{name: 'arn:1/a', context: {cluster: c}}]",
    );
    for (options, cause) in [
        ("--on box", "names no place"),
        ("--on ssh://-oProxyCommand=x", "names no place"),
        ("--on slurm:gpu", "no srun here"),
        ("--on k8s:prod", "it has: arn:1/a"),
        ("--on k8s:arn:1/a/My_Space", "no namespace's name"),
        ("--on k8s:arn:1/a --gpus 0,1", "how many"),
        ("--on k8s --toleration a:b", "KEY[=VALUE][:EFFECT]"),
        ("--on ssh://box --env 'A B=1'", "NAME=VALUE"),
        ("--on ssh://box --env UNSET", "is not set here"),
        ("--account mine", "--on"),
        ("--on ssh://box --gpu-model h100", "asked of a cluster"),
    ] {
        place.compare(options).refuses(cause);
    }
    place
        .run("bisect main new --on ssh://a --on ssh://b")
        .refuses("one --on");
}
