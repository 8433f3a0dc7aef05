//! The comparison image's Dockerfile. Only checked names enter it; users' commands and paths travel as files.

use crate::build::Blueprint;
use crate::bundle::{INPUTS, side_folder};
use crate::recipe::{Gpu, Recipe};

pub const RUST_IMAGE: &str = "rust:1.95-slim-bullseye";
const UBUNTU: &str = "ubuntu:24.04";
const CUDA_TOOLCHAIN: &str = "nvidia/cuda:12.8.1-devel-ubuntu24.04";
const CUDA_RUNTIME: &str = "nvidia/cuda:12.8.1-base-ubuntu24.04";
/// For the probe. That base has none, and knows where to get it.
const CUPTI_PACKAGE: &str = "?cuda-cupti-12-8";
const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

/// The images that the stages start from.
pub struct Bases {
    pub run: String,
    pub build: String,
    /// Lends its Rust toolchain to the build.
    pub rust: Option<String>,
}

impl Bases {
    /// `given` serves every stage.
    pub fn choose(recipe: &Recipe, given: Option<&str>, builds_rust: bool) -> Bases {
        let own = given.or(recipe.image.base.as_deref());
        let (run, build) = if recipe.run.gpu == Some(Gpu::Cuda) {
            (CUDA_RUNTIME, CUDA_TOOLCHAIN)
        } else {
            (UBUNTU, UBUNTU)
        };
        let own_build = given.or(recipe.image.build_base.as_deref());
        let rust = (builds_rust && given.is_none()).then(|| RUST_IMAGE.to_owned());
        Bases {
            run: own.unwrap_or(run).to_owned(),
            build: own_build.or(own).unwrap_or(build).to_owned(),
            rust,
        }
    }
}

pub fn uses(blueprint: &Blueprint, tool: &str) -> bool {
    let mut words = blueprint
        .scripts()
        .flat_map(|script| script.expose().split(|c: char| !c.is_alphanumeric()));
    words.any(|word| word == tool)
}

/// All that comes before the final stage.
pub struct Stages {
    text: String,
    /// The final stage's lines that bring the bundle in.
    copies: Vec<String>,
}

impl Stages {
    pub fn copying(folders: &[String]) -> Stages {
        Stages {
            text: String::new(),
            copies: [open_to_all(folders)]
                .into_iter()
                .chain(folders.iter().map(|folder| copy_from_context(folder)))
                .collect(),
        }
    }

    /// A stage for the toolchain, and one for each side that has no twin before it.
    pub fn building(blueprint: &Blueprint, bases: &Bases) -> Stages {
        let mut copies = Vec::new();
        if blueprint.extras.has_inputs() {
            copies.push(copy_from_context(INPUTS));
        }
        let extras = [
            bases.rust.as_deref().map(lend_rust).unwrap_or_default(),
            floating_rust(blueprint),
            copies.clone(),
        ]
        .concat();
        let mut text = include_str!("../../docker/toolchain.Dockerfile")
            .replace("@BUILD_BASE@", &bases.build)
            .replace("@PACKAGES@", &arguments(&build_packages(blueprint, bases)))
            .replace("@EXTRAS@", &extras.join("\n"));
        copies.insert(
            0,
            open_to_all(&Vec::from_iter(
                blueprint.manifest.sides.keys().map(side_folder),
            )),
        );
        for side in blueprint.manifest.sides.keys() {
            let own = side_folder(side);
            let built = side_folder(blueprint.twin(side).unwrap_or(side));
            if own == built {
                text += &include_str!("../../docker/side.Dockerfile").replace("@SIDE@", &own);
            }
            copies.push(format!(
                "COPY --from=build-{built} /opt/bench/{built}/ /opt/bench/{own}/"
            ));
        }
        Stages { text, copies }
    }

    /// The whole Dockerfile.
    pub fn finish(self, recipe: &Recipe, bases: &Bases, runner: &str) -> String {
        let gpu = recipe.run.gpu;
        let capabilities = if gpu == Some(Gpu::Vulkan) {
            "compute,utility,graphics"
        } else {
            "compute,utility"
        };
        let last = include_str!("../../docker/final.Dockerfile")
            .replace("@BASE@", &bases.run)
            .replace(
                "@GPU@",
                &gpu.map_or("none".to_owned(), |gpu| gpu.to_string()),
            )
            .replace("@CAPABILITIES@", capabilities)
            .replace("@RUNNER@", runner)
            .replace("@SIDES@", &self.copies.join("\n"))
            .replace("@PACKAGES@", &arguments(&run_packages(recipe, bases)));
        self.text + &last
    }
}

