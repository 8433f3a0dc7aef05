//! The part of `bench bisect --package` that differs from a search among commits: its two ends, and the
//! list of releases between them.

use anyhow::Result;
use bench_core::model::{Commit, SideId, UserText};
use bench_core::{refuse, regex, text};
use bench_host::build::{BuildPlan, BuildRequest};
use bench_read::requirements;
use bench_runner::interrupt::Interrupt;

/// A package, with the oldest and the newest of the releases to search.
pub struct ReleaseRange {
    /// The canonical name.
    package: String,
    /// The extras in their brackets, or nothing.
    extras: String,
    ends: [String; 2],
}

impl ReleaseRange {
    pub fn new(package: &str, versions: Vec<String>) -> Result<ReleaseRange> {
        let Some(found) = regex!(r"^([A-Za-z0-9][\w.-]*)(\[[\w.,-]+\])?$").captures(package) else {
            refuse!("--package takes only a package's name, as in `--package numpy 1.26.0 2.2.0`");
        };
        let is_a_version =
            |it: &String| regex!(r"^v?\d[\w.+!]*$").is_match(it) && !it.contains("..");
        let Some(ends) = <[String; 2]>::try_from(versions)
            .ok()
            .filter(|it| it.iter().all(is_a_version))
        else {
            refuse!(
                "--package needs two versions, the older first, as in `--package numpy 1.26.0 2.2.0`"
            );
        };
        let ends = ends.map(|it| it.trim_start_matches('v').to_owned());
        let [old, new] = &ends;
        if old == new || requirements::release(old) > requirements::release(new) {
            refuse!("{old} is not older than {new}; give the older version first");
        }
        Ok(ReleaseRange {
            package: requirements::canonical(&found[1]),
            extras: found.get(2).map_or("", |it| it.as_str()).to_owned(),
            ends,
        })
    }

    fn release(&self, version: &str) -> Commit {
        let ReleaseRange {
            package, extras, ..
        } = self;
        Commit::release(
            format!("{package}=={version}"),
            format!("{package}{extras}=={version}"),
        )
    }

    /// Returns `request` with a side for each end. The user's `--with` applies to both.
    pub fn request_for_ends(&self, request: &BuildRequest) -> BuildRequest {
        let packages = |version: &String| {
            let own = self.release(version).packages.map(UserText::public);
            UserText::join(own.iter().chain(&request.packages), " ")
        };
        BuildRequest {
            packages: self.ends.iter().map(packages).collect(),
            ..request.clone()
        }
    }

    /// Replaces the two `--with` options in the `command` that compares the ends.
    pub fn in_command(&self, command: &str, request: &BuildRequest) -> String {
        let options = |it: &BuildRequest| {
            Vec::from_iter(
                it.packages
                    .iter()
                    .flat_map(|it| ["--with".to_owned(), it.to_string()]),
            )
        };
        let own = [
            "--package".to_owned(),
            format!("{}{}", self.package, self.extras),
        ];
        let own = own
            .into_iter()
            .chain(self.ends.clone())
            .chain(options(request));
        command.replacen(
            &text::shell_words(options(&self.request_for_ends(request))),
            &text::shell_words(own),
            1,
        )
    }

    /// Returns both ends with the releases between them, oldest first. `ends` is the plan of those two.
    pub async fn list(&self, ends: &BuildPlan, interrupt: &Interrupt) -> Result<Vec<Commit>> {
        let request = ends
            .packages(SideId::A)
            .expect("the ends were given packages");
        let [old, new] = &self.ends;
        let installer = ends.installer(SideId::A, "/".as_ref(), interrupt);
        let between = installer
            .releases_between(request, &self.package, [old, new])
            .await?;
        Ok([old]
            .into_iter()
            .chain(&between)
            .chain([new])
            .map(|it| self.release(it))
            .collect())
    }
}
