//! `bench init`: runs a command once, and writes a recipe that is known to read that output.

mod draft;
mod guess;
mod listen;

use crate::interrupt::Interrupt;
use crate::launch::process::{self, End};
use crate::model::UserText;
use crate::readers::Workload;
use crate::recipe::FILE_NAME;
use crate::{console, folders, refuse, text};
use anyhow::{Result, bail};
use listen::{Heard, Listener};
use std::path::PathBuf;
use std::time::Duration;

pub struct InitRequest {
    pub working_folder: PathBuf,
    pub command: Vec<String>,
    pub timeout: Duration,
    /// Replaces a recipe that is there.
    pub force: bool,
}

pub async fn init(request: &InitRequest, interrupt: &Interrupt) -> Result<()> {
    let folder = &request.working_folder;
    let path = folder.join(FILE_NAME);
    if path.exists() && !request.force {
        refuse!(
            "{FILE_NAME} exists; see what it reads with `bench try`, or replace it with --force"
        );
    }
    tracing::info!(
        "running {} once; if it never ends, it is stopped after a few reports, or by Ctrl-C",
        UserText::new(&text::shell_words(&request.command))
    );
    let command = process::Command {
        words: request.command.clone(),
        folder: folder.clone(),
        ..Default::default()
    };
    let mut listener = Listener::new(request.timeout);
    let (end, _) = process::supervise(&command, &mut listener, interrupt).await?;

    let ranked = listener.ranked(!matches!(end, End::Exited(_)));
    let mut lines = draft::head(&request.command, folder);
    lines.extend(ending(end, ranked.first(), &listener.last_lines.quoted())?);
    lines.extend(draft::metrics(
        &ranked.iter().map(|heard| &heard.guess).collect::<Vec<_>>(),
    ));
    let recipe = lines.join("\n") + "\n";
    Workload::parse(&recipe, FILE_NAME)?;
    folders::replace_file(&path, recipe.as_bytes())?;
    console::print(&recipe);
    tracing::info!(
        "wrote {FILE_NAME}. Check it with `bench try`; then `bench compare main my-branch`"
    );
    Ok(())
}

/// The recipe's line on how the program ends, if it needs one.
fn ending(end: End, best: Option<&Heard>, printed: &str) -> Result<Option<String>> {
    let line = match (end, best) {
        (End::Exited(status), _) if status.success() => return Ok(None),
        (End::Exited(status), Some(_)) if status.code().is_some() => {
            tracing::warn!(
                "it {}; if that is not its normal end, remove exit_codes",
                process::describe(status)
            );
            format!(
                "exit_codes = [{}]  # what it exited with",
                status.code().unwrap_or_default()
            )
        }
        (End::Exited(status), _) => {
            bail!(
                "the command {}, so no recipe was written{printed}",
                process::describe(status)
            )
        }
        (End::Interrupted(signal), None) => return Err(signal.into()),
        (End::Stopped, None) => bail!(
            "the command printed no speed and did not end; \
             raise --timeout, or see docs/recipes.md for `terminal` and counters{printed}"
        ),
        (_, Some(Heard { guess, count: 1 })) => {
            format!(
                "ends = {{ after = '{}' }}  # it waits after its result",
                guess.pattern
            )
        }
        (_, Some(_)) => "ends = \"window\"  # it runs until stopped".to_owned(),
    };
    Ok(Some(line))
}
