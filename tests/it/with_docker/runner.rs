//! The runner that is compiled from the sources which `bench` carries. It goes into an image when
//! the host's own binary cannot start there, as happens on every Mac.

use super::DockerProject;
use crate::support::*;

/// Loaded into every program of the image. It stops the one whose file has `SIZE` bytes, as a C
/// library that is too old would.
const BLOCKER: &str = r#"#include <sys/stat.h>
#include <unistd.h>
__attribute__((constructor)) static void block(void) {
    struct stat program;
    if (!stat("/proc/self/exe", &program) && program.st_size == SIZE) _exit(127);
}"#;

#[test]
#[ignore = "needs Docker"]
fn a_runner_is_compiled_from_the_carried_sources_when_our_binary_does_not_start() {
    let it = DockerProject::new("");
    let rust = std::env::var("TEST_RUST_IMAGE").expect("scripts/test makes it");
    let size = std::fs::metadata(env!("CARGO_BIN_EXE_bench"))
        .unwrap()
        .len();
    it.0.write("base/block.c", BLOCKER);
    it.0.write(
        "base/Dockerfile",
        format!(
            "FROM {rust}\nLABEL test={}\nCOPY block.c /\n\
             RUN cc -shared -fPIC -DSIZE={size} -o /block.so /block.c && echo /block.so >/etc/ld.so.preload\n",
            it.1
        ),
    );
    let base = format!("{}-base:1", it.1);
    it.docker(&format!("build --network none -t {base} ../base"))
        .exits(0);

    let build = || {
        it.bench("build main new", &[("BENCH_BASE_IMAGE", &base)])
            .exits(0)
    };
    let built = build().says("building the runner");
    let image = built.last_line();
    it.docker(&format!("run --rm --network none {image} {SHORT}"))
        .gives("delta_pct=+10.0");
    // The runner has none of the commands that need git or Docker.
    it.docker(&format!("run --rm --network none {image} --help"))
        .exits(0)
        .says("\n  report ")
        .never_says("\n  compare ");
    build().never_says("building the runner");
}
