//! Tests that each side in an image runs its own code. Builds are watched in their stages, Docker's
//! cache pairs only builds that belong together, and first launches are watched in a container.

use super::DockerProject;
use crate::checkouts::ASKS_GIT;
use crate::support::*;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const UNWATCHED: &str = "could not watch";
/// The options of `docker run` for root, for another user, and for a read-only bundle.
const CONTAINERS: [&str; 3] = ["", "--user 1234", "--read-only --tmpfs /tmp"];
const PRINTS_SPEED: &str = "#!/bin/sh\necho \"speed: $(cat speed) H/s\"\n";

impl DockerProject {
    /// Creates a project whose file `speed` says 100 on `main` and 110 on `new`. Its recipe runs
    /// `run`, and has this TOML added.
    fn running(run: &str, keys: &str, files: &[(&str, &str)]) -> DockerProject {
        let name = format!("t{}", uuid::Uuid::new_v4().simple());
        let recipe = format!("name = '{name}'\n{keys}\n{}", RECIPE.replace("./prog", run));
        let project = TestProject::without_spaces();
        let usual = [
            ("bench.toml", &*recipe),
            ("prog", PRINTS_SPEED),
            ("speed", "100"),
        ];
        project.commit("main", &[&usual, files].concat());
        project.commit("new", &[("speed", "110")]);
        DockerProject(project, name)
    }

    /// Builds a base image that has the files of the folder `base` and has run `command`.
    fn make_base(&self, command: &str) -> String {
        let (from, name) = (std::env::var("TEST_BASE_IMAGE").unwrap(), &self.1);
        self.0.write(
            "base/Dockerfile",
            format!("FROM {from}\nLABEL test={name}\nCOPY . /\nRUN {command}\n"),
        );
        let base = format!("{name}-base:1");
        self.docker(&format!("build --network none -t {base} ../base"))
            .exits(0);
        base
    }

    fn in_container(&self, options: &str, arguments: &str) -> FinishedCommand {
        let image = format!("{}-bench:main__new", self.1);
        self.docker(&format!(
            "run --rm --network none {options} {image} {arguments}"
        ))
    }

    fn measure(&self) -> FinishedCommand {
        self.in_container("", "--repeats 1")
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_watched_build_may_install_into_its_stage_and_leaves_only_its_programs() {
    let project = DockerProject::running("tool", "image.files = ['prog']", &[]);
    project.0.commit("new", &[("README", "unread")]);
    let build = "--build 'mkdir -p $CARGO_INSTALL_ROOT/bin $HOME/d; echo 1 >$HOME/d/SEKRET; \
                 mv $HOME/d $HOME/e; cat $HOME/e/SEKRET; \
                 echo echo speed: $(cat speed) H/s >$CARGO_INSTALL_ROOT/bin/tool; \
                 sed -i \"1i #!/bin/sh\" $CARGO_INSTALL_ROOT/bin/tool; \
                 chmod +x $CARGO_INSTALL_ROOT/bin/tool; tool; test -z \"$FTP_PROXY\"";
    let check = || {
        project
            .in_container("--user 1234", "--repeats 1")
            .gives("a_value=100 b_value=110")
            .says("no build or launch read README")
            .never_says("identical")
            .never_says(UNWATCHED);
        project
            .in_container("", "sh -c 'grep -r SEKRET /opt; find /opt'")
            .never_says("SEKRET");
    };
    // Every launch reads the cache that ldconfig writes, but the final image has its own.
    let installs = "cp speed /usr/local/share/SEKRET; ldconfig";
    project
        .bench(&format!("build main new {build}; {installs}'"), &[])
        .exits(0);
    check();

    let outside = project.0.path("SEKRET").display().to_string();
    let prepare = format!("prepare main new --workdir ../made {build}; echo >{outside}'");
    project.bench(&prepare, &[]).exits(0);
    project.bench("build --bundle ../made", &[]).exits(0);
    check();
}

#[test]
#[ignore = "needs Docker"]
fn a_build_that_takes_the_projects_code_from_the_base_is_refused() {
    let header = "#define PROJECT_SPEED 100\n";
    let files = [
        ("project.h", header),
        ("lib.c", "int speed(void) { return 1; }"),
        (
            "main.c",
            "int speed(void); int main(void) { return speed(); }",
        ),
    ];
    let project = DockerProject::running("./prog", "image.files = ['prog']", &files);
    project
        .0
        .commit("new", &[("project.h", &header.replace("100", "110"))]);
    project.0.write("base/usr/local/include/project.h", header);
    project.0.write("base/lib.c", files[1].1);
    let base = project.make_base("cc -c lib.c && ar r /usr/local/lib/libproject.a lib.o");
    let build = |command: &str| {
        project.bench(
            &format!("build main new --base-image {base} --build '{command}'"),
            &[],
        )
    };
    build("echo \"#include <project.h>\" | cc -E -")
        .fails("its build uses /usr/local/include/project.h");
    build("cc -c lib.c; ar r libproject.a lib.o; cc main.c -lproject")
        .fails("its build uses /usr/local/lib/libproject.a");
    build(
        "cp project.h /usr/local/include; cc -c lib.c; ar r libproject.a lib.o; \
         cp libproject.a /usr/local/lib; cc -include /usr/local/include/project.h main.c -lproject",
    )
    .exits(0);
}

/// Checks that a new B renews an A that asked a server, and that the new pair then stays cached.
fn check_builds_that_ask_a_server(uses_buildkit: &str) {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let [version, requests] = [1, 0].map(|it| Arc::new(AtomicUsize::new(it)));
    let shared = (version.clone(), requests.clone());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            shared.1.fetch_add(1, SeqCst);
            write!(client, "{}", shared.0.load(SeqCst)).unwrap();
        }
    });
    let keys = format!("build = \"bash -c 'cat </dev/tcp/127.0.0.1/{port}' >>speed\"");
    let project = DockerProject::running("./prog", &keys, &[]);
    let requests_after_build = |options: &str| {
        let arguments = format!("build main new --network host {options}");
        project
            .bench(&arguments, &[("DOCKER_BUILDKIT", uses_buildkit)])
            .exits(0);
        requests.load(SeqCst)
    };
    assert_eq!(requests_after_build(""), 2);
    version.store(2, SeqCst);
    project.0.commit("new", &[("speed", "120")]);
    assert_eq!(requests_after_build(""), 4);
    project.measure().gives("a_value=1002 b_value=1202");
    assert_eq!(
        requests_after_build(&format!("--tag {}:again", project.1)),
        4
    );
}

