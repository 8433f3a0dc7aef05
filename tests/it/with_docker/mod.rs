//! Tests of building, publishing and running comparison images. They use a real Docker engine and
//! real registries on loopback. `scripts/test` makes the base images, so nothing is pulled from the
//! internet.

mod engines;
mod isolation;
mod packages;
mod runner;

use crate::renting::assert_refuses_an_old_image;
use crate::support::*;

const PROGRAM: &str = r#"#include <stdio.h>
#include <unistd.h>
int main(void) { for (;;) { printf("speed: %d.0 MH/s\n", SPEED); fflush(stdout); usleep(20000); } }"#;

/// A test project for building Docker images, and the unique name that those images carry. The
/// images are removed on drop.
struct DockerProject(TestProject, String);

impl DockerProject {
    /// Creates a C project whose branch `new` is 10% faster than `main`, with this TOML added to
    /// its recipe.
    fn new(keys: &str) -> DockerProject {
        let (project, name) = (
            TestProject::new(),
            format!("t{}", uuid::Uuid::new_v4().simple()),
        );
        let recipe =
            format!("name = '{name}'\nends = 'window'\nvars.mode = 'plain'\n{keys}\n{RECIPE}");
        let makefile = "prog:\n\tcc -o prog -DSPEED=$$(cat speed) prog.c\n";
        project.commit(
            "main",
            &[
                ("bench.toml", &recipe),
                ("Makefile", makefile),
                ("prog.c", PROGRAM),
                ("speed", "100"),
            ],
        );
        project.commit("new", &[("speed", "110")]);
        DockerProject(project, name)
    }

    fn bench(&self, arguments: &str, variables: &[(&str, &str)]) -> FinishedCommand {
        let base = std::env::var("TEST_BASE_IMAGE").expect("scripts/test makes it");
        self.0.run_with_env(
            arguments,
            &[
                &[("BENCH_BASE_IMAGE", base.as_str()), ("BENCH_REPO", ".")],
                variables,
            ]
            .concat(),
        )
    }

    fn docker(&self, arguments: &str) -> FinishedCommand {
        self.0.command("docker", arguments).output().unwrap().into()
    }

    /// Starts a registry on loopback, and returns its address and process. If it has a password,
    /// the login is `me:sekrit`.
    fn start_registry(&self, with_password: bool) -> (String, ChildGuard) {
        let port = free_port();
        let mut config = format!(
            "version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: ../registry\nhttp:\n  addr: 127.0.0.1:{port}\n"
        );
        if with_password {
            self.0.write(
                "passwords",
                self.0
                    .command("htpasswd", "-Bbn me sekrit")
                    .output()
                    .unwrap()
                    .stdout,
            );
            config += "auth:\n  htpasswd:\n    realm: test\n    path: ../passwords\n";
        }
        self.0.write("registry.yml", config);
        (
            format!("127.0.0.1:{port}"),
            ChildGuard::listening_on(
                port,
                &mut self.0.command("docker-registry", "serve ../registry.yml"),
            ),
        )
    }

    fn remove_images(&self) {
        let images = self
            .docker("images --format {{.Repository}}:{{.Tag}}")
            .stdout;
        images
            .lines()
            .filter(|image| image.contains(&self.1))
            .for_each(|image| _ = self.docker(&format!("rmi -f {image}")));
    }
}

impl Drop for DockerProject {
    fn drop(&mut self) {
        self.remove_images();
        // The runner's image inherits the label of a base that the test made.
        let runners = self.docker(&format!("images -q --filter label=test={}", self.1));
        self.docker(&format!("rmi -f {}", runners.stdout));
    }
}

#[test]
#[ignore = "needs Docker"]
fn an_image_contains_the_probe_and_its_log_contains_the_kernel_times() {
    let project = DockerProject(
        TestProject::new(),
        format!("t{}", uuid::Uuid::new_v4().simple()),
    );
    crate::with_pocl::commit_spin_program(
        &project.0,
        &format!("name = '{}'\n{RECIPE}", project.1),
        "",
    );

    let base = std::env::var("TEST_POCL_IMAGE").expect("scripts/test makes it");
    project
        .bench("build main new", &[("BENCH_BASE_IMAGE", &base)])
        .exits(0);
    let ran = project.docker(&format!(
        "run --rm --network none {}-bench:main__new --kernels --staged --skip-gpu-check",
        project.1
    ));
    crate::with_pocl::assert_spins_longer(&ran);
    project.0.write("log", ran.exits(0).both_streams());
    crate::with_pocl::assert_spins_longer(&project.0.run("report ../log"));
}

