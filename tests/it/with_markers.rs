//! Plants a different marker in each place that a secret can come from, runs every command on every
//! kind of place, and searches all that they leave for the markers.

use crate::git_server::GitServer;
use crate::place_fixture::*;
use crate::support::*;
use crate::vast_mock::{MockVast, http::MockVastServer};
use std::io::Read;

/// The secrets of `--set`, `--build` and the repository's URL. `--env` and the environment have theirs.
const BUILD: &str = "--build 'echo $MY_API_KEY; test -n TOKEN=MARKER1build'";
const SET: &str = "--set api-token=MARKER2set --repeats 3";
const ENV: &str = "--env HF_TOKEN=MARKER3env";

/// A program that prints all that it was given, and whose speed shows that `--set` arrived.
const PROGRAM: &str =
    "env; echo \"$*\"; [ -z \"$BROKEN\" ] || exit 1; echo speed: $(cat speed)${#1}.0 H/s";

/// Runs commands in one project, and keeps what they print in its folder `logs`.
struct MarkedProject<'p> {
    place: &'p PlaceFixture,
}

impl<'p> MarkedProject<'p> {
    fn in_fixture(place: &'p mut PlaceFixture) -> MarkedProject<'p> {
        let name = place
            .project
            .read("repo/bench.toml")
            .lines()
            .next()
            .unwrap()
            .to_owned();
        let run = RECIPE.replace("./prog", "./prog {api-token}");
        let recipe = format!("{name}\nvars.api-token = ''\n{run}");
        for branch in ["main", "new"] {
            place.project.commit(
                branch,
                &[("bench.toml", &recipe), ("prog", &script(PROGRAM))],
            );
        }
        place.project.git("rebase -q main");
        place.project.write("repo/.env", "PASSWORD=MARKER4file");
        place
            .env_vars
            .push(("MY_API_KEY", "MARKER5inherited".into()));
        MarkedProject { place }
    }

    fn keep(&self, text: &str) {
        self.place
            .project
            .write(&format!("logs/{}", uuid::Uuid::new_v4()), text);
    }

    fn run(&self, arguments: &str) -> FinishedCommand {
        let ran = FinishedCommand::from(self.place.bench(arguments).output().unwrap());
        self.keep(&ran.both_streams());
        ran
    }

    /// Runs `command` so that it succeeds and so that the program fails, and reports both.
    fn measure(&self, command: &str) {
        let options = format!("{SET} {ENV} {}", self.place.options);
        self.run(&format!("{command} {options}")).says("10010");
        self.report();
        self.run(&format!("{command} {options} --env BROKEN=1"))
            .fails("[hidden]");
        self.report();
    }

    fn report(&self) {
        for format in ["text", "markdown", "html", "json", "csv"] {
            assert!(
                !self
                    .run(&format!("report last --format {format}"))
                    .stdout
                    .is_empty()
            );
        }
    }

    /// Searches the logs, the records and the registry's layers, also where they are compressed.
    #[track_caller]
    fn assert_no_marker(&self) {
        let folders = [
            "logs",
            "home/.local/share",
            "registry",
            "bundle/bundle.json",
        ];
        let entries = folders
            .iter()
            .flat_map(|it| walkdir::WalkDir::new(self.place.project.path(it)));
        let marker = regex::bytes::Regex::new(r"(?-u).{0,80}(MARKER[0-9][a-z]+|sekrit)").unwrap();
        let mut searched = 0;
        for entry in entries.flatten().filter(|it| it.file_type().is_file()) {
            let mut bytes = std::fs::read(entry.path()).unwrap();
            let mut unpacked = Vec::new();
            let _ = flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut unpacked);
            bytes.extend(unpacked);
            let found = marker
                .find(&bytes)
                .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
            assert_eq!(found, None, "in {}", entry.path().display());
            searched += 1;
        }
        assert!(searched > 10);
    }
}

