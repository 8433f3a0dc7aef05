//! vast.ai's API, within its rate limits.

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

#[derive(Debug, Clone)]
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
    async fn send(&self, call: &Call, key: &str) -> Result<Answer, String>;

    /// Gets a log. It takes no key, so none can reach the log's address.
    async fn download(&self, url: &str) -> Result<Answer, String>;

    /// Seconds since 1970.
    fn now(&self) -> f64;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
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

#[derive(Debug, Clone)]
pub struct Trouble {
    pub kind: Kind,
    pub message: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Row {
    pub id: u64,
    pub label: Option<String>,
    pub actual_status: Option<String>,
    pub intended_status: Option<String>,
    pub status_msg: Option<String>,
}

/// One endpoint's turns: the next comes an interval after the last one's answer.
struct Pace {
    interval: Duration,
    next: Mutex<Instant>,
}

pub struct Turn<'a> {
    interval: Duration,
    next: MutexGuard<'a, Instant>,
}

impl Pace {
    fn every(seconds: f64) -> Pace {
        Pace { interval: Duration::from_secs_f64(seconds), next: Mutex::new(Instant::now()) }
    }

    async fn turn(&self) -> Turn<'_> {
        let next = self.next.lock().await;
        sleep_until(*next).await;
        Turn { interval: self.interval, next }
    }
}

pub struct Vast<T> {
    transport: T,
    pub address: String,
    /// A two-factor session comes first, and gives way to the ordinary key when it has expired.
    keys: Vec<String>,
    key_in_use: Cell<usize>,
    search: Pace,
    create: Pace,
    list: Pace,
    show: Pace,
    logs: Pace,
    destroy: Pace,
    /// The latest listing, with the time that it was asked for. All machines share it.
    listing: Mutex<Option<(Instant, Vec<Row>)>>,
}

impl<T: Transport> Vast<T> {
    pub fn new(transport: T, address: String, keys: Vec<String>) -> Vast<T> {
        let [search, create, list, show, logs, destroy] = [6.0, 4.5, 1.0, 2.0, 0.1, 3.0].map(Pace::every);
        Vast {
            transport,
            address,
            keys,
            key_in_use: Cell::new(0),
            search,
            create,
            list,
            show,
            logs,
            destroy,
            listing: Mutex::new(None),
        }
    }

    pub fn now(&self) -> f64 {
        self.transport.now()
    }

    /// Tells accounts apart without giving the key away.
    pub fn account(&self) -> String {
        format!("{:.12}", crate::text::digest(format!("bench {}", self.keys.last().map_or("", String::as_str))))
    }

