//! Runs actionlint on this project's GitHub workflows and on the examples in the documentation.
//! Users copy those examples, so the test also checks that they expose no secret to a fork.

use crate::support::*;

#[test]
#[ignore = "needs actionlint"]
fn the_workflows_are_valid_and_give_a_fork_no_secret() {
    let (project, docs) = (TestProject::new(), include_str!("../../docs/ci.md"));
    let mut examples = docs
        .split("```yaml\n")
        .skip(1)
        .map(|it| it.split("```").next().unwrap());
    let (compare, comment) = (examples.next().unwrap(), examples.next().unwrap());
    let project_workflows = [
        include_str!("../../.github/workflows/test.yml"),
        include_str!("../../.github/workflows/release.yml"),
    ];
    for (number, workflow) in [compare, comment]
        .iter()
        .chain(&project_workflows)
        .enumerate()
    {
        // Refer to the action by a local path, so that actionlint checks its inputs too.
        project.write(
            &format!("repo/.github/workflows/{number}.yml"),
            workflow.replace("OWNER/bench@v0.1.0", "./"),
        );
    }
    project.write("repo/action.yml", include_str!("../../action.yml"));
    FinishedCommand::from(project.command("actionlint", "").output().unwrap()).exits(0);
    assert!(
        !compare.contains("secrets.")
            && !compare.contains("write")
            && compare.contains("persist-credentials: false")
    );
    assert!(!comment.contains("checkout"));
}
