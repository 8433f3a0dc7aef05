//! Implements `bench comment`, which posts a report on a GitHub pull request from a `workflow_run`
//! job, and updates the same comment on later runs.
//!
//! The record comes from a job that ran the pull request's untrusted code. It is therefore used
//! only for the comment's text, and GitHub's event alone decides which pull request gets the
//! comment.

use anyhow::{Result, bail, ensure};
use bench_core::model::Secret;
use bench_core::store::import;
use bench_core::{folders, refusal, refuse, regex, text};
use bench_report::ReportFormat;
use bench_runner::console;
use reqwest::{Client, Method};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 100;
/// The author of comments made with a workflow's `GITHUB_TOKEN`. It is hard-coded because that
/// token is not allowed to look up its own user.
const ACTIONS_BOT_LOGIN: &str = "github-actions[bot]";
const MAX_ATTEMPTS: u32 = 6;
const MAX_WAIT: Duration = Duration::from_secs(120);

/// A failed request that may succeed later, with how long GitHub asks to wait.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct PassingFailure {
    cause: String,
    retry_after: Option<Duration>,
}

/// Runs `requests` again, with growing pauses, while they end in a `PassingFailure`.
async fn with_retries<T>(requests: impl AsyncFn() -> Result<T>) -> Result<T> {
    for attempt in 1..MAX_ATTEMPTS {
        let outcome = requests().await;
        let Some(failure) = outcome
            .as_ref()
            .err()
            .and_then(|it| it.downcast_ref::<PassingFailure>())
        else {
            return outcome;
        };
        tracing::info!("{failure}; trying again");
        let wait = failure
            .retry_after
            .unwrap_or(Duration::from_secs(1 << attempt));
        tokio::time::sleep(wait.min(MAX_WAIT)).await;
    }
    requests().await
}

/// A minimal authenticated client for GitHub's REST API.
struct GitHubClient {
    client: Client,
    api_url: String,
    token: Secret,
}

fn required_env_var(name: &str) -> Result<String> {
    folders::env_var(name)
        .ok_or_else(|| refusal!("{name} is not set; this command is for a GitHub Actions workflow"))
}

/// Posts or updates the pull request comment that reports `record`. Each `label` has its own
/// comment, so that one pull request can show several comparisons.
pub async fn comment(record: &Path, label: &str) -> Result<()> {
    // The label goes into an HTML comment, in which `--` is not allowed.
    if !regex!(r"^[\w. -]{1,64}$").is_match(label) || label.contains("--") {
        refuse!("--label takes up to 64 letters, digits, dots, spaces and single dashes");
    }
    let event: Value = serde_json::from_str(&text::read(
        required_env_var("GITHUB_EVENT_PATH")?.as_ref(),
        25 << 20,
    )?)?;
    let run = &event["workflow_run"];
    let (Some(commit), Some(branch), Some(owner)) = (
        run["head_sha"].as_str(),
        run["head_branch"].as_str(),
        run["head_repository"]["owner"]["login"].as_str(),
    ) else {
        refuse!(
            "this is no workflow_run event; a token that can write must not be in the job that runs a pull request's code"
        );
    };
    let client = Client::builder()
        .timeout(Duration::from_secs(30))
        .user_agent("bench")
        .build()?;
    let github = GitHubClient {
        client,
        api_url: required_env_var("GITHUB_API_URL")?,
        token: Secret::new(required_env_var("GITHUB_TOKEN")?),
    };
    let repo_path = format!("/repos/{}", required_env_var("GITHUB_REPOSITORY")?);

    let (pulls_path, head) = (format!("{repo_path}/pulls"), format!("{owner}:{branch}"));
    let filter = [("state", "open"), ("head", &head)];
    let pulls = with_retries(async || github.get_all_pages(&pulls_path, &filter).await).await?;
    let pull_numbers = Vec::from_iter(
        pulls
            .iter()
            .filter(|it| it["head"]["sha"] == commit)
            .filter_map(|it| it["number"].as_u64()),
    );
    if pull_numbers.is_empty() {
        tracing::info!(
            "no open pull request is at {commit:.7} any more, so there is nothing to say"
        );
        return Ok(());
    }
    let marker = format!("<!-- bench: {label} -->");
    let body = json!({ "body": format!("{marker}\n{}\n<sub>As the pull request's own workflow reported it, at {commit:.7}.</sub>\n", render_record(record)) });
    let user = match with_retries(async || github.send(Method::GET, "/user", &[], None).await).await
    {
        Err(error) if error.is::<PassingFailure>() => return Err(error),
        answer => answer.unwrap_or_default(),
    };
    let is_bench_comment = |it: &&Value| {
        it["user"]["login"] == user["login"].as_str().unwrap_or(ACTIONS_BOT_LOGIN)
            && it["body"]
                .as_str()
                .is_some_and(|it| it.starts_with(&marker))
    };
    for number in pull_numbers {
        let comments_path = format!("{repo_path}/issues/{number}/comments");
        // A request that seemed to fail may have made the comment, so each attempt looks for it.
        let written = with_retries(async || {
            let comments = github.get_all_pages(&comments_path, &[]).await?;
            let (method, path) = match comments
                .iter()
                .find(is_bench_comment)
                .and_then(|it| it["id"].as_u64())
            {
                Some(id) => (Method::PATCH, format!("{repo_path}/issues/comments/{id}")),
                None => (Method::POST, comments_path.clone()),
            };
            github.send(method, &path, &[], Some(&body)).await
        })
        .await?;
        console::print_line(&text::printable(
            written["html_url"].as_str().unwrap_or_default(),
        ));
    }
    Ok(())
}

