//! Generates the Dockerfile of a comparison image from templates. Only validated names are written
//! into it. The user's commands and paths travel as files in the build context, so that they cannot
//! inject instructions.

use crate::build::BuildPlan;
use bench_core::model::SideId;
use bench_read::recipe::{GpuApi, Recipe};
use bench_runner::bundle::{INPUTS, side_folder};

pub const RUST_IMAGE: &str = "rust:1.95-slim-bullseye";
const UBUNTU_IMAGE: &str = "ubuntu:24.04";
const CUDA_TOOLCHAIN_IMAGE: &str = "nvidia/cuda:12.8.1-devel-ubuntu24.04";
const CUDA_RUNTIME_IMAGE: &str = "nvidia/cuda:12.8.1-base-ubuntu24.04";
/// The CUPTI package, which the probe needs to time kernels. The CUDA runtime image lacks it, but
/// has NVIDIA's package source. The `?` means that a failure to install it is tolerated.
const CUPTI_PACKAGE: &str = "?cuda-cupti-12-8";
const PYTHON_PACKAGE: &str = "?python3@python3";
const COPY_MANIFEST: &str = "COPY bundle.json /opt/bench/";
const SYSTEM_LIBRARY_FOLDER: &str = "/usr/lib/x86_64-linux-gnu";

/// The Docker images that a comparison image's build stages and final stage start from. The
/// exception is `rust`, which is only copied from.
pub struct BaseImages {
    /// The base of the final stage, in which the sides run.
    pub run: String,
    /// The base of the stages in which the sides are built.
    pub build: String,
    /// The image whose Rust toolchain is copied into the build stage, if one is needed. It is only
    /// copied from, and is not the base of any stage.
    pub rust: Option<String>,
}

impl BaseImages {
    /// Chooses the base images: `given` (from `--base-image`) for every stage, else the recipe's,
    /// else the defaults for its kind of GPU.
    pub fn choose(recipe: &Recipe, given: Option<&str>, builds_rust: bool) -> BaseImages {
        let custom_base = given.or(recipe.image.base.as_deref());
        let (run, build) = if recipe.run.gpu == Some(GpuApi::Cuda) {
            (CUDA_RUNTIME_IMAGE, CUDA_TOOLCHAIN_IMAGE)
        } else {
            (UBUNTU_IMAGE, UBUNTU_IMAGE)
        };
        let custom_build_base = given.or(recipe.image.build_base.as_deref());
        let rust = (builds_rust && given.is_none()).then(|| RUST_IMAGE.to_owned());
        BaseImages {
            run: custom_base.unwrap_or(run).to_owned(),
            build: custom_build_base
                .or(custom_base)
                .unwrap_or(build)
                .to_owned(),
            rust,
        }
    }
}

/// Whether `tool` occurs as a word in any side's build command.
pub fn build_mentions(build_plan: &BuildPlan, tool: &str) -> bool {
    let mut words = build_plan
        .scripts()
        .flat_map(|script| script.expose().split(|c: char| !c.is_alphanumeric()));
    words.any(|word| word == tool)
}

/// A Dockerfile without its final stage: the text of the build stages, and the lines that copy
/// their results.
pub struct DockerfileStages {
    build_stages: String,
    /// The lines of the final stage that copy the bundle in.
    copy_lines: Vec<String>,
    /// Whether the sides have Python packages of their own.
    needs_python: bool,
}

impl DockerfileStages {
    /// Returns no build stages, and only the lines that copy a built bundle's `folders` into the
    /// image.
    pub fn for_built_bundle(folders: &[String]) -> DockerfileStages {
        DockerfileStages {
            build_stages: String::new(),
            needs_python: false,
            copy_lines: [make_world_writable_folders(folders)]
                .into_iter()
                .chain(folders.iter().map(|folder| copy_from_context(folder)))
                .chain([COPY_MANIFEST.to_owned()])
                .collect(),
        }
    }

