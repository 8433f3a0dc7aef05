//! Says which Python packages a side needs. It travels in the side's folder, with the wheels that it names.

use crate::bundle::REQUIREMENTS;
use anyhow::{Context, Result};
use bench_core::model::secret;
use bench_core::{regex, text};
use bench_read::requirements;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "request.json";

/// The packages of one side. It has no `Debug`, because an index's address may hold a password.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageRequest {
    /// The name or the path of the Python that the side runs. A relative path starts in its folder.
    pub interpreter: String,
    /// What the user asked for, as the lines of a requirements file.
    pub requirements: Vec<String>,
    /// The lines of the user's constraints files.
    pub constraints: Vec<String>,
    /// The wheels and source archives that the user gave, each as `STAMP/NAME`.
    pub wheels: Vec<String>,
    /// Options that both pip and uv understand, such as `--index-url URL`.
    pub options: Vec<String>,
    /// Whether the named packages are installed at their newest, even if the user has one that suits.
    pub upgrades: bool,
    /// What the side's commit asks for. The side goes without these if they cannot be installed.
    pub pins: Vec<String>,
    /// The same from a lock file, which count only for packages that the user has.
    pub locked: Vec<String>,
    /// Text that changes whenever the same requirements must be installed afresh.
    pub stamp: String,
    /// Where each of the `wheels` is on this machine.
    #[serde(skip)]
    pub wheel_paths: Vec<PathBuf>,
}

impl PackageRequest {
    /// Returns the request of the side in the folder `side`, if it has one.
    pub fn read(side: &Path) -> Result<Option<PackageRequest>> {
        let folder = side.join(REQUIREMENTS);
        let path = folder.join(FILE_NAME);
        let json = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            json => json.with_context(|| {
                format!("cannot read {}; make the bundle again", path.display())
            })?,
        };
        let mut request: PackageRequest = serde_json::from_slice(&json)
            .with_context(|| format!("{} is damaged; make the bundle again", folder.display()))?;
        request.wheel_paths = request.wheels.iter().map(|it| folder.join(it)).collect();
        Ok(Some(request))
    }

    /// Adds the request to the new folder `side`. Only its owner can read a request that holds a login.
    pub fn write(&self, side: &Path) -> Result<()> {
        let folder = side.join(REQUIREMENTS);
        std::fs::create_dir_all(&folder)?;
        for (wheel, source) in self.wheels.iter().zip(&self.wheel_paths) {
            let copy = folder.join(wheel);
            std::fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
            std::fs::copy(source, copy)
                .with_context(|| format!("cannot copy {}", source.display()))?;
        }
        let path = folder.join(FILE_NAME);
        let mode = if self.holds_login() { 0o600 } else { 0o666 };
        (OpenOptions::new().write(true).create_new(true).mode(mode))
            .open(&path)
            .and_then(|mut file| file.write_all(self.to_json().as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn given_lines(&self) -> impl Iterator<Item = &String> {
        [&self.requirements, &self.constraints, &self.options]
            .into_iter()
            .flatten()
    }

    /// Whether the user's own lines hold a login or a token.
    pub fn holds_login(&self) -> bool {
        self.given_lines()
            .any(|it| secret::has_url_with_login(it) || !secret::find_secrets(it).is_empty())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("plain data")
    }

    pub fn has_pins(&self) -> bool {
        !self.pins.is_empty() || !self.locked.is_empty()
    }

    pub fn without_pins(&self) -> PackageRequest {
        PackageRequest {
            pins: Vec::new(),
            locked: Vec::new(),
            ..self.clone()
        }
    }

    /// Returns a digest of what the user asked for, without the commit's pins.
    pub fn digest_of_given(&self) -> String {
        text::digest(format!(
            "{:?}",
            (
                &self.requirements,
                &self.constraints,
                &self.wheels,
                &self.options
            )
        ))
    }

    /// Returns the packages that the request names.
    pub fn names(&self) -> BTreeSet<String> {
        let all = [&self.requirements, &self.wheels, &self.pins, &self.locked];
        all.into_iter()
            .flatten()
            .filter_map(|it| requirements::package_of(it))
            .collect()
    }

    /// Returns the environment variables that the user's own lines name as `${NAME}`, such as a token.
    pub(super) fn variables(&self) -> Vec<&str> {
        let found =
            (self.given_lines()).flat_map(|it| regex!(r"\$\{([A-Z0-9_]+)\}").captures_iter(it));
        found.map(|it| it.extract::<1>().1[0]).collect()
    }

    /// Whether the same request may mean other versions tomorrow.
    pub(super) fn may_move(&self) -> bool {
        let is_exact = |it: &String| it.contains("==") && !it.contains('*');
        !self.requirements.iter().chain(&self.pins).all(is_exact)
    }
}
