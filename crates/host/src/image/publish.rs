//! Pushes a comparison image to a registry, for `bench publish`. It also writes the commands that
//! the user can paste to run the image on another machine.

use super::engine::{DockerEngine, engine_error_message, stored_credentials};
use super::name::ImageName;
use anyhow::{Result, anyhow, ensure};
use bench_core::text;
use bench_runner::console::TerminalStatusLine;
use bollard::query_parameters::{PushImageOptions, TagImageOptions};
use futures_util::TryStreamExt;

/// The least disk space, in gigabytes, to request for a rented machine that runs an image.
pub const MIN_DISK_GB: u32 = 12;

/// Tags the image `local` as `remote`, and pushes it with the user's `docker login`.
pub async fn push(engine: &DockerEngine, local: &ImageName, remote: &ImageName) -> Result<()> {
    ensure!(
        engine.inspect(&local.to_string()).await?.is_some(),
        "there is no local image {local}; make it with `bench build`"
    );
    let tag_options = TagImageOptions {
        repo: Some(remote.repository.clone()),
        tag: Some(remote.tag.clone()),
    };
    engine
        .docker
        .tag_image(&local.to_string(), Some(tag_options))
        .await?;
    tracing::info!("pushing {remote}");
    let host = remote.host_and_path().0;
    let push_error = |error| {
        let message = engine_error_message(error);
        let is_login_problem = ["unauthorized", "denied", "auth", "forbidden"]
            .iter()
            .any(|sign| message.to_lowercase().contains(sign));
        let token_advice = if host == "ghcr.io" {
            ", with a classic token that has write:packages"
        } else {
            ""
        };
        let advice = if is_login_problem {
            format!("run `docker login {host}`{token_advice}")
        } else {
            "check --registry".to_owned()
        };
        anyhow!("cannot push {remote}: {message}; {advice}, then `bench publish --image {local}`")
    };
    let options = PushImageOptions {
        tag: Some(remote.tag.clone()),
        ..PushImageOptions::default()
    };
    let mut updates = std::pin::pin!(engine.docker.push_image(
        &remote.repository,
        Some(options),
        stored_credentials(host)
    ));
    let live = TerminalStatusLine::default();
    let mut has_digest = false;
    while let Some(update) = updates.try_next().await.map_err(push_error)? {
        let status = update.status.unwrap_or_default();
        let sent = update
            .progress_detail
            .and_then(|detail| detail.current.zip(detail.total));
        match sent {
            Some((sent, total)) => live.set(&format!(
                "{status}: {} of {} MB",
                sent / 1_000_000,
                total / 1_000_000
            )),
            None => live.set(&status),
        }
        has_digest |= status.contains("digest: ");
    }
    ensure!(
        has_digest,
        "the push of {remote} ended before the registry confirmed it; try again"
    );
    Ok(())
}

/// Returns the commands for the user to paste, which run `image` on vast.ai or with Docker.
/// `arguments` are passed to bench inside the image on vast.ai.
pub fn run_instructions(image: &ImageName, is_private: bool, arguments: &[String]) -> String {
    let login = if is_private {
        format!(" --login '-u USER -p TOKEN {}'", image.host_and_path().0)
    } else {
        String::new()
    };
    let arguments = format!(" --args {}", text::shell_words(arguments));
    format!(
        "IMAGE: {image}\n\n\
         On vast.ai:\n  vastai create instance <OFFER_ID> --image {image} --disk {MIN_DISK_GB}{login}{}\n\n\
         On a machine with Docker and a GPU:\n  docker run --rm --gpus all {image}\n\n{image}\n",
        arguments.trim_end()
    )
}
