//! A job's name tells whose it is, so that no list of them has to be kept.

use crate::{regex, text};
use nix::unistd::Pid;

/// `bench-OWNER-PROCESS-RANDOM`, which every cluster takes as it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobName(String);

/// This user on this machine.
fn owner() -> String {
    let digest = text::digest(format!(
        "{} {:?}",
        nix::unistd::getuid(),
        nix::unistd::gethostname()
    ));
    digest[..8].to_owned()
}

impl JobName {
    pub fn fresh() -> JobName {
        JobName(format!(
            "bench-{}-{}-{:06x}",
            owner(),
            std::process::id(),
            fastrand::u32(..1 << 24)
        ))
    }

    /// `None` for anyone else's.
    pub fn if_ours(name: &str) -> Option<JobName> {
        let parts = regex!(r"^bench-([0-9a-f]{8})-[0-9]{1,9}-[0-9a-f]{6}$").captures(name)?;
        (parts[1] == owner()).then(|| JobName(name.to_owned()))
    }

    /// Whether the bench that started it still runs.
    pub fn is_followed(&self) -> bool {
        let process = self.0.split('-').nth(2).and_then(|it| it.parse().ok());
        process.is_some_and(|it| nix::sys::signal::kill(Pid::from_raw(it), None).is_ok())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for JobName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_users_jobs_from_this_machine_are_ours() {
        let own = JobName::fresh();
        assert!(JobName::if_ours(own.as_str()).is_some_and(|it| it.is_followed()));
        for other in [
            "bench",
            "bench-00000000-1-abcdef",
            &format!("{own}x"),
            &format!("my-{own}"),
        ] {
            assert_eq!(JobName::if_ours(other), None);
        }
    }
}
