//! The checks of `bench doctor` that find out what this machine can do. They look for GPU drivers,
//! CUPTI, git, build tools, Docker, registry logins and the clients for remote machines, and
//! suggest a fix for whatever is missing.

use super::check::DoctorCheck;
use bench_core::model::{Machine, UserText};
use bench_core::{folders, text};
use bench_host::image::engine::{self, DockerEngine};
use bench_read::recipe::GpuApi;
use bench_runner::launch::gpu::check::{self, NoGpuError};
use bench_runner::launch::probe::cupti_search;
use std::time::Duration;
use tokio::process::Command;
use tokio::time::timeout;

const CHILD_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn all_checks(machine: &Machine) -> Vec<DoctorCheck> {
    vec![
        check_gpu(machine),
        check_gpu_api("CUDA", GpuApi::Cuda, "install NVIDIA's driver; in a container, pass --gpus all").await,
        check_gpu_api("OpenCL", GpuApi::Opencl, "install the loader (ocl-icd-libopencl1) and the GPU's driver, with its file in /etc/OpenCL/vendors").await,
        check_cupti().await,
        check_git(),
        check_programs("Builds", &["cc", "c++", "nvcc", "make", "cmake", "cargo", "python3"], "install what your project is built with"),
        check_docker().await,
        check_registry_logins(),
        check_programs("Places", &["ssh", "srun", "apptainer", "kubectl"], "install ssh for --on ssh://HOST"),
    ]
}

fn check_gpu(machine: &Machine) -> DoctorCheck {
    match &machine.driver {
        Some(driver) if !machine.gpus.is_empty() => DoctorCheck::ok(
            "GPU",
            format!("{}; driver {driver}", machine.gpus.join(", ")),
        ),
        _ => DoctorCheck::problem(
            "GPU",
            "NVIDIA's driver shows none, so there are no readings of clocks, heat or power",
            "install that driver, or measure --on another machine; programs for the CPU need none",
        ),
    }
}

/// Checks that a GPU API (CUDA or OpenCL) finds a GPU. The check runs in a child process with a
/// temporary home folder, because drivers create cache folders when they initialise.
async fn check_gpu_api(subject: &'static str, api: GpuApi, fix: &str) -> DoctorCheck {
    let run_child = async {
        let home = tempfile::tempdir()?;
        let variables = ["HOME", "XDG_CACHE_HOME", "POCL_CACHE_DIR"]
            .map(|name| (name, home.path().display().to_string()));
        timeout(CHILD_TIMEOUT, check::require(api, &variables)).await?
    };
    match run_child.await.map_err(|it| it.downcast::<NoGpuError>()) {
        Ok(_) => DoctorCheck::ok(subject, "it has a GPU"),
        Err(Ok(error)) => DoctorCheck::problem(subject, error.cause, fix),
        Err(Err(error)) => {
            DoctorCheck::problem(subject, format!("the driver does not answer: {error}"), fix)
        }
    }
}

async fn check_cupti() -> DoctorCheck {
    let mut python = Command::new("python3");
    python
        .args(["-B", "-c", "import sys; print(*sys.path, sep='\\n')"])
        .kill_on_drop(true);
    let sys_path = timeout(CHILD_TIMEOUT, python.output())
        .await
        .ok()
        .and_then(Result::ok);
    match cupti_search::candidates(
        &sys_path
            .map(|it| text::decode(&it.stdout))
            .unwrap_or_default(),
    )
    .first()
    {
        Some(library) => DoctorCheck::ok("CUPTI", library.display().to_string()),
        None => DoctorCheck::problem(
            "CUPTI",
            "none was found, and --kernels needs it in CUDA programs",
            "install the CUDA toolkit, or put the folder of libcupti.so on LD_LIBRARY_PATH; PyTorch brings its own",
        ),
    }
}

fn check_git() -> DoctorCheck {
    match folders::find_in_path("git") {
        Some(path) => DoctorCheck::ok("git", path.display().to_string()),
        None => DoctorCheck::problem(
            "git",
            "it is missing, so only commits that a checkout already has can be compared",
            "install git",
        ),
    }
}

/// Lists which of the programs `names` are on the `PATH`. It is a problem only if none is.
fn check_programs(subject: &'static str, names: &[&str], fix: &str) -> DoctorCheck {
    let (present, absent): (Vec<&str>, Vec<&str>) = names
        .iter()
        .partition(|it| folders::find_in_path(it).is_some());
    let (present, absent) = (present.join(", "), absent.join(", "));
    if present.is_empty() {
        DoctorCheck::problem(subject, format!("none of {absent}"), fix)
    } else if absent.is_empty() {
        DoctorCheck::ok(subject, present)
    } else {
        DoctorCheck::ok(subject, format!("{present}; but no {absent}"))
    }
}

/// Checks that Docker is running and can give containers a GPU. A remote Docker engine is reported
/// but not contacted.
async fn check_docker() -> DoctorCheck {
    let fix = "start Docker, and join its group; only images need it";
    match engine::default_address() {
        Ok((host, _)) if !host.starts_with("unix://") => DoctorCheck::ok(
            "Docker",
            format!("{}, which was not contacted", UserText::new(&host)),
        ),
        _ => match DockerEngine::connect(None).await {
            Ok(engine) => {
                let runtimes = engine
                    .docker
                    .info()
                    .await
                    .ok()
                    .and_then(|it| it.runtimes)
                    .unwrap_or_default();
                if runtimes.contains_key("nvidia") || folders::find_in_path("nvidia-ctk").is_some()
                {
                    return DoctorCheck::ok(
                        "Docker",
                        format!("{}, with NVIDIA's toolkit", engine.native_platform),
                    );
                }
                let found = format!(
                    "{}; it builds images, but cannot give them a GPU",
                    engine.native_platform
                );
                DoctorCheck::problem(
                    "Docker",
                    found,
                    "to run them here, install the NVIDIA Container Toolkit",
                )
            }
            Err(error) => DoctorCheck::problem("Docker", format!("{error:#}"), fix),
        },
    }
}

/// Lists the registries for which Docker's configuration has a login. It reads only their names: it
/// neither calls a credential helper nor tries to log in.
fn check_registry_logins() -> DoctorCheck {
    let config = std::fs::read(engine::config_folder().join("config.json")).unwrap_or_default();
    let config: serde_json::Value =
        serde_json::from_str(&text::decode(&config)).unwrap_or_default();
    let hosts = ["auths", "credHelpers"]
        .into_iter()
        .filter_map(|it| config[it].as_object())
        .flat_map(|it| it.keys());
    match Vec::from_iter(hosts.map(String::as_str))
        .join(", ")
        .as_str()
    {
        "" => DoctorCheck::problem(
            "Registries",
            "no login is stored",
            "to publish, run `docker login ghcr.io`; ttl.sh needs none",
        ),
        hosts => DoctorCheck::ok("Registries", format!("logins for {hosts}")),
    }
}
