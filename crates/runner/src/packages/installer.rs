//! Runs `install_packages.py` in the Python that a side uses, and turns its failures into errors that
//! name the fix. It tells a package that cannot be installed from a machine that cannot install any.

use super::request::PackageRequest;
use crate::bundle::python::MAKE_VENV;
use crate::console::{self, TerminalStatusLine};
use crate::interrupt::Interrupt;
use crate::launch::process::{self, EnvironmentChanges, ProcessCommand};
use anyhow::{Context, Result, anyhow, bail};
use bench_core::model::{Secret, secret};
use bench_core::text::{self, LastLines};
use bench_core::{folders, regex};
use bench_read::output::{OutputHandler, ProcessEnd};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

const SCRIPT: &str = include_str!("../../python/install_packages.py");
const QUOTED_LINES: usize = 12;
pub(super) const NO_ROOM: &str = "the disk is full; make room, as with `bench clean --yes`, or \
                                  point XDG_CACHE_HOME at another disk";

/// The error for packages that cannot be installed through no fault of this machine's. A bisection
/// steps round such a side.
#[derive(Debug, thiserror::Error)]
#[error("{cause}{}", text::quoted_lines(.quoted))]
pub struct NotInstallable {
    pub cause: String,
    /// The installer's last lines.
    pub quoted: Vec<String>,
}

/// Installs or looks up the packages of one side.
pub struct PackageInstaller<'a> {
    /// The side's name in messages.
    pub title: String,
    /// The side's folder, which need not exist yet.
    pub side: &'a Path,
    /// The removals of the variables that the installer must not see, unless the user's request names them.
    pub withheld: EnvironmentChanges,
    pub interrupt: &'a Interrupt,
}

impl PackageInstaller<'_> {
    /// Returns the releases of `package` that lie between the two `ends`, oldest first. Yanked ones and
    /// pre-releases are left out, and so are those that need compiling, unless all do.
    pub async fn releases_between(
        &self,
        request: &PackageRequest,
        package: &str,
        ends: [&str; 2],
    ) -> Result<Vec<String>> {
        let input = json!({ "package": package, "ends": ends, "options": request.options });
        let releases = self.run("releases", request, input).await;
        releases.with_context(|| format!("cannot list the releases of {package}"))
    }

    /// Carries out one of the script's tasks, and returns its answer.
    pub(super) async fn run<T: DeserializeOwned>(
        &self,
        task: &str,
        request: &PackageRequest,
        input: Value,
    ) -> Result<T> {
        let scratch = folders::private_scratch("bench-install-")?;
        let file = |name: &str| scratch.path().join(name);
        std::fs::write(file("make_venv.py"), MAKE_VENV)?;
        std::fs::write(file("install_packages.py"), SCRIPT)?;
        std::fs::write(file("input.json"), input.to_string())?;
        let python = self.interpreter(request);
        let named = request.variables();
        let mut withheld = self.withheld.clone();
        withheld.retain(|(name, _)| !named.iter().any(|it| name == it));
        let command = ProcessCommand {
            argv: vec![
                python.clone(),
                file("install_packages.py").display().to_string(),
                task.into(),
            ],
            // The user's index settings may be in this folder, or name paths from it.
            folder: std::env::current_dir()?,
            environment: withheld,
            ..ProcessCommand::default()
        };
        let mut output = InstallerOutput::new();
        let (end, _) = (process::supervise(&command, None, &mut output, self.interrupt).await)
            .with_context(|| format!("cannot start `{python}`, which the packages are for"))?;
        match end {
            ProcessEnd::Exited(status) if status.success() => Ok(serde_json::from_slice(
                &std::fs::read(file("output.json"))?,
            )?),
            ProcessEnd::Interrupted(signal) => Err(signal.into()),
            _ => output.into_error(),
        }
    }

    fn interpreter(&self, request: &PackageRequest) -> String {
        let name = &request.interpreter;
        let path = self.side.join(name);
        match name.contains('/') {
            true if path.is_file() => path.display().to_string(),
            false if folders::find_in_path(name).is_some() => name.clone(),
            // The side's build has yet to make it.
            _ => "python3".to_owned(),
        }
    }
}

