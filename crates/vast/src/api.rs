//! Implements a client for the parts of vast.ai's API that bench uses. It keeps to each endpoint's
//! rate limit, retries the requests that are safe to repeat, and classifies errors. Requests go
//! through the `VastTransport` trait so that tests can fake the service and the clock.

use bench_core::model::Secret;
use bench_core::text;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

const MAX_ATTEMPTS: u32 = 5;
/// How long to wait after a create request gets a 429 response, since vast.ai penalises the account
/// for that long.
const CREATE_PENALTY: Duration = Duration::from_secs(12);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 200;

/// An HTTP request to vast.ai's API. It does not implement `Debug`, because the body of a create
/// request may contain secrets.
#[derive(Clone)]
pub struct VastRequest {
    pub method: Method,
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub body: Value,
}

/// An HTTP response from vast.ai. It does not implement `Debug`, because the response to a create
/// request contains the instance's API key.
pub struct VastResponse {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: String,
}

/// The network and the clock that the vast.ai client uses. Tests replace them with fakes.
#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait VastTransport {
    async fn send(&self, request: &VastRequest, key: &Secret) -> Result<VastResponse, String>;

    /// Downloads an instance's log from `url`. This takes no API key, so the key cannot leak to the
    /// server that stores the log.
    async fn download(&self, url: &str) -> Result<VastResponse, String>;

    /// Returns the current Unix time in seconds.
    fn now(&self) -> f64;
}

/// The classes of vast.ai API errors, by how the caller should react to them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VastErrorKind {
    /// The request may or may not have taken effect.
    OutcomeUnknown,
    /// The request was refused for now, and can be repeated after a wait.
    RateLimited,
    /// The offer is no longer available.
    OfferGone,
    InstanceGone,
    /// The API key is invalid, has expired, or needs a two-factor login.
    BadKey,
    /// The account has run out of credit or reached a quota, so retrying cannot help.
    AccountLimit,
    /// The request was refused for some other reason.
    Declined,
}

/// A failed vast.ai API request, with its class and a message for the user.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct VastError {
    pub kind: VastErrorKind,
    pub message: String,
}

/// An instance as it appears in vast.ai's list of the account's instances.
#[derive(Debug, Clone, Deserialize)]
pub struct ListedInstance {
    pub id: u64,
    pub label: Option<String>,
    pub actual_status: Option<String>,
    pub intended_status: Option<String>,
    pub status_msg: Option<String>,
}

/// The rate limiter for one API endpoint. Requests go one at a time, and each waits for `interval`
/// after the previous response.
struct RateLimiter {
    interval: Duration,
    next_request_at: Mutex<Instant>,
}

/// The exclusive right to send one request to a rate-limited endpoint.
pub struct RateLimitPermit<'a> {
    interval: Duration,
    next_request_at: MutexGuard<'a, Instant>,
}

impl RateLimiter {
    fn every(seconds: f64) -> RateLimiter {
        RateLimiter {
            interval: Duration::from_secs_f64(seconds),
            next_request_at: Mutex::new(Instant::now()),
        }
    }

    async fn acquire(&self) -> RateLimitPermit<'_> {
        let next_request_at = self.next_request_at.lock().await;
        sleep_until(*next_request_at).await;
        RateLimitPermit {
            interval: self.interval,
            next_request_at,
        }
    }
}

/// A client for vast.ai's API, with a rate limiter for each endpoint.
pub struct VastClient<T> {
    transport: T,
    /// The API's base URL, in a form that is safe to show.
    pub address: String,
    /// The API keys in order of preference. A two-factor session key comes first, and the ordinary
    /// key is used once that has expired.
    keys: Vec<Secret>,
    key_in_use: Cell<usize>,
    search: RateLimiter,
    create: RateLimiter,
    list: RateLimiter,
    show: RateLimiter,
    logs: RateLimiter,
    destroy: RateLimiter,
    /// The latest list of instances, and when it was requested. All rented machines share it, to
    /// save requests.
    listing: Mutex<Option<(Instant, Vec<ListedInstance>)>>,
}

impl<T: VastTransport> VastClient<T> {
    pub fn new(transport: T, address: String, keys: Vec<Secret>) -> VastClient<T> {
        VastClient {
            transport,
            address,
            keys,
            key_in_use: Cell::new(0),
            search: RateLimiter::every(6.0),
            create: RateLimiter::every(4.5),
            list: RateLimiter::every(1.0),
            show: RateLimiter::every(2.0),
            logs: RateLimiter::every(0.1),
            destroy: RateLimiter::every(3.0),
            listing: Mutex::new(None),
        }
    }

    pub fn now(&self) -> f64 {
        self.transport.now()
    }

