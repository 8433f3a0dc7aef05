//! Keeps Docker's cache from pairing an old build with a new one where their age matters. The
//! stages that one bench process builds are a batch, which is named by its time. A build that
//! talked to a server, or was not watched, must be of the newest batch among the sides.
//!
//! Each stage records its batch, and `review-builds.sh` fails the image if one is too old. That
//! stage then gets the newest batch's name as a build argument, which changes its key in the cache.
//! The same sides lead to the same argument again, so they stay cached.

use super::context::ImageBuildFailed;
use bench_core::regex;
use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

/// The build argument that tells a stage its batch. Docker leaves only the proxy arguments out of
/// a step's key in the cache, and this is the least used of them.
const BATCH_ARGUMENT: &str = "FTP_PROXY";
/// With a side's folder after it, this is the build argument that renews that side's stage.
const RENEW_ARGUMENT: &str = "BENCH_RENEW_";

/// The batch that is being built, and the stages that have turned out to need renewing.
pub struct StageBatch {
    name: String,
    pub build_arguments: HashMap<String, String>,
}

impl StageBatch {
    pub fn start() -> StageBatch {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let name = now.unwrap_or_default().as_millis().to_string();
        StageBatch {
            build_arguments: [(BATCH_ARGUMENT.into(), format!("bench-batch-{name}"))].into(),
            name,
        }
    }

    /// Renews the stages that `error` names as too old. Returns whether to build the image again.
    pub fn renew_stages_named_in(&mut self, error: &anyhow::Error) -> bool {
        let failed = error.downcast_ref::<ImageBuildFailed>();
        let last_line = failed.and_then(|it| it.quoted.last());
        let complaint = regex!(r"^these builds are not of the newest batch \((\d*)\):(( [a-z])+)$");
        let Some(found) = last_line.and_then(|line| complaint.captures(line)) else {
            return false;
        };
        let newest = if found[1].is_empty() {
            &self.name
        } else {
            &found[1]
        };
        let mut is_any_renewed = false;
        for side in found[2].split_whitespace() {
            let argument = format!("{RENEW_ARGUMENT}{side}");
            let before = self.build_arguments.insert(argument, newest.to_owned());
            if before.as_deref() != Some(newest) {
                tracing::info!(
                    "{}: its cached build talked to a server or was not watched, so it needs one \
                     that is as new as the others",
                    side.to_uppercase()
                );
                is_any_renewed = true;
            }
        }
        is_any_renewed
    }
}
