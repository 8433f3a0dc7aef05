//! Tests of `--on slurm` against a real one-node Slurm with two fake GPUs, which runs images
//! through Apptainer. They cover queueing, pre-emption and time limits, and check that no job is
//! left behind.

use crate::place_fixture::*;
use crate::support::*;
use nix::sys::signal::Signal;
use std::sync::{Mutex, MutexGuard};

/// Returns a fixture for the test Slurm cluster, and a lock that keeps other tests off the cluster
/// while it is held.
pub fn cluster() -> (PlaceFixture, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|it| it.into_inner());
    let mut place = PlaceFixture::new("--on slurm");
    place.command_prefix = format!(
        "nsenter -t {} -n -m -p -u -i --wdns={}",
        cluster_init_pid("slurm"),
        place.project.quoted_path("repo")
    );
    let path = format!(
        "{}:{}",
        std::env::var("PATH").unwrap(),
        cluster_file("apptainer/bin")
    );
    place.env_vars = vec![
        ("SLURM_CONF", cluster_file("slurm/slurm.conf")),
        ("PATH", path),
        ("MY_TOKEN", "hunter2".into()),
    ];
    place.list_leftovers_command = "squeue -h; ls ~/.cache/bench/received/jobs || true; pgrep -af '^srun|files/runner[-]' | grep -v pgrep || true".into();
    place.shell("scancel --user root");
    (place, turn)
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_gives_the_known_result_on_the_gpu_that_it_was_given() {
    let (place, _turn) = cluster();
    place.assert_known_result("compare main new");
    place
        .compare("--repeats 1 --set 'check=[ \"${CUDA_VISIBLE_DEVICES-unset}$MY_TOKEN\" = \"\" ]'")
        .gives("b_value=110")
        .never_says("gres");
    place.shell("sbatch --gres=gpu:1 -o /dev/null --wrap 'sleep 600'; until squeue -ht R | grep -q .; do sleep 0.2; done");
    let check =
        "--set 'check=[ $CUDA_VISIBLE_DEVICES$SLURM_JOB_ACCOUNT$SLURM_CPUS_PER_TASK = 1lab3 ]'";
    place
        .compare(&format!(
            "--repeats 1 --gpu-model h100 --account lab --pin {check}"
        ))
        .gives("b_value=110");
    place.shell("scancel --user root");
    let ran = place.compare("--on slurm:short").exits(0).says("--time=5 ");
    assert_eq!(ran.field_by_metric("machine").len(), 1);
    assert_eq!(ran.result_lines().len(), 2);
    place.assert_bisects_in_one_job();
}

#[test]
#[ignore = "needs Slurm"]
fn neither_an_enclosing_job_nor_sruns_own_variables_get_in_the_way() {
    let (mut place, _turn) = cluster();
    place.env_vars.push(("SRUN_OUTPUT", "/dev/null".into()));
    place
        .compare("--repeats 1 --queue-timeout 30")
        .gives("b_value=110");
    place.env_vars.pop();
    let outside = place.command_prefix.clone();
    for enclosing in ["salloc -c 1", "srun -c 1"] {
        place.command_prefix = format!("{outside} {enclosing}");
        place
            .compare("--repeats 1 --queue-timeout 30")
            .gives("b_value=110")
            .says("a job of its own");
    }
    place.command_prefix = outside;
    place.assert_left_clean();
}

#[test]
#[ignore = "needs Slurm"]
fn an_image_runs_by_apptainer() {
    let (place, _turn) = cluster();
    let registry = ClusterRegistry::start(&place, "slurm");
    let run = format!(
        "run --image {}",
        registry.publish(&place.project, "main new")
    );
    place.run(&format!(
        "{run} --repeats 1 --gpus 1 --set 'check=[ $CUDA_VISIBLE_DEVICES = 0 ] && touch ~/written'"
    ))
    .gives("b_value=110")
    .says("pulling");
    place.assert_known_result(&run);
    assert_partial(
        place
            .start_long_run(&run)
            .signal_and_wait(Signal::SIGINT)
            .exits(130),
    )
    .never_says("pulling");
    place.run(&format!("{run}x")).fails("has no image");
    place.assert_left_clean();
}

#[test]
#[ignore = "needs Slurm"]
fn a_queue_is_waited_for_and_what_can_never_start_fails() {
    let (mut place, _turn) = cluster();
    place
        .compare("--gpus 3")
        .fails("Requested node configuration is not available");
    place
        .compare("--gpu-model a100")
        .fails("Slurm refused the job");
    place
        .compare("--time-limit 2h")
        .fails("PENDING (Partition")
        .says("can never start");
    place.shell("sbatch --gres=gpu:2 -J other -o /dev/null --wrap 'sleep 600'");
    place
        .compare("--gpus 1 --queue-timeout 4")
        .fails("did not start within 4s (PENDING");
    let queued = || place.start("compare main new --gpus 1 --max-time 2", "PENDING");
    queued().signal_and_wait(Signal::SIGINT).exits(130);
    queued().signal_and_wait(Signal::SIGKILL);
    wait_until(|| place.shell("squeue -ho %j") == "other\n");

    let waiting = queued();
    let name = place.shell("squeue -ht PD -o %j").trim().to_owned();
    let parts = Vec::from_iter(name.split('-'));
    let [left, foreign] =
        [parts[1], "00000000"].map(|owner| format!("bench-{owner}-999999999-abcdef"));
    place.shell(&format!(
        "for name in {left} {foreign}; do sbatch -H -J $name -o /dev/null --wrap true; done"
    ));
    place
        .run("clean --yes")
        .exits(0)
        .says(&format!("{name} is in use"))
        .says(&format!("{left} was removed"));
    assert_eq!(
        place.shell("sleep 3; squeue -ho %j | sort").lines().count(),
        3
    );
    place.shell(&format!("scancel -n other; scancel -n {foreign}"));
    waiting.wait().gives("verdict=faster");
    place.options = "--on slurm:nowhere".into();
    place.compare("").fails("Invalid partition name");
    place.assert_left_clean();
}

#[test]
#[ignore = "needs Slurm"]
fn an_interrupted_job_gives_a_partial_result_and_leaves_nothing() {
    let (place, _turn) = cluster();
    place.assert_job_ends_with_bench("compare main new");
    let running = place.start_long_run("compare main new --gpus 2");
    place.shell("srun -p urgent --gres=gpu:2 -c 16 true");
    assert_partial(running.wait().exits(1)).says("pre-empted");
    place.assert_left_clean();
    let running = place.start_long_run("compare main new");
    place.shell("scontrol update JobId=$(squeue -ho %i) EndTime=now+1");
    assert_partial(running.wait().exits(1)).says("--time-limit gives it longer");
    place.assert_left_clean();
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_installs_each_sides_packages() {
    let (place, _turn) = cluster();
    place.assert_installs_packages();
}
