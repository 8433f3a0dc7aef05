//! Draws a differential flame graph of the host's call stacks. Its widths are the candidate's samples,
//! and its colours say where those are more or fewer than the baseline's.

use bench_core::model::{HostProfile, SideId};
use bench_core::regex;
use bench_core::text::printable;
use inferno::flamegraph::{self, Options};
use maud::{Markup, PreEscaped, html};

pub fn render(profile: &HostProfile, side: SideId) -> Option<Markup> {
    let lines = Vec::from_iter(profile.stacks.iter().map(|(stack, counts)| {
        let [a, b] =
            [SideId::A, side].map(|it| counts.get(it.0).copied().unwrap_or(0).min(u32::MAX.into()));
        format!("{} {a} {b}", printable(stack))
    }));
    let mut options = Options::default();
    (options.no_javascript, options.image_width, options.title) = (true, Some(1024), String::new());
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg).ok()?;
    // The page has its own style sheet, and runs no script.
    let of_a_document =
        regex!(r#"(?s)<\?xml.*?>|<!.*?>|<style.*?</style>|<script.*?</script>| onload="[^"]*""#);
    let svg = String::from_utf8(svg).ok()?;
    Some(html! {
        div.scroll.flames { (PreEscaped(of_a_document.replace_all(&svg, ""))) }
        p.aside {
            "Each box is a function of " (side) ", above the one that called it. Its width is its time. "
            "Red means that the function itself takes longer than in A, and blue that it takes less."
        }
    })
}