#[test]
#[ignore = "needs Docker"]
fn the_working_trees_untracked_files_go_into_an_image_and_a_registry_if_named() {
    let project = DockerProject::new("");
    let (registry, _server) = project.start_registry(false);
    project.0.commit(
        "new",
        &[(
            "Makefile",
            "prog: speed\n\tcc -o prog -DSPEED=$$(cat speed) prog.c\n",
        )],
    );
    project.0.write("repo/prog", script("echo stale"));
    project.0.write("repo/speed", "120");
    project.0.write("repo/notes/private.txt", "mine");
    let image = project
        .bench("build main . --include notes --include prog", &[])
        .exits(0)
        .last_line()
        .to_owned();
    project
        .docker(&format!("run --rm {image} {SHORT}"))
        .gives("delta_pct=+20.0");
    let publish = format!("publish --image {image} --registry {registry}");
    project.bench(&publish, &[]).refuses("notes/private.txt");
    project
        .bench(&format!("{publish} --include ."), &[])
        .exits(0);
}

#[test]
#[ignore = "needs Docker"]
fn a_driver_that_is_mounted_as_on_gke_is_on_the_library_path() {
    let recipe = format!("require = ['^/usr/local/nvidia/lib64$']\n{RECIPE}");
    let program = "echo $LD_LIBRARY_PATH; echo speed: 1.0 H/s";
    let name = format!("t{}", uuid::Uuid::new_v4().simple());
    let recipe = format!("name = '{name}'\n{recipe}");
    let project = DockerProject(TestProject::with_recipe(&recipe, program, program), name);
    let image = project
        .bench("build main new", &[])
        .exits(0)
        .last_line()
        .to_owned();
    project
        .docker(&format!("run --rm {image} --repeats 1"))
        .exits(0);

    let base = std::env::var("TEST_BASE_IMAGE").unwrap();
    let pod =
        format!("exec docker run --rm -i --network none --tmpfs /usr/local/nvidia/lib64 {base} sh");
    project.0.write("bin/ssh", script(&pod));
    let path = format!(
        "{}:{}",
        project.0.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    project
        .bench(
            "compare main new --repeats 1 --on ssh://pod",
            &[("PATH", &path)],
        )
        .exits(0);
}

fn bytes_under(folder: std::path::PathBuf) -> u64 {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| entry.unwrap().metadata().unwrap().len())
        .sum()
}

#[test]
#[ignore = "needs Docker"]
fn an_image_is_built_pushed_pulled_and_run() {
    let project = DockerProject::new("gpu = 'opencl'");
    let (registry, _server) = project.start_registry(false);
    let image = format!("{registry}/{}-bench:main__new", project.1);
    let publish = || {
        project
            .bench(
                &format!("publish -v main new --registry {registry} --build 'TOKEN=hunter2 make'"),
                &[],
            )
            .exits(0)
    };
    let ran = publish()
        .says(&format!("IMAGE: {image}\n"))
        .says(&format!("docker run --rm --gpus all {image}"))
        .never_says("hunter2");
    assert_eq!(
        ran.says(&format!("--image {image} --disk 12 --args --mode plain\n"))
            .last_line(),
        image
    );
    publish().says("is up to date");

    let before = bytes_under(project.0.path("registry"));
    let b = project.0.commit("new", &[("speed", "120")]);
    assert_eq!(publish().stderr.matches("cc -o prog").count(), 1);
    assert!(bytes_under(project.0.path("registry")) - before < 5_000_000);

    project.remove_images();
    project
        .docker(&format!("run --rm {image}"))
        .fails("no OpenCL platform")
        .says("BENCH_FAILED exit=1 cause=no-gpu");
    project
        .docker(&format!(
            "run --rm -e BENCH_SKIP_GPU_CHECK=1 {image} {SHORT}"
        ))
        .gives("delta_pct=+20.0")
        .says("BENCH_RECORD");
    project
        .docker(&format!("inspect {image}"))
        .says(&b)
        .says(&project.0.git("rev-parse main"))
        .says("NVIDIA_DRIVER_CAPABILITIES=compute,utility");
    let look = "grep -r hunter2 /opt/bench; command -v clinfo; cat /etc/OpenCL/vendors/nvidia.icd";
    project
        .docker(&format!("run --rm {image} sh -c '{look}'"))
        .exits(0)
        .says("/clinfo\nlibnvidia-opencl.so.1")
        .never_says("hunter2");
}

#[test]
#[ignore = "needs Docker"]
fn a_registry_with_a_password_takes_the_users_login() {
    let project = DockerProject::new("");
    let (registry, _server) = project.start_registry(true);
    let local = project
        .bench("build main new", &[])
        .exits(0)
        .last_line()
        .to_owned();
    let publish = || {
        project.bench(
            &format!(
                "publish --image {local} --registry {registry}/Me --name {}:v1",
                project.1
            ),
            &[],
        )
    };
    publish().fails(&format!("docker login {registry}"));
    project
        .docker(&format!("login -u me -p sekrit {registry}"))
        .exits(0);
    publish()
        .exits(0)
        .says("is private")
        .says(&format!("--login '-u USER -p TOKEN {registry}' --args"))
        .never_says("sekrit");
    project.remove_images();
    project
        .bench(
            &format!(
                "run --image {registry}/me/{}:v1 --gpus none {SHORT}",
                project.1
            ),
            &[],
        )
        .gives("delta_pct=+10.0")
        .never_says("BENCH_RECORD");
}

