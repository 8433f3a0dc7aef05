//! Renders a bisection or a history as one self-contained HTML page. Besides the tables and
//! conclusions, it has a chart of each measured commit's change against the first.

use super::view;
use crate::html::change_axis::ChangeAxis;
use crate::html::charts::{percent, svg};
use crate::html::parts::{page, preformatted, remarks, table};
use bench_core::model::{MeasuredCommit, Search};
use bench_core::store::search_line;
use bench_core::text::printable;
use maud::{Markup, html};

const HEIGHT: f64 = 220.0;

pub fn render(search: &Search) -> String {
    let content = html! {
        p.subject { (printable(&view::subtitle(search))) }
        h1.counts { (printable(&view::headline(search))) }
        @if let Some(note) = view::status_note(search) { p.alert { (note) } }
        @for (index, section) in view::sections(search).iter().enumerate() {
            @if let Some(title) = &section.title { h2 { (printable(title)) } }
            @for (label, sentence) in &section.sentences {
                p.lead { b { (label) ": " } (printable(sentence)) }
            }
            @if index == 0 { (chart(search)) }
            @if let Some(rows) = &section.table { (table(rows)) }
        }
        (remarks(&view::remarks(search)))
        h2 { "To repeat it" }
        (preformatted(&search.command))
        p.aside {
            (printable(&view::measuring_summary(search)))
            ", from " (printable(&search.started))
        }
    };
    page(&format!("{} {}", search.program, search.kind), content)
}

fn chart(search: &Search) -> Markup {
    let timeline = &search.timeline;
    let (Some(first), Some(last)) = (
        timeline.measured_commits.first(),
        timeline.measured_commits.last(),
    ) else {
        return html! {};
    };
    let [min_pct, max_pct] = view::extent(timeline);
    let axis = ChangeAxis::covering(
        min_pct.min(-search.margin_pct),
        max_pct.max(search.margin_pct),
        5.0,
    );
    let y = |pct: f64| (10.0 * (20.0 + HEIGHT * (1.0 - axis.fraction(pct)))).round() / 10.0;
    let x = |it: &MeasuredCommit| {
        percent(0.02 + 0.96 * it.position as f64 / last.position.max(1) as f64)
    };
    let bounds = |it: &MeasuredCommit| view::bounds(it.since_first.as_ref()).map(y);
    let step_label = |it: &MeasuredCommit| {
        search_line::step_label(search, &timeline.spans, it).unwrap_or_default()
    };
    let content = html! {
        @for (tick, label) in axis.ticks() {
            line class=(if tick == 0.0 { "zero" } else { "grid" })
                x2="100%" y1=(y(tick)) y2=(y(tick)) {}
            text.end x="-6" y=(y(tick) + 4.0) { (label) }
        }
        @for pair in timeline.measured_commits.windows(2) {
            line class={ "way " (step_label(&pair[1])) }
                x1=(x(&pair[0])) y1=(bounds(&pair[0])[1])
                x2=(x(&pair[1])) y2=(bounds(&pair[1])[1]) {}
        }
        @for measured in &timeline.measured_commits {
            @let [low, change, high] = bounds(measured);
            @let x = x(measured);
            @let step_label = step_label(measured);
            g class=(step_label) {
                title {
                    (printable(measured.commit.short())) " " (printable(&measured.commit.subject))
                }
                line.whisker x1=(x) x2=(x) y1=(low) y2=(high) {}
                circle.estimate cx=(x) cy=(change) r="3.5" {}
                @if step_label == "faster" || step_label == "slower" {
                    text.label.middle x=(x) y=(high - 8.0) { (printable(measured.commit.short())) }
                }
            }
        }
        text y=(HEIGHT + 38.0) { (printable(first.commit.short())) }
        text.end x="100%" y=(HEIGHT + 38.0) { (printable(last.commit.short())) }
    };
    html! {
        h2 { "Each " (search.noun()) " against the first, with its 95% interval" }
        (svg("The change along the commits, with its steps named", HEIGHT + 44.0, content))
    }
}
