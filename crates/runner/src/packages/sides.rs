//! Gives the sides of a bundle their packages before a run.

use super::environment::{PackageEnvironment, PackageListing};
use super::installer::{NotInstallable, PackageInstaller};
use super::request::PackageRequest;
use crate::bundle::python::SidePhase;
use crate::bundle::{Bundle, PACKAGES, side_folder, withheld};
use crate::interrupt::Interrupt;
use anyhow::Result;
use bench_core::model::SideId;
use std::collections::BTreeSet;

/// Links each side that asks for packages to its environment. Returns the environments, which must be
/// held until the run ends, or else the first side whose packages cannot be installed.
pub async fn provide_for_sides(
    bundle: &Bundle,
    interrupt: &Interrupt,
) -> Result<Result<Vec<PackageEnvironment>, (SideId, NotInstallable)>> {
    let mut environments = Vec::new();
    for (id, side) in bundle.manifest.sides.iter_enumerated() {
        let folder = bundle.root.join(side_folder(id));
        let is_in_the_image =
            !folder.join(PACKAGES).is_symlink() && PackageListing::of_side(&folder).is_some();
        let Some(request) = PackageRequest::read(&folder)?.filter(|_| !is_in_the_image) else {
            continue;
        };
        let installer = PackageInstaller {
            title: format!("{id}, {}", side.title()),
            side: &folder,
            withheld: withheld::removals(&bundle.workload.recipe, SidePhase::Build),
            interrupt,
        };
        let environment = match PackageEnvironment::provide(&installer, &request).await {
            Ok(environment) => environment,
            Err(error) => return Ok(Err((id, error.downcast()?))),
        };
        environment.link_to(&folder)?;
        environments.push(environment);
    }
    Ok(Ok(environments))
}

/// Returns the top-level modules that the sides do not all take from the same place.
pub fn module_names_that_differ(bundle: &Bundle) -> BTreeSet<String> {
    let sides = bundle.manifest.sides.keys();
    let folders = sides.filter_map(|it| {
        bundle
            .root
            .join(side_folder(it))
            .join(PACKAGES)
            .canonicalize()
            .ok()
    });
    let folders = Some(BTreeSet::from_iter(folders)).filter(|it| it.len() > 1);
    // Modules lie in lib/pythonX.Y/site-packages.
    let entries = folders.into_iter().flatten().flat_map(|it| {
        walkdir::WalkDir::new(it.join("lib"))
            .min_depth(3)
            .max_depth(3)
    });
    let name =
        |entry: walkdir::DirEntry| Some(entry.file_name().to_str()?.split('.').next()?.to_owned());
    entries
        .flatten()
        .filter_map(name)
        .filter(|it| !it.contains('-'))
        .collect()
}
