//! End-to-end tests of `bench rent`, against a mock of vast.ai on loopback. The mock's instances
//! run the real `bench` binary. Above all, every rented instance must be destroyed, however the
//! command ends.

mod fake_clock;
mod in_memory;

use crate::support::*;
use crate::vast_mock::http::{MockVastServer, unix_now};
use crate::vast_mock::{InjectedFault, KEY, MockVast, NO_CREDIT, StartBehaviour};
use bench_core::model::SideOrder;
use bench_core::store;
use nix::sys::signal::Signal;

/// Options that rent one machine without asking for confirmation.
const ONE: &str = "--gpu-model RTX_4090 --yes";

/// Prepares a bundle whose side B runs the shell code `b`, and starts a mock of vast.ai whose
/// instances run that bundle.
pub fn project_and_mock(b: &str) -> (TestProject, MockVastServer) {
    let recipe = format!(
        "forbid = ['instance-key']\nvars.extra-args = []\n{}",
        RECIPE.replace("./prog", "./prog {extra-args}")
    );
    let project = TestProject::with_recipe(&recipe, "env; echo \"speed: 100.$# H/s\"", b);
    project.run("prepare main new --workdir ../bundle").exits(0);
    let mut service = MockVast::with_offers(3);
    (service.bundle, service.restarts_exited_containers) = (Some(project.path("bundle")), true);
    (project, MockVastServer::start(service))
}

fn run_to_end(command: &mut std::process::Command) -> FinishedCommand {
    command.output().unwrap().into()
}

/// Asserts that exactly `rented` instances were created and all were destroyed, that nobody else's
/// was destroyed, and that the client broke none of the API's rules.
#[track_caller]
fn assert_all_destroyed(mock: &MockVastServer, rented: usize) {
    let service = mock.service();
    assert_eq!(
        (service.rented_instances().count(), &service.violations),
        (rented, &Vec::new())
    );
    assert!(
        service
            .instances
            .iter()
            .all(|it| it.destroyed.is_none() == it.create_request.is_null())
    );
}

#[track_caller]
pub fn assert_refuses_an_old_image(ran: FinishedCommand) {
    ran.exits(2)
        .says("made by an older bench")
        .says("make it again with `bench build` or `bench publish`")
        .says("still runs under `docker run`, and `bench report` still opens its log");
}

