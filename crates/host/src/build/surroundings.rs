//! Describes what a build takes from this machine other than files: the environment and the
//! hardware. Neither can be watched, so all of it is part of a stored build's key. The variables that
//! describe only the terminal or the CI job are left out of the key, and so are kept from the build.

use anyhow::Result;
use bench_core::{regex, text};
use bench_runner::bundle::environment;
use bench_runner::cleanup::OWNER_VARIABLE;
use bench_runner::launch::machine;
use bench_runner::launch::process::ProcessCommand;
use std::collections::BTreeMap;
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

/// Whether the variable `name` is kept from the build command `script`. One that the command
/// itself names reaches it, unless the shell sets it anew.
fn is_withheld(name: &str, script: &str) -> bool {
    let mut named = regex!(r"\$\{?(\w+)").captures_iter(script);
    let is_named = named.any(|found| &found[1] == name) && !["_", "SHLVL", "PWD"].contains(&name);
    describes_the_session(name) && !is_named
}

/// Returns a digest of the hardware, and of every variable that reaches the build command `script`.
pub fn fingerprint(script: &str) -> String {
    let reaches_build = |name: &str| {
        !is_withheld(name, script)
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
        format!("{} {cpu} {gpus:?}", std::env::consts::ARCH)
    });
    text::digest(format!("{} {variables:?}", *HARDWARE))
}

/// Removes from `command`, which runs `script` in the store entry `entry`, the variables that the
/// fingerprint leaves out. The ssh agent stays within reach, under a name that never changes.
pub fn withhold_session(command: &mut ProcessCommand, script: &str, entry: &Path) -> Result<()> {
    let names = std::env::vars_os().map(|(name, _)| name);
    let withheld = names.filter(|name| is_withheld(&name.to_string_lossy(), script));
    command
        .environment
        .extend(withheld.map(|name| (name, None)));
    let link = entry.join("agent");
    if let Some(socket) = std::env::var_os(AGENT_VARIABLE).filter(|it| !it.is_empty()) {
        std::os::unix::fs::symlink(socket, &link)?;
    }
    command
        .environment
        .push((AGENT_VARIABLE.into(), Some(link.into())));
    Ok(())
}
