//! The workflow that the docs give.

use crate::support::*;

#[test]
#[ignore = "needs actionlint"]
fn the_workflow_is_valid_and_gives_a_fork_no_secret() {
    let workflow = include_str!("../../docs/ci.md")
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let project = Project::new();
    project.write("repo/.github/workflows/bench.yml", workflow);
    Ran::from(project.command("actionlint", "").output().unwrap()).exits(0);
    assert!(
        !workflow.contains("secrets.")
            && !workflow.contains("pull_request_target")
            && workflow.contains("persist-credentials: false")
    );
}
