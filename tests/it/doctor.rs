//! Tests `bench doctor`, which checks the machine's set-up. It must suggest a fix for each problem,
//! and must not connect to a remote host or change a file.

use crate::support::*;

#[test]
fn doctor_suggests_fixes_without_using_the_network_or_changing_files() {
    let (project, listener) = (
        TestProject::new(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let host = format!("tcp://{}", listener.local_addr().unwrap());
    project.write(
        "home/.docker/config.json",
        r#"{"auths": {"ghcr.io": {"auth": "bWU6c2Vrcml0"}}}"#,
    );
    project.write("toolkit/lib64/libcupti.so.13", "");
    let files = || walkdir::WalkDir::new(project.path("")).into_iter().count();
    let (before, toolkit) = (files(), project.path("toolkit").display().to_string());
    let ran = project
        .run_with_env("doctor", &[("DOCKER_HOST", &host), ("CUDA_HOME", &toolkit)])
        .exits(0);
    let ran = ran
        .says("not contacted")
        .says("logins for ghcr.io")
        .never_says("bWU6")
        .says("lib64/libcupti.so.13")
        .says("CPU quota");
    assert_eq!(
        ran.stdout.matches("  !!  ").count(),
        ran.stdout.matches(" fix: ").count()
    );
    assert_eq!(files(), before);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    project
        .run_with_env("doctor", &[("DOCKER_HOST", "unix:///absent")])
        .exits(0)
        .says("fix: start Docker");
    project
        .run_with_env("doctor", &[("DOCKER_HOST", &host), ("PATH", "/absent")])
        .exits(0)
        .says("fix: install git");
}
