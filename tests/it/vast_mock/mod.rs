//! A mock of the vast.ai API, modelled on its documentation and on users' reports. It lets the
//! tests rent machines, inject failures and catch misuse of the API at no cost. The caller supplies
//! the time, so the same mock works in memory on a fake clock and over HTTP.

pub mod http;
mod instance;

pub use instance::{MockInstance, StartBehaviour};

use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

pub const KEY: &str = "account-key";
/// The least time, in seconds, that vast.ai allows between two calls to each endpoint.
const RATE_LIMITS: [(&str, f64); 5] = [
    ("search", 6.0),
    ("create", 4.5),
    ("destroy", 3.0),
    ("show", 2.0),
    ("list", 1.0),
];

/// A failure that the mock of vast.ai produces in place of an endpoint's normal response.
#[derive(Debug, Clone)]
pub enum InjectedFault {
    /// The request has no effect, and gets this HTTP status and body.
    Response(u16, &'static str),
    /// The request takes effect, but the client gets a 502 in place of the response.
    ResponseLost,
}

pub const TOO_FREQUENT: [InjectedFault; 3] = [
    InjectedFault::Response(429, "API requests too frequent"),
    InjectedFault::Response(
        429,
        r#"{"detail":"API requests too frequent endpoint threshold=4.5"}"#,
    ),
    InjectedFault::Response(
        429,
        r#"{"success":false,"error":"rate_limit_exceeded","msg":"slow down"}"#,
    ),
];
pub const OFFER_GONE: [InjectedFault; 2] = [
    InjectedFault::Response(
        404,
        r#"{"success":false,"error":"invalid_args","msg":"error 404/3603: no_such_ask Instance type is not available."}"#,
    ),
    InjectedFault::Response(410, r#"{"success":false,"error":"no_such_ask"}"#),
];
pub const NO_CREDIT: InjectedFault = InjectedFault::Response(
    400,
    r#"{"error":"insufficient_credit","msg":"Your account lacks credit; see the billing page."}"#,
);
pub const BAD_KEY: &str = r#"{"success":false,"error":"auth_error","msg":"Invalid user key"}"#;

/// The state of the mock vast.ai API: its offers and instances, the failures that a test has
/// scheduled, and a log of what the client did.
#[derive(Default)]
pub struct MockVast {
    pub offers: Vec<Value>,
    pub instances: Vec<MockInstance>,
    /// For each endpoint, the failures for its next requests, in order. `None` lets one request
    /// through normally.
    pub faults: HashMap<&'static str, VecDeque<Option<InjectedFault>>>,
    /// How the next instances will start, in order. Once this is empty, they start normally.
    pub starts: VecDeque<StartBehaviour>,
    /// How long a new instance takes to appear in the `list` and `show` endpoints.
    pub seconds_until_listed: f64,
    pub seconds_to_load: f64,
    pub seconds_to_run: f64,
    /// Whether an instance's container is restarted after it exits.
    pub restarts_exited_containers: bool,
    /// A bundle on which instances run the real `bench`. Without one, they play back a stored log.
    pub bundle: Option<PathBuf>,
    pub log_base_url: String,
    /// Each authorised request so far: its endpoint, and its path, query and body.
    pub requests: Vec<(&'static str, Value)>,
    /// A message for each rule that the client broke, such as exceeding a rate limit or leaking its
    /// key. Tests assert that this stays empty.
    pub violations: Vec<String>,
    /// Whether the mock enforces the API's rate limits.
    pub enforces_limits: bool,
    last_call: HashMap<&'static str, f64>,
}

pub fn offer(id: u64, model: &str, dollars_per_hour: f64) -> Value {
    json!({
        "id": id, "machine_id": id + 1000, "host_id": 1, "gpu_name": model, "num_gpus": 1, "gpu_ram": 24000, "gpu_frac": 0.25,
        "dph_total": dollars_per_hour, "inet_down": 800, "inet_down_cost": 0.002, "reliability": 0.99, "reliability2": 0.99,
    })
}

impl MockVast {
    /// Returns a mock with `count` offers for each of two GPU models, and 30 running instances that
    /// the client under test did not create.
    pub fn with_offers(count: u64) -> MockVast {
        let offers = (0..count)
            .flat_map(|n| {
                [
                    offer(100 + n, "RTX 4090", 0.4 + 0.01 * n as f64),
                    offer(200 + n, "RTX 3060", 0.1),
                ]
            })
            .collect();
        let theirs = |id| {
            MockInstance::foreign(
                id,
                if id == 1 {
                    "bench-000000000000-1"
                } else {
                    "training"
                },
            )
        };
        MockVast {
            offers,
            instances: (1..=30).map(theirs).collect(),
            enforces_limits: true,
            ..MockVast::default()
        }
    }

    pub fn inject_faults(
        &mut self,
        endpoint: &'static str,
        faults: impl IntoIterator<Item = InjectedFault>,
    ) {
        self.faults
            .entry(endpoint)
            .or_default()
            .extend(faults.into_iter().map(Some));
    }

    /// Returns the instances that the client under test created, including destroyed ones.
    pub fn rented_instances(&self) -> impl Iterator<Item = &MockInstance> {
        self.instances
            .iter()
            .filter(|instance| !instance.create_request.is_null())
    }

    /// Handles one API request at the time `now`. Returns the HTTP status and body.
    pub fn answer(
        &mut self,
        now: f64,
        method: &str,
        path: &str,
        query: &HashMap<String, String>,
        key: &str,
        body: Value,
    ) -> (u16, String) {
        self.instances
            .iter_mut()
            .for_each(|instance| instance.advance(now));
        let parts: Vec<&str> = path.trim_matches('/').split('/').collect();
        let id: u64 = parts.last().unwrap().parse().unwrap_or(0);
        let endpoint = match (method, &parts[..]) {
            ("GET", ["logs", _]) => return self.download(id, key, now),
            ("GET", ["api", "v0", "gpu_names", "unique"]) => {
                return (
                    200,
                    json!({ "gpu_names": ["RTX 4090", "RTX 3060"] }).to_string(),
                );
            }
            ("GET", ["api", "v0", "users", "current"]) => {
                return (
                    200,
                    json!({ "id": 1, "balance": 0, "credit": 10 }).to_string(),
                );
            }
            ("POST", ["api", "v0", "bundles"]) => "search",
            ("PUT", ["api", "v0", "asks", _]) => "create",
            ("GET", ["api", "v1", "instances"]) => "list",
            ("GET", ["api", "v0", "instances", _]) => "show",
            ("PUT", ["api", "v0", "instances", "request_logs", _]) => "logs",
            ("DELETE", ["api", "v0", "instances", _]) => "destroy",
            _ => return (404, "no such path".into()),
        };
        if key != KEY && key != format!("instance-key-{id}") {
            return (if endpoint == "search" { 404 } else { 401 }, BAD_KEY.into());
        }
        self.requests.push((
            endpoint,
            json!({ "path": path, "query": query, "body": body }),
        ));
        let threshold = RATE_LIMITS
            .iter()
            .find(|it| it.0 == endpoint)
            .map_or(0.0, |it| it.1);
        if self.enforces_limits
            && self
                .last_call
                .insert(endpoint, now)
                .is_some_and(|last| now - last < threshold - 0.002)
        {
            self.violations.push(format!("{endpoint} came too soon"));
            return (429, "API requests too frequent".into());
        }
        let fault = self
            .faults
            .get_mut(endpoint)
            .and_then(VecDeque::pop_front)
            .flatten();
        if let Some(InjectedFault::Response(status, body)) = fault {
            return (status, body.into());
        }
        let (status, answer) = self.normal_answer(endpoint, id, query, body, now);
        if fault.is_some() {
            (502, "<html>Bad Gateway</html>".into())
        } else {
            (status, answer.to_string())
        }
    }

    fn normal_answer(
        &mut self,
        endpoint: &str,
        id: u64,
        query: &HashMap<String, String>,
        body: Value,
        now: f64,
    ) -> (u16, Value) {
        let is_listed = |it: &&MockInstance| {
            it.destroyed.is_none()
                && (it.create_request.is_null() || now >= it.created + self.seconds_until_listed)
        };
        let found = self
            .instances
            .iter()
            .position(|it| it.id == id && it.destroyed.is_none());
        match (endpoint, found) {
            ("search", _) => (
                200,
                json!({ "offers": self.offers.iter().filter(|it| it["gpu_name"] == body["gpu_name"]["eq"]).collect::<Vec<_>>() }),
            ),
            ("create", _) => self.create(id, body, now),
            ("list", _) => {
                let after: u64 = query
                    .get("after_token")
                    .map_or(0, |token| token.parse().unwrap());
                let rows: Vec<Value> = self
                    .instances
                    .iter()
                    .filter(is_listed)
                    .filter(|it| it.id > after)
                    .map(|it| it.api_json(now))
                    .take(26)
                    .collect();
                let next = rows.get(25).map(|_| rows[24]["id"].to_string());
                (
                    200,
                    json!({ "success": true, "instances": rows[..rows.len().min(25)], "next_token": next }),
                )
            }
            ("show", _) => (
                200,
                json!({ "instances": self.instances.iter().filter(is_listed).find(|it| it.id == id).map(|it| it.api_json(now)) }),
            ),
            ("logs", Some(index)) => {
                self.instances[index].snapshot_log(now);
                (
                    200,
                    json!({ "success": true, "result_url": format!("{}/logs/{id}", self.log_base_url) }),
                )
            }
            ("destroy", Some(index)) => {
                self.instances[index].destroy(now);
                (200, json!({ "success": true }))
            }
            ("logs", None) => (
                404,
                json!({ "error": "invalid_id", "msg": "Invalid instance id." }),
            ),
            _ => (
                404,
                json!({ "success": false, "error": if id.is_multiple_of(2) { "not_found" } else { "no_such_instance" } }),
            ),
        }
    }

    fn create(&mut self, offer: u64, order: Value, now: f64) -> (u16, Value) {
        let Some(index) = self.offers.iter().position(|it| it["id"] == offer) else {
            return (410, json!({ "error": "no_such_ask" }));
        };
        if order["runtype"] != "args" || order.to_string().contains(KEY) {
            self.violations.push(format!("a bad order: {order}"));
        }
        let (id, offer, start) = (
            self.instances.len() as u64 + 1,
            self.offers.remove(index),
            self.starts.pop_front().unwrap_or_default(),
        );
        self.instances
            .push(MockInstance::rented(id, offer, order, start, now, self));
        (
            200,
            json!({ "success": true, "new_contract": id, "instance_api_key": format!("instance-key-{id}") }),
        )
    }

    fn download(&mut self, id: u64, key: &str, now: f64) -> (u16, String) {
        if !key.is_empty() {
            self.violations
                .push("a key reached the log's address".into());
        }
        let log = self
            .instances
            .iter()
            .find(|it| it.id == id)
            .and_then(|instance| instance.uploaded_log(now));
        log.map_or((403, "AccessDenied".into()), |log| (200, log))
    }
}
