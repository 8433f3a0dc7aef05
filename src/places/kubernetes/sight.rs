//! What a pod's status and events mean. A Job that cannot start does not fail, but waits, and the cause
//! may show in any of three places.

use crate::places::order::OUT_OF_TIME;
use crate::{regex, text};
use serde_json::Value;
use std::time::Duration;

/// For an autoscaler to say that it will add a node.
const FOR_AN_AUTOSCALER: Duration = Duration::from_secs(20);
/// For what may be a passing fault.
const FOR_A_HICCUP: Duration = Duration::from_secs(45);

#[derive(Debug, PartialEq)]
pub enum Sight {
    Waiting(String),
    /// It will never start, unless this passes within that time.
    Stuck {
        cause: String,
        advice: &'static str,
        patience: Duration,
    },
    Running,
    Ended(String),
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `reason: message`
fn told(it: &Value) -> String {
    text::foreign(
        format!("{}: {}", word(&it["reason"]), word(&it["message"])).trim_matches([':', ' ']),
    )
}

fn latest<'a>(events: &'a [Value], reasons: &[&str]) -> Option<&'a Value> {
    let named = events
        .iter()
        .filter(|it| reasons.contains(&word(&it["reason"])));
    named.max_by_key(|it| word(&it["lastTimestamp"]))
}

fn condition<'a>(pod: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    pod["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|it| it["type"] == kind && it["status"] == status)
}

/// Why it is being taken away, if it is.
pub fn disruption(pod: &Value) -> Option<String> {
    condition(pod, "DisruptionTarget", "True")
        .map(|it| format!("its pod was evicted ({})", told(it)))
}

fn state(pod: &Value) -> &Value {
    let mut containers = pod["status"]["containerStatuses"]
        .as_array()
        .into_iter()
        .flatten();
    containers
        .find(|it| it["name"] == super::manifest::CONTAINER)
        .map_or(&Value::Null, |it| &it["state"])
}

/// `None` while it has not started; its events then tell more.
pub fn of_a_started_pod(pod: &Value) -> Option<Sight> {
    let (status, state) = (&pod["status"], state(pod));
    if status["reason"] == "DeadlineExceeded" {
        return Some(Sight::Ended(OUT_OF_TIME.into()));
    }
    if state["terminated"].is_object() || status["phase"] == "Failed" {
        let ended = if status["reason"].is_string() {
            status
        } else {
            &state["terminated"]
        };
        let is_deleted = pod["metadata"]["deletionTimestamp"].is_string();
        let cause = disruption(pod).or(is_deleted.then(|| "its pod was deleted".into()));
        return Some(Sight::Ended(cause.unwrap_or(format!(
            "its pod ended without a result ({})",
            told(ended)
        ))));
    }
    state["running"].is_object().then_some(Sight::Running)
}

/// `events` are the pod's. `trusts_the_queue` where the user has said how long to wait.
pub fn of_a_waiting_pod(pod: &Value, events: &[Value], trusts_the_queue: bool) -> Sight {
    let stuck = |it: &Value, advice, patience| Sight::Stuck {
        cause: told(it),
        advice,
        patience,
    };
    let waiting = &state(pod)["waiting"];
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        // The scheduler looks for victims only on a node that would do if it were free.
        let is_a_queue = !word(&unscheduled["message"]).contains("Preemption is not helpful")
            || regex!(r"No preemption victims|Insufficient.*preemption:.*Insufficient")
                .is_match(word(&unscheduled["message"]));
        if is_a_queue
            || trusts_the_queue
            || latest(events, &["TriggeredScaleUp", "Nominated"]).is_some()
        {
            return Sight::Waiting(told(unscheduled));
        }
        let advice = "no node would do even if it were free; check --gpus, --gpu-model, --gpu-resource, --cpus, --memory, --node-selector and --toleration, \
            or wait for one with --queue-timeout";
        return stuck(unscheduled, advice, FOR_AN_AUTOSCALER);
    }
    match word(&waiting["reason"]) {
        "ErrImagePull" | "ImagePullBackOff" => {
            let is_final =
                regex!(r"(?i)not ?found|unknown|unauthorized|denied|forbidden|no basic auth")
                    .is_match(word(&waiting["message"]));
            let advice = "check the image's name, and for a private one pass --pull-secret";
            stuck(
                waiting,
                advice,
                if is_final {
                    Duration::ZERO
                } else {
                    FOR_A_HICCUP
                },
            )
        }
        "InvalidImageName" | "ErrImageNeverPull" | "CreateContainerConfigError" => {
            stuck(waiting, "check the image", Duration::ZERO)
        }
        "CreateContainerError" => stuck(waiting, "check the image", FOR_A_HICCUP),
        _ => match latest(events, &["FailedCreatePodSandBox", "Pulling", "Pulled"]) {
            Some(event) if word(&event["message"]).contains("no runtime for") => {
                stuck(event, "check --runtime-class", Duration::ZERO)
            }
            Some(event) if event["type"] == "Warning" => {
                stuck(event, "ask whoever runs that node", FOR_A_HICCUP)
            }
            Some(event) => Sight::Waiting(word(&event["message"]).to_owned()),
            None => Sight::Waiting("starting its pod".into()),
        },
    }
}

/// `events` are those of a Job that has no pod.
pub fn of_a_job(events: &[Value]) -> Sight {
    let Some(event) = latest(events, &["FailedCreate", "Suspended"]) else {
        return Sight::Waiting("starting its pod".into());
    };
    let message = word(&event["message"]);
    if event["reason"] == "Suspended"
        || message.contains("status unknown for quota")
        || is_only_used_up(message)
    {
        return Sight::Waiting(told(event));
    }
    let advice = "the namespace does not allow this pod; check --gpus, --cpus, --memory, --service-account and --runtime-class";
    Sight::Stuck {
        cause: told(event),
        advice,
        patience: Duration::ZERO,
    }
}

/// Whether a quota would allow the pod once others have ended.
fn is_only_used_up(message: &str) -> bool {
    let Some(lists) = regex!(r"requested: (\S+), used: (\S+), limited: (\S+)").captures(message)
    else {
        return false;
    };
    let [asked, used, limited] = [1, 2, 3].map(|it| {
        Vec::from_iter(
            lists[it]
                .split(',')
                .filter_map(|it| Some(it.split_once('=')?.1.to_owned())),
        )
    });
    let is_beyond = |(asked, limit): (&String, &String)| {
        asked
            .parse::<u64>()
            .is_ok_and(|asked| limit.parse().is_ok_and(|limit| asked > limit))
    };
    used.iter().all(|it| it != "0") && !asked.iter().zip(&limited).any(is_beyond)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_quota_that_others_fill_is_a_queue() {
        let quota = |asked, used| {
            is_only_used_up(&format!(
                "exceeded quota: q, requested: g={asked}, used: g={used}, limited: g=2"
            ))
        };
        assert_eq!(
            [quota(1, 2), quota(3, 1), quota(3, 0)],
            [true, false, false]
        );
    }

    #[test]
    fn a_node_that_is_on_its_way_is_waited_for() {
        let unscheduled = json!({ "type": "PodScheduled", "status": "False", "message": "1 Preemption is not helpful" });
        let pod = json!({ "status": { "conditions": [unscheduled] } });
        assert!(matches!(
            of_a_waiting_pod(&pod, &[], false),
            Sight::Stuck { .. }
        ));
        assert!(matches!(
            of_a_waiting_pod(&pod, &[json!({ "reason": "TriggeredScaleUp" })], false),
            Sight::Waiting(_)
        ));
    }
}
