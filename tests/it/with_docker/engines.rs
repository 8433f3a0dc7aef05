//! Tests of running an image on remote Docker engines: several at once, or over a connection that
//! drops. Each remote engine is really a TCP proxy on loopback for the local engine's socket.

use super::DockerProject;
use crate::support::*;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Starts a TCP proxy for the local Docker engine's socket, and returns its address.
fn engine_over_tcp() -> String {
    engine_dropping_logs(usize::MAX)
}

/// Starts a TCP proxy for the local Docker engine, and returns its address. It drops the first log
/// stream after `bytes` bytes, the second after twice as many, and so on.
fn engine_dropping_logs(bytes: usize) -> String {
    let logs = std::sync::Arc::new(AtomicUsize::new(0));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    let socket = std::env::var("DOCKER_HOST")
        .unwrap_or("/var/run/docker.sock".into())
        .replace("unix://", "");
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let engine = UnixStream::connect(&socket).unwrap();
            let (mut from_client, mut to_engine) =
                (client.try_clone().unwrap(), engine.try_clone().unwrap());
            std::thread::spawn(move || {
                (
                    std::io::copy(&mut from_client, &mut to_engine),
                    to_engine.flush(),
                    to_engine.shutdown(Shutdown::Write),
                )
            });
            let logs = logs.clone();
            std::thread::spawn(move || {
                let (mut buffer, mut room) = ([0; 512], usize::MAX);
                while let Ok(count @ 1..) = (&engine).read(&mut buffer) {
                    if String::from_utf8_lossy(&buffer[..count]).contains("-stream") {
                        room = bytes.saturating_mul(logs.fetch_add(1, Relaxed) + 1);
                    }
                    if count > room || (&client).write_all(&buffer[..count]).is_err() {
                        break;
                    }
                    room -= count;
                }
                client.shutdown(Shutdown::Both)
            });
        }
    });
    address
}

#[test]
#[ignore = "needs Docker"]
fn a_remote_engine_that_fails_loses_no_launch_and_keeps_no_container() {
    let project = DockerProject::new("");
    let build = "build main new --network none --build ': sign-in SEKRET; test -s .g?t/HEAD; make'";
    let image = project.bench(build, &[]).exits(0).last_line().to_owned();
    project
        .docker(&format!(
            "run --rm --network none {image} sh -c 'grep -r SEKRET . || find . -name .git'"
        ))
        .exits(0)
        .never_says("SEKRET")
        .never_says(".git");
    project
        .docker(&format!(
            "run --rm --network none --user 1234 {image} {SHORT}"
        ))
        .gives("delta_pct=+10.0");

    let run = format!("run --image {image} --gpus none");
    let resumed = project.bench(
        &format!("{run} --engine {} {SHORT}", engine_dropping_logs(2000)),
        &[],
    );
    assert_eq!(
        resumed
            .gives("delta_pct=+10.0")
            .stderr
            .matches("run 1/2, revision A")
            .count(),
        1
    );

    let containers = || {
        project
            .docker(&format!("ps -aq --filter ancestor={image}"))
            .stdout
    };
    let start = || {
        let child = spawn(&mut project.0.bench(
            &format!("{run} {SHORT} --json ../kept.json").replace("--repeats ", "--repeats 9"),
        ));
        wait_until(|| {
            !containers().is_empty()
                && project
                    .docker(&format!("logs {}", containers()))
                    .stderr
                    .contains("run 3")
        });
        child
    };
    let child = start();
    project.docker(&format!("kill {}", containers())).exits(0);
    FinishedCommand::from(child.wait_with_output().unwrap())
        .exits(1)
        .says("it ended without a result");
    assert!(
        project
            .bench("report ../kept.json --format csv", &[])
            .stdout
            .lines()
            .count()
            > 2
    );
    signal_and_wait(start(), nix::sys::signal::SIGKILL);
    wait_until(|| containers().is_empty());
}

#[test]
#[ignore = "needs Docker"]
fn an_image_of_a_bundle_runs_on_several_engines_which_are_left_clean() {
    let project = DockerProject::new("");
    project
        .bench("prepare main new --workdir ../made", &[])
        .exits(0);
    let image = project
        .bench("build --bundle ../made", &[])
        .exits(0)
        .never_says("cc -o")
        .last_line()
        .to_owned();
    let (one, two) = (engine_over_tcp(), engine_over_tcp());
    let run = format!("run --image {image} --gpus none --engine {one} --engine {two}");
    let ran = project
        .bench(&format!("{run} --engine tcp://127.0.0.1:9 {SHORT}"), &[])
        .exits(1)
        .says("cannot reach the Docker engine");
    assert_eq!(ran.result_lines().len(), 2);
    assert!(
        ran.last_line().contains("delta_pct=+10.0")
            && ran.last_line().ends_with(&format!("machine={}", &two[6..]))
    );

    let containers = || {
        project
            .docker(&format!("ps -aq --filter ancestor={image}"))
            .stdout
    };
    let child = spawn(&mut project.0.bench(&format!("{run} --repeats 99")));
    wait_until(|| containers().lines().count() == 2);
    signal_and_wait(child, nix::sys::signal::SIGINT)
        .exits(130)
        .never_says("BENCH_RESULT");
    project
        .bench(&format!("run --image {image} --gpus none --mask dead"), &[])
        .exits(2)
        .says("no variable `mask`");
    assert_eq!(containers(), "");
}
