//! Checks that a rented machine will be able to pull the image. The check is made against the
//! registry before anything is rented, so that a missing, private or old image costs nothing.

use crate::image::engine;
use crate::image::name::ImageName;
use crate::image::registry::{self, ImageAccess, PublishedImageInfo, RegistryPullLogin};
use anyhow::{Result, bail};
use bench_core::{folders, refuse};

/// Returns the registry's information about `image`. For a private image, it also returns the login
/// and registry host that a rented machine needs. A public image gets no login, even if one is
/// given.
pub async fn check_pull(
    image: &ImageName,
    login: Option<RegistryPullLogin>,
) -> Result<(PublishedImageInfo, Option<(RegistryPullLogin, String)>)> {
    let host = image.host_and_path().0;
    if registry::is_loopback(host) && folders::env_var("VAST_URL").is_none() {
        refuse!("a rented machine cannot reach {host}; publish to ghcr.io/USER or ttl.sh");
    }
    let mut access = registry::inspect(image, None).await?;
    let mut needed_login = None;
    if let (ImageAccess::Denied, Some(login)) = (&access, &login) {
        if engine::stored_credentials(host)
            .and_then(|stored| stored.password)
            .as_deref()
            == Some(login.token.expose())
        {
            refuse!(
                "BENCH_PULL_TOKEN is the token of your `docker login`, and would go to a stranger's machine; make one that can only read"
            );
        }
        access = registry::inspect(image, Some(login)).await?;
        needed_login = Some((login.clone(), host.to_owned()));
    }
    match access {
        ImageAccess::Pullable(info) if !["amd64", ""].contains(&info.architecture.as_str()) => {
            bail!("{image} is not for amd64; build it without --platform")
        }
        ImageAccess::Pullable(info) => {
            info.labels.refuse_if_too_old(image)?;
            if info.labels.commits.is_empty() {
                tracing::warn!(
                    "{image} lacks the labels of `bench build`; without the runner it gives no result, and cannot destroy itself"
                );
            }
            Ok((info, needed_login))
        }
        ImageAccess::Missing => {
            bail!(
                "{image} is not in its registry, or has expired; publish it again. Nothing was rented"
            )
        }
        ImageAccess::Denied if login.is_some() => {
            bail!(
                "{host} refuses the pull token for {image}; check the name, --pull-user and BENCH_PULL_TOKEN"
            )
        }
        ImageAccess::Denied => bail!(
            "{image} is private or missing; make it public, or pass --pull-user USER with a token that can only read \
             in BENCH_PULL_TOKEN. Nothing was rented"
        ),
    }
}
