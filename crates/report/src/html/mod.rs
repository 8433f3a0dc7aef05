//! Renders a report as one self-contained HTML page that loads nothing from outside. Words and
//! shapes carry the meaning, and colour only repeats it. maud escapes markup, and `printable`
//! neutralises control characters in text from programs and repositories.

pub mod change_axis;
pub mod charts;
mod flame_graph;
mod heat_map;
mod kernels;
pub mod parts;
mod rows;

use crate::kernels::KernelTableView;
use crate::overview::MultiMetricOverview;

use crate::sweep::SweepView;

use crate::view::RecordView;
use crate::{machines, summary};
use bench_core::model::{MetricId, SideId, Verdict};
use bench_core::text::{self, printable};
use indexmap::IndexSet;
use maud::{Markup, html};
use parts::{page, preformatted, remarks, table};

/// The most metrics that get a chart of their launches. The others appear only among the results,
/// so that the page stays small.
const MAX_CHARTED_METRICS: usize = 6;

pub fn render(views: &[RecordView]) -> String {
    let name = printable(
        views
            .first()
            .map_or("bench", |view| &view.plan.program.name),
    );
    let content = html! {
        @if views.len() > 1 {
            @if views[0].is_part_of_a_trend {
                h1 { (name) " over " (views.len()) " runs" }
            } @else {
                h1 { (name) " on " (views.len()) " machines" }
            }
        }
        @for comparison in machines::tables(views) {
            @if let Some(warning) = &comparison.warning {
                p.alert { "Warning: " (printable(warning)) }
            }
            h2 { (printable(&comparison.title)) }
            (table(&comparison.table))
        }
        @for (index, view) in views.iter().enumerate() {
            @let overview = MultiMetricOverview::of(view);
            @let overview = overview.as_ref();
            section {
                (headline(view, overview))
                (results(view, overview, index))
                (launches(view, overview))
                (run_details(view))
            }
        }
    };
    page(&format!("{name} benchmark"), content)
}

fn headline(view: &RecordView, overview: Option<&MultiMetricOverview>) -> Markup {
    let top_result = overview
        .map(MultiMetricOverview::top_row)
        .or(view.headline_results().next());
    let candidate = view.plan.sides[top_result.map_or(SideId::B, |result| result.row.side)].title();
    let baseline = view.plan.sides[SideId::A].title();
    let on_machine = if view.is_one_of_several {
        format!(" on {}", view.label())
    } else {
        String::new()
    };
    let subtitle = format!(
        "{}{on_machine}: {candidate} against {baseline}",
        view.plan.program.name
    );
    html! {
        p.subject { (printable(&subtitle)) }
        @if let Some(result) = top_result {
            @let (sign, word) = sign_and_word(result.verdict());
            @if overview.is_some() {
                h1.counts { (crate::headline::of(view).join(" ")) }
            } @else {
                h1 class=(result.verdict()) {
                    i aria-hidden="true" { (sign) } " " (word) " "
                    span { @if result.verdict() != Verdict::Unreliable { (result.delta()) } }
                }
            }
            @if let Some(note) = view.status_note() {
                p.alert { (note) }
            }
            @for line in overview.iter().flat_map(|it| it.mean_lines()) {
                p.lead { (line) }
            }
            p.lead { (printable(&overview.map_or(result.conclusion(), MultiMetricOverview::conclusion))) }
            @for sentence in crate::explanation::summary(view) {
                p.lead { (printable(&sentence)) }
            }
        } @else {
            h1 { (view.status_note().unwrap_or("No result.".into())) }
        }
    }
}

fn sign_and_word(verdict: Verdict) -> (char, &'static str) {
    match verdict {
        Verdict::Faster => ('▲', "Faster"),
        Verdict::Slower => ('▼', "Slower"),
        Verdict::Same => ('=', "Same"),
        Verdict::Inconclusive => ('?', "Inconclusive"),
        Verdict::Unreliable => ('!', "Unreliable"),
    }
}

