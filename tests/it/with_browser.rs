//! Opens the HTML report in headless Chromium. This checks what its source cannot show: that it
//! fits a phone, follows the colour scheme, loads nothing, and sorts without scripts.

use crate::simulation::{run, sweep_spec};
use crate::support::*;
use bench_core::model::Record;

/// A page that loads the report in a frame as wide as a phone, and prints facts about its layout
/// and content as JSON.
const INSPECTOR: &str = r#"<iframe src="page.html" style="width:360px;height:900px" onload="
    const page = this.contentDocument, root = page.documentElement, h1 = page.querySelector('h1');
    document.body.textContent = JSON.stringify({
        overflows: root.scrollWidth > root.clientWidth, headline: h1.textContent, top: h1.getBoundingClientRect().top < 200,
        active: page.querySelectorAll('script, img, link, a, [src], [href]').length,
        loaded: this.contentWindow.performance.getEntriesByType('resource').length,
        marks: page.querySelectorAll('.marks text').length, squares: page.querySelectorAll('.heat td').length,
        paper: getComputedStyle(page.body).backgroundColor })"></iframe>"#;

/// A page that loads a suite's report and clicks each sort button. It prints, as JSON, the first
/// and last row in each order, and how many rows have their interval drawn.
const SORTER: &str = r#"<iframe src="page.html" style="width:360px;height:900px" onload="
    const page = this.contentDocument, rows = [...page.querySelectorAll('.list .row')], seen = {};
    for (const label of page.querySelectorAll('.rows label')) {
        label.click();
        const sorted = rows.map(row => [row.getBoundingClientRect().top, row.querySelector('.name').textContent]).sort((a, b) => a[0] - b[0]);
        seen[label.textContent] = [sorted[0][1], sorted.at(-1)[1]];
    }
    seen.drawn = rows.filter(row => row.querySelector('.plot i').getBoundingClientRect().width > 0).length;
    seen.overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
    document.body.textContent = JSON.stringify(seen)"></iframe>"#;

/// Opens a record's HTML report, and asserts that its headline is near the top and that it has no
/// scripts, links or external resources.
fn inspect(record: Record, flags: &str) -> FinishedCommand {
    open(record, INSPECTOR, flags).says(r#""top":true,"active":0,"loaded":0"#)
}

/// Has Chromium open the page `inspector`, which frames the record's HTML report, and asserts that
/// the report does not overflow sideways. Returns Chromium's output.
fn open(record: Record, inspector: &str, flags: &str) -> FinishedCommand {
    let project = TestProject::new();
    project.write(
        "page.html",
        crate::report_formats::rendered("html", &[record]),
    );
    project.write("inspector.html", inspector);
    let offline = "--disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND'";
    let arguments = format!(
        "--headless --no-sandbox {offline} --allow-file-access-from-files {flags} --dump-dom {}",
        project.quoted_path("inspector.html")
    );
    FinishedCommand::from(project.command("chromium", &arguments).output().unwrap())
        .says(r#""overflows":false"#)
}

#[test]
#[ignore = "needs Chromium"]
fn a_suites_plot_is_sorted_by_a_click() {
    open(crate::suites::large_suite_record(), SORTER, "")
        .says(r#""importance":["row300","#)
        .says(r#""change":["row300","row7"],"name":["row0","row99"]"#)
        .says(r#""drawn":500"#);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_fits_a_phone_in_light_and_dark_and_runs_nothing() {
    inspect(crate::report_formats::hostile_record(), "")
        .says("Faster +10.")
        .says(r#""marks":8"#)
        .says("rgb(255, 255, 255)");
    let sweep = run(2, sweep_spec(9), |it| {
        Ok(vec![
            crate::schedule::swept_n(&it).parse::<f64>().unwrap() / (1 + it.side.0) as f64,
        ])
    });
    inspect(sweep, "--blink-settings=preferredColorScheme=0")
        .says("Slower -50.0")
        .says(r#""squares":18"#)
        .says("rgb(18, 22, 27)");
}