    /// Returns a short hash of the API key, which tells accounts apart without revealing the key.
    pub fn account_fingerprint(&self) -> String {
        format!(
            "{:.12}",
            text::digest(format!(
                "bench {}",
                self.keys.last().map_or("", Secret::expose)
            ))
        )
    }

    async fn send_once(
        &self,
        mut permit: RateLimitPermit<'_>,
        request: &VastRequest,
    ) -> Result<Value, VastError> {
        let key_index = self.key_in_use.get();
        // Set the next request's time before sending too, in case this future is cancelled while it
        // waits for the response.
        *permit.next_request_at = Instant::now() + permit.interval + Duration::from_secs(1);
        let response = self.transport.send(request, &self.keys[key_index]).await;
        *permit.next_request_at = Instant::now() + permit.interval;
        let response = response.map_err(|cause| VastError {
            kind: VastErrorKind::OutcomeUnknown,
            message: format!("cannot reach {}: {cause}", self.address),
        })?;
        let mut error = match parse_response(&response) {
            Ok(body) => return Ok(body),
            Err(error) => error,
        };
        if error.kind == VastErrorKind::RateLimited {
            let penalty = if request.path.contains("/asks/") {
                CREATE_PENALTY
            } else {
                permit.interval.max(Duration::from_secs(1))
            };
            *permit.next_request_at = Instant::now()
                + response
                    .retry_after
                    .unwrap_or_default()
                    .min(MAX_RETRY_AFTER)
                    .max(penalty);
        } else if error.kind == VastErrorKind::BadKey && key_index + 1 < self.keys.len() {
            // Switch to the next key, and report an error that makes the caller retry.
            self.key_in_use.set(key_index + 1);
            error.kind = VastErrorKind::RateLimited;
        }
        for key in &self.keys {
            error.message = key.hide_in(&error.message);
        }
        Err(error)
    }

    /// Sends a request, and retries it after a rate limit or an unknown outcome. Use this only for
    /// requests that are safe to repeat.
    async fn send_with_retries(
        &self,
        limiter: &RateLimiter,
        request: &VastRequest,
    ) -> Result<Value, VastError> {
        for attempt in 1..MAX_ATTEMPTS {
            match self.send_once(limiter.acquire().await, request).await {
                Err(VastError {
                    kind: VastErrorKind::OutcomeUnknown,
                    ..
                }) => sleep(Duration::from_millis(500) * attempt).await,
                Err(VastError {
                    kind: VastErrorKind::RateLimited,
                    ..
                }) => {}
                result => return result,
            }
        }
        self.send_once(limiter.acquire().await, request).await
    }

    pub async fn search(&self, query: Value) -> Result<Vec<Value>, VastError> {
        let mut body = self
            .send_with_retries(
                &self.search,
                &new_request(Method::POST, "/api/v0/bundles/".into(), query),
            )
            .await?;
        serde_json::from_value(body["offers"].take()).map_err(|_| unexpected_response("a search"))
    }

