//! Defines what goes into a comparison image: sides that are still to be built, or a bundle that is
//! built already. It packs them into Docker's build context. Because an image may be published, it
//! also refuses contents that would store a secret.

use super::context::{DockerBuildContext, scratch_folder};
use crate::build::{BuildPlan, LfsPointers, NamesInBuildFiles};
use anyhow::Result;
use bench_core::model::{BundleManifest, SideId, UserText, secret};
use bench_core::{refuse, store, text};
use bench_read::readers::Workload;
use bench_read::recipe::{GpuApi, template};
use bench_runner::bundle::{
    Bundle, EMBEDDED, INPUTS, OWN_PROGRAMS, REQUIREMENTS, TREE, as_built, python, side_folder,
};
use bench_runner::cleanup::{self, CleanupItem};
use bench_runner::isolation::{FOOTPRINT_FILE, FileUses};
use bench_runner::packages::PackageRequest;
use bench_runner::software::COMPILERS_FILE;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// What an image takes from the folder of a built side. The rest of the home is left out, as it is
/// when a side is built in the image, because a build may leave a login there.
const SIDE_PARTS: [&str; 5] = [TREE, EMBEDDED, OWN_PROGRAMS, REQUIREMENTS, COMPILERS_FILE];

/// The sides that go into a Docker image: a plan to build them inside it, or a bundle that is built
/// already.
#[derive(Clone)]
pub enum ImageContents {
    ToBuild(Arc<BuildPlan>),
    Built(Arc<Bundle>),
}

impl ImageContents {
    pub fn manifest(&self) -> &BundleManifest {
        match self {
            ImageContents::ToBuild(build_plan) => build_plan.manifest(),
            ImageContents::Built(bundle) => &bundle.manifest,
        }
    }

    pub fn workload(&self) -> &Workload {
        match self {
            ImageContents::ToBuild(build_plan) => build_plan.workload(),
            ImageContents::Built(bundle) => &bundle.workload,
        }
    }

    /// Refuses contents that cannot go into an image for `platform`: a bundle built for another
    /// platform, a Metal recipe, or anything that looks like a secret.
    pub fn check(&self, platform: &str) -> Result<()> {
        let built_on = &self.manifest().native_build_platform;
        if !platform.starts_with(built_on) {
            refuse!(
                "the bundle was built on {built_on}, and the image is for {platform}; give revisions instead"
            );
        }
        if self.workload().recipe.run.gpu == Some(GpuApi::Metal) {
            refuse!(
                "gpu = \"metal\" is native only, since no container can reach a Mac's GPU; use `bench compare`"
            );
        }
        self.check_for_secrets()
    }

    fn check_for_secrets(&self) -> Result<()> {
        let (manifest, recipe) = (self.manifest(), &self.workload().recipe);
        let values = recipe.vars.resolve(&manifest.vars)?.exposed();
        let mut secret_names = Vec::new();
        for (name, value) in values.iter().chain(&recipe.run.env) {
            let is_literal =
                !value.is_empty() && template::placeholder_names(value).next().is_none();
            if secret::names_a_secret(name, value) && is_literal {
                secret_names.push(name.as_str());
            }
        }
        let variants = manifest.sides.iter().flat_map(|side| side.variant.iter());
        secret_names.extend(
            variants
                .filter(|(_, value)| value.secret().is_some())
                .map(|(name, _)| name),
        );
        if let Some(name) = secret_names.first() {
            refuse!(
                "`{name}` looks like a secret, and would be stored in the image; \
                 leave it empty, and give it when the image is run"
            );
        }
        if secret::has_url_with_login(&manifest.recipe)
            || values
                .values()
                .any(|value| secret::has_url_with_login(value))
        {
            refuse!(
                "the recipe or a variable holds a URL with a login, which would be stored in the \
                 image; move it to --build"
            );
        }
        for side in manifest.sides.keys() {
            let request = match self {
                ImageContents::ToBuild(build_plan) => build_plan.packages(side).cloned(),
                ImageContents::Built(bundle) => {
                    PackageRequest::read(&bundle.root.join(side_folder(side)))?
                }
            };
            if request.is_some_and(|it| it.holds_login()) {
                refuse!(
                    "--with holds a login or a token, which would be stored in the image; download the \
                     wheels with `pip download`, and name those"
                );
            }
        }
        let commands = manifest.sides.iter_enumerated().flat_map(|(id, side)| {
            [
                recipe.build_command(id, side),
                Some(recipe.run_command(id, side)),
                recipe.verify_command(id, side),
            ]
        });
        let texts = commands.flatten().chain(
            values
                .values()
                .chain(recipe.run.env.values())
                .map(String::as_str),
        );
        // Require some length and a digit, so that an ordinary word such as `endoftext` is not
        // taken for a key.
        let looks_like_a_key =
            |text: &str| text.len() >= 6 && text.contains(|c: char| c.is_ascii_digit());
        if texts
            .flat_map(secret::find_secrets)
            .any(|found| looks_like_a_key(found.expose()))
        {
            refuse!(
                "a command or variable of the recipe holds a token, which would be stored in the \
                 image; move it to --build, or to a variable that is given when the image is run"
            );
        }
        Ok(())
    }

