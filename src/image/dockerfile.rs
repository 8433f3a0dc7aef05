//! The comparison image's Dockerfile. Only checked names enter it; users' commands and paths travel as files.

use crate::bundle::plan::{INPUTS, Plan};
use crate::bundle::side_folder;
use crate::recipe::{Gpu, Recipe};

pub const RUST_IMAGE: &str = "rust:1.95-slim-bullseye";
const UBUNTU: &str = "ubuntu:24.04";
const CUDA_TOOLCHAIN: &str = "nvidia/cuda:12.8.1-devel-ubuntu24.04";
const CUDA_RUNTIME: &str = "nvidia/cuda:12.8.1-base-ubuntu24.04";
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
        let (run, build) =
            if recipe.gpu == Some(Gpu::Cuda) { (CUDA_RUNTIME, CUDA_TOOLCHAIN) } else { (UBUNTU, UBUNTU) };
        let own_build = given.or(recipe.image.build_base.as_deref());
        let rust = (builds_rust && own_build.is_none()).then(|| RUST_IMAGE.to_owned());
        Bases { run: own.unwrap_or(run).to_owned(), build: own_build.or(own).unwrap_or(build).to_owned(), rust }
    }
}

pub fn uses(plan: &Plan, tool: &str) -> bool {
    let scripts = (0..plan.manifest.sides.len()).filter_map(|side| plan.script(side));
    scripts.flat_map(|script| script.split(|c: char| !c.is_alphanumeric())).any(|word| word == tool)
}

/// The stages that compile the sides, and the lines that copy each into the final one.
pub fn build_stages(plan: &Plan, bases: &Bases) -> (String, String) {
    let mut packages = plan.recipe.image.build_packages.clone();
    let count = plan.manifest.sides.len();
    if (0..count).any(|side| plan.script(side).is_some()) {
        packages.extend(["?g++@g++", "?make@make"].map(String::from));
        packages.extend(uses(plan, "cmake").then(|| "?cmake@cmake".to_owned()));
        packages.extend(uses(plan, "cargo").then(|| "?ca-certificates".to_owned()));
        packages.extend((uses(plan, "cargo") && bases.rust.is_none()).then(|| "?cargo@cargo".to_owned()));
        packages.extend(match plan.recipe.gpu {
            Some(Gpu::Opencl) => vec![
                "?opencl-headers@/usr/include/CL/cl.h".into(),
                format!("?ocl-icd-opencl-dev@{LIBRARIES}/libOpenCL.so"),
            ],
            Some(Gpu::Vulkan) => vec!["?libvulkan-dev".into(), "?pkg-config@pkg-config".into()],
            _ => Vec::new(),
        });
    }
    let mut extras = Vec::new();
    if let Some(rust) = &bases.rust {
        extras
            .extend(["cargo", "rustup"].map(|tool| format!("COPY --from={rust} /usr/local/{tool} /usr/local/{tool}")));
        extras.push(
            "ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH".to_owned(),
        );
    }
    extras.extend(plan.extras.has_inputs().then(|| copy_from_context(INPUTS)));
    let mut stages = include_str!("../../docker/toolchain.Dockerfile")
        .replace("@BUILD_BASE@", &bases.build)
        .replace("@PACKAGES@", &arguments(&packages))
        .replace("@EXTRAS@", &extras.join("\n"));
    let mut copies = Vec::from_iter(plan.extras.has_inputs().then(|| copy_from_context(INPUTS)));
    for side in 0..count {
        let (own, built) = (side_folder(side), side_folder(plan.twin(side).unwrap_or(side)));
        if own == built {
            stages += &include_str!("../../docker/side.Dockerfile").replace("@SIDE@", &own);
        }
        copies.push(format!("COPY --from=build-{built} /opt/bench/{built}/ /opt/bench/{own}/"));
    }
    (stages, copies.join("\n"))
}

pub fn copy_from_context(folder: &str) -> String {
    format!("COPY {folder}/ /opt/bench/{folder}/")
}

pub fn final_stage(recipe: &Recipe, bases: &Bases, runner: &str, copies: &str) -> String {
    let mut packages = recipe.image.run_packages.clone();
    packages.extend(match recipe.gpu {
        Some(Gpu::Opencl) => vec![format!("ocl-icd-libopencl1@{LIBRARIES}/libOpenCL.so.1"), "?clinfo@clinfo".into()],
        Some(Gpu::Vulkan) => {
            vec![format!("libvulkan1@{LIBRARIES}/libvulkan.so.1"), "?libxext6".into(), "?libegl1".into()]
        }
        _ => Vec::new(),
    });
    include_str!("../../docker/final.Dockerfile")
        .replace("@BASE@", &bases.run)
        .replace("@GPU@", recipe.gpu.map_or("none", Gpu::key))
        .replace(
            "@CAPABILITIES@",
            if recipe.gpu == Some(Gpu::Vulkan) { "compute,utility,graphics" } else { "compute,utility" },
        )
        .replace("@RUNNER@", runner)
        .replace("@SIDES@", copies)
        .replace("@PACKAGES@", &arguments(&packages))
}

fn arguments(words: &[String]) -> String {
    words.iter().map(|word| format!(", {}", serde_json::Value::from(word.as_str()))).collect()
}