fn lend_rust(image: &str) -> Vec<String> {
    vec![
        format!("COPY --from={image} /usr/local/cargo /usr/local/cargo"),
        format!("COPY --from={image} /usr/local/rustup /usr/local/rustup"),
        "ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH".to_owned(),
    ]
}

/// Installs a channel such as `stable` for all sides at once. In their own stages, which are cached
/// apart, each would get the compiler of its day.
fn floating_rust(blueprint: &Blueprint) -> Vec<String> {
    let files = ["rust-toolchain", "rust-toolchain.toml"].map(|name| blueprint.texts_named(name));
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

/// So that the image runs as any user. COPY would make these root's alone.
fn open_to_all(folders: &[String]) -> String {
    let folders = folders
        .iter()
        .flat_map(|it| [it.split('/').next().unwrap_or_default(), it]);
    let paths = Vec::from_iter(
        std::collections::BTreeSet::from_iter(folders)
            .into_iter()
            .map(|it| format!("/opt/bench/{it}")),
    );
    format!(r#"RUN ["mkdir", "-p", "-m", "777"{}]"#, arguments(&paths))
}

fn copy_from_context(folder: &str) -> String {
    format!("COPY {folder}/ /opt/bench/{folder}/")
}

/// Spelt as `install-packages.sh` takes them.
fn build_packages(blueprint: &Blueprint, bases: &Bases) -> Vec<String> {
    let recipe = &blueprint.workload.recipe;
    let mut packages = recipe.image.build_packages.clone();
    if blueprint.scripts().next().is_none() {
        return packages;
    }
    let mut add = |package: &str| packages.push(package.to_owned());
    add("?g++@g++");
    add("?make@make");
    if may_ask_git(blueprint) {
        add("?git@git");
    }
    if uses(blueprint, "cmake") {
        add("?cmake@cmake");
    }
    if uses(blueprint, "cargo") {
        add("?ca-certificates");
        if bases.rust.is_none() {
            add("?cargo@cargo");
        }
    }
    match recipe.run.gpu {
        Some(Gpu::Opencl) => {
            add("?opencl-headers@/usr/include/CL/cl.h");
            add(&format!("?ocl-icd-opencl-dev@{LIBRARIES}/libOpenCL.so"));
        }
        Some(Gpu::Vulkan) => {
            add("?libvulkan-dev");
            add("?pkg-config@pkg-config");
        }
        Some(Gpu::Cuda | Gpu::Metal) | None => {}
    }
    packages
}

/// Where it is asked for from deeper in the tree, the recipe must list it.
fn may_ask_git(blueprint: &Blueprint) -> bool {
    let files = [
        "Makefile",
        "CMakeLists.txt",
        "build.rs",
        "meson.build",
        "setup.py",
        "pyproject.toml",
    ];
    let sign = regex::Regex::new(r"(?i)\bgit\b[^+:/.]|scm|vcs|vergen").expect("valid");
    let mut texts = files
        .into_iter()
        .flat_map(|name| blueprint.texts_named(name));
    uses(blueprint, "git") || texts.any(|text| sign.is_match(&text))
}

fn run_packages(recipe: &Recipe, bases: &Bases) -> Vec<String> {
    let mut packages = recipe.image.run_packages.clone();
    packages.extend((bases.run == CUDA_RUNTIME).then(|| CUPTI_PACKAGE.to_owned()));
    match recipe.run.gpu {
        Some(Gpu::Opencl) => {
            packages.extend([
                format!("ocl-icd-libopencl1@{LIBRARIES}/libOpenCL.so.1"),
                "?clinfo@clinfo".into(),
            ]);
        }
        Some(Gpu::Vulkan) => {
            packages.extend([
                format!("libvulkan1@{LIBRARIES}/libvulkan.so.1"),
                "?libxext6".into(),
                "?libegl1".into(),
            ]);
        }
        Some(Gpu::Cuda | Gpu::Metal) | None => {}
    }
    packages
}

fn arguments(words: &[String]) -> String {
    words
        .iter()
        .map(|word| format!(", {}", serde_json::Value::from(word.as_str())))
        .collect()
}
