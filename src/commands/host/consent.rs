//! Gets the user's consent before something private leaves this machine: an untracked file that goes
//! into an image, or an image that goes where anyone can read it.

use anyhow::Result;
use bench_core::{refuse, text};
use bench_host::image::contents::ImageContents;
use bench_host::image::name::PublishDestination;
use bench_host::source::checkout_root;
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use std::io::IsTerminal;
use std::path::{Component, Path, PathBuf};

const MAX_FILES_LISTED: usize = 20;

/// What the user has agreed to on the command line.
#[derive(Clone, Default)]
pub struct Consent {
    /// The untracked files and folders that `--include` names.
    pub included: Vec<PathBuf>,
    /// Whether `--yes` allows a push to where anyone can read.
    pub allows_public_push: bool,
}

/// Whether a person can read a question and answer it.
pub fn has_a_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Shows `prompt`, and returns the line that answers it on standard input.
pub async fn read_answer(prompt: String, interrupt: &Interrupt) -> Result<String> {
    let read = move || {
        console::print_to_stderr(&prompt);
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        Ok(answer.trim().to_owned())
    };
    interrupt.run_blocking_or_abandon(read).await
}

/// Asks a question, and returns whether the answer is yes.
pub async fn ask(question: String, interrupt: &Interrupt) -> Result<bool> {
    let answer = read_answer(format!("{question} [y/N] "), interrupt).await?;
    Ok(["y", "yes"].contains(&answer.to_lowercase().as_str()))
}

/// Like `ask`, but the answer is no unless a person can read the question.
async fn ask_at_a_terminal(question: String, interrupt: &Interrupt) -> Result<bool> {
    Ok(has_a_terminal() && ask(question, interrupt).await?)
}

/// Resolves `..` in a path without following links, since git tracks a link and not its target.
fn without_parent_steps(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

impl Consent {
    /// Fails unless the user agrees to each of the `untracked` files, whose paths start from the
    /// checkout's root.
    pub async fn require_for_files(
        &self,
        untracked: &[String],
        interrupt: &Interrupt,
    ) -> Result<()> {
        let folder = std::env::current_dir()?;
        let root = checkout_root(&folder).unwrap_or(folder.clone());
        let included = Vec::from_iter(
            self.included
                .iter()
                .map(|it| without_parent_steps(&folder.join(it))),
        );
        let is_included = |file: &String| included.iter().any(|it| root.join(file).starts_with(it));
        let unnamed = Vec::from_iter(untracked.iter().filter(|file| !is_included(file)));
        let to_root = "../".repeat(folder.strip_prefix(&root).map_or(0, |it| it.iter().count()));
        let listed = unnamed.iter().take(MAX_FILES_LISTED);
        let listed = Vec::from_iter(
            listed.map(|it| text::printable(&text::shell_words([format!("{to_root}{it}")]))),
        );
        let statement = format!(
            "the image would take these files along, which git does not track: {}{}",
            listed.join(", "),
            text::and_more(unnamed.len() - listed.len())
        );
        if unnamed.is_empty()
            || ask_at_a_terminal(format!("bench: {statement}\nInclude them?"), interrupt).await?
        {
            return Ok(());
        }
        refuse!(
            "{statement}. Name each file or folder that may leave this machine with --include PATH, \
             and have git ignore the others before they are built"
        )
    }

    /// Fails if anyone can read `destination`, unless the user agrees or the image's `contents` are
    /// public already. They are `None` for an image that was made earlier.
    pub async fn require_for_push(
        &self,
        destination: &PublishDestination,
        contents: Option<&ImageContents>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        if self.allows_public_push || !destination.is_readable_by_anyone() {
            return Ok(());
        }
        let mut reason = "bench cannot tell whether what it holds is public";
        if let Some(ImageContents::ToBuild(plan)) = contents.cloned() {
            if interrupt
                .run_blocking_or_abandon(move || plan.is_public())
                .await?
            {
                return Ok(());
            }
            reason = "not all of its commits and files can be fetched from a public forge";
        }
        let statement = format!("anyone can read an image on ttl.sh, and {reason}");
        if ask_at_a_terminal(format!("bench: {statement}.\nPush it there?"), interrupt).await? {
            return Ok(());
        }
        refuse!("{statement}; pass --yes to push it all the same, or use a private --registry")
    }
}
