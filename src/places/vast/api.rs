//! vast.ai's API, within its rate limits.

use crate::model::Secret;
use crate::text;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

const ATTEMPTS: u32 = 5;
/// After a 429 on create, the service counts this long against us.
const CREATE_PENALTY: Duration = Duration::from_secs(12);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 200;

/// Has no `Debug`: the body of a create may hold secrets.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub body: Value,
}

/// Has no `Debug`: the answer to a create holds the instance's key.
pub struct Answer {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: String,
}

#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait Transport {
    async fn send(&self, call: &Call, key: &Secret) -> Result<Answer, String>;

    /// Gets a log. It takes no key, so none can reach the log's address.
    async fn download(&self, url: &str) -> Result<Answer, String>;

    /// Seconds since 1970.
    fn now(&self) -> f64;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request may or may not have taken effect.
    Unsure,
    TooFrequent,
    OfferGone,
    InstanceGone,
    BadKey,
    /// Asking again cannot help.
    Final,
    Declined,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    pub message: String,
}

/// An instance, as the service lists it.
#[derive(Debug, Clone, Deserialize)]
pub struct Listed {
    pub id: u64,
    pub label: Option<String>,
    pub actual_status: Option<String>,
    pub intended_status: Option<String>,
    pub status_msg: Option<String>,
}

/// One endpoint's turns: the next comes an interval after the last one's answer.
struct RateLimit {
    interval: Duration,
    next: Mutex<Instant>,
}

pub struct Turn<'a> {
    interval: Duration,
    next: MutexGuard<'a, Instant>,
}

impl RateLimit {
    fn every(seconds: f64) -> RateLimit {
        RateLimit {
            interval: Duration::from_secs_f64(seconds),
            next: Mutex::new(Instant::now()),
        }
    }

    async fn turn(&self) -> Turn<'_> {
        let next = self.next.lock().await;
        sleep_until(*next).await;
        Turn {
            interval: self.interval,
            next,
        }
    }
}

pub struct Vast<T> {
    transport: T,
    pub address: String,
    /// A two-factor session comes first, and gives way to the ordinary key when it has expired.
    keys: Vec<Secret>,
    key_in_use: Cell<usize>,
    search: RateLimit,
    create: RateLimit,
    list: RateLimit,
    show: RateLimit,
    logs: RateLimit,
    destroy: RateLimit,
    /// The latest listing, with the time that it was asked for. All machines share it.
    listing: Mutex<Option<(Instant, Vec<Listed>)>>,
}

impl<T: Transport> Vast<T> {
    pub fn new(transport: T, address: String, keys: Vec<Secret>) -> Vast<T> {
        Vast {
            transport,
            address,
            keys,
            key_in_use: Cell::new(0),
            search: RateLimit::every(6.0),
            create: RateLimit::every(4.5),
            list: RateLimit::every(1.0),
            show: RateLimit::every(2.0),
            logs: RateLimit::every(0.1),
            destroy: RateLimit::every(3.0),
            listing: Mutex::new(None),
        }
    }

    pub fn now(&self) -> f64 {
        self.transport.now()
    }

    /// Tells accounts apart without giving the key away.
    pub fn account(&self) -> String {
        format!(
            "{:.12}",
            text::digest(format!(
                "bench {}",
                self.keys.last().map_or("", Secret::expose)
            ))
        )
    }

    async fn once(&self, mut turn: Turn<'_>, call: &Call) -> Result<Value, ApiError> {
        let key = self.key_in_use.get();
        // Set now as well, since the caller may stop waiting for the answer.
        *turn.next = Instant::now() + turn.interval + Duration::from_secs(1);
        let answer = self.transport.send(call, &self.keys[key]).await;
        *turn.next = Instant::now() + turn.interval;
        let answer = answer.map_err(|cause| ApiError {
            kind: ErrorKind::Unsure,
            message: format!("cannot reach {}: {cause}", self.address),
        })?;
        let mut error = match judge(&answer) {
            Ok(body) => return Ok(body),
            Err(error) => error,
        };
        if error.kind == ErrorKind::TooFrequent {
            let penalty = if call.path.contains("/asks/") {
                CREATE_PENALTY
            } else {
                turn.interval.max(Duration::from_secs(1))
            };
            *turn.next = Instant::now()
                + answer
                    .retry_after
                    .unwrap_or_default()
                    .min(LONGEST_RETRY_AFTER)
                    .max(penalty);
        } else if error.kind == ErrorKind::BadKey && key + 1 < self.keys.len() {
            self.key_in_use.set(key + 1);
            error.kind = ErrorKind::TooFrequent;
        }
        for key in &self.keys {
            error.message = key.hide_in(&error.message);
        }
        Err(error)
    }

    /// For calls that are safe to repeat.
    async fn patiently(&self, limit: &RateLimit, call: &Call) -> Result<Value, ApiError> {
        for attempt in 1..ATTEMPTS {
            match self.once(limit.turn().await, call).await {
                Err(ApiError {
                    kind: ErrorKind::Unsure,
                    ..
                }) => sleep(Duration::from_millis(500) * attempt).await,
                Err(ApiError {
                    kind: ErrorKind::TooFrequent,
                    ..
                }) => {}
                settled => return settled,
            }
        }
        self.once(limit.turn().await, call).await
    }

    pub async fn search(&self, query: Value) -> Result<Vec<Value>, ApiError> {
        let mut body = self
            .patiently(
                &self.search,
                &call(Method::POST, "/api/v0/bundles/".into(), query),
            )
            .await?;
        serde_json::from_value(body["offers"].take()).map_err(|_| strange("a search"))
    }

