//! `bench rent` as a process, against the mock on loopback, which runs the real runner.

mod fake_clock;
mod world;

use crate::support::*;
use crate::vast_mock::http::{Served, now};
use crate::vast_mock::{Fault, KEY, NO_CREDIT, Service};
use nix::sys::signal::Signal;

const ONE: &str = "--gpu-model RTX_4090 --yes";

pub fn set_up(b: &str) -> (Project, Served) {
    let recipe = format!(
        "forbid = ['instance-key']\nvars.extra-args = []\n{}",
        RECIPE.replace("./prog", "./prog {extra-args}")
    );
    let project = Project::with_recipe(&recipe, "env; echo \"speed: 100.$# H/s\"", b);
    project.run("prepare main new --workdir ../bundle").exits(0);
    let mut service = Service::with_offers(3);
    (service.bundle, service.restarts) = (Some(project.path("bundle")), true);
    (project, Served::start(service))
}

fn ran(command: &mut std::process::Command) -> Ran {
    command.output().unwrap().into()
}

#[track_caller]
fn assert_clean(served: &Served, rented: usize) {
    let service = served.service();
    assert_eq!(
        (service.ours().count(), &service.offences),
        (rented, &Vec::new())
    );
    assert!(
        service
            .instances
            .iter()
            .all(|it| it.destroyed.is_none() == it.order.is_null())
    );
}

#[test]
fn each_model_gets_a_row_and_a_record_and_is_destroyed() {
    let (project, served) = set_up("echo 'speed: 80.0 H/s'");
    served.service().fail("create", [Fault::Lost]);
    let options = format!(
        "{ONE} --gpu-model RTX_3060 --fail-if-slower 5 -- --repeats 3 --extra-args '-a \"b c\"'"
    );
    let ran = ran(&mut served.rent(&project, "public", &options))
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
        ran.all()
    );
    assert_clean(&served, 2);
    let saved = ran
        .err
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
fn a_current_image_gets_the_spec_as_data_and_an_older_one_as_words() {
    for (image, first_argument) in [("current", "--spec"), ("public", "--repeats")] {
        let (project, served) = set_up("echo \"speed: ${#2}00.0 H/s\"");
        served.service().enforces_limits = false;
        let options = format!("{ONE} -- --repeats 3 --extra-args '-a \"$(b) %j\"'");
        ran(&mut served.rent(&project, image, &options)).gives("a_value=100.2 b_value=700");
        assert_eq!(
            served.service().ours().next().unwrap().order["args"][0],
            first_argument
        );
    }
}

#[test]
fn nothing_is_rented_when_it_cannot_work_or_is_not_wanted() {
    let (project, served) = set_up("");
    served.service().enforces_limits = false;
    let rent = |image: &str, options: &str| served.rent(&project, image, options);
    ran(rent("public", ONE).env("VAST_API_KEY", "wrong")).fails("check the key");
    ran(rent("public", ONE).env_remove("VAST_API_KEY")).refuses("set VAST_API_KEY");
    ran(&mut rent("private", ONE)).fails("BENCH_PULL_TOKEN");
    ran(&mut rent("expired", ONE)).fails("publish it again");
    ran(&mut rent("public", "--gpu-model RTX_9999 --yes")).fails("no offers for RTX_9999");
    ran(&mut rent("public", &format!("{ONE} --max-cost 0.001"))).fails("over --max-cost");
    ran(&mut rent("public", &format!("{ONE} -- --seconds 0"))).refuses("--seconds");
    ran(&mut rent("public", "--gpu-model RTX_4090")).fails("--yes");
    served.service().fail(
        "search",
        [Fault::Answer(429, r#"{"error":"search_quota_exceeded"}"#)],
    );
    ran(&mut rent("public", ONE)).fails("midnight");
    served.service().fail("create", [NO_CREDIT]);
    ran(&mut rent("public", ONE)).fails("add credit");
    project.write("home/.config/vastai/vast_tfa_key", "expired");
    project.write("home/.config/vastai/vast_api_key", format!("{KEY}\r\n"));
    ran(rent("public", &format!("{ONE} --dry-run")).env_remove("VAST_API_KEY"))
        .exits(0)
        .says("offer 100, machine 1100, 25% of a machine");
    assert_clean(&served, 0);
}

#[test]
fn only_a_pull_token_goes_to_the_machine() {
    let (project, served) = set_up("exit 5");
    served.service().enforces_limits = false;
    let rent = || {
        ran(served
            .rent(&project, "private", &format!("{ONE} --pull-user reader"))
            .env("BENCH_PULL_TOKEN", "pull-token"))
    };
    rent().fails("exited with code 5").never_says("pull-token");
    assert_eq!(
        served.service().ours().next().unwrap().order["image_login"],
        format!("-u reader -p pull-token {}", served.host)
    );
    project.write(
        "home/.docker/config.json",
        format!(
            r#"{{"auths": {{"{}": {{"auth": "cmVhZGVyOnB1bGwtdG9rZW4="}}}}}}"#,
            served.host
        ),
    );
    rent().refuses("docker login");
    assert_clean(&served, 1);
}

#[test]
fn a_signal_destroys_the_instance() {
    for (sent, code) in [
        (Signal::SIGINT, 130),
        (Signal::SIGTERM, 143),
        (Signal::SIGHUP, 129),
    ] {
        let (project, served) = set_up("exec sleep 600");
        let child = spawn(&mut served.rent(&project, "public", ONE));
        wait_until(|| served.service().ours().count() == 1);
        signal(child, sent).exits(code);
        assert_clean(&served, 1);
    }
}

#[test]
fn what_a_killed_command_left_is_resumed_or_cleaned_up() {
    for mending in ["--resume", "--cleanup"] {
        let (project, served) = set_up("echo 'speed: 200.0 H/s'");
        (
            served.service().seconds_to_load,
            served.service().enforces_limits,
        ) = (4.0, false);
        let child = spawn(&mut served.rent(&project, "public", ONE));
        wait_until(|| served.service().ours().count() == 1);
        let mend = || ran(&mut served.aim(project.bench(&format!("rent {mending}"))));
        mend().exits(0).says("still running");
        signal(child, Signal::SIGKILL);
        assert_eq!(
            mend().exits(0).result_lines().len(),
            usize::from(mending == "--resume")
        );
        assert_clean(&served, 1);
    }
}

#[test]
fn rental_state_of_format_1_is_cleaned_up() {
    let (project, served) = set_up("");
    let state = std::fs::read_to_string(data("format-1/rental.json"))
        .unwrap()
        .replace("127.0.0.1:9", &served.host);
    project.write(
        "home/.local/share/bench/rentals/bench-000000000000.json",
        state,
    );
    ran(&mut served.aim(project.bench("rent --cleanup"))).exits(0);
    let service = served.service();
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
    let (project, served) = set_up("echo 'speed: 200.0 H/s'");
    let alone = |deadline: f64| {
        let mut runner = served.aim(project.bench("--repeats 2"));
        ran(runner
            .env("CONTAINER_ID", "7")
            .env("CONTAINER_API_KEY", "instance-key-7")
            .env("BENCH_DEADLINE", format!("{deadline:.0}")))
    };
    let deadline = now() + 4.0;
    let first = alone(deadline)
        .gives("delta_pct=+100.0")
        .says("destroying this instance");
    assert!(served.service().instances[6].destroyed.unwrap() > deadline - 1.0);
    (
        served.service().instances[6].destroyed,
        served.service().enforces_limits,
    ) = (None, false);
    assert_eq!(
        alone(deadline)
            .says("already measured")
            .never_says("run 1/")
            .last_line(),
        first.last_line()
    );
}