    /// Packs the sides, the inputs and the manifest into a new Docker build context.
    pub(super) fn pack(&self) -> Result<DockerBuildContext> {
        let mut context = DockerBuildContext::new()?;
        let mut manifest = self.manifest().clone().with_build_command_hidden();
        match self {
            ImageContents::Built(bundle) => pack_bundle(&mut context, bundle)?,
            ImageContents::ToBuild(build_plan) => {
                let scratch = scratch_folder()?;
                let _cleanup = cleanup::register(CleanupItem::Folder(scratch.path().to_owned()));
                if build_plan.extras().has_inputs() {
                    build_plan.extras().store_inputs(scratch.path())?;
                    context.add_folder(INPUTS, &scratch.path().join(INPUTS))?;
                }
                for side in manifest
                    .sides
                    .keys()
                    .filter(|side| build_plan.identical_earlier_side(*side).is_none())
                {
                    let tree = scratch.path().join(side_folder(side));
                    let pointers = LfsPointers::find_and_warn(
                        &build_plan.export_for_image(side, &tree)?,
                        side,
                    );
                    manifest
                        .warnings
                        .extend(pointers.map(|pointers| pointers.finding(side)));
                    pack_side(&mut context, build_plan, side, &tree)?;
                }
            }
        }
        context.add_file(
            store::manifest::FILE_NAME,
            store::manifest::to_json(&manifest).as_bytes(),
            0o644,
        )?;
        Ok(context)
    }
}

/// Adds one side to the Docker build context: its source tree, and the files that `build-side.sh`
/// reads.
fn pack_side(
    context: &mut DockerBuildContext,
    build_plan: &BuildPlan,
    side: SideId,
    tree: &Path,
) -> Result<()> {
    if let Some(file_times) = build_plan
        .file_times(side)
        .filter(|_| build_plan.script(side).is_some())
    {
        // The archive dates all files to 2006, so this time in 2008 makes the edited ones newer.
        let times = file_times.times(UNIX_EPOCH + Duration::from_secs(1_200_000_000));
        let encode = |(file, time): (&Path, SystemTime)| {
            let time = time.duration_since(UNIX_EPOCH).unwrap_or_default();
            [
                format!("{:.6}\0", time.as_secs_f64()).as_bytes(),
                file.as_os_str().as_encoded_bytes(),
                b"\0",
            ]
            .concat()
        };
        context.add_file(
            &format!("{}/ages", side_folder(side)),
            &Vec::from_iter(times.flat_map(encode)),
            0o644,
        )?;
    }
    let (side_name, recipe) = (side_folder(side), &build_plan.workload().recipe);
    context.add_folder(&format!("{side_name}/{TREE}"), tree)?;
    let folder = text::shell_words([format!("./{}", recipe.build.folder)]);
    let script = format!(
        "cd {folder}\n{}\n",
        build_plan.script(side).map_or("", UserText::expose)
    );
    context.add_file(&format!("{side_name}/build"), script.as_bytes(), 0o644)?;
    context.add_file(
        &format!("{side_name}/{}", python::HOOK_PATH),
        python::HOOK.as_bytes(),
        0o644,
    )?;
    if NamesInBuildFiles::scan(&script, tree)?.may_install_for_python() {
        context.add_file(
            &format!("{side_name}/make_venv.py"),
            python::MAKE_VENV.as_bytes(),
            0o644,
        )?;
    }
    if let Some(request) = build_plan.packages(side) {
        let scratch = tree.with_extension("packages");
        request.write(&scratch)?;
        context.add_folder(
            &format!("{side_name}/{REQUIREMENTS}"),
            &scratch.join(REQUIREMENTS),
        )?;
    }
    let mut patterns_to_keep = String::new();
    if !recipe.image.files.is_empty() {
        let patterns = recipe
            .image
            .files
            .iter()
            .chain(&recipe.build.shared_input_paths);
        patterns_to_keep.extend(patterns.map(|pattern| format!("{pattern}\n")));
    }
    context.add_file(
        &format!("{side_name}/keep"),
        patterns_to_keep.as_bytes(),
        0o644,
    )
}

/// Adds a bundle's inputs to the Docker build context, and its sides as they were built.
fn pack_bundle(context: &mut DockerBuildContext, bundle: &Bundle) -> Result<()> {
    for entry in as_built::list_parts(&bundle.root, &[INPUTS])? {
        context.add_world_writable(entry.path(), &entry, &bundle.root.join(entry.path()))?;
    }
    for side in bundle.manifest.sides.keys().map(side_folder) {
        let folder = bundle.root.join(&side);
        for (entry, source) in as_built::files(&folder)? {
            let is_on_the_way = Path::new(OWN_PROGRAMS).starts_with(entry.path());
            if is_on_the_way || SIDE_PARTS.iter().any(|it| entry.path().starts_with(it)) {
                let path = Path::new(&side).join(entry.path());
                context.add_world_writable(&path, &entry, &source)?;
            }
        }
        // What the build wrote elsewhere on this machine is not in the image, so it is not named.
        if let Some(uses) = FileUses::saved_in(&folder) {
            let json = serde_json::to_vec(&uses.only(|path| path.starts_with(TREE)))?;
            context.add_file(&format!("{side}/{FOOTPRINT_FILE}"), &json, 0o666)?;
        }
    }
    Ok(())
}

/// Returns the folders in the Docker build context of a built bundle.
pub(super) fn folders_to_copy(bundle: &Bundle) -> Vec<String> {
    let inputs = bundle.root.join(INPUTS).is_dir().then(|| INPUTS.to_owned());
    let sides = bundle.manifest.sides.keys().map(side_folder);
    inputs.into_iter().chain(sides).collect()
}
