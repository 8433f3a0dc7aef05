//! Puts the runner, which is the `bench` binary that measures inside an image, into a local image
//! that others copy it from. This process's own binary serves if it starts in the base image.
//! Otherwise, as on a Mac, a runner is compiled in Docker from the sources that the binary carries.

use super::context::{DockerBuildContext, ImageBuilder};
use anyhow::{Context as _, Result};
use bench_core::text;
use bollard::query_parameters::BuildImageOptions;

/// Returns the name of an image that holds a runner which starts in `base`. If one must be
/// compiled, that is done from the tar archive `sources` in `rust_image`. With no `rust_image`, the
/// Dockerfile's default is pulled.
pub async fn find_or_build_image(
    builder: &ImageBuilder<'_>,
    base: &str,
    base_id: &str,
    rust_image: Option<&str>,
    sources: &[u8],
) -> Result<String> {
    let image_name = |key: String| format!("bench-runner:{:.24}", text::digest(key));
    let compiled_image = image_name(format!(
        "{} {} {:?}",
        text::digest(sources),
        builder.platform,
        rust_image.map(|_| base_id)
    ));
    if builder.engine.inspect(&compiled_image).await?.is_some() {
        return Ok(compiled_image);
    }
    if cfg!(target_os = "linux") {
        let binary =
            std::fs::read(std::env::current_exe()?).context("cannot read bench's own binary")?;
        let copied_image = image_name(format!("{} {base_id}", text::digest(&binary)));
        if builder.engine.inspect(&copied_image).await?.is_some() {
            return Ok(copied_image);
        }
        let mut context = DockerBuildContext::new()?;
        let dockerfile = format!(
            "FROM {base}\nCOPY bench /usr/local/bin/bench\nRUN [\"/usr/local/bin/bench\", \"--version\"]\n"
        );
        context.add_file("Dockerfile", dockerfile.as_bytes(), 0o644)?;
        context.add_file("bench", &binary, 0o755)?;
        match builder
            .build(&copied_image, BuildImageOptions::default(), &mut context)
            .await
        {
            Ok(()) => return Ok(copied_image),
            Err(_) => tracing::info!("this binary of bench does not start in {base}"),
        }
    }
    tracing::info!("building the runner, once for this version of bench");
    let mut context = DockerBuildContext::new()?;
    context.add_archive(sources)?;
    let buildargs = rust_image.map(|image| [("RUST_IMAGE".to_owned(), image.to_owned())].into());
    let built = builder
        .build(
            &compiled_image,
            BuildImageOptions {
                buildargs,
                ..Default::default()
            },
            &mut context,
        )
        .await;
    built.context(match rust_image {
        Some(_) => "cannot build the runner; --base-image serves every stage, so it needs cargo, or a glibc that this bench starts with",
        None => "cannot build the runner",
    })?;
    Ok(compiled_image)
}
