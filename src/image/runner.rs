//! Gets the runner into a local image: our own binary if it starts in the base, else one built from carried sources.

use super::context::{Builder, Context};
use crate::text;
use anyhow::{Context as _, Result};
use bollard::query_parameters::BuildImageOptions;

static SOURCES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sources.tar"));

/// `rust_image` builds it where that is needed; `None` means the Dockerfile's own, which is pulled.
pub async fn image(
    builder: &Builder<'_>,
    base: &str,
    base_id: &str,
    rust_image: Option<&str>,
) -> Result<String> {
    let name = |key: String| format!("bench-runner:{:.24}", text::digest(key));
    let compiled = name(format!(
        "{} {} {:?}",
        text::digest(SOURCES),
        builder.platform,
        rust_image.map(|_| base_id)
    ));
    if builder.engine.inspect(&compiled).await?.is_some() {
        return Ok(compiled);
    }
    if cfg!(target_os = "linux") {
        let binary =
            std::fs::read(std::env::current_exe()?).context("cannot read bench's own binary")?;
        let copied = name(format!("{} {base_id}", text::digest(&binary)));
        if builder.engine.inspect(&copied).await?.is_some() {
            return Ok(copied);
        }
        let mut context = Context::new()?;
        let trial = format!(
            "FROM {base}\nCOPY bench /usr/local/bin/bench\nRUN [\"/usr/local/bin/bench\", \"--version\"]\n"
        );
        context.add_file("Dockerfile", trial.as_bytes(), 0o644)?;
        context.add_file("bench", &binary, 0o755)?;
        match builder
            .build(&copied, BuildImageOptions::default(), context)
            .await
        {
            Ok(()) => return Ok(copied),
            Err(_) => tracing::info!("this binary of bench does not start in {base}"),
        }
    }
    tracing::info!("building the runner, once for this version of bench");
    let mut context = Context::new()?;
    context.add_archive(SOURCES)?;
    let buildargs = rust_image.map(|image| [("RUST_IMAGE".to_owned(), image.to_owned())].into());
    let built = builder
        .build(
            &compiled,
            BuildImageOptions {
                buildargs,
                ..Default::default()
            },
            context,
        )
        .await;
    built.context(match rust_image {
        Some(_) => "cannot build the runner; --base-image serves every stage, so it needs cargo, or a glibc that this bench starts with",
        None => "cannot build the runner",
    })?;
    Ok(compiled)
}
