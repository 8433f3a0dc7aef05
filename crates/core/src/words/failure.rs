//! Words the failure of a launch, a side or a commit. These messages have several lines, and their
//! parts may come from a saved file. Each part is therefore escaped, so that none can start a line
//! of its own.

use crate::model::{
    Cell, CommitFailure, FailedLaunch, FailureReason, LaunchAdvice, LaunchError, Plan, SideFailure,
};
use crate::text::{printable, quoted_lines};
use std::fmt;

/// Returns the whole message for a side's failure, which begins by naming the side and the cell.
pub fn side_failure(plan: &Plan, failure: &SideFailure) -> String {
    let FailedLaunch { cell, error } = match &failure.reason {
        FailureReason::Launch(launch) => launch,
        FailureReason::Sentence(message) => return message.clone(),
    };
    let (side, title) = (failure.side, plan.sides[failure.side].title());
    let heading = match &plan.cells[*cell] {
        Cell::Only => format!("{side}, {title}"),
        cell => format!("{side}, {title} at {}", cell.name()),
    };
    format!("{}: {}", printable(&heading), launch_error(error))
}

/// Returns one line that completes the sentence "The program …".
pub fn launch_error_summary(error: &LaunchError) -> String {
    let mut summary = printable(&error.cause);
    if error.advice.contains(&LaunchAdvice::TryRecipe) {
        summary += "; `bench try` shows what the recipe reads";
    }
    if error.advice.contains(&LaunchAdvice::RunAllRows) {
        summary += ". Only the undecided rows ran; if they need the others, set narrow = false \
                    in [[metric]]";
    }
    summary
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&launch_error(self))
    }
}

/// Returns the summary of the error, with the program's quoted lines and any longer advice.
fn launch_error(error: &LaunchError) -> String {
    let mut message = launch_error_summary(error);
    if error.advice.contains(&LaunchAdvice::CaptureRowNames) {
        message += ".\n\
                    Capture what tells them apart as (?P<name>…), in `pattern` or `section`, or \
                    use `json_name` or `format`.\n\
                    If they are repeats of one, set reduce = \"median\". These collide:";
    }
    if error.quotes_last_lines {
        message += if error.quoted.is_empty() {
            "\nit printed nothing"
        } else {
            "\nits last output:"
        };
    }
    message += &quoted_lines(&error.quoted);
    if error
        .advice
        .contains(&LaunchAdvice::SupplyMissingDependencies)
    {
        message += "\nThe bundle was built on another machine, and may need what the one that \
                    ran it lacks. Install that there, choose a --pod-image that has it, point to \
                    it with --env PATH=… or --env LD_LIBRARY_PATH=…, link statically and without \
                    -march=native, or run an image.";
    }
    if !error.withheld.is_empty() {
        message += &format!("\n{}", withheld_variables(&error.withheld));
    }
    message
}

/// Tells the user of a failed build or launch which variables it did not get.
pub fn withheld_variables(names: &[String]) -> String {
    format!(
        "These variables look secret, and were withheld: {}. If it needs one, list it under \
         `pass_env` in the recipe, or pass --env NAME",
        printable(&names.join(", "))
    )
}

/// Says in one line why a search could not measure a commit.
pub fn commit_failure_summary(failure: &CommitFailure) -> String {
    match failure {
        CommitFailure::NotBuilt { cause, .. } => printable(cause),
        CommitFailure::LaunchFailed { error } => launch_error_summary(error),
        CommitFailure::LacksMetric { name } => format!("gives no `{}`", printable(name)),
        // Only the whole message was saved, so its first line serves as the summary.
        CommitFailure::Sentence(message) => message.lines().next().unwrap_or_default().to_owned(),
    }
}

/// Says why a search could not measure a commit, and quotes the output that shows it.
pub fn commit_failure(failure: &CommitFailure) -> String {
    match failure {
        CommitFailure::NotBuilt { quoted, .. } => {
            commit_failure_summary(failure) + &quoted_lines(quoted)
        }
        CommitFailure::LaunchFailed { error } => launch_error(error),
        CommitFailure::LacksMetric { .. } => commit_failure_summary(failure),
        CommitFailure::Sentence(message) => message.clone(),
    }
}
