//! Writes and reads the labels that bench puts on a comparison image. They give its commits and its
//! requirements, so that bench can plan a run without starting the image.

use super::name::ImageName;
use anyhow::Result;
use bench_core::model::{BundleManifest, MAX_SIDES, SideId};
use bench_core::{refuse, store, text};
use bench_read::recipe::Recipe;
use bench_runner::bundle::side_folder;
use std::collections::HashMap;

const CONTENT_DIGEST_LABEL: &str = "bench.content";
const MODE_LABEL: &str = "bench.mode";
const ENDS_LABEL: &str = "bench.ends";
const UNTRACKED_LABEL: &str = "bench.untracked";
const MAX_UNTRACKED_LISTED: usize = 200;
const SPEC_FORMAT_LABEL: &str = "bench.spec";
const NEEDS_GPU_LABEL: &str = "bench.gpu";
const PINS_CPUS_LABEL: &str = "bench.pin";
const CPUS_PER_GPU_LABEL: &str = "bench.pin-cpus";

/// What to tell the user, after the image's name, about an image that is too old to take a spec.
pub const OLD_IMAGE_ADVICE: &str = "was made by an older bench, and cannot take this one's options; \
    make it again with `bench build` or `bench publish`. \
    It still runs under `docker run`, and `bench report` still opens its log";

/// What bench's labels on a Docker image say about the comparison in it.
#[derive(Debug, Clone, Default)]
pub struct ImageLabels {
    /// Each side's commit id. Empty if the image was not built by bench.
    pub commits: Vec<String>,
    /// A digest of everything that went into the image, which shows whether it is up to date.
    pub content_digest: Option<String>,
    /// The value of the recipe's `mode` variable, if it has one that a run may change.
    pub mode_value: Option<String>,
    /// The benchmarked program exits by itself, and does not run until bench stops it.
    pub program_exits_by_itself: bool,
    /// Whether the recipe needs a GPU. `None` if the labels do not say.
    pub needs_a_gpu: Option<bool>,
    /// The recipe pins launches to CPUs by default.
    pub pins_cpus: bool,
    pub cpus_per_gpu: Option<usize>,
    /// The files in the image that git does not track. A long list ends in the number of the others.
    pub untracked_files: Vec<String>,
    pub spec_support: RunSpecSupport,
}

/// Whether the runner in an image takes a run's options as a spec, which is how bench sends them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RunSpecSupport {
    /// The labels could not be read, or bench did not write them. Such an image is sent the spec.
    #[default]
    Unknown,
    Supported,
    /// The image was built by a bench from before there were specs.
    TooOld,
}

fn side_label(side: SideId, property: &str) -> String {
    format!("bench.{}.{property}", side_folder(side))
}

impl ImageLabels {
    pub fn read(labels: &HashMap<String, String>) -> ImageLabels {
        let commit = |side| labels.get(&side_label(SideId(side), "commit")).cloned();
        ImageLabels {
            commits: (0..MAX_SIDES).map_while(commit).collect(),
            content_digest: labels.get(CONTENT_DIGEST_LABEL).cloned(),
            mode_value: labels.get(MODE_LABEL).cloned(),
            untracked_files: labels
                .get(UNTRACKED_LABEL)
                .into_iter()
                .flat_map(|it| it.lines())
                .map(String::from)
                .collect(),
            program_exits_by_itself: labels.get(ENDS_LABEL).is_some_and(|ends| ends == "exit"),
            needs_a_gpu: labels.get(NEEDS_GPU_LABEL).and_then(|it| it.parse().ok()),
            pins_cpus: labels.get(PINS_CPUS_LABEL).is_some_and(|it| it == "true"),
            cpus_per_gpu: labels
                .get(CPUS_PER_GPU_LABEL)
                .and_then(|it| it.parse::<u16>().ok())
                .map(usize::from),
            spec_support: match (labels.get(SPEC_FORMAT_LABEL), commit(0)) {
                (Some(_), _) => RunSpecSupport::Supported,
                (None, Some(_)) => RunSpecSupport::TooOld,
                (None, None) => RunSpecSupport::Unknown,
            },
        }
    }

    /// Refuses `image`, which has these labels, if its runner is too old to take a spec.
    pub fn refuse_if_too_old(&self, image: &ImageName) -> Result<()> {
        if self.spec_support == RunSpecSupport::TooOld {
            refuse!("{image} {OLD_IMAGE_ADVICE}");
        }
        Ok(())
    }
}

/// Returns the labels for a new image. `content_digest` covers everything that goes into it.
pub fn for_image(
    manifest: &BundleManifest,
    recipe: &Recipe,
    content_digest: String,
) -> HashMap<String, String> {
    let ends = if recipe.runs_until_stopped() {
        "window"
    } else {
        "exit"
    };
    let mut labels = HashMap::from([
        (CONTENT_DIGEST_LABEL.to_owned(), content_digest),
        (ENDS_LABEL.to_owned(), ends.to_owned()),
        (
            NEEDS_GPU_LABEL.to_owned(),
            (recipe.run.gpu.is_some() || recipe.times_kernels()).to_string(),
        ),
        (
            PINS_CPUS_LABEL.to_owned(),
            (recipe.run.pinning.by_default == Some(true)).to_string(),
        ),
        (
            CPUS_PER_GPU_LABEL.to_owned(),
            recipe.run.pinning.cpus_per_gpu.to_string(),
        ),
        (
            SPEC_FORMAT_LABEL.to_owned(),
            store::spec::FORMAT.to_string(),
        ),
    ]);
    for (id, side) in manifest.sides.iter_enumerated() {
        labels.insert(side_label(id, "commit"), side.commit.clone());
        labels.insert(side_label(id, "revision"), text::printable(&side.revision));
    }
    if let Ok(values) = recipe.vars.resolve(&manifest.vars)
        && let Some(mode) = values.get("mode")
        && !manifest.sides[SideId::A].variant.contains("mode")
    {
        labels.insert(MODE_LABEL.to_owned(), mode.to_string());
    }
    if !manifest.untracked.is_empty() {
        let mut lines = Vec::from_iter(
            manifest
                .untracked
                .iter()
                .take(MAX_UNTRACKED_LISTED)
                .map(|file| text::printable(file)),
        );
        let more = manifest.untracked.len() - lines.len();
        if more > 0 {
            lines.push(format!(
                "({more} more, which only the root folder includes)"
            ));
        }
        labels.insert(UNTRACKED_LABEL.to_owned(), lines.join("\n"));
    }
    if manifest.repository.starts_with("https://") {
        let source = manifest.repository.trim_end_matches(".git");
        labels.insert("org.opencontainers.image.source".into(), source.into());
    }
    labels
}
