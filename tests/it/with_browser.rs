//! The page in a real browser.

use crate::simulation::{run, sweeping};
use crate::support::*;
use revbench::model::Record;

/// Shows the page in a frame as wide as a phone, and reports on it.
const INSPECTOR: &str = r#"<iframe src="page.html" style="width:360px;height:900px" onload="
    const page = this.contentDocument, root = page.documentElement, h1 = page.querySelector('h1');
    document.body.textContent = JSON.stringify({
        overflows: root.scrollWidth > root.clientWidth, headline: h1.textContent, top: h1.getBoundingClientRect().top < 200,
        active: page.querySelectorAll('script, img, link, a, [src], [href]').length,
        loaded: this.contentWindow.performance.getEntriesByType('resource').length,
        marks: page.querySelectorAll('.marks text').length, squares: page.querySelectorAll('.heat td').length,
        paper: getComputedStyle(page.body).backgroundColor })"></iframe>"#;

fn inspect(record: Record, flags: &str) -> Ran {
    let project = Project::new();
    project.write("page.html", crate::formats::rendered("html", &[record]));
    project.write("inspector.html", INSPECTOR);
    let offline = "--disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND'";
    let arguments = format!(
        "--headless --no-sandbox {offline} --allow-file-access-from-files {flags} --dump-dom {}",
        project.word("inspector.html")
    );
    Ran::from(project.command("chromium", &arguments).output().unwrap())
        .says(r#""overflows":false"#)
        .says(r#""top":true,"active":0,"loaded":0"#)
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_fits_a_phone_in_light_and_dark_and_runs_nothing() {
    inspect(crate::formats::hostile(), "")
        .says("Faster +10.")
        .says(r#""marks":8"#)
        .says("rgb(255, 255, 255)");
    let sweep = run(2, sweeping(9), |it| {
        Ok(vec![
            crate::schedule::n(&it).parse::<f64>().unwrap() / (1 + it.side.0) as f64,
        ])
    });
    inspect(sweep, "--blink-settings=preferredColorScheme=0")
        .says("Slower -50.0")
        .says(r#""squares":18"#)
        .says("rgb(18, 22, 27)");
}