    pub async fn turn_to_create(&self) -> Turn<'_> {
        self.create.turn().await
    }

    /// Sent once only: the service knows no key by which to tell a repeat.
    pub async fn create(&self, turn: Turn<'_>, offer: u64, body: Value) -> Result<u64, ApiError> {
        let answer = self
            .once(
                turn,
                &call(Method::PUT, format!("/api/v0/asks/{offer}/"), body),
            )
            .await?;
        answer["new_contract"]
            .as_u64()
            .ok_or_else(|| strange("a create"))
    }

    /// All of the account's instances, as of `since` or later.
    pub async fn instances(&self, since: Instant) -> Result<Vec<Listed>, ApiError> {
        let mut listing = self.listing.lock().await;
        if let Some((_, rows)) = listing.as_ref().filter(|(asked, _)| *asked >= since) {
            return Ok(rows.clone());
        }
        let asked = Instant::now();
        let mut rows = Vec::new();
        let mut token = None;
        for _ in 0..MAX_PAGES {
            let mut page = call(Method::GET, "/api/v1/instances/".into(), Value::Null);
            let order = json!([{ "col": "id", "dir": "asc" }]);
            page.query = vec![
                ("select_filters", "{}".into()),
                ("order_by", order.to_string()),
                ("limit", "25".into()),
            ];
            page.query.extend(token.map(|token| ("after_token", token)));
            let mut body = self.patiently(&self.list, &page).await?;
            rows.extend(
                serde_json::from_value::<Vec<Listed>>(body["instances"].take())
                    .map_err(|_| strange("a listing"))?,
            );
            token = body["next_token"].as_str().map(String::from);
            if token.is_none() {
                return Ok(listing.insert((asked, rows)).1.clone());
            }
        }
        Err(strange("a listing"))
    }

    pub async fn exists(&self, id: u64) -> Result<bool, ApiError> {
        let show = Call {
            query: vec![("owner", "me".into())],
            ..call(Method::GET, format!("/api/v0/instances/{id}/"), Value::Null)
        };
        match self.once(self.show.turn().await, &show).await {
            Err(ApiError {
                kind: ErrorKind::InstanceGone,
                ..
            }) => Ok(false),
            answer => Ok(!answer?
                .get("instances")
                .ok_or_else(|| strange("a look at an instance"))?
                .is_null()),
        }
    }

    /// A snapshot of the log's end, which may be an earlier one.
    pub async fn log(&self, id: u64) -> Option<String> {
        let request = call(
            Method::PUT,
            format!("/api/v0/instances/request_logs/{id}/"),
            json!({ "tail": "5000" }),
        );
        let body = self.once(self.logs.turn().await, &request).await.ok()?;
        for _ in 0..30 {
            sleep(Duration::from_millis(300)).await;
            if let Some(answer) = self
                .transport
                .download(body["result_url"].as_str()?)
                .await
                .ok()
                .filter(|answer| answer.status == 200)
            {
                return Some(answer.body);
            }
        }
        None
    }

    pub async fn destroy(&self, id: u64) -> Result<(), ApiError> {
        self.once(
            self.destroy.turn().await,
            &call(
                Method::DELETE,
                format!("/api/v0/instances/{id}/"),
                json!({}),
            ),
        )
        .await
        .map(drop)
    }
}

fn call(method: Method, path: String, body: Value) -> Call {
    Call {
        method,
        path,
        query: Vec::new(),
        body,
    }
}

fn strange(what: &str) -> ApiError {
    ApiError {
        kind: ErrorKind::Unsure,
        message: format!("vast.ai's answer to {what} is not as documented"),
    }
}

/// Any field may be missing, the body may be plain text, and a 200 may be a failure.
fn judge(answer: &Answer) -> Result<Value, ApiError> {
    let body: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    if answer.status == 200 && body.is_object() && body["success"] != false {
        return Ok(body);
    }
    let fields: Vec<&str> = ["error", "msg", "message", "detail"]
        .iter()
        .filter_map(|field| body[field].as_str())
        .collect();
    let said = if body.is_null() && answer.status != 200 {
        answer.body.trim().to_owned()
    } else {
        fields.join(": ")
    };
    let says = |signs: &[&str]| signs.iter().any(|sign| said.to_lowercase().contains(sign));
    let (kind, advice) = match answer.status {
        _ if says(&["no_such_ask"]) => (ErrorKind::OfferGone, ""),
        _ if says(&["insufficient_credit", "lacks credit"]) => {
            (ErrorKind::Final, "; add credit on vast.ai's billing page")
        }
        _ if says(&["spend_rate_limit"]) => (
            ErrorKind::Final,
            "; confirm the account's e-mail address, or wait for its limit to grow",
        ),
        _ if says(&["search_quota_exceeded"]) => (
            ErrorKind::Final,
            "; the day's quota of searches resets at midnight UTC",
        ),
        _ if says(&["two factor"]) => (ErrorKind::BadKey, "; log in with `vastai tfa login`"),
        status if status == 401 || says(&["auth_error", "invalid user key", "session expired"]) => {
            (
                ErrorKind::BadKey,
                "; check the key in VAST_API_KEY, or the one stored by `vastai set api-key`",
            )
        }
        429 => (ErrorKind::TooFrequent, ""),
        403 => (
            ErrorKind::Declined,
            "; the key needs the permissions misc, instance_read and instance_write",
        ),
        404 if says(&["not_found", "no_such_instance", "instance not found"]) => {
            (ErrorKind::InstanceGone, "")
        }
        200 if body.is_object() => (ErrorKind::Declined, ""),
        400..500 if answer.status != 408 => (ErrorKind::Declined, ""),
        _ => (ErrorKind::Unsure, ""),
    };
    Err(ApiError {
        kind,
        message: format!(
            "vast.ai answered {}: {}{advice}",
            answer.status,
            text::foreign(&said)
        ),
    })
}