/// Renders one record's results, kernels, failures and sweep. `index` is the record's position on
/// the page, which keeps its sort buttons separate from those of other records.
fn results(view: &RecordView, overview: Option<&MultiMetricOverview>, index: usize) -> Markup {
    let (results, results_table) = match overview {
        Some(overview) => (
            overview.rows_by_importance.clone(),
            overview.table(&overview.rows_by_importance),
        ),
        None => (
            view.headline_results().collect(),
            summary::results_table(view),
        ),
    };
    let all_remarks = remarks(&summary::remarks(view, overview));
    html! {
        @for alert in summary::alerts_outside_headline(view) {
            p.alert { "Also: " (printable(&alert)) }
        }
        @if let Some(overview) = overview.filter(|_| view.measurements.is_a_suite()) {
            (all_remarks)
            h2 { "Each row, with its 95% interval" }
            (rows::render(overview, view.plan.margin_pct, index))
        } @else {
            @if !results.is_empty() {
                h2 { "The difference, with its 95% interval" }
                (charts::intervals(view, &results))
                (table(&results_table))
            }
            (all_remarks)
        }
        @if let Some(kernels) = KernelTableView::of(view) {
            h2 { (kernels.title()) }
            (kernels::bar_chart(&kernels))
            (table(&kernels.table(&kernels.shown)))
            @if let Some(rest) = kernels.hidden_summary() {
                details { summary { (rest) } (table(&kernels.table(&kernels.hidden))) }
            }
            (remarks(&kernels.notes()))
            @for details in crate::explanation::details(view, &kernels) {
                (kernels::machine_code(&details))
            }
        }
        @for (title, rows) in crate::timeline::tables(view) {
            h2 { (printable(&title)) }
            (table(&rows))
        }
        @if let Some(((title, functions), profile)) = crate::functions::table(view).zip(view.measurements.profile.as_ref()) {
            h2 { (printable(&title)) }
            (table(&functions))
            @for graph in view.plan.candidates().filter_map(|side| flame_graph::render(profile, side)) { (graph) }
        }
        @for failure in view.failures() {
            (preformatted(&failure))
        }
        @if let Some(sweep) = SweepView::of(view) {
            h2 { "The sweep" }
            (remarks(&sweep.winner_lines()))
            (heat_map::render(view, &sweep))
            details { summary { "All cells" } (table(&sweep.grid())) }
        }
    }
}

fn launches(view: &RecordView, overview: Option<&MultiMetricOverview>) -> Markup {
    let notable = overview
        .into_iter()
        .flat_map(|it| &it.rows_by_importance)
        .map(|result| result.row.metric);
    let metrics: IndexSet<MetricId> = notable.chain(view.measurements.metrics.keys()).collect();
    html! {
        @if view.launch_count() > 0 {
            h2 { "Every launch, in time order" }
            ul.legend {
                @for (id, side) in view.plan.sides.iter_enumerated() {
                    li { (charts::legend_mark(id)) " " b { (id) } " " (printable(&side.title())) }
                }
            }
            @for metric in metrics.into_iter().take(MAX_CHARTED_METRICS) {
                (charts::launches(view, metric))
            }
            (charts::gpu(view))
        }
    }
}

/// Renders the command that repeats the run, and details of its machine, duration and recipe.
fn run_details(view: &RecordView) -> Markup {
    let (machine, seconds) = (&view.measurements.machine, view.measurements.seconds);
    let run = format!(
        "{} launches in {}, from {}",
        view.launch_count(),
        text::seconds(seconds),
        view.plan.started
    );
    let rental = machine.rental.map(|rental| {
        let share = rental
            .gpu_share
            .map(|share| format!(", {:.0}% of its GPUs", share * 100.0));
        format!(
            "machine {}{}, about ${:.2}",
            rental.machine_id,
            share.unwrap_or_default(),
            rental.dollars
        )
    });
    let facts = [
        (
            "GPU",
            if machine.gpus.is_empty() {
                String::new()
            } else {
                view.hardware()
            },
        ),
        ("Driver", machine.driver.clone().unwrap_or_default()),
        ("CPU", machine.cpu.clone()),
        ("Rental", rental.unwrap_or_default()),
        ("Run", if seconds > 0.0 { run } else { String::new() }),
        ("Recipe", view.plan.program.recipe_origin.clone()),
    ];
    html! {
        @if !view.plan.command.is_empty() {
            h2 { "To repeat it" }
            (preformatted(&view.plan.command))
        }
        dl {
            @for (name, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
                dt { (name) }
                dd { (printable(fact)) }
            }
        }
    }
}