    pub async fn acquire_create_permit(&self) -> RateLimitPermit<'_> {
        self.create.acquire().await
    }

    /// Rents `offer`, and returns the new instance's id. It never retries the request, because
    /// vast.ai has no idempotency key with which to detect a repeat.
    pub async fn create(
        &self,
        permit: RateLimitPermit<'_>,
        offer: u64,
        body: Value,
    ) -> Result<u64, VastError> {
        let response = self
            .send_once(
                permit,
                &new_request(Method::PUT, format!("/api/v0/asks/{offer}/"), body),
            )
            .await?;
        response["new_contract"]
            .as_u64()
            .ok_or_else(|| unexpected_response("a create"))
    }

    /// Lists all of the account's instances. The previous list is reused if it was requested at
    /// `since` or later.
    pub async fn instances(&self, since: Instant) -> Result<Vec<ListedInstance>, VastError> {
        let mut listing = self.listing.lock().await;
        if let Some((_, instances)) = listing
            .as_ref()
            .filter(|(requested_at, _)| *requested_at >= since)
        {
            return Ok(instances.clone());
        }
        let requested_at = Instant::now();
        let mut instances = Vec::new();
        let mut token = None;
        for _ in 0..MAX_PAGES {
            let mut page = new_request(Method::GET, "/api/v1/instances/".into(), Value::Null);
            let order = json!([{ "col": "id", "dir": "asc" }]);
            page.query = vec![
                ("select_filters", "{}".into()),
                ("order_by", order.to_string()),
                ("limit", "25".into()),
            ];
            page.query.extend(token.map(|token| ("after_token", token)));
            let mut body = self.send_with_retries(&self.list, &page).await?;
            instances.extend(
                serde_json::from_value::<Vec<ListedInstance>>(body["instances"].take())
                    .map_err(|_| unexpected_response("a listing"))?,
            );
            token = body["next_token"].as_str().map(String::from);
            if token.is_none() {
                return Ok(listing.insert((requested_at, instances)).1.clone());
            }
        }
        Err(unexpected_response("a listing"))
    }

    pub async fn exists(&self, id: u64) -> Result<bool, VastError> {
        let show = VastRequest {
            query: vec![("owner", "me".into())],
            ..new_request(Method::GET, format!("/api/v0/instances/{id}/"), Value::Null)
        };
        match self.send_once(self.show.acquire().await, &show).await {
            Err(VastError {
                kind: VastErrorKind::InstanceGone,
                ..
            }) => Ok(false),
            response => Ok(!response?
                .get("instances")
                .ok_or_else(|| unexpected_response("a look at an instance"))?
                .is_null()),
        }
    }

    /// Fetches a snapshot of the end of an instance's log. vast.ai may serve an out-of-date
    /// snapshot.
    pub async fn log(&self, id: u64) -> Option<String> {
        let request = new_request(
            Method::PUT,
            format!("/api/v0/instances/request_logs/{id}/"),
            json!({ "tail": "5000" }),
        );
        let body = self
            .send_once(self.logs.acquire().await, &request)
            .await
            .ok()?;
        for _ in 0..30 {
            sleep(Duration::from_millis(300)).await;
            if let Some(response) = self
                .transport
                .download(body["result_url"].as_str()?)
                .await
                .ok()
                .filter(|response| response.status == 200)
            {
                return Some(response.body);
            }
        }
        None
    }

    pub async fn destroy(&self, id: u64) -> Result<(), VastError> {
        self.send_once(
            self.destroy.acquire().await,
            &new_request(
                Method::DELETE,
                format!("/api/v0/instances/{id}/"),
                json!({}),
            ),
        )
        .await
        .map(drop)
    }
}

fn new_request(method: Method, path: String, body: Value) -> VastRequest {
    VastRequest {
        method,
        path,
        query: Vec::new(),
        body,
    }
}

fn unexpected_response(what: &str) -> VastError {
    VastError {
        kind: VastErrorKind::OutcomeUnknown,
        message: format!("vast.ai's answer to {what} is not as documented"),
    }
}

/// Returns the JSON body of a successful response, or else classifies the error. Any field may be
/// missing, the body may be plain text, and even status 200 may report a failure.
fn parse_response(response: &VastResponse) -> Result<Value, VastError> {
    let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
    if response.status == 200 && body.is_object() && body["success"] != false {
        return Ok(body);
    }
    let fields: Vec<&str> = ["error", "msg", "message", "detail"]
        .iter()
        .filter_map(|field| body[field].as_str())
        .collect();
    let detail = if body.is_null() && response.status != 200 {
        response.body.trim().to_owned()
    } else {
        fields.join(": ")
    };
    let mentions = |signs: &[&str]| {
        signs
            .iter()
            .any(|sign| detail.to_lowercase().contains(sign))
    };
    let (kind, advice) = match response.status {
        _ if mentions(&["no_such_ask"]) => (VastErrorKind::OfferGone, ""),
        _ if mentions(&["insufficient_credit", "lacks credit"]) => (
            VastErrorKind::AccountLimit,
            "; add credit on vast.ai's billing page",
        ),
        _ if mentions(&["spend_rate_limit"]) => (
            VastErrorKind::AccountLimit,
            "; confirm the account's e-mail address, or wait for its limit to grow",
        ),
        _ if mentions(&["search_quota_exceeded"]) => (
            VastErrorKind::AccountLimit,
            "; the day's quota of searches resets at midnight UTC",
        ),
        _ if mentions(&["two factor"]) => {
            (VastErrorKind::BadKey, "; log in with `vastai tfa login`")
        }
        status
            if status == 401
                || mentions(&["auth_error", "invalid user key", "session expired"]) =>
        {
            (
                VastErrorKind::BadKey,
                "; check the key in VAST_API_KEY, or the one stored by `vastai set api-key`",
            )
        }
        429 => (VastErrorKind::RateLimited, ""),
        403 => (
            VastErrorKind::Declined,
            "; the key needs the permissions misc, instance_read and instance_write",
        ),
        404 if mentions(&["not_found", "no_such_instance", "instance not found"]) => {
            (VastErrorKind::InstanceGone, "")
        }
        200 if body.is_object() => (VastErrorKind::Declined, ""),
        400..500 if response.status != 408 => (VastErrorKind::Declined, ""),
        _ => (VastErrorKind::OutcomeUnknown, ""),
    };
    Err(VastError {
        kind,
        message: format!(
            "vast.ai answered {}: {}{advice}",
            response.status,
            text::sanitise_line(&detail)
        ),
    })
}
