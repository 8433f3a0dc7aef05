//! The checks of `bench doctor` that look for sources of measurement noise. They cover other users
//! of the GPU, CPU frequency scaling, cgroup CPU quotas and system load, each of which can change a
//! program's speed from one launch to the next.

use super::check::DoctorCheck;
use bench_runner::launch::gpu::telemetry::GpuTelemetry;
use std::collections::BTreeSet;
use std::path::Path;

/// Runs all the checks for sources of noise. `root` is the folder that contains `proc` and `sys`,
/// which is `/` except in tests.
pub fn all_checks(root: &Path, telemetry: Option<&GpuTelemetry>) -> Vec<DoctorCheck> {
    let gpu_check = telemetry.map(|it| check_other_gpu_users(&it.cards_in_use()));
    gpu_check
        .into_iter()
        .chain([check_cpu_governor(root), check_cpu_quota(root)])
        .chain(check_load_average(root))
        .collect()
}

fn read_trimmed(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Checks for other processes on the GPUs. `occupied` says, for each GPU, whether it has any.
fn check_other_gpu_users(occupied: &[bool]) -> DoctorCheck {
    match occupied.iter().filter(|it| **it).count() {
        0 => DoctorCheck::ok(
            "The card",
            "no other process that we can see computes on it",
        ),
        count => DoctorCheck::problem(
            "The card",
            format!("others compute on {count} of {}", occupied.len()),
            "wait for them, or pick a free one with CUDA_VISIBLE_DEVICES; `nvidia-smi` names them",
        ),
    }
}

fn check_cpu_governor(root: &Path) -> DoctorCheck {
    let cpus = std::fs::read_dir(root.join("sys/devices/system/cpu"))
        .into_iter()
        .flatten()
        .flatten();
    let governors = BTreeSet::from_iter(
        cpus.filter_map(|it| read_trimmed(it.path().join("cpufreq/scaling_governor"))),
    );
    match Vec::from_iter(governors).join(", ").as_str() {
        "" => DoctorCheck::ok("CPU governor", "none can be seen, as in a virtual machine"),
        "performance" => DoctorCheck::ok("CPU governor", "performance"),
        names => DoctorCheck::problem(
            "CPU governor",
            format!("{names}, so the clock follows the load"),
            "sudo cpupower frequency-set -g performance",
        ),
    }
}

/// Checks for a CPU quota on this process's cgroup or any of its ancestors, and reports the lowest.
/// Both cgroups v1 and v2 are supported.
fn check_cpu_quota(root: &Path) -> DoctorCheck {
    let cgroup_file = read_trimmed(root.join("proc/self/cgroup")).unwrap_or_default();
    let memberships = cgroup_file
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    let cpu_cgroups = memberships.filter(|(controllers, _)| {
        controllers.is_empty() || controllers.split(',').any(|it| it == "cpu")
    });
    let quota_in_cpus = |folder: &Path| {
        let from_v1 = || {
            Some(format!(
                "{} {}",
                read_trimmed(folder.join("cpu.cfs_quota_us"))?,
                read_trimmed(folder.join("cpu.cfs_period_us"))?
            ))
        };
        let quota_and_period = read_trimmed(folder.join("cpu.max")).or_else(from_v1)?;
        let (quota, period) = quota_and_period.split_once(' ')?;
        Some(quota.parse::<u64>().ok()? as f64 / period.parse::<f64>().ok()?)
    };
    let quotas = cpu_cgroups.flat_map(|(controllers, path)| {
        let base = root
            .join("sys/fs/cgroup")
            .join(if controllers.is_empty() { "" } else { "cpu" });
        Vec::from_iter(
            Path::new(path)
                .ancestors()
                .filter_map(|it| quota_in_cpus(&base.join(it))),
        )
    });
    match quotas.reduce(f64::min) {
        None => DoctorCheck::ok("CPU quota", "none"),
        Some(cpus) => DoctorCheck::problem(
            "CPU quota",
            format!(
                "{cpus:.1} CPUs; a program that uses more is paused for the rest of each period"
            ),
            "raise it (docker's --cpus, a pod's limits.cpu), or pass --pin",
        ),
    }
}

fn check_load_average(root: &Path) -> Option<DoctorCheck> {
    let load: f64 = read_trimmed(root.join("proc/loadavg"))?
        .split(' ')
        .next()?
        .parse()
        .ok()?;
    let cpus = read_trimmed(root.join("proc/cpuinfo"))?
        .lines()
        .filter(|it| it.starts_with("processor"))
        .count();
    let found = format!("{load} on {cpus} CPUs, over the last minute");
    Some(if load > cpus as f64 / 2.0 {
        DoctorCheck::problem(
            "Load",
            found,
            "end other work, or ask for less with --precision 2",
        )
    } else {
        DoctorCheck::ok("Load", found)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems_found(files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        files.iter().for_each(|(path, text)| {
            bench_core::folders::replace_file(&root.path().join(path), text.as_bytes()).unwrap()
        });
        let checks = all_checks(root.path(), None)
            .into_iter()
            .filter(|it| it.fix.is_some());
        checks
            .map(|it| it.found.split([',', ';']).next().unwrap().to_owned())
            .collect()
    }

    #[test]
    fn each_source_of_noise_is_found_and_a_quiet_machine_has_none() {
        let governor = "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor";
        let cgroup_v2 = [
            ("proc/self/cgroup", "0::/a/b"),
            ("sys/fs/cgroup/a/b/cpu.max", "max 100000"),
            ("proc/cpuinfo", "processor\nprocessor"),
        ];
        assert!(
            problems_found(
                &[
                    &cgroup_v2[..],
                    &[(governor, "performance"), ("proc/loadavg", "0.2 1")]
                ]
                .concat()
            )
            .is_empty()
        );
        let noisy = [
            (governor, "powersave"),
            ("sys/fs/cgroup/a/cpu.max", "150000 100000"),
            ("proc/loadavg", "3.5 1"),
        ];
        assert_eq!(
            problems_found(&[&cgroup_v2[..], &noisy].concat()),
            ["powersave", "1.5 CPUs", "3.5 on 2 CPUs"]
        );
        let cgroup_v1 = [
            ("proc/self/cgroup", "3:cpu,cpuacct:/"),
            ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100"),
            ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50"),
        ];
        assert_eq!(problems_found(&cgroup_v1), ["0.5 CPUs"]);
        assert!(check_other_gpu_users(&[false, true]).fix.is_some());
    }
}
