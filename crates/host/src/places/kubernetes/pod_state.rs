//! Interprets the status and events of a Kubernetes pod. A Job that cannot start waits rather than
//! fails, and the cause may appear in the pod's status, the pod's events or the Job's events. This
//! module tells an ordinary queue from a pod that will never start.

use crate::places::job_request::TIME_LIMIT_MESSAGE;
use bench_core::{regex, text};
use serde_json::Value;
use std::time::Duration;

/// How long an autoscaler gets to announce a new node for a pod that fits no existing one. Cluster
/// Autoscaler ignores a GPU's pod for 30 s, and may then need several passes.
const AUTOSCALER_GRACE: Duration = Duration::from_secs(180);
/// How long to tolerate an error that may be transient, such as a failed pull.
const TRANSIENT_ERROR_GRACE: Duration = Duration::from_secs(45);

/// The state of a Kubernetes Job's pod, as far as it matters to a host that is waiting for the run.
#[derive(Debug, PartialEq)]
pub enum PodState {
    /// The pod is expected to start. The text says what it is waiting for.
    Waiting(String),
    /// The pod cannot start. The run fails unless the cause clears within `grace`.
    Stuck {
        cause: String,
        advice: &'static str,
        grace: Duration,
    },
    Running,
    /// The pod has ended. The text is the reason to show if its log holds no result.
    Ended(String),
}

fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Formats a Kubernetes status, condition or event as `reason: message`.
fn reason_and_message(object: &Value) -> String {
    text::sanitise_line(
        format!(
            "{}: {}",
            str_or_empty(&object["reason"]),
            str_or_empty(&object["message"])
        )
        .trim_matches([':', ' ']),
    )
}

fn latest_event<'a>(events: &'a [Value], reasons: &[&str]) -> Option<&'a Value> {
    let matching = events
        .iter()
        .filter(|it| reasons.contains(&str_or_empty(&it["reason"])));
    matching.max_by_key(|it| str_or_empty(&it["lastTimestamp"]))
}

fn condition<'a>(pod: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    pod["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|it| it["type"] == kind && it["status"] == status)
}

/// Returns a message that explains the pod's eviction, if it is being evicted.
pub fn eviction_message(pod: &Value) -> Option<String> {
    condition(pod, "DisruptionTarget", "True")
        .map(|it| format!("its pod was evicted ({})", reason_and_message(it)))
}

fn container_state(pod: &Value) -> &Value {
    let mut containers = pod["status"]["containerStatuses"]
        .as_array()
        .into_iter()
        .flatten();
    containers
        .find(|it| it["name"] == super::manifest::CONTAINER)
        .map_or(&Value::Null, |it| &it["state"])
}

/// Returns the state of a pod that is running or has ended. Returns `None` if it has not started,
/// in which case its events say more.
pub fn from_started_pod(pod: &Value) -> Option<PodState> {
    let (status, state) = (&pod["status"], container_state(pod));
    if status["reason"] == "DeadlineExceeded" {
        return Some(PodState::Ended(TIME_LIMIT_MESSAGE.into()));
    }
    if state["terminated"].is_object() || status["phase"] == "Failed" {
        let ended = if status["reason"].is_string() {
            status
        } else {
            &state["terminated"]
        };
        let is_deleted = pod["metadata"]["deletionTimestamp"].is_string();
        let cause = eviction_message(pod).or(is_deleted.then(|| "its pod was deleted".into()));
        return Some(PodState::Ended(cause.unwrap_or(format!(
            "its pod ended without a result ({})",
            reason_and_message(ended)
        ))));
    }
    state["running"].is_object().then_some(PodState::Running)
}