#[test]
#[ignore = "needs Docker"]
fn buildkit_pairs_only_builds_that_asked_a_server_together() {
    check_builds_that_ask_a_server("1");
}

#[test]
#[ignore = "needs Docker"]
fn the_classic_builder_pairs_only_builds_that_asked_a_server_together() {
    check_builds_that_ask_a_server("0");
}

#[test]
#[ignore = "needs Docker"]
fn builds_that_cannot_be_watched_are_noted_and_are_made_together() {
    let refuses_seccomp = "int prctl(void) { return -1; }";
    let stops_the_runner = "extern char *program_invocation_short_name;\n\
        __attribute__((constructor)) static void stop(void) {\n\
        if (!__builtin_strcmp(program_invocation_short_name, \"runner\")) __builtin_exit(127); }";
    for library in [refuses_seccomp, stops_the_runner] {
        let project = DockerProject::running("./prog", "", &[]);
        project.0.write("base/lib.c", library);
        let preload = "cc -shared -fPIC -o /lib.so lib.c && echo /lib.so >/etc/ld.so.preload";
        let recipe = format!(
            "name = '{}'\nbuild = 'echo compiling'\nimage = {{ base = '{}', build_base = '{}' }}\n{RECIPE}",
            project.1,
            std::env::var("TEST_BASE_IMAGE").unwrap(),
            project.make_base(preload),
        );
        project.0.write("recipe.toml", recipe);
        for speed in ["120", "130"] {
            project.0.commit("new", &[("speed", speed)]);
            let built = project.bench(
                "build main new -v --recipe ../recipe.toml",
                &[("BENCH_BASE_IMAGE", "")],
            );
            assert_eq!(built.exits(0).stderr.matches("  compiling\n").count(), 2);
        }
        project.measure().gives("b_value=130").says(UNWATCHED);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_first_launch_is_watched_in_any_container() {
    let source = "#include <stdio.h>\nint main(void) { printf(\"speed: %d H/s\\n\", SPEED); }";
    let launcher = script(
        "test -z \"$CACHE\" && exec tool\n\
         test -e /tmp/cached || tool >/tmp/cached\ncat /tmp/cached",
    );
    let keys = "build = 'cc -o tool -DSPEED=$(cat speed) tool.c'";
    let project =
        DockerProject::running("./prog", keys, &[("tool.c", source), ("prog", &launcher)]);
    project.0.write("base/tool.c", source);
    let base = project.make_base("cc -o /usr/local/bin/tool -DSPEED=7 tool.c");
    project
        .bench(&format!("build main new --base-image {base}"), &[])
        .exits(0);
    for options in CONTAINERS {
        project
            .in_container(options, "--repeats 1")
            .gives("a_value=100 b_value=110")
            .never_says(UNWATCHED);
        project
            .in_container(&format!("{options} -e CACHE=1"), "--repeats 1")
            .fails("uses /tmp/cached");
    }
}

#[test]
#[ignore = "needs Docker"]
fn git_in_a_stage_sees_a_clean_tree_with_its_lfs_content() {
    let large = "x".repeat(2 << 20);
    let attributes = "speed filter=lfs -text\n*.txt text eol=crlf\n";
    let files = [
        ("large", &*large),
        (".gitattributes", attributes),
        ("a.txt", "a\n"),
    ];
    let project = DockerProject::running("./prog", ASKS_GIT, &files);
    project.0.write("content", "120");
    let sum = project
        .0
        .command("sha256sum", "../content")
        .output()
        .unwrap();
    let id = String::from_utf8_lossy(&sum.stdout[..64]);
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 3\n");
    project.0.commit("new", &[("speed", &pointer)]);
    project.0.write(
        &format!("repo/.git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]),
        "120",
    );
    let git = bench_core::folders::find_in_path("git").unwrap();
    project
        .0
        .write("base/usr/local/bin/git", std::fs::read(git).unwrap());
    let base = project.make_base("chmod +x /usr/local/bin/git && git --version");
    project
        .bench(&format!("build main new --base-image {base}"), &[])
        .exits(0);
    project
        .measure()
        .gives("a_value=100 b_value=120")
        .never_says("LFS")
        .never_says(UNWATCHED);
}
