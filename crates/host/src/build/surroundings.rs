//! Describes what a build takes from this machine other than files: the environment and the
//! hardware. Neither can be watched, so all of it is part of a stored build's key. The variables that
//! describe only the terminal or the CI job are left out of the key, and so are kept from the build,
//! unless its files name them.

use super::referenced_names::NamesInBuildFiles;
use anyhow::Result;
use bench_core::{regex, text};
use bench_read::recipe::Recipe;
use bench_runner::bundle::python::SidePhase;
use bench_runner::bundle::{environment, withheld};
use bench_runner::cleanup::OWNER_VARIABLE;
use bench_runner::launch::gpu::telemetry::GpuTelemetry;
use bench_runner::launch::machine;
use bench_runner::launch::process::ProcessCommand;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

/// The variable that names the socket of the user's ssh agent, which differs in every login.
const AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";

/// Whether the variable `name` changes from one terminal, login or job to the next. A variable that
/// is missing here only costs a build.
fn describes_the_session(name: &str) -> bool {
    regex!(
        r"(?x) ^ ( _ | SHLVL | PWD | COLUMNS | LINES | LS_COLORS | COLORTERM | COLORFGBG | PS1 | HOSTNAME
        | TERM | TERM_\w+ | TERMINAL_\w+ | TERMINATOR_\w+ | TMUX | TMUX_\w+ | STY | WINDOW | WINDOWID | GPG_TTY | TTY
        | (ZELLIJ|KITTY|ALACRITTY|WEZTERM|ITERM|KONSOLE|GHOSTTY|VSCODE|VTE|STARSHIP|ATUIN|DIRENV)(_\w+)?
        | GNOME_TERMINAL_\w+ | WT_\w+ | WSL_INTEROP | SECURITYSESSIONID
        | SSH_(TTY|CLIENT|CONNECTION|AGENT_PID) | DISPLAY | WAYLAND_DISPLAY | XAUTHORITY | SESSION_MANAGER
        | XDG_(SESSION_\w+|VTNR|SEAT\w*|ACTIVATION_TOKEN) | DBUS_\w+ | DESKTOP_STARTUP_ID
        | INVOCATION_ID | JOURNAL_STREAM | SYSTEMD_EXEC_PID | MANAGERPID | SUDO_COMMAND
        | (GITHUB|RUNNER|ACTIONS|CI|GITLAB|BUILDKITE|CIRCLE|SLURM|SLURMD|PBS|LSB)_\w+
        | BUILD_(ID|NUMBER|TAG|URL|DISPLAY_NAME) | JENKINS_\w*COOKIE | PYTEST_CURRENT_TEST ) $"
    )
    .is_match(name)
}

/// Returns a digest of the hardware, and of every variable that reaches all builds.
pub fn fingerprint(recipe: &Recipe) -> String {
    let secrets = withheld::names(recipe, SidePhase::Build);
    let reaches_build = |name: &str| {
        (!describes_the_session(name) || withheld::is_asked_for(name, recipe))
            && !secrets.iter().any(|it| it == name)
            && !environment::ignores(name)
            && ![AGENT_VARIABLE, OWNER_VARIABLE].contains(&name)
    };
    let variables: BTreeMap<_, _> = std::env::vars_os()
        .filter(|(name, _)| reaches_build(&name.to_string_lossy()))
        .collect();
    // Compilers can tune for the processor and the GPU that they find, and cluster nodes of
    // different kinds may share one home folder, and so one store.
    static HARDWARE: LazyLock<String> = LazyLock::new(|| {
        let (cpu, gpus) = (machine::cpu_model(), machine::nvidia_device_ids());
        // Among unlike cards, or where the system lists none, only the driver knows which are ours.
        let driver = (gpus.len() != 1).then(GpuTelemetry::open).flatten();
        let models = BTreeSet::from_iter(driver.iter().flat_map(GpuTelemetry::models));
        format!("{} {cpu} {gpus:?} {models:?}", std::env::consts::ARCH)
    });
    text::digest(format!("{} {variables:?}", *HARDWARE))
}

pub fn digest_of_variable(name: &str) -> String {
    text::digest(format!("{:?}", std::env::var_os(name)))
}

/// Removes from `command`, which builds in the store entry `entry`, the variables that the
/// fingerprint leaves out, unless they are among `names`. Returns those, with digests of their
/// values. The ssh agent stays within reach, under a name that never changes.
pub(super) fn withhold_session(
    command: &mut ProcessCommand,
    names: &NamesInBuildFiles,
    recipe: &Recipe,
    entry: &Path,
) -> Result<BTreeSet<(String, String)>> {
    let secrets = withheld::names(recipe, SidePhase::Build);
    let is_passed_on = |name: &&str| {
        describes_the_session(name)
            && !secrets.iter().any(|it| it == name)
            && !["_", "SHLVL", "PWD", "PS1", "TERM"].contains(name)
    };
    let passed_on = Vec::from_iter(names.all().filter(is_passed_on));
    let is_withheld = |name: &str| {
        describes_the_session(name)
            && !passed_on.contains(&name)
            && !withheld::is_asked_for(name, recipe)
    };
    let withheld = std::env::vars_os().filter(|(name, _)| is_withheld(&name.to_string_lossy()));
    command
        .environment
        .extend(withheld.map(|(name, _)| (name, None)));
    // Tools such as tput fail without a kind of terminal.
    command
        .environment
        .push(("TERM".into(), Some("xterm".into())));
    let link = entry.join("agent");
    if let Some(socket) = std::env::var_os(AGENT_VARIABLE).filter(|it| !it.is_empty()) {
        std::os::unix::fs::symlink(socket, &link)?;
    }
    command
        .environment
        .push((AGENT_VARIABLE.into(), Some(link.into())));
    Ok(passed_on
        .into_iter()
        .map(|name| (name.to_owned(), digest_of_variable(name)))
        .collect())
}