#[test]
#[ignore = "needs Docker"]
fn the_runner_behaves_as_process_1_and_does_not_measure_twice() {
    let project = DockerProject::new("image.files = ['pro[g]']");
    project.0.git("branch \"fix/größe#1$(x)'\" new");
    let image = project
        .bench("build main \"fix/größe#1$(x)'\"", &[])
        .exits(0)
        .last_line()
        .to_owned();
    assert_eq!(
        project
            .docker(&format!("run --rm {image} ls /opt/bench/b/tree"))
            .stdout,
        "prog\n"
    );

    let container = project
        .docker(&format!(
            "run -d {image} --seconds 0.2 --warmup 0 --repeats 9999"
        ))
        .stdout
        .trim()
        .to_owned();
    wait_until(|| {
        project
            .docker(&format!("logs {container}"))
            .stderr
            .contains("run 2/")
    });
    project.docker(&format!("stop -t 60 {container}"));
    let (log, code) = (
        project.docker(&format!("logs {container}")),
        project.docker(&format!("wait {container}")).stdout,
    );
    project.docker(&format!("rm {container}"));
    assert_eq!(
        (code.trim(), log.says("Partial").result_lines().len()),
        ("143", 0)
    );

    let container = project
        .docker(&format!("create {image} {SHORT}"))
        .stdout
        .trim()
        .to_owned();
    let [first, again] = [(); 2].map(|()| project.docker(&format!("start -a {container}")));
    project.docker(&format!("rm {container}"));
    assert_eq!(
        first.exits(0).last_line(),
        again
            .says("already measured")
            .never_says("run 1/")
            .last_line()
    );
}

#[test]
#[ignore = "needs Docker"]
fn an_old_image_is_refused_with_advice_and_is_not_started_if_its_labels_show_it() {
    let project = DockerProject::new("");
    let base = std::env::var("TEST_BASE_IMAGE").expect("scripts/test makes it");
    // The first of these two runners would fail differently if it were started.
    let labelled = "LABEL bench.a.commit=a bench.b.commit=b\nENTRYPOINT [\"false\"]";
    let unlabelled =
        r#"ENTRYPOINT ["sh", "-c", "echo \"error: unexpected argument '$0' found\" >&2; exit 2"]"#;
    for (tag, lines) in [("labelled", labelled), ("unlabelled", unlabelled)] {
        let image = format!("{}:{tag}", project.1);
        project
            .0
            .write("old/Dockerfile", format!("FROM {base}\n{lines}\n"));
        project.docker(&format!("build -t {image} ../old")).exits(0);
        assert_refuses_an_old_image(
            project.bench(&format!("run --image {image} --gpus none"), &[]),
        );
    }
}

#[test]
#[ignore = "needs Docker"]
fn builds_fail_with_their_cause() {
    let project = DockerProject::new("");
    project.0.commit("broken", &[("speed", "oops")]);
    project
        .bench("build main broken", &[])
        .fails("cannot build B, broken")
        .says("  | <command-line>: error: 'oops' undeclared");
    project
        .bench("build main new --base-image absent:1", &[])
        .fails("never pulled");
    project.0.run("build main new").refuses("no `origin`");
    project
        .bench("build main new --recipe blake-bench", &[])
        .refuses("native only");
    project
        .0
        .write("secret.toml", format!("env.HF_TOKEN = 'x'\n{RECIPE}"));
    project
        .bench("build main new --recipe ../secret.toml", &[])
        .refuses("looks like a secret");

    project
        .bench("build main new", &[("DOCKER_HOST", "ssh://127.0.0.1:9")])
        .refuses("~/.ssh/config");
    project
        .0
        .write("home/.docker/config.json", r#"{"currentContext": "far"}"#);
    project.0.write(
        "home/.docker/contexts/meta/x/meta.json",
        r#"{"Name": "far", "Endpoints": {"docker": {"Host": "tcp://127.0.0.1:9"}}}"#,
    );
    project
        .bench("build main new", &[("DOCKER_HOST", "")])
        .fails("engine at tcp://127.0.0.1:9");
}

#[test]
#[ignore = "needs Docker"]
fn the_newer_of_a_local_and_a_published_image_with_the_same_name_runs() {
    let project = DockerProject::new("");
    let (registry, _server) = project.start_registry(false);
    let image = format!("{registry}/{}-bench:main__new", project.1);
    let make = |speed: &str, command: &str| {
        project.0.commit("new", &[("speed", speed)]);
        project.bench(command, &[]).exits(0);
    };
    let publish = format!("publish main new --registry {registry}");
    let run = || project.bench(&format!("run --image {image} --gpus none {SHORT}"), &[]);
    make("110", &publish);
    project.docker(&format!("tag {image} {image}-old")).exits(0);
    make("120", &format!("build main new --tag {image}"));
    run().gives("delta_pct=+20.0");
    make("130", &publish);
    project.docker(&format!("tag {image}-old {image}")).exits(0);
    run().gives("delta_pct=+30.0");
}