#[test]
fn on_this_machine() {
    let mut place = PlaceFixture::new("");
    let marked = MarkedProject::in_fixture(&mut place);
    let project = &marked.place.project;
    let url = format!("http://me:sekrit@{}/r", GitServer::start(project).address);
    marked.measure(&format!("compare main new {BUILD}"));
    marked
        .run(&format!("compare main new --repo {url} {SET} {ENV}"))
        .exits(0);
    marked
        .run("compare main new --repo 'http://127.0.0.1:9/r?private_token=MARKER7query'")
        .exits(1);
    marked.run(&format!("compare HEAD . {SET} {ENV}")).exits(0);
    for search in ["bisect", "history"] {
        marked
            .run(&format!("{search} main new {BUILD} {SET} {ENV}"))
            .exits(0);
        marked.report();
    }
    marked
        .run(&format!(
            "prepare main new --repo {url} {BUILD} --workdir ../bundle"
        ))
        .exits(0);
    marked.measure("run");
    marked
        .run(&format!("try --set api-token=MARKER2set {ENV}"))
        .exits(0);
    marked.run("list").exits(0);
    marked
        .run("init --force -- ./prog --token=MARKER8init")
        .exits(0);
    marked.keep(&project.read("repo/bench.toml"));

    let mut service = MockVast::with_offers(3);
    service.bundle = Some(project.path("bundle"));
    let mock = MockVastServer::start(service);
    let options = format!("--gpu-model RTX_4090 --yes -- {SET}");
    let rented = FinishedCommand::from(
        mock.rent_command(project, "public", &options)
            .output()
            .unwrap(),
    );
    marked.keep(&rented.says("10010").both_streams());
    marked.assert_no_marker();
}

#[test]
#[ignore = "needs sshd"]
fn with_sshd_on_loopback() {
    let (mut place, _server) = crate::with_sshd::ssh_host();
    let marked = MarkedProject::in_fixture(&mut place);
    marked.measure(&format!("compare main new {BUILD}"));
    marked
        .run(&format!(
            "bisect main new {BUILD} {SET} {ENV} --on ssh://box"
        ))
        .exits(0);
    marked.assert_no_marker();
}

/// Publishes an image to a registry in `cluster`, and returns the command that runs it.
fn publish(marked: &MarkedProject, registry: &ClusterRegistry) -> String {
    let options = format!("{BUILD} {}", registry.options());
    marked
        .run(&format!("publish main . {options}"))
        .refuses(".env");
    marked
        .run(&format!("publish main new {options} {SET}").replace("--repeats 3", ""))
        .refuses("secret");
    let published = marked.run(&format!("publish main new {options}")).exits(0);
    format!("run --image {}", published.last_line())
}

#[test]
#[ignore = "needs Slurm"]
fn with_slurm_and_docker() {
    let (mut place, _turn) = crate::with_slurm::cluster();
    let registry = ClusterRegistry::start(&place, "slurm");
    let prefix = std::mem::take(&mut place.command_prefix);
    place.options = "--gpus none".into();
    let marked = MarkedProject::in_fixture(&mut place);
    let run_image = publish(&marked, &registry);
    marked.measure(&run_image);
    remove_local_images(&place.project);
    (place.command_prefix, place.options) = (prefix, "--on slurm".into());
    let marked = MarkedProject { place: &place };
    marked.measure(&run_image);
    marked.measure(&format!("compare main new {BUILD}"));
    marked.assert_no_marker();
}

#[test]
#[ignore = "needs Kubernetes"]
fn with_kubernetes_and_its_jobs() {
    let mut space = crate::with_kubernetes::TestNamespace::new();
    let registry = ClusterRegistry::start(&space.place, "kubernetes");
    let watch = format!("exec {} get jobs,pods,events -o json", space.kubectl);
    let marked = MarkedProject::in_fixture(&mut space.place);
    let run_image = publish(&marked, &registry);
    remove_local_images(&marked.place.project);
    for command in [&run_image, &format!("compare main new {BUILD}")] {
        marked.measure(command);
        let running = marked
            .place
            .start(&format!("{command} {SET} {ENV} --repeats 9999"), "run 3/");
        let objects = marked.place.shell(&watch);
        // The run's options are one encoded word, in which no marker could be seen.
        assert!(objects.contains("\"Job\"") && !objects.contains("\"H4sI"));
        marked.keep(&objects);
        marked.keep(
            &running
                .signal_and_wait(nix::sys::signal::Signal::SIGINT)
                .both_streams(),
        );
    }
    marked.assert_no_marker();
    marked.place.assert_left_clean();
}
