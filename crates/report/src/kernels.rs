//! Builds the table that compares GPU kernels between the baseline and each candidate. The text,
//! Markdown and HTML reports share it, along with the choice of rows to show and the notes about
//! them.

use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::model::units::{DisplayScale, plain_number};
use bench_core::model::{
    CodeChange, Kernel, KernelResources, KernelRow, KernelSummary, KernelVerdict, Verdict,
};
use bench_core::words::FormattedChange;
use bench_core::{regex, text};

const MAX_KERNELS_SHOWN: usize = 12;
/// When not all kernels fit in the table, the trailing rows with less than this share of the GPU's
/// time are hidden.
const MIN_SHOWN_SHARE_PCT: f64 = 0.5;
const MAX_NAME_WIDTH: usize = 64;
/// The share of the GPU's time that a kernel needs to get a note. Notes on smaller kernels would
/// bury the important ones.
const MIN_NOTE_SHARE_PCT: f64 = 1.0;

/// A run's comparison of GPU kernels, split into the rows that a report lists and those that it
/// hides or collapses.
pub struct KernelTableView<'a> {
    view: &'a RecordView<'a>,
    /// The most important rows of each candidate.
    pub shown: Vec<&'a KernelRow>,
    pub hidden: Vec<&'a KernelRow>,
}