/// Renders the record as Markdown. If it cannot be read, returns a "No result" notice, so that the
/// comment does not go on showing an older commit's result.
fn render_record(record: &Path) -> String {
    let read = || {
        ensure!(
            record.symlink_metadata()?.is_file(),
            "it is no ordinary file"
        );
        import::read(&text::read(record, import::MAX_BYTES)?, "record")
    };
    match read() {
        Ok(records) => ReportFormat::MARKDOWN.render(&records),
        Err(error) => {
            tracing::warn!(
                "cannot read {}: {}",
                record.display(),
                text::sanitise_line(&format!("{error:#}"))
            );
            "### No result\n\nThe comparison left no record; its log says why.\n".to_owned()
        }
    }
}

impl GitHubClient {
    async fn send(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Value> {
        let request = self
            .client
            .request(method, format!("{}{path}", self.api_url))
            .query(query);
        let mut request = request
            .bearer_auth(self.token.expose())
            .header("accept", "application/vnd.github+json");
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await.map_err(|error| PassingFailure {
            cause: format!("cannot reach GitHub: {:#}", anyhow::Error::new(error)),
            retry_after: None,
        })?;
        let status = response.status();
        let retry_after = response.headers().get("retry-after");
        let retry_after = retry_after
            .and_then(|it| it.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        let reply = response.json::<Value>().await.unwrap_or_default();
        let message = text::sanitise_line(
            &self
                .token
                .hide_in(reply["message"].as_str().unwrap_or_default()),
        );
        let cause = format!("GitHub answers {status} for {path}: {message}");
        match status.as_u16() {
            200..300 => Ok(reply),
            // A rate limit may also come as a 403 that says when to try again.
            code if code >= 500 || code == 429 || retry_after.is_some() => {
                bail!(PassingFailure { cause, retry_after })
            }
            403 | 404 => bail!("{cause}; the job needs `pull-requests: write`"),
            _ => bail!("{cause}"),
        }
    }

    async fn get_all_pages(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for page in 1..=MAX_PAGES {
            let (size, number) = (PAGE_SIZE.to_string(), page.to_string());
            let query = [query, &[("per_page", &size), ("page", &number)]].concat();
            all.extend(serde_json::from_value::<Vec<Value>>(
                self.send(Method::GET, path, &query, None).await?,
            )?);
            if all.len() < page * PAGE_SIZE {
                break;
            }
        }
        Ok(all)
    }
}
