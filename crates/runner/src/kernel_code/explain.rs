//! Works out for `--explain` how the machine code of the most important changed kernels differs: in its
//! instructions, its occupancy, and the lines of source that those instructions come from.

use super::disassembly::{self, Instruction};
use super::{CodeFolders, LoadedCode, occupancy, toolkit};
use crate::bundle::{TREE, side_folder};
use bench_core::model::{
    CodeChange, CodeFacts, KernelExplanation, KernelId, Measurements, SideId, SourceLineChange,
};
use bench_core::{analysis, text};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

// These limits keep what a record holds for `--explain` below 200 kB.
const MAX_KERNELS_PER_SIDE: usize = 3;
const MAX_KERNELS: usize = 6;
const MAX_SOURCE_LINES: usize = 5;
const MAX_DIFF_LINES: usize = 300;
const MAX_LINE_LENGTH: usize = 80;

/// A kernel with less than this share of the GPU's time is not explained.
const MIN_SHARE_PCT: f64 = 1.0;
const MAX_SOURCE_BYTES: usize = 16 << 20;
/// After this long, a diff settles for a longer way from one version to the other.
const DIFF_TIMEOUT: Duration = Duration::from_millis(300);

/// Explains the changed kernels of one run.
pub struct Explainer<'a> {
    pub measurements: &'a Measurements,
    pub folders: &'a CodeFolders,
    pub loaded: &'a LoadedCode,
    pub bundle_root: &'a Path,
    /// The GPU's compute capability. Without it, the one that the code was compiled for is used.
    pub capability: Option<u32>,
}

impl Explainer<'_> {
    pub async fn explain(&self) -> Vec<KernelExplanation> {
        let table = analysis::kernel_table(self.measurements);
        let rows = table
            .chunk_by(|one, next| one.side == next.side)
            .flat_map(|rows| {
                let changed = rows
                    .iter()
                    .filter(|it| it.code == Some(CodeChange::Changed));
                let important = changed.filter(|it| it.share_pct() >= MIN_SHARE_PCT);
                let pairs =
                    important.filter_map(|it| Some((it.side, [it.a?.kernel, it.b?.kernel])));
                pairs.take(MAX_KERNELS_PER_SIDE)
            });
        let mut explanations = Vec::new();
        for (side, kernels) in rows.take(MAX_KERNELS) {
            explanations.extend(self.explain_pair(side, kernels).await);
        }
        explanations
    }

    async fn explain_pair(
        &self,
        side: SideId,
        kernels: [KernelId; 2],
    ) -> Option<KernelExplanation> {
        let (mut of_a, mut a) = self.examine(SideId::A, kernels[0]).await?;
        let (mut of_b, mut b) = self.examine(side, kernels[1]).await?;
        if a.is_empty() || b.is_empty() {
            (of_a.by_kind, of_b.by_kind, a, b) = Default::default();
        }
        Some(KernelExplanation {
            side,
            kernels,
            facts: [of_a, of_b],
            lines: self.changed_lines([(SideId::A, &a), (side, &b)]),
            diff: diff([&a, &b]),
        })
    }

    /// Returns `None` unless the kernel has exactly one version, and that is machine code.
    async fn examine(&self, side: SideId, id: KernelId) -> Option<(CodeFacts, Vec<Instruction>)> {
        let [version] = &self.loaded.0.get(&(side, id))?[..] else {
            return None;
        };
        let (cubin, entry) = version.in_cubin.as_ref()?;
        let loaded = std::fs::read(self.folders.of(side).join("loaded")).unwrap_or_default();
        let tools = toolkit::find("nvdisasm", &text::decode(&loaded));
        let instructions = disassembly::of(&tools, cubin, entry.symbol_index).await;
        let instructions = instructions.unwrap_or_default();
        let mut by_kind = BTreeMap::new();
        for instruction in &instructions {
            *by_kind.entry(instruction.kind.clone()).or_default() += 1;
        }
        let kernel = &self.measurements.kernels[id];
        let launch = kernel.shape.block_size().zip(kernel.resources);
        let capability = self.capability.unwrap_or(entry.architecture);
        let facts = CodeFacts {
            instructions: entry.instructions,
            by_kind,
            counters: None,
            occupancy: launch.and_then(|(block, resources)| {
                occupancy::of(capability, block.iter().product(), resources)
            }),
        };
        Some((facts, instructions))
    }

    /// Returns the lines of a source file. One that lay in a side's tree is read from `side`'s own.
    fn source_lines(&self, side: SideId, path: &Path) -> Vec<String> {
        let tree = self.bundle_root.join(side_folder(side)).join(TREE);
        let roots = path.ancestors().filter(|it| it.ends_with(TREE));
        let in_tree = roots.filter_map(|root| Some(tree.join(path.strip_prefix(root).ok()?)));
        let file = in_tree.chain([tree.join(path)]).find(|it| it.is_file());
        let content = file.and_then(|it| text::read(&it, MAX_SOURCE_BYTES).ok());
        let shown = |line: &str| text::shorten(&text::sanitise_line(line.trim()), MAX_LINE_LENGTH);
        content
            .iter()
            .flat_map(|it| it.lines())
            .map(shown)
            .collect()
    }

    /// Lines are matched by their text, since an edit moves all that follow it.
    fn changed_lines(&self, sides: [(SideId, &[Instruction]); 2]) -> Vec<SourceLineChange> {
        let mut by_text: BTreeMap<(String, String), SourceLineChange> = BTreeMap::new();
        for (index, (side, instructions)) in sides.into_iter().enumerate() {
            let mut files: HashMap<&PathBuf, Vec<String>> = HashMap::new();
            for (path, number) in instructions.iter().flat_map(|it| &it.source) {
                let lines = (files.entry(path)).or_insert_with(|| self.source_lines(side, path));
                let text = lines.get((*number as usize).wrapping_sub(1)).cloned();
                let file =
                    text::sanitise_line(&path.file_name().unwrap_or_default().to_string_lossy());
                let key = (file.clone(), text.clone().unwrap_or(number.to_string()));
                let line = by_text.entry(key).or_insert(SourceLineChange {
                    file,
                    number: *number,
                    text: text.unwrap_or_default(),
                    instructions: [0; 2],
                });
                line.number = *number;
                line.instructions[index] += 1;
            }
        }
        // Without line information on one side, every line of the other would seem to have changed.
        let has_lines = |index: usize| by_text.values().any(|it| it.instructions[index] > 0);
        let count = MAX_SOURCE_LINES * usize::from(has_lines(0) && has_lines(1));
        let change = |it: &SourceLineChange| it.instructions[0].abs_diff(it.instructions[1]);
        let mut lines = Vec::from_iter(by_text.into_values().filter(|it| change(it) > 0));
        lines.sort_by_key(|it| std::cmp::Reverse(change(it)));
        lines.truncate(count);
        lines
    }
}

fn diff(versions: [&[Instruction]; 2]) -> Vec<String> {
    let [a, b] = versions.map(|it| Vec::from_iter(it.iter().map(|it| it.text.as_str())));
    let diff = similar::TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&a, &b);
    let unified = diff
        .unified_diff()
        .context_radius(2)
        .missing_newline_hint(false)
        .to_string();
    let mut lines = unified.lines().map(|it| text::shorten(it, MAX_LINE_LENGTH));
    let mut shown = Vec::from_iter(lines.by_ref().take(MAX_DIFF_LINES));
    shown.extend(
        Some(lines.count())
            .filter(|it| *it > 0)
            .map(|it| format!("@@ and {it} more lines @@")),
    );
    shown
}
