//! What must hold at every kind of place.

use crate::support::*;
use nix::sys::signal::Signal;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command};

const RECIPE_KEYS: &str = "vars.text = ''\nvars.pause = '0'\nvars.check = 'true'\nenv.TEXT = '{text}'\nenv.PAUSE = '{pause}'\nenv.CHECK = '{check}'";
pub const LONG: &str = "--repeats 2000 --set pause=0.2";
const AWKWARD: &str = r#"a 'b' "c" $(X) $$ %j \n `d`"#;

/// A project whose `new` is 10% faster than its `main`, and a way to a place.
pub struct Away {
    pub project: Project,
    /// `--on` and whatever else it needs.
    pub options: String,
    /// Leads into a cluster's namespaces.
    pub enter: String,
    pub variables: Vec<(&'static str, String)>,
    /// Lists what is there of ours.
    pub leftovers: String,
}

/// Has printed a line that was waited for.
pub struct Running {
    child: Child,
    said: String,
    rest: BufReader<std::process::ChildStderr>,
}

pub fn cluster_file(name: &str) -> String {
    format!(
        "{}/{name}",
        std::env::var("TEST_CLUSTERS").expect("scripts/test starts the clusters")
    )
}

pub fn first_process_of(cluster: &str) -> String {
    std::fs::read_to_string(cluster_file(&format!("{cluster}/pid")))
        .unwrap()
        .trim()
        .to_owned()
}

impl Away {
    pub fn new(options: &str) -> Away {
        let project = Project::without_spaces();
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
        Away {
            project,
            options: options.into(),
            enter: String::new(),
            variables: Vec::new(),
            leftovers: String::new(),
        }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self
            .project
            .command("env", &format!("{} {line}", self.enter));
        command.envs(self.variables.clone());
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Ran::from(self.command("sh -ec").arg(script).output().unwrap())
            .exits(0)
            .out
    }

    pub fn bench(&self, arguments: &str) -> Command {
        self.command(&format!("'{}' {arguments}", env!("CARGO_BIN_EXE_bench")))
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.bench(&format!("{arguments} {}", self.options))
            .output()
            .unwrap()
            .into()
    }

    pub fn compare(&self, options: &str) -> Ran {
        self.run(&format!("compare main new {options}"))
    }

    #[track_caller]
    pub fn start(&self, arguments: &str, until: &str) -> Running {
        let mut child = spawn(&mut self.bench(&format!("{arguments} {}", self.options)));
        let (mut rest, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains(until) {
            assert_ne!(
                rest.read_line(&mut said).unwrap(),
                0,
                "no `{until}` in:\n{said}"
            );
        }
        Running { child, said, rest }
    }

    /// With some launches behind it.
    #[track_caller]
    pub fn under_way(&self, what: &str) -> Running {
        self.start(&format!("{what} {LONG}"), "run 3/")
    }

    #[track_caller]
    pub fn is_left_clean(&self) {
        let started = std::time::Instant::now();
        while !self.shell(&self.leftovers).trim().is_empty() {
            assert!(
                started.elapsed().as_secs() < 90,
                "left: {}",
                self.shell(&self.leftovers)
            );
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }

    /// `what` is a command, up to the options of a run.
    pub fn gives_the_known_result(&self, what: &str) {
        let text = revbench::text::shell_words([format!("text={AWKWARD}")]);
        self.run(&format!("{what} --set {text}"))
            .gives("delta_pct=+10.0 verdict=faster");
        let swept = self
            .run(&format!(
                "{what} --sweep pause=0,0.01 --fail-if-slower 1 --repeats 3"
            ))
            .gives("cell=best");
        assert_eq!(swept.result_lines().len(), 3);
        self.project.run("report last").gives("cell=best");
        self.is_left_clean();
    }

    pub fn ends_with_us(&self, what: &str) {
        assert_partial(self.under_way(what).signal(Signal::SIGINT).exits(130));
        self.is_left_clean();
        let saved = || {
            std::fs::read_dir(self.project.path("home/.local/share/bench/records"))
                .unwrap()
                .flatten()
                .filter(|it| it.path().extension().is_some())
                .count()
        };
        let (before, running) = (saved(), self.under_way(what));
        wait_until(|| saved() > before);
        running.signal(Signal::SIGKILL);
        self.project.run("report last").says("Partial");
        self.is_left_clean();
    }

    pub fn bisects_in_one_job(&self) {
        for speed in ["110", "110", "88", "88"] {
            self.project.commit("new", &[("speed", speed)]);
        }
        let culprit = self.project.git("rev-parse --short=7 new~1");
        let ran = self
            .run("bisect new~4 new")
            .exits(0)
            .says(&format!("outcome=found commit={culprit} delta_pct=-20.0"));
        assert!(
            ran.err.matches("sending the runner").count() <= 1
                && ran.err.matches("asking Slurm").count() <= 1
        );
        self.is_left_clean();
    }
}

#[track_caller]
pub fn assert_partial(ran: Ran) -> Ran {
    ran.says("Partial").says("+10.0").never_says("BENCH_RESULT")
}

impl Running {
    /// To bench itself, which `nsenter` may have started as its child.
    pub fn send(&self, signal: Signal) {
        let own = self.child.id();
        let read = |file: String| std::fs::read_to_string(format!("/proc/{own}/{file}")).unwrap();
        let id = match read("comm".into()).trim() {
            "nsenter" => read(format!("task/{own}/children")).trim().parse().unwrap(),
            _ => own as i32,
        };
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), signal).unwrap();
    }

    pub fn signal(self, signal: Signal) -> Ran {
        self.send(signal);
        self.wait()
    }

    pub fn wait(mut self) -> Ran {
        let errors =
            std::thread::spawn(move || self.rest.read_to_string(&mut self.said).map(|_| self.said));
        let ran = Ran::from(self.child.wait_with_output().unwrap());
        Ran {
            err: errors.join().unwrap().unwrap(),
            ..ran
        }
    }
}

/// One store, served at one port both here, for Docker, and inside a cluster.
pub struct Registry {
    pub address: String,
    _servers: [Server; 2],
}

impl Registry {
    pub fn beside(away: &Away, cluster: &str) -> Registry {
        let (project, port) = (&away.project, free_port());
        let address = format!("127.0.0.1:{port}");
        let config = format!(
            "version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\nstorage: {{filesystem: {{rootdirectory: ../registry}}}}\nhttp: {{addr: '{address}'}}\n"
        );
        project.write("registry.yml", config);
        let inside = format!(
            "-t {} -n docker-registry serve ../registry.yml",
            first_process_of(cluster)
        );
        let inner = Server(spawn(&mut project.command("nsenter", &inside)));
        let outer = Server::on(
            port,
            &mut project.command("docker-registry", "serve ../registry.yml"),
        );
        Registry {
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

    /// Returns the image's name. The engine keeps no copy.
    pub fn publish(&self, project: &Project, what: &str) -> String {
        let name = project
            .run(&format!("publish {what} {}", self.options()))
            .exits(0)
            .last_line()
            .to_owned();
        forget_images(project);
        name
    }
}

pub fn forget_images(project: &Project) {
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
fn what_names_no_place_or_does_not_fit_it_is_refused() {
    let away = Away::new("");
    away.project.write(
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
        away.compare(options).refuses(cause);
    }
    away.run("bisect main new --on ssh://a --on ssh://b")
        .refuses("one --on");
}