    /// Returns one stage for the toolchain, one for each side that is not built identically to an
    /// earlier side, and one that reviews the builds, if there are any.
    pub fn for_build_plan(
        build_plan: &BuildPlan,
        bases: &BaseImages,
        runner_image: &str,
    ) -> DockerfileStages {
        let has_builds = build_plan.scripts().next().is_some();
        let needs_python = build_plan.packages(SideId::A).is_some();
        let copy_runner =
            format!("COPY --from={runner_image} /usr/local/bin/bench /usr/local/lib/bench/runner");
        let mut copy_lines = Vec::new();
        if build_plan.extras().has_inputs() {
            copy_lines.push(copy_from_context(INPUTS));
        }
        let extra_lines = [
            bases
                .rust
                .as_deref()
                .map(copy_rust_toolchain)
                .unwrap_or_default(),
            install_rust_channels(build_plan),
            Vec::from_iter((has_builds || needs_python).then_some(copy_runner)),
            copy_lines.clone(),
        ]
        .concat();
        let mut build_stages = include_str!("../../../../docker/toolchain.Dockerfile")
            .replace("@BUILD_BASE@", &bases.build)
            .replace(
                "@PACKAGES@",
                &exec_form_arguments(&build_packages(build_plan, bases)),
            )
            .replace("@EXTRAS@", &extra_lines.join("\n"));
        copy_lines.insert(
            0,
            make_world_writable_folders(&Vec::from_iter(
                build_plan.manifest().sides.keys().map(side_folder),
            )),
        );
        let mut copy_notes = Vec::new();
        for side in build_plan.manifest().sides.keys() {
            let folder = side_folder(side);
            let built_folder = side_folder(build_plan.identical_earlier_side(side).unwrap_or(side));
            if folder == built_folder {
                build_stages +=
                    &include_str!("../../../../docker/side.Dockerfile").replace("@SIDE@", &folder);
                copy_notes.push(format!(
                    "COPY --from=build-{folder} /opt/bench-notes/ /opt/bench/"
                ));
            }
            copy_lines.push(format!(
                "COPY --from=build-{built_folder} /opt/bench/{built_folder}/ /opt/bench/{folder}/"
            ));
        }
        if has_builds {
            build_stages += &include_str!("../../../../docker/review.Dockerfile")
                .replace("@NOTES@", &copy_notes.join("\n"));
            // BuildKit skips a stage from which nothing is copied.
            copy_lines.push("COPY --from=review /opt/bench/bundle.json /opt/bench/".to_owned());
        } else {
            copy_lines.push(COPY_MANIFEST.to_owned());
        }
        DockerfileStages {
            build_stages,
            copy_lines,
            needs_python,
        }
    }

    /// Appends the final stage, and returns the whole Dockerfile. `runner_image` holds the bench
    /// binary.
    pub fn finish(self, recipe: &Recipe, bases: &BaseImages, runner_image: &str) -> String {
        let gpu = recipe.run.gpu;
        let capabilities = if gpu == Some(GpuApi::Vulkan) {
            "compute,utility,graphics"
        } else {
            "compute,utility"
        };
        let mut packages = run_packages(recipe, bases);
        packages.extend(self.needs_python.then(|| PYTHON_PACKAGE.to_owned()));
        let final_stage = include_str!("../../../../docker/final.Dockerfile")
            .replace("@BASE@", &bases.run)
            .replace(
                "@GPU@",
                &gpu.map_or("none".to_owned(), |gpu| gpu.to_string()),
            )
            .replace("@CAPABILITIES@", capabilities)
            .replace("@RUNNER@", runner_image)
            .replace("@SIDES@", &self.copy_lines.join("\n"))
            .replace("@PACKAGES@", &exec_form_arguments(&packages));
        self.build_stages + &final_stage
    }
}

fn copy_rust_toolchain(image: &str) -> Vec<String> {
    vec![
        format!("COPY --from={image} /usr/local/cargo /usr/local/cargo"),
        format!("COPY --from={image} /usr/local/rustup /usr/local/rustup"),
        "ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH".to_owned(),
    ]
}

/// Returns the lines that install the moving Rust channels, such as `stable`, that the sides ask
/// for. They are installed once for all sides: each side's stage is cached separately, and could
/// otherwise get a different compiler.
fn install_rust_channels(build_plan: &BuildPlan) -> Vec<String> {
    let files = ["rust-toolchain", "rust-toolchain.toml"]
        .map(|name| build_plan.contents_of_files_named(name));
    let is_named = |channel: &&str| {
        let mut words = files
            .iter()
            .flatten()
            .flat_map(|text| text.split(['"', '\'', ' ', '\r', '\n']));
        words.any(|word| word == *channel)
    };
    let install = |channel| {
        format!(
            "RUN ! command -v rustup || rustup toolchain list | grep -q ^{channel}-[a-z] \
             || rustup toolchain install --profile minimal --no-self-update {channel}"
        )
    };
    ["stable", "beta", "nightly"]
        .into_iter()
        .filter(is_named)
        .map(install)
        .collect()
}

