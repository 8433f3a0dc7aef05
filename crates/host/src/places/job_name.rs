//! Names the jobs that bench starts on other machines. A name encodes the user, machine and process
//! that created it, so `bench clean` can recognise abandoned jobs without keeping a list.

use bench_core::{regex, text};
use nix::unistd::Pid;

/// The name of a remote job, in the form `bench-OWNER-PID-RANDOM`. It is valid on every supported
/// cluster without escaping.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobName(String);

/// Returns a short hash that identifies this user on this machine.
fn owner_id() -> String {
    let digest = text::digest(format!(
        "{} {:?}",
        nix::unistd::getuid(),
        nix::unistd::gethostname()
    ));
    digest[..8].to_owned()
}

impl JobName {
    pub fn generate() -> JobName {
        JobName(format!(
            "bench-{}-{}-{:06x}",
            owner_id(),
            std::process::id(),
            fastrand::u32(..1 << 24)
        ))
    }

    /// Returns `None` unless `name` is that of a job which this user started from this machine.
    pub fn parse_if_owned(name: &str) -> Option<JobName> {
        let parts = regex!(r"^bench-([0-9a-f]{8})-[0-9]{1,9}-[0-9a-f]{6}$").captures(name)?;
        (parts[1] == owner_id()).then(|| JobName(name.to_owned()))
    }

    /// Whether the bench process that started the job is still running.
    pub fn is_creator_running(&self) -> bool {
        let pid = self.0.split('-').nth(2).and_then(|it| it.parse().ok());
        pid.is_some_and(|it| nix::sys::signal::kill(Pid::from_raw(it), None).is_ok())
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
    fn only_jobs_of_this_user_and_machine_are_recognised() {
        let name = JobName::generate();
        assert!(JobName::parse_if_owned(name.as_str()).is_some_and(|it| it.is_creator_running()));
        for other in [
            "bench",
            "bench-00000000-1-abcdef",
            &format!("{name}x"),
            &format!("my-{name}"),
        ] {
            assert_eq!(JobName::parse_if_owned(other), None);
        }
    }
}
