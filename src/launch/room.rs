//! How many programs can start here at once.

use std::fs::read_to_string;

/// Of the free memory, since the one that is measured needs more, and so do others.
const SHARE_TO_FILL: f64 = 0.6;

/// `pinned_cpus` are those that we have moved ourselves off.
pub fn for_programs(each_mb: f64, pinned_cpus: usize) -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from) + pinned_cpus;
    cpus.min((SHARE_TO_FILL * free_bytes().unwrap_or(0.0) / 1e6 / each_mb) as usize)
}

/// On the machine, and within the limits of our container or job.
fn free_bytes() -> Option<f64> {
    let field = |text: &str, name: &str| {
        let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse::<f64>().ok()
    };
    let mut free = 1024.0 * field(&read_to_string("/proc/meminfo").ok()?, "MemAvailable:")?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    for (root, marker, limit, used) in [
        ("/sys/fs/cgroup", "0::/", "memory.max", "anon "),
        (
            "/sys/fs/cgroup/memory",
            ":memory:/",
            "memory.limit_in_bytes",
            "total_rss ",
        ),
    ] {
        let own = groups
            .lines()
            .find_map(|line| line.split_once(marker))
            .unwrap_or_default()
            .1;
        for folder in std::path::Path::new(root).join(own).ancestors() {
            let read = |file: &str, name| field(&read_to_string(folder.join(file)).ok()?, name);
            if let Some(limit) = read(limit, "") {
                free = free.min(limit - read("memory.stat", used).unwrap_or(0.0));
            }
        }
    }
    Some(free)
}