#[test]
fn each_model_gets_a_row_and_a_record_and_is_destroyed() {
    let (project, mock) = project_and_mock("echo 'speed: 80.0 H/s'");
    mock.service()
        .inject_faults("create", [InjectedFault::ResponseLost]);
    let options = format!(
        "{ONE} --gpu-model RTX_3060 --fail-if-slower 5 -- --repeats 3 --extra-args '-a \"b c\"'"
    );
    let ran = run_to_end(&mut mock.rent_command(&project, "public", &options))
        .exits(3)
        .says("Plan for")
        .says("Cost: about $0.0")
        .never_says(KEY)
        .never_says("instance-key");
    let lines = ran.result_lines();
    assert!(
        lines.len() == 2
            && lines[0].contains("a_value=100.2 b_value=80")
            && lines[1].ends_with("machine=RTX_3060"),
        "{}",
        ran.both_streams()
    );
    assert_all_destroyed(&mock, 2);
    let saved = ran
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("bench: record saved: "))
        .unwrap();
    assert!(
        std::fs::read_to_string(saved)
            .unwrap()
            .contains(r#""share":0.25"#)
    );
    assert_eq!(
        std::fs::read_dir(project.path("home/.local/share/bench/rentals"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn an_image_gets_the_spec_whether_or_not_it_has_labels() {
    for image in ["current", "public"] {
        let (project, mock) = project_and_mock("echo \"speed: ${#2}00.0 H/s\"");
        mock.service().enforces_limits = false;
        let options = format!(
            "{ONE} -- --repeats 3 --order alternate --allow-missing x --extra-args '-a \"$(b) %j\"'"
        );
        run_to_end(&mut mock.rent_command(&project, image, &options))
            .gives("a_value=100.2 b_value=700");
        let service = mock.service();
        let arguments = &service.rented_instances().next().unwrap().create_request["args"];
        assert_eq!(arguments[0], "--spec");
        let sent = store::spec::decode(arguments[1].as_str().unwrap()).unwrap();
        assert_eq!(
            (sent.order, sent.allow_missing),
            (Some(SideOrder::Alternate), vec!["x".to_owned()])
        );
    }
}

#[test]
fn an_old_image_is_refused_with_advice_and_before_renting_if_its_labels_show_it() {
    let (project, mock) = project_and_mock("");
    mock.service().enforces_limits = false;
    assert_refuses_an_old_image(run_to_end(
        &mut mock.rent_command(&project, "outdated", ONE),
    ));
    assert_all_destroyed(&mock, 0);
    assert_refuses_an_old_image(project.run(&format!(
        "run --image {}/outdated:1 --on ssh://127.0.0.1:9",
        mock.host
    )));

    mock.service().starts.push_back(StartBehaviour::OldRunner);
    assert_refuses_an_old_image(run_to_end(&mut mock.rent_command(&project, "public", ONE)));
    assert_all_destroyed(&mock, 1);
}

#[test]
fn nothing_is_rented_when_it_cannot_work_or_is_not_wanted() {
    let (project, mock) = project_and_mock("");
    mock.service().enforces_limits = false;
    let rent = |image: &str, options: &str| mock.rent_command(&project, image, options);
    run_to_end(rent("public", ONE).env("VAST_API_KEY", "wrong")).fails("check the key");
    run_to_end(rent("public", ONE).env_remove("VAST_API_KEY")).refuses("set VAST_API_KEY");
    run_to_end(&mut rent("private", ONE)).fails("BENCH_PULL_TOKEN");
    run_to_end(&mut rent("expired", ONE)).fails("publish it again");
    run_to_end(&mut rent("public", "--gpu-model RTX_9999 --yes")).fails("no offers for RTX_9999");
    run_to_end(&mut rent("public", &format!("{ONE} --max-cost 0.001"))).fails("over --max-cost");
    run_to_end(&mut rent("public", &format!("{ONE} -- --seconds 0"))).refuses("--seconds");
    run_to_end(&mut rent("public", "--gpu-model RTX_4090")).fails("--yes");
    mock.service().inject_faults(
        "search",
        [InjectedFault::Response(
            429,
            r#"{"error":"search_quota_exceeded"}"#,
        )],
    );
    run_to_end(&mut rent("public", ONE)).fails("midnight");
    mock.service().inject_faults("create", [NO_CREDIT]);
    run_to_end(&mut rent("public", ONE)).fails("add credit");
    project.write("home/.config/vastai/vast_tfa_key", "expired");
    project.write("home/.config/vastai/vast_api_key", format!("{KEY}\r\n"));
    run_to_end(rent("public", &format!("{ONE} --dry-run")).env_remove("VAST_API_KEY"))
        .exits(0)
        .says("offer 100, machine 1100, 25% of a machine");
    assert_all_destroyed(&mock, 0);
}

#[test]
fn only_a_pull_token_goes_to_the_machine() {
    let (project, mock) = project_and_mock("exit 5");
    mock.service().enforces_limits = false;
    let rent = || {
        run_to_end(
            mock.rent_command(&project, "private", &format!("{ONE} --pull-user reader"))
                .env("BENCH_PULL_TOKEN", "pull-token"),
        )
    };
    rent().fails("exited with code 5").never_says("pull-token");
    assert_eq!(
        mock.service()
            .rented_instances()
            .next()
            .unwrap()
            .create_request["image_login"],
        format!("-u reader -p pull-token {}", mock.host)
    );
    project.write(
        "home/.docker/config.json",
        format!(
            r#"{{"auths": {{"{}": {{"auth": "cmVhZGVyOnB1bGwtdG9rZW4="}}}}}}"#,
            mock.host
        ),
    );
    rent().refuses("docker login");
    assert_all_destroyed(&mock, 1);
}

#[test]
fn a_signal_destroys_the_instance() {
    for (sent, code) in [
        (Signal::SIGINT, 130),
        (Signal::SIGTERM, 143),
        (Signal::SIGHUP, 129),
    ] {
        let (project, mock) = project_and_mock("exec sleep 600");
        let child = spawn(&mut mock.rent_command(&project, "public", ONE));
        wait_until(|| mock.service().rented_instances().count() == 1);
        signal_and_wait(child, sent).exits(code);
        assert_all_destroyed(&mock, 1);
    }
}

#[test]
fn what_a_killed_command_left_is_resumed_or_cleaned_up() {
    for recovery_flag in ["--resume", "--cleanup"] {
        let (project, mock) = project_and_mock("echo 'speed: 200.0 H/s'");
        (
            mock.service().seconds_to_load,
            mock.service().enforces_limits,
        ) = (4.0, false);
        let child = spawn(&mut mock.rent_command(&project, "public", ONE));
        wait_until(|| mock.service().rented_instances().count() == 1);
        let recover = || {
            run_to_end(&mut mock.direct_to_mock(project.bench(&format!("rent {recovery_flag}"))))
        };
        recover().exits(0).says("still running");
        signal_and_wait(child, Signal::SIGKILL);
        assert_eq!(
            recover().exits(0).result_lines().len(),
            usize::from(recovery_flag == "--resume")
        );
        assert_all_destroyed(&mock, 1);
    }
}

#[test]
fn rental_state_of_format_1_is_cleaned_up() {
    let (project, mock) = project_and_mock("");
    let state = std::fs::read_to_string(data_file("format-1/rental.json"))
        .unwrap()
        .replace("127.0.0.1:9", &mock.host);
    project.write(
        "home/.local/share/bench/rentals/bench-000000000000.json",
        state,
    );
    run_to_end(&mut mock.direct_to_mock(project.bench("rent --cleanup"))).exits(0);
    let service = mock.service();
    assert_eq!(
        service
            .instances
            .iter()
            .filter(|it| it.destroyed.is_some())
            .map(|it| it.id)
            .collect::<Vec<_>>(),
        [1]
    );
}

#[test]
fn an_abandoned_instance_reprints_after_a_restart_and_destroys_itself() {
    let (project, mock) = project_and_mock("echo 'speed: 200.0 H/s'");
    let run_instance = |deadline: f64| {
        let mut runner = mock.direct_to_mock(project.bench("--repeats 2"));
        run_to_end(
            runner
                .env("CONTAINER_ID", "7")
                .env("CONTAINER_API_KEY", "instance-key-7")
                .env("BENCH_DEADLINE", format!("{deadline:.0}")),
        )
    };
    let deadline = unix_now() + 4.0;
    let first = run_instance(deadline)
        .gives("delta_pct=+100.0")
        .says("destroying this instance");
    assert!(mock.service().instances[6].destroyed.unwrap() > deadline - 1.0);
    (
        mock.service().instances[6].destroyed,
        mock.service().enforces_limits,
    ) = (None, false);
    assert_eq!(
        run_instance(deadline)
            .says("already measured")
            .never_says("run 1/")
            .last_line(),
        first.last_line()
    );
}
