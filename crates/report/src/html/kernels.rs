//! Draws the HTML report's bar chart of GPU kernels, with one bar for each side's time per call.
//! The baseline's bar is as long as the kernel's share of all GPU time, so that a change looks as
//! large as its effect on the whole program.

use super::charts::{SIDE_COLOUR_COUNT, legend_mark, percent, svg};
use super::parts::table;
use crate::explanation::KernelDetails;
use crate::kernels::KernelTableView;
use bench_core::model::{KernelRow, KernelSummary, SideId};
use bench_core::text::printable;
use bench_core::words::FormattedChange;
use maud::{Markup, html};

const ROW_HEIGHT: usize = 46;

/// Returns the lengths of the baseline's and the candidate's bars for one kernel. The baseline's is
/// the kernel's share of GPU time, and the candidate's is that times the ratio of their times per
/// call. A new kernel's bar is its own share.
fn bar_lengths(row: &KernelRow) -> [Option<f64>; 2] {
    let candidate_length = |b: KernelSummary| {
        row.a
            .map_or(b.share_pct, |a| a.share_pct * b.seconds / a.seconds)
    };
    [row.a.map(|a| a.share_pct), row.b.map(candidate_length)]
}

pub fn bar_chart(kernels: &KernelTableView) -> Markup {
    let longest = kernels
        .shown
        .iter()
        .flat_map(|row| bar_lengths(row))
        .flatten()
        .fold(0.0, f64::max);
    let bars = html! {
        @for (index, row) in kernels.shown.iter().enumerate() {
            @let top = ROW_HEIGHT * index;
            text.label y=(top + 14) {
                (row.verdict)
                @if let Some(pct) = row.delta_pct {
                    " " (FormattedChange::of_kernel(pct, row.interval).delta())
                }
                ": " (printable(&bench_core::text::shorten(&kernels.short_name(row), 64)))
            }
            @let side_bars = [SideId::A, row.side].into_iter().zip(bar_lengths(row));
            @for (bar_index, (side, length)) in side_bars.enumerate() {
                @if let Some(length) = length {
                    @let y = top + 24 + 11 * bar_index;
                    g.marks { g transform={ "translate(-12 " (y) ")" } { text { (side) } } }
                    line class={ "bar side" (side.0 % SIDE_COLOUR_COUNT) }
                        x2=(percent((length / longest).max(0.003))) y1=(y) y2=(y) {}
                }
            }
        }
    };
    let height = (ROW_HEIGHT * kernels.shown.len()) as f64;
    html! {
        div.clipped { (svg("Each kernel's time for one call, on each side", height, bars)) }
        p.aside {
            (legend_mark(SideId::A))
            " A's bar is as long as its share of the GPU's time, and the candidate's is drawn to that by its time for one call."
        }
    }
}

/// Shows how one kernel's machine code differs, with the diff of its instructions.
pub fn machine_code(details: &KernelDetails) -> Markup {
    html! {
        h2 { (printable(&details.title)) }
        (table(&details.facts))
        @if let Some(lines) = &details.source_lines { (table(lines)) }
        @if !details.diff.is_empty() {
            details {
                summary { "The instructions that differ, without addresses and register numbers" }
                pre { @for line in details.diff {
                    @let class = [('-', "removed"), ('+', "added")].into_iter().find(|it| line.starts_with(it.0));
                    span class=[class.map(|it| it.1)] { (printable(line)) } "\n"
                } }
            }
        }
    }
}