impl<'a> KernelTableView<'a> {
    /// Returns `None` if the run traced no kernels.
    pub fn of(view: &'a RecordView<'a>) -> Option<KernelTableView<'a>> {
        let (mut shown, mut hidden) = (Vec::new(), Vec::new());
        for rows in view
            .record
            .assessment
            .kernels
            .chunk_by(|one, next| one.side == next.side)
        {
            let last_significant = rows
                .iter()
                .take(MAX_KERNELS_SHOWN)
                .rposition(|row| row.share_pct() >= MIN_SHOWN_SHARE_PCT);
            let count = if rows.len() <= MAX_KERNELS_SHOWN {
                rows.len()
            } else {
                last_significant.map_or(MAX_KERNELS_SHOWN, |last| last + 1)
            };
            shown.extend(&rows[..count]);
            hidden.extend(&rows[count..]);
        }
        (!shown.is_empty()).then_some(KernelTableView {
            view,
            shown,
            hidden,
        })
    }

    pub fn title(&self) -> &'static str {
        if self.view.plan.is_sweep() {
            "Kernels: the GPU's time for one call, each side in its best cell"
        } else {
            "Kernels: the GPU's time for one call"
        }
    }

    pub fn name(&self, row: &KernelRow) -> String {
        match self.view.plan.sides.len() {
            2 => row.name.clone(),
            _ => format!("{} ({})", row.name, row.side),
        }
    }

    /// Returns the row's name with a long kernel name shortened. The suffix that gives the launch
    /// shape and the candidate is kept whole, since it tells rows of the same kernel apart.
    pub fn short_name(&self, row: &KernelRow) -> String {
        let name = self.name(row);
        let kernel_name = row.a.or(row.b).map_or("", |it| &self.kernel(it).name);
        let namespaces = regex!(r"\w+::");
        let short = if kernel_name.len() > MAX_NAME_WIDTH {
            namespaces.replace_all(kernel_name, "")
        } else {
            kernel_name.into()
        };
        text::shorten(&short, MAX_NAME_WIDTH) + name.strip_prefix(kernel_name).unwrap_or_default()
    }

    pub fn is_a_copy(&self, row: &KernelRow) -> bool {
        (row.a.or(row.b)).is_some_and(|it| self.kernel(it).is_a_copy())
    }

    pub fn kernel(&self, summary: KernelSummary) -> &'a Kernel {
        &self.view.measurements.kernels[summary.kernel]
    }

    pub fn table(&self, rows: &[&KernelRow]) -> ReportTable {
        let mut table = ReportTable::with_header([
            "kernel",
            "verdict",
            "change",
            "95% interval",
            "A",
            "candidate",
            "calls",
            "share",
            "what changed",
        ]);
        for row in rows {
            let shortest = [row.a, row.b]
                .into_iter()
                .flatten()
                .fold(f64::INFINITY, |shortest, it| it.seconds.min(shortest));
            let scale = DisplayScale::fitting(shortest, "s");
            let per_side = |cell: &dyn Fn(KernelSummary) -> String| {
                [row.a, row.b].map(|it| it.map_or("-".to_owned(), cell))
            };
            let before_and_after =
                |[a, b]: [String; 2]| if a == b { a } else { format!("{a} → {b}") };
            let change = row
                .delta_pct
                .map(|pct| FormattedChange::of_kernel(pct, row.interval));
            let [a, b] = per_side(&|it| scale.show(it.seconds));
            table.push([
                self.short_name(row),
                self.verdict(row) + if row.is_start_up { ", at start-up" } else { "" },
                change.map(|it| it.delta()).unwrap_or_default(),
                change.map(|it| it.interval()).unwrap_or_default(),
                a,
                b,
                before_and_after(per_side(&|it| plain_number(it.calls.round()))),
                before_and_after(per_side(&|it| format!("{:.1}%", it.share_pct))),
                self.changes(row).join("; "),
            ]);
        }
        table
    }

    fn verdict(&self, row: &KernelRow) -> String {
        match row.verdict {
            KernelVerdict::Compared(verdict)
                if verdict.is_a_change() && !row.exceeds_margin(self.view.plan.margin_pct) =>
            {
                format!("{verdict}, inside the margin")
            }
            verdict => verdict.to_string(),
        }
    }

    /// Lists how the kernel's code, name, registers, memory use and launch shape differ between the two sides.
    fn changes(&self, row: &KernelRow) -> Vec<String> {
        let Some((a, b)) = row
            .a
            .zip(row.b)
            .map(|(a, b)| (self.kernel(a), self.kernel(b)))
        else {
            return Vec::new();
        };
        let named_resources = |it: KernelResources| {
            [
                ("registers", it.registers),
                ("shared bytes", it.shared_bytes),
                ("local bytes", it.local_bytes),
            ]
        };
        let resources = a
            .resources
            .into_iter()
            .flat_map(named_resources)
            .zip(b.resources.into_iter().flat_map(named_resources));
        let changed = resources
            .filter(|(a, b)| a != b)
            .map(|((what, a), (_, b))| format!("{what} {a} → {b}"));
        let code = row.code.filter(|_| !a.is_a_copy()).map(|it| match it {
            CodeChange::Same => "same code".to_owned(),
            other => format!("code {other}"),
        });
        let renamed =
            (a.name != b.name).then(|| format!("now {}", text::shorten(&b.name, MAX_NAME_WIDTH)));
        (code.into_iter().chain(renamed).chain(changed))
            .chain((a.shape != b.shape).then(|| format!("{} → {}", a.shape, b.shape)))
            .collect()
    }

    /// Summarises the rows that are not listed, as in
    /// `and 30 more, with 1.2% of B's time on the GPU`.
    pub fn hidden_summary(&self) -> Option<String> {
        let first = self.hidden.first()?;
        let same_side = self.hidden.iter().filter(|row| row.side == first.side);
        let share_pct = same_side
            .flat_map(|row| row.b)
            .fold(0.0, |sum, it| sum + it.share_pct);
        Some(format!(
            "and {} more, with {share_pct:.1}% of {}'s time on the GPU",
            self.hidden.len(),
            first.side
        ))
    }

    /// Returns caveats about the listed kernels whose times per call may not be comparable.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for row in self
            .shown
            .iter()
            .filter(|row| row.share_pct() >= MIN_NOTE_SHARE_PCT)
        {
            let (name, side) = (self.short_name(row), row.side);
            let is_resized = row
                .a
                .zip(row.b)
                .is_some_and(|(a, b)| !self.kernel(a).shape.is_same_work_as(&self.kernel(b).shape));
            if row.verdict == KernelVerdict::Compared(Verdict::Unreliable) {
                notes.push(format!("`{name}` runs in many shapes, and {side}'s are not A's, so their means cannot be compared"));
            } else if is_resized {
                notes.push(format!("`{name}` is launched in another size by {side}, so one call may be other work; go by its calls too"));
            }
            let has_one_shape = (row.a.zip(row.b))
                .is_some_and(|(a, b)| self.kernel(a).shape == self.kernel(b).shape);
            let has_moved = row.exceeds_margin(self.view.plan.margin_pct);
            if has_moved && has_one_shape && row.code == Some(CodeChange::Same) {
                notes.push(format!("`{name}` takes another time in {side} with the same code and launch shape, so look at its data and arguments, the cache or the GPU's clock"));
            }
            if row.is_uneven {
                notes.push(format!("the mean of `{name}`'s calls changed otherwise than its usual call; the interval covers both"));
            }
        }
        notes.extend(crate::explanation::advice(self.view));
        notes
    }
}
