//! Pins measured programs to a few CPUs, and keeps bench itself off them. Every side gets the same
//! CPUs, so that neither the scheduler's placement nor bench's own work favours one.

use nix::unistd::Pid;

/// Chooses `count` CPUs, near the GPU where possible, and moves this process off them.
#[cfg(target_os = "linux")]
pub fn reserve(near_gpu: &[usize], count: usize) -> Result<Vec<usize>, String> {
    let allowed = allowed_cpus();
    let chosen = choose_cpus(&allowed, near_gpu, &busy_cpus(), count);
    let others: Vec<usize> = allowed
        .iter()
        .copied()
        .filter(|cpu| !chosen.contains(cpu))
        .collect();
    let on_other_cores: Vec<usize> = others
        .iter()
        .copied()
        .filter(|cpu| !shares_a_core(*cpu, &chosen))
        .collect();
    if chosen.is_empty() {
        return Err("only one CPU is available".to_owned());
    }
    move_process(
        Pid::this(),
        if on_other_cores.is_empty() {
            &others
        } else {
            &on_other_cores
        },
    );
    Ok(chosen)
}

/// Restores this process's CPU affinity when dropped, so that later builds and comparisons can use
/// all its CPUs again.
pub struct BenchProcessAffinityGuard(Vec<usize>);

impl BenchProcessAffinityGuard {
    pub fn save() -> BenchProcessAffinityGuard {
        BenchProcessAffinityGuard(allowed_cpus())
    }
}

impl Drop for BenchProcessAffinityGuard {
    fn drop(&mut self) {
        move_process(Pid::this(), &self.0);
    }
}

/// Returns the CPUs that this process is allowed to run on.
#[cfg(target_os = "linux")]
pub fn allowed_cpus() -> Vec<usize> {
    let affinity = nix::sched::sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
    (0..nix::sched::CpuSet::count())
        .filter(|cpu| affinity.is_set(*cpu) == Ok(true))
        .collect()
}

#[cfg(not(target_os = "linux"))]
pub fn allowed_cpus() -> Vec<usize> {
    Vec::new()
}

/// Sets the CPU affinity of every thread of `process`. It does nothing if `cpus` is empty.
#[cfg(target_os = "linux")]
pub(crate) fn move_process(process: Pid, cpus: &[usize]) {
    let Some(cpus) = cpu_set(cpus) else { return };
    let threads = std::fs::read_dir(format!("/proc/{process}/task"));
    for thread in threads.into_iter().flatten().flatten() {
        if let Ok(id) = thread.file_name().to_string_lossy().parse() {
            let _ = nix::sched::sched_setaffinity(Pid::from_raw(id), &cpus);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn move_process(_process: Pid, _cpus: &[usize]) {}

/// Returns the processes in the process group `group`, each with its `/proc/PID/stat` fields from
/// the state onwards.
fn group_members(group: Pid) -> Vec<(Pid, Vec<String>)> {
    let group = group.to_string();
    crate::cleanup::processes()
        .filter(|(_, stat)| stat.get(2) == Some(&group))
        .collect()
}

/// Returns the CPU time used by the live processes of `group`, in hundredths of a second.
pub(crate) fn cpu_ticks(group: Pid) -> u64 {
    let processes = group_members(group).into_iter();
    // The four fields are the user and system times of a process and of its reaped children.
    let times = processes.flat_map(|(_, stat)| stat.into_iter().skip(11).take(4));
    times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}

pub(super) fn move_group(group: Pid, cpus: &[usize]) {
    for (process, _) in group_members(group) {
        move_process(process, cpus);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn reserve(_near_gpu: &[usize], _count: usize) -> Result<Vec<usize>, String> {
    Err("this system cannot pin a process".to_owned())
}

/// Chooses up to `count` of the `allowed` CPUs, always leaving one for bench. It prefers CPUs near
/// the GPU, then idle ones, then high numbers, since CPU 0 serves most interrupts.
pub fn choose_cpus(
    allowed: &[usize],
    near_gpu: &[usize],
    busy: &[usize],
    count: usize,
) -> Vec<usize> {
    let mut ranked = allowed.to_vec();
    ranked.sort_by_key(|cpu| {
        (
            !near_gpu.contains(cpu),
            busy.contains(cpu),
            std::cmp::Reverse(*cpu),
        )
    });
    ranked.truncate(count.min(allowed.len().saturating_sub(1)));
    ranked.sort_unstable();
    ranked
}

#[cfg(target_os = "linux")]
pub(crate) fn cpu_set(cpus: &[usize]) -> Option<nix::sched::CpuSet> {
    let mut set = nix::sched::CpuSet::new();
    for &cpu in cpus {
        set.set(cpu).ok()?;
    }
    (!cpus.is_empty()).then_some(set)
}

#[cfg(target_os = "linux")]
fn shares_a_core(cpu: usize, others: &[usize]) -> bool {
    let core = |cpu: usize| {
        std::fs::read(format!(
            "/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        ))
        .ok()
    };
    core(cpu).is_some_and(|siblings| {
        others
            .iter()
            .any(|other| core(*other).as_ref() == Some(&siblings))
    })
}

/// Returns the CPUs that are busy over a short interval. On a rented machine, other tenants run on
/// the same CPUs that we see.
#[cfg(target_os = "linux")]
fn busy_cpus() -> Vec<usize> {
    let busy_ticks = || -> Vec<(usize, u64)> {
        let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        let parse_line = |line: &str| {
            let mut fields = line.strip_prefix("cpu")?.split(' ');
            Some((
                fields.next()?.parse().ok()?,
                fields
                    .take(3)
                    .filter_map(|ticks| ticks.parse::<u64>().ok())
                    .sum(),
            ))
        };
        stat.lines().filter_map(parse_line).collect()
    };
    let before = busy_ticks();
    std::thread::sleep(std::time::Duration::from_millis(80));
    before
        .iter()
        .zip(busy_ticks())
        .filter(|(before, after)| after.1 >= before.1 + 3)
        .map(|(_, after)| after.0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::choose_cpus;

    #[test]
    fn prefers_idle_cpus_near_the_gpu_among_those_allowed() {
        assert_eq!(
            choose_cpus(&[2, 3, 4, 5, 8, 9], &[0, 1, 2, 3, 4, 5, 6], &[5], 2),
            [3, 4]
        );
        assert_eq!(choose_cpus(&[8, 9, 10], &[0, 1], &[], 2), [9, 10]);
    }

    #[test]
    fn leaves_one_for_the_runner() {
        assert_eq!(choose_cpus(&[0, 1], &[], &[], 2), [1]);
        assert!(choose_cpus(&[0], &[], &[], 2).is_empty());
    }
}