/// Returns the state of a pod that has not started, from its status and its `events`. If
/// `has_queue_timeout`, the user has said how long to wait, so an unschedulable pod counts as
/// queued rather than stuck.
pub fn from_waiting_pod(pod: &Value, events: &[Value], has_queue_timeout: bool) -> PodState {
    let stuck = |object: &Value, advice, grace| PodState::Stuck {
        cause: reason_and_message(object),
        advice,
        grace,
    };
    let waiting = &container_state(pod)["waiting"];
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        // The scheduler looks for pods to pre-empt only on nodes that would fit this pod if they
        // were free. So its message shows whether the pod is merely queued.
        let is_queued = !str_or_empty(&unscheduled["message"])
            .contains("Preemption is not helpful")
            || regex!(r"No preemption victims|Insufficient.*preemption:.*Insufficient")
                .is_match(str_or_empty(&unscheduled["message"]));
        if is_queued
            || has_queue_timeout
            || latest_event(events, &["TriggeredScaleUp", "Nominated"]).is_some()
        {
            return PodState::Waiting(reason_and_message(unscheduled));
        }
        let advice = "no node would do even if it were free; check --gpus, --gpu-model, --gpu-resource, --cpus, --memory, --node-selector and --toleration, \
            or wait for one with --queue-timeout";
        return PodState::Stuck {
            cause: format!(
                "no node fits, unless an autoscaler adds one: {}",
                reason_and_message(unscheduled)
            ),
            advice,
            grace: AUTOSCALER_GRACE,
        };
    }
    match str_or_empty(&waiting["reason"]) {
        "ErrImagePull" | "ImagePullBackOff" => {
            let is_permanent =
                regex!(r"(?i)not ?found|unknown|unauthorized|denied|forbidden|no basic auth")
                    .is_match(str_or_empty(&waiting["message"]));
            let advice = "check the image's name, and for a private one pass --pull-secret";
            stuck(
                waiting,
                advice,
                if is_permanent {
                    Duration::ZERO
                } else {
                    TRANSIENT_ERROR_GRACE
                },
            )
        }
        // The Job's Secret is created just after the Job, so the node may have looked too early.
        "CreateContainerConfigError"
            if str_or_empty(&waiting["message"]).starts_with("secret ") =>
        {
            stuck(
                waiting,
                "check what removes Secrets there",
                TRANSIENT_ERROR_GRACE,
            )
        }
        "InvalidImageName" | "ErrImageNeverPull" | "CreateContainerConfigError" => {
            stuck(waiting, "check the image", Duration::ZERO)
        }
        "CreateContainerError" => stuck(waiting, "check the image", TRANSIENT_ERROR_GRACE),
        _ => match latest_event(events, &["FailedCreatePodSandBox", "Pulling", "Pulled"]) {
            Some(event) if str_or_empty(&event["message"]).contains("no runtime for") => {
                stuck(event, "check --runtime-class", Duration::ZERO)
            }
            Some(event) if event["type"] == "Warning" => {
                stuck(event, "ask whoever runs that node", TRANSIENT_ERROR_GRACE)
            }
            Some(event) => PodState::Waiting(str_or_empty(&event["message"]).to_owned()),
            None => PodState::Waiting("starting its pod".into()),
        },
    }
}

/// Returns the state of a Job that has no pod yet, from the Job's `events`.
pub fn from_job_events(events: &[Value]) -> PodState {
    let Some(event) = latest_event(events, &["FailedCreate", "Suspended"]) else {
        return PodState::Waiting("starting its pod".into());
    };
    let message = str_or_empty(&event["message"]);
    if event["reason"] == "Suspended"
        || message.contains("status unknown for quota")
        || is_quota_temporarily_full(message)
    {
        return PodState::Waiting(reason_and_message(event));
    }
    let advice = if regex!(r"must specify .*(limits|requests)\.|(cpu|memory) limit")
        .is_match(message)
    {
        "the namespace wants the pod's limits stated; give --cpus and, if it names memory, --memory"
    } else if regex!(r"security context constraint|runAsUser").is_match(message) {
        "the namespace chooses its pods' users; pass --pod-user any"
    } else {
        "the namespace does not allow this pod; check --gpus, --cpus, --memory, --service-account and --runtime-class"
    };
    PodState::Stuck {
        cause: reason_and_message(event),
        advice,
        grace: Duration::ZERO,
    }
}

/// Whether an "exceeded quota" message shows that the quota would admit the pod once other pods
/// have ended.
fn is_quota_temporarily_full(message: &str) -> bool {
    let Some(lists) = regex!(r"requested: (\S+), used: (\S+), limited: (\S+)").captures(message)
    else {
        return false;
    };
    let [requested, used, limited] = [1, 2, 3].map(|it| {
        Vec::from_iter(
            lists[it]
                .split(',')
                .filter_map(|it| Some(it.split_once('=')?.1.to_owned())),
        )
    });
    let exceeds_limit = |(requested, limit): (&String, &String)| {
        requested
            .parse::<u64>()
            .is_ok_and(|requested| limit.parse().is_ok_and(|limit| requested > limit))
    };
    used.iter().all(|it| it != "0") && !requested.iter().zip(&limited).any(exceeds_limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_quota_filled_by_other_pods_is_temporary() {
        let quota = |requested, used| {
            is_quota_temporarily_full(&format!(
                "exceeded quota: q, requested: g={requested}, used: g={used}, limited: g=2"
            ))
        };
        assert_eq!(
            [quota(1, 2), quota(3, 1), quota(3, 0)],
            [true, false, false]
        );
    }

    #[test]
    fn openshifts_refusal_of_our_user_names_the_option() {
        let message =
            "pods \"x\" is forbidden: unable to validate against any security context constraint";
        let state = from_job_events(&[json!({ "reason": "FailedCreate", "message": message })]);
        assert!(
            matches!(state, PodState::Stuck { advice, .. } if advice.contains("--pod-user any"))
        );
    }

    #[test]
    fn an_unschedulable_pod_waits_once_a_scale_up_is_triggered() {
        let unscheduled = json!({
            "type": "PodScheduled",
            "status": "False",
            "message": "1 Preemption is not helpful"
        });
        let pod = json!({ "status": { "conditions": [unscheduled] } });
        assert!(matches!(
            from_waiting_pod(&pod, &[], false),
            PodState::Stuck { .. }
        ));
        assert!(matches!(
            from_waiting_pod(&pod, &[json!({ "reason": "TriggeredScaleUp" })], false),
            PodState::Waiting(_)
        ));
    }
}
