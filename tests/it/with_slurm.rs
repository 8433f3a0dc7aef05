//! A real Slurm with two fake GPUs, and Apptainer in it.

use crate::away::*;
use crate::support::*;
use nix::sys::signal::Signal;
use std::sync::{Mutex, MutexGuard};

/// Each test has the cluster to itself.
pub fn cluster() -> (Away, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|it| it.into_inner());
    let mut away = Away::new("--on slurm");
    away.enter = format!(
        "nsenter -t {} -n -m -p -u -i --wdns={}",
        first_process_of("slurm"),
        away.project.word("repo")
    );
    let path = format!(
        "{}:{}",
        std::env::var("PATH").unwrap(),
        cluster_file("apptainer/bin")
    );
    away.variables = vec![
        ("SLURM_CONF", cluster_file("slurm/slurm.conf")),
        ("PATH", path),
        ("MY_TOKEN", "hunter2".into()),
    ];
    away.leftovers = "squeue -h; ls ~/.cache/bench/received/jobs || true; pgrep -af '^srun|files/runner[-]' | grep -v pgrep || true".into();
    away.shell("scancel --user root");
    (away, turn)
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_gives_the_known_result_on_the_gpu_that_it_was_given() {
    let (away, _turn) = cluster();
    away.gives_the_known_result("compare main new");
    away.compare("--repeats 1 --set 'check=[ \"${CUDA_VISIBLE_DEVICES-unset}$MY_TOKEN\" = \"\" ]'")
        .gives("b_value=110")
        .never_says("gres");
    away.shell("sbatch --gres=gpu:1 -o /dev/null --wrap 'sleep 600'; until squeue -ht R | grep -q .; do sleep 0.2; done");
    let check =
        "--set 'check=[ $CUDA_VISIBLE_DEVICES$SLURM_JOB_ACCOUNT$SLURM_CPUS_PER_TASK = 1lab3 ]'";
    away.compare(&format!(
        "--repeats 1 --gpu-model h100 --account lab --pin {check}"
    ))
    .gives("b_value=110");
    away.shell("scancel --user root");
    let ran = away.compare("--on slurm:short").exits(0).says("--time=5 ");
    assert_eq!(ran.rows("machine").len(), 1);
    assert_eq!(ran.result_lines().len(), 2);
    away.bisects_in_one_job();
}

#[test]
#[ignore = "needs Slurm"]
fn an_image_runs_by_apptainer() {
    let (away, _turn) = cluster();
    let registry = Registry::beside(&away, "slurm");
    let run = format!(
        "run --image {}",
        registry.publish(&away.project, "main new")
    );
    away.run(&format!(
        "{run} --repeats 1 --gpus 1 --set 'check=[ $CUDA_VISIBLE_DEVICES = 0 ] && touch ~/written'"
    ))
    .gives("b_value=110")
    .says("pulling");
    away.gives_the_known_result(&run);
    assert_partial(away.under_way(&run).signal(Signal::SIGINT).exits(130)).never_says("pulling");
    away.run(&format!("{run}x")).fails("has no image");
    away.is_left_clean();
}

#[test]
#[ignore = "needs Slurm"]
fn a_queue_is_waited_for_and_what_can_never_start_fails() {
    let (mut away, _turn) = cluster();
    away.compare("--gpus 3")
        .fails("Requested node configuration is not available");
    away.compare("--gpu-model a100")
        .fails("Slurm refused the job");
    away.compare("--time-limit 2h")
        .fails("PENDING (Partition")
        .says("can never start");
    away.shell("sbatch --gres=gpu:2 -J other -o /dev/null --wrap 'sleep 600'");
    away.compare("--gpus 1 --queue-timeout 4")
        .fails("did not start within 4s (PENDING");
    let queued = || away.start("compare main new --gpus 1 --max-time 2", "PENDING");
    queued().signal(Signal::SIGINT).exits(130);
    queued().signal(Signal::SIGKILL);
    wait_until(|| away.shell("squeue -ho %j") == "other\n");

    let waiting = queued();
    let name = away.shell("squeue -ht PD -o %j").trim().to_owned();
    let parts = Vec::from_iter(name.split('-'));
    let [left, foreign] =
        [parts[1], "00000000"].map(|owner| format!("bench-{owner}-999999999-abcdef"));
    away.shell(&format!(
        "for name in {left} {foreign}; do sbatch -H -J $name -o /dev/null --wrap true; done"
    ));
    away.run("clean --yes")
        .exits(0)
        .says(&format!("{name} is in use"))
        .says(&format!("{left} was removed"));
    assert_eq!(
        away.shell("sleep 3; squeue -ho %j | sort").lines().count(),
        3
    );
    away.shell(&format!("scancel -n other; scancel -n {foreign}"));
    waiting.wait().gives("verdict=faster");
    away.options = "--on slurm:nowhere".into();
    away.compare("").fails("Invalid partition name");
    away.is_left_clean();
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_is_cut_off_is_partial_and_leaves_nothing() {
    let (away, _turn) = cluster();
    away.ends_with_us("compare main new");
    let running = away.under_way("compare main new --gpus 2");
    away.shell("srun -p urgent --gres=gpu:2 -c 16 true");
    assert_partial(running.wait().exits(1)).says("pre-empted");
    away.is_left_clean();
    let running = away.under_way("compare main new");
    away.shell("scontrol update JobId=$(squeue -ho %i) EndTime=now+1");
    assert_partial(running.wait().exits(1)).says("--time-limit gives it longer");
    away.is_left_clean();
}