/// Returns a `RUN` line that creates the bundle's `folders` writable by everyone, so that the image
/// runs as any user. `COPY` would create them writable only by root.
fn make_world_writable_folders(folders: &[String]) -> String {
    let folders = folders
        .iter()
        .flat_map(|it| [it.split('/').next().unwrap_or_default(), it]);
    let paths = Vec::from_iter(
        std::collections::BTreeSet::from_iter(folders)
            .into_iter()
            .map(|it| format!("/opt/bench/{it}")),
    );
    format!(
        r#"RUN ["mkdir", "-p", "-m", "777"{}]"#,
        exec_form_arguments(&paths)
    )
}

fn copy_from_context(folder: &str) -> String {
    format!("COPY {folder}/ /opt/bench/{folder}/")
}

/// Returns the apt packages for the build stage, in the syntax of `install-packages.sh`: `?` marks
/// one that may fail to install, and `@` names a command or file that shows it to be present.
fn build_packages(build_plan: &BuildPlan, bases: &BaseImages) -> Vec<String> {
    let recipe = &build_plan.workload().recipe;
    let mut packages = recipe.image.build_packages.clone();
    if build_plan.packages(SideId::A).is_some() {
        packages
            .extend([PYTHON_PACKAGE, "?python3-pip@pip3", "?ca-certificates"].map(String::from));
    }
    if build_plan.scripts().next().is_none() {
        return packages;
    }
    let mut add = |package: &str| packages.push(package.to_owned());
    add("?g++@g++");
    add("?make@make");
    if may_run_git(build_plan) {
        add("?git@git");
    }
    if build_mentions(build_plan, "cmake") {
        add("?cmake@cmake");
    }
    if build_mentions(build_plan, "cargo") {
        add("?ca-certificates");
        if bases.rust.is_none() {
            add("?cargo@cargo");
        }
    }
    match recipe.run.gpu {
        Some(GpuApi::Opencl) => {
            add("?opencl-headers@/usr/include/CL/cl.h");
            add(&format!(
                "?ocl-icd-opencl-dev@{SYSTEM_LIBRARY_FOLDER}/libOpenCL.so"
            ));
        }
        Some(GpuApi::Vulkan) => {
            add("?libvulkan-dev");
            add("?pkg-config@pkg-config");
        }
        Some(GpuApi::Cuda | GpuApi::Metal) | None => {}
    }
    packages
}

/// Whether a build seems to run git, judging by its command and the top-level build files. If git
/// is run from deeper in the tree, the recipe must list it as a build package.
fn may_run_git(build_plan: &BuildPlan) -> bool {
    let files = [
        "Makefile",
        "CMakeLists.txt",
        "build.rs",
        "meson.build",
        "setup.py",
        "pyproject.toml",
    ];
    let git_hint = regex::Regex::new(r"(?i)\bgit\b[^+:/.]|scm|vcs|vergen").expect("valid");
    let mut texts = files
        .into_iter()
        .flat_map(|name| build_plan.contents_of_files_named(name));
    build_mentions(build_plan, "git") || texts.any(|text| git_hint.is_match(&text))
}

/// Returns the apt packages for the final stage, in the syntax of `install-packages.sh`.
fn run_packages(recipe: &Recipe, bases: &BaseImages) -> Vec<String> {
    let mut packages = recipe.image.run_packages.clone();
    if bases.run == CUDA_RUNTIME_IMAGE {
        packages.push(CUPTI_PACKAGE.to_owned());
    }
    match recipe.run.gpu {
        Some(GpuApi::Opencl) => {
            packages.extend([
                format!("ocl-icd-libopencl1@{SYSTEM_LIBRARY_FOLDER}/libOpenCL.so.1"),
                "?clinfo@clinfo".into(),
            ]);
        }
        Some(GpuApi::Vulkan) => {
            packages.extend([
                format!("libvulkan1@{SYSTEM_LIBRARY_FOLDER}/libvulkan.so.1"),
                "?libxext6".into(),
                "?libegl1".into(),
            ]);
        }
        Some(GpuApi::Cuda | GpuApi::Metal) | None => {}
    }
    packages
}

/// Formats `arguments` as further elements of a Dockerfile's JSON array, each preceded by a comma.
fn exec_form_arguments(arguments: &[String]) -> String {
    arguments
        .iter()
        .map(|argument| format!(", {}", serde_json::Value::from(argument.as_str())))
        .collect()
}
