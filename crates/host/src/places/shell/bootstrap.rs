//! Writes the shell script that starts the runner on a remote machine. The script receives the
//! runner's binary on its standard input unless that is already cached, so nothing has to be
//! installed there.

use crate::places::job_name::JobName;
use anyhow::{Context, Result};
use bench_core::model::Secret;
use bench_core::text;
use bench_runner::remote::job::wire::{HELLO, LACKS_THE_RUNNER};
use bench_runner::remote::protocol::IN_IMAGE_VARIABLE;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

/// The candidate folders for the remote upload cache, as quoted shell words. The first one that is
/// writable is used.
pub const CACHE_FOLDERS: &str =
    r#""${XDG_CACHE_HOME:-$HOME/.cache}/bench/received" "${TMPDIR:-/tmp}/bench-received-$(id -u)""#;

/// Where GKE mounts NVIDIA's driver. It leaves it to the pod to look there.
const MOUNTED_DRIVER: &str = "/usr/local/nvidia/lib64";

/// The bench executable that is sent to a remote machine to act as the runner.
pub struct RunnerBinary {
    pub bytes: Vec<u8>,
    digest: String,
}

impl RunnerBinary {
    /// Reads the binary at `given`, or else the running executable. It is read once, and all of a
    /// command's places share it.
    pub fn load(given: Option<&Path>) -> Result<&'static RunnerBinary> {
        static RUNNER: OnceLock<RunnerBinary> = OnceLock::new();
        if let Some(runner) = RUNNER.get() {
            return Ok(runner);
        }
        let path = given.map_or_else(std::env::current_exe, |it| Ok(it.to_owned()))?;
        let bytes =
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(RUNNER.get_or_init(|| RunnerBinary {
            digest: text::digest(&bytes),
            bytes,
        }))
    }
}

/// Returns the host's operating system and architecture, in the format of `uname -sm`.
pub fn host_system() -> String {
    let system = nix::sys::utsname::uname().ok();
    system
        .map(|it| format!("{} {}", it.sysname().display(), it.machine().display()))
        .unwrap_or_default()
}

/// Returns the bootstrap script, which may contain secrets. The script is a single compound
/// command, so the shell reads all of it before it answers and does not consume any of the data
/// that follows.
pub fn script(
    runner: &RunnerBinary,
    job: &JobName,
    variables: &[(String, Secret)],
    deadline: Option<Duration>,
) -> Secret {
    let export = |(name, value): &(String, Secret)| {
        format!(
            "export {}\n",
            text::shell_words([format!("{name}={}", value.expose())])
        )
    };
    let exports: String = variables.iter().map(export).collect();
    let (digest, size) = (&runner.digest, runner.bytes.len());
    let deadline = deadline
        .map(|it| format!("--seconds {}", it.as_secs().max(1)))
        .unwrap_or_default();
    Secret::new(format!(
        r#"{{
{exports}[ ! -d {MOUNTED_DRIVER} ] || export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{MOUNTED_DRIVER}"
for store in {CACHE_FOLDERS}; do
    (umask 077; mkdir -p "$store/files") 2>/dev/null && [ -O "$store" ] && [ -w "$store/files" ] && break
    store=
done
[ "$store" ] || {{ echo "no folder there can be written; name one with --env XDG_CACHE_HOME=DIR" >&2; exit 1; }}
runner=$store/files/runner-{digest}
echo
if [ -x "$runner" ]; then
    echo "{HELLO} $(uname -sm)"
else
    part=$runner.{job}
    trap 'rm -f "$part"' EXIT
    trap 'exit 1' HUP TERM PIPE
    echo "{HELLO} $(uname -sm){LACKS_THE_RUNNER}"
    head -c {size} >"$part" && [ "$(wc -c <"$part")" -eq {size} ] && chmod 700 "$part" && mv "$part" "$runner" || exit
fi
chmod 700 "$runner"
{IN_IMAGE_VARIABLE}=1 exec "$runner" serve "$store" {job} {deadline}
}}
"#
    ))
}