    async fn once(&self, mut turn: Turn<'_>, call: &Call) -> Result<Value, Trouble> {
        let key = self.key_in_use.get();
        // Set now as well, since the caller may stop waiting for the answer.
        *turn.next = Instant::now() + turn.interval + Duration::from_secs(1);
        let answer = self.transport.send(call, &self.keys[key]).await;
        *turn.next = Instant::now() + turn.interval;
        let answer = answer.map_err(|cause| Trouble {
            kind: Kind::Unsure,
            message: format!("cannot reach {}: {cause}", self.address),
        })?;
        let mut trouble = match judge(&answer) {
            Ok(body) => return Ok(body),
            Err(trouble) => trouble,
        };
        if trouble.kind == Kind::TooFrequent {
            let penalty =
                if call.path.contains("/asks/") { CREATE_PENALTY } else { turn.interval.max(Duration::from_secs(1)) };
            *turn.next = Instant::now() + answer.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER).max(penalty);
        } else if trouble.kind == Kind::BadKey && key + 1 < self.keys.len() {
            self.key_in_use.set(key + 1);
            trouble.kind = Kind::TooFrequent;
        }
        trouble.message = self.keys.iter().fold(trouble.message, |message, key| message.replace(key, "[hidden]"));
        Err(trouble)
    }

    /// For calls that are safe to repeat.
    async fn patiently(&self, pace: &Pace, call: &Call) -> Result<Value, Trouble> {
        for attempt in 1..ATTEMPTS {
            match self.once(pace.turn().await, call).await {
                Err(Trouble { kind: Kind::Unsure, .. }) => sleep(Duration::from_millis(500) * attempt).await,
                Err(Trouble { kind: Kind::TooFrequent, .. }) => {}
                settled => return settled,
            }
        }
        self.once(pace.turn().await, call).await
    }

    pub async fn search(&self, query: Value) -> Result<Vec<Value>, Trouble> {
        let mut body = self.patiently(&self.search, &call(Method::POST, "/api/v0/bundles/".into(), query)).await?;
        serde_json::from_value(body["offers"].take()).map_err(|_| strange("a search"))
    }

    pub async fn turn_to_create(&self) -> Turn<'_> {
        self.create.turn().await
    }

    /// Sent once only: the service knows no key by which to tell a repeat.
    pub async fn create(&self, turn: Turn<'_>, offer: u64, body: Value) -> Result<u64, Trouble> {
        let answer = self.once(turn, &call(Method::PUT, format!("/api/v0/asks/{offer}/"), body)).await?;
        answer["new_contract"].as_u64().ok_or_else(|| strange("a create"))
    }

    /// All of the account's instances, as of `since` or later.
    pub async fn instances(&self, since: Instant) -> Result<Vec<Row>, Trouble> {
        let mut listing = self.listing.lock().await;
        if let Some((_, rows)) = listing.as_ref().filter(|(asked, _)| *asked >= since) {
            return Ok(rows.clone());
        }
        let (asked, mut rows, mut token) = (Instant::now(), Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let mut page = call(Method::GET, "/api/v1/instances/".into(), Value::Null);
            let order = json!([{ "col": "id", "dir": "asc" }]);
            page.query = vec![("select_filters", "{}".into()), ("order_by", order.to_string()), ("limit", "25".into())];
            page.query.extend(token.map(|token| ("after_token", token)));
            let mut body = self.patiently(&self.list, &page).await?;
            rows.extend(
                serde_json::from_value::<Vec<Row>>(body["instances"].take()).map_err(|_| strange("a listing"))?,
            );
            token = body["next_token"].as_str().map(String::from);
            if token.is_none() {
                return Ok(listing.insert((asked, rows)).1.clone());
            }
        }
        Err(strange("a listing"))
    }

    pub async fn exists(&self, id: u64) -> Result<bool, Trouble> {
        let show = Call {
            query: vec![("owner", "me".into())],
            ..call(Method::GET, format!("/api/v0/instances/{id}/"), Value::Null)
        };
        match self.once(self.show.turn().await, &show).await {
            Err(Trouble { kind: Kind::InstanceGone, .. }) => Ok(false),
            answer => Ok(!answer?.get("instances").ok_or_else(|| strange("a look at an instance"))?.is_null()),
        }
    }

    /// A snapshot of the log's end, which may be an earlier one.
    pub async fn log(&self, id: u64) -> Option<String> {
        let request = call(Method::PUT, format!("/api/v0/instances/request_logs/{id}/"), json!({ "tail": "5000" }));
        let body = self.once(self.logs.turn().await, &request).await.ok()?;
        for _ in 0..30 {
            sleep(Duration::from_millis(300)).await;
            if let Some(answer) =
                self.transport.download(body["result_url"].as_str()?).await.ok().filter(|answer| answer.status == 200)
            {
                return Some(answer.body);
            }
        }
        None
    }

    pub async fn destroy(&self, id: u64) -> Result<(), Trouble> {
        self.once(self.destroy.turn().await, &call(Method::DELETE, format!("/api/v0/instances/{id}/"), json!({})))
            .await
            .map(drop)
    }
}

fn call(method: Method, path: String, body: Value) -> Call {
    Call { method, path, query: Vec::new(), body }
}

fn strange(what: &str) -> Trouble {
    Trouble { kind: Kind::Unsure, message: format!("vast.ai's answer to {what} is not as documented") }
}

/// Any field may be missing, the body may be plain text, and a 200 may be a failure.
fn judge(answer: &Answer) -> Result<Value, Trouble> {
    let body: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    if answer.status == 200 && body.is_object() && body["success"] != false {
        return Ok(body);
    }
    let fields: Vec<&str> =
        ["error", "msg", "message", "detail"].iter().filter_map(|field| body[field].as_str()).collect();
    let said = if body.is_null() && answer.status != 200 { answer.body.trim().to_owned() } else { fields.join(": ") };
    let says = |signs: &[&str]| signs.iter().any(|sign| said.to_lowercase().contains(sign));
    let (kind, advice) = match answer.status {
        _ if says(&["no_such_ask"]) => (Kind::OfferGone, ""),
        _ if says(&["insufficient_credit", "lacks credit"]) => (Kind::Final, "; add credit on vast.ai's billing page"),
        _ if says(&["spend_rate_limit"]) => {
            (Kind::Final, "; confirm the account's e-mail address, or wait for its limit to grow")
        }
        _ if says(&["search_quota_exceeded"]) => (Kind::Final, "; the day's quota of searches resets at midnight UTC"),
        _ if says(&["two factor"]) => (Kind::BadKey, "; log in with `vastai tfa login`"),
        status if status == 401 || says(&["auth_error", "invalid user key", "session expired"]) => {
            (Kind::BadKey, "; check the key in VAST_API_KEY, or the one stored by `vastai set api-key`")
        }
        429 => (Kind::TooFrequent, ""),
        403 => (Kind::Declined, "; the key needs the permissions misc, instance_read and instance_write"),
        404 if says(&["not_found", "no_such_instance", "instance not found"]) => (Kind::InstanceGone, ""),
        200 if body.is_object() => (Kind::Declined, ""),
        400..500 if answer.status != 408 => (Kind::Declined, ""),
        _ => (Kind::Unsure, ""),
    };
    Err(Trouble {
        kind,
        message: format!("vast.ai answered {}: {}{advice}", answer.status, crate::text::shorten(&said, 300)),
    })
}