/// What an installer has given as the cause of its failure, in rising order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FailureSign {
    Conflict,
    NoSuchVersion,
    NoSuchPackage,
    NoNetwork,
    NoLogin,
    NoInstaller,
    NoRoom,
}

impl FailureSign {
    fn in_line(line: &str) -> Option<FailureSign> {
        let signs = [
            (
                FailureSign::NoRoom,
                regex!("No space left|quota exceeded|File too large|File size limit"),
            ),
            (FailureSign::NoInstaller, regex!("^bench: ")),
            (
                FailureSign::NoLogin,
                regex!(
                    r"\b(401 Unauthorized|403 Forbidden|40[13] (Client )?Error)|HTTP error 40[13]"
                ),
            ),
            (
                FailureSign::NoNetwork,
                regex!(
                    r"connection broken|Connection\w*Error|Could not fetch URL|Failed to fetch|Failed to download|error sending request|timed out|too many 5\d\d"
                ),
            ),
            (
                FailureSign::NoSuchPackage,
                regex!("from versions: none|was not found in"),
            ),
            (
                FailureSign::NoSuchVersion,
                regex!("No matching distribution|no versions? of|has no wheels"),
            ),
            (
                FailureSign::Conflict,
                regex!("ResolutionImpossible|No solution found"),
            ),
        ];
        signs
            .into_iter()
            .find(|it| it.1.is_match(line))
            .map(|it| it.0)
    }
}

/// Shows an installer's output with secrets hidden, and keeps what explains a failure.
struct InstallerOutput {
    live: TerminalStatusLine,
    tail: LastLines,
    sign: Option<FailureSign>,
}

impl InstallerOutput {
    fn new() -> InstallerOutput {
        InstallerOutput {
            live: TerminalStatusLine::default(),
            tail: LastLines::keeping(QUOTED_LINES),
            sign: None,
        }
    }

    fn into_error<T>(self) -> Result<T> {
        let quoted = Vec::from_iter(self.tail.lines().map(String::from));
        let lines = text::quoted_lines(&quoted);
        let cause = match self.sign {
            Some(FailureSign::NoRoom) => bail!("{NO_ROOM}{lines}"),
            Some(FailureSign::NoInstaller) => bail!("this machine cannot install packages{lines}"),
            Some(FailureSign::NoNetwork) => bail!(
                "the package index cannot be reached from this machine; check the network and your \
                 index settings, or give wheels with --with{lines}"
            ),
            Some(FailureSign::NoLogin) => {
                bail!("the package index refuses access; check the index's login{lines}")
            }
            // pip says no more than this when an index refuses its login.
            Some(FailureSign::NoSuchPackage) => {
                "the index lists no release of a package for this Python; check its name, and the \
                 index's login"
            }
            Some(FailureSign::NoSuchVersion) => {
                "the index has no such version for this Python; `pip index versions NAME` lists them"
            }
            Some(FailureSign::Conflict) => "the requirements conflict; loosen or drop one",
            None => "the installer failed",
        };
        let cause = cause.to_owned();
        Err(anyhow!(NotInstallable { cause, quoted }))
    }
}

impl OutputHandler for InstallerOutput {
    fn on_line(&mut self, _at: Duration, line: &str) {
        self.sign = self.sign.max(FailureSign::in_line(line));
        let line = text::sanitise_line(&Secret::hide_all(secret::in_environment(), line));
        if console::is_verbose() {
            console::relay(&format!("  {line}"));
        } else if console::can_show_status_lines() {
            self.live.set(&line);
        }
        if !line.is_empty() {
            self.tail.push(&line);
        }
    }
}
