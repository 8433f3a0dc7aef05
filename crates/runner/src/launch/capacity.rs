//! Estimates how many programs this machine can start at the same time, from its CPUs and free
//! memory. Staging starts many launches together, and must not run the machine or container out of
//! memory.

use std::fs::read_to_string;

/// The fraction of free memory that waiting programs may fill. The rest is left for the program
/// being measured, which needs more, and for other processes.
const USABLE_MEMORY_FRACTION: f64 = 0.6;

/// Returns how many programs of `each_mb` megabytes can start at once, with a CPU for each.
/// `pinned_cpus` counts the CPUs reserved for them, which bench's own affinity mask leaves out.
pub fn max_concurrent_programs(each_mb: f64, pinned_cpus: usize) -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from) + pinned_cpus;
    cpus.min((USABLE_MEMORY_FRACTION * free_memory_bytes().unwrap_or(0.0) / 1e6 / each_mb) as usize)
}

/// Returns the memory that is free on the machine and within the cgroup limits of our container or
/// job.
fn free_memory_bytes() -> Option<f64> {
    let field = |text: &str, name: &str| {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<f64>().ok()
    };
    let mut free = 1024.0 * field(&read_to_string("/proc/meminfo").ok()?, "MemAvailable:")?;
    let cgroups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    // The first entry describes cgroup v2, and the second v1.
    for (root, marker, limit_file, usage_field) in [
        ("/sys/fs/cgroup", "0::/", "memory.max", "anon "),
        (
            "/sys/fs/cgroup/memory",
            ":memory:/",
            "memory.limit_in_bytes",
            "total_rss ",
        ),
    ] {
        let our_cgroup = cgroups
            .lines()
            .find_map(|line| line.split_once(marker))
            .unwrap_or_default()
            .1;
        for folder in std::path::Path::new(root).join(our_cgroup).ancestors() {
            let read = |file: &str, name| field(&read_to_string(folder.join(file)).ok()?, name);
            if let Some(limit) = read(limit_file, "") {
                free = free.min(limit - read("memory.stat", usage_field).unwrap_or(0.0));
            }
        }
    }
    Some(free)
}
