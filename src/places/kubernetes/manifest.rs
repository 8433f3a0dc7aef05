//! The Job that we ask for. It passes the `restricted` profile.

use super::cluster::MANAGER;
use crate::places::job_name::JobName;
use crate::places::order::{Order, Payload};
use crate::places::protocol::Invocation;
use crate::{refuse, regex, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

pub const CONTAINER: &str = "bench";
/// NVIDIA's, GKE's, EKS's, Karpenter's and AMD's.
const MODEL_LABELS: [&str; 5] = [
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "amd.com/gpu.product-name",
];
const NOBODY: u32 = 65534;
/// For a Job that we did not live to delete, so that its log can still be read.
const KEPT_FOR: Duration = Duration::from_secs(6 * 3600);
const SECONDS_TO_STOP: u32 = 20;

/// Of `KEY[=VALUE][:EFFECT]`, as `kubectl taint` spells it.
pub fn toleration(text: &str) -> Result<Value> {
    let Some(parts) =
        regex!(r"^([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$")
            .captures(text)
    else {
        refuse!("--toleration `{text}` is not KEY[=VALUE][:EFFECT], as in dedicated=ml:NoSchedule");
    };
    let part = |index| parts.get(index).map(|it| it.as_str());
    Ok(
        json!({ "key": part(1), "operator": if part(2).is_some() { "Equal" } else { "Exists" }, "value": part(2), "effect": part(3) }),
    )
}

fn words(name: &str) -> String {
    format!("-{}-", name.to_lowercase().replace([' ', '_'], "-"))
}

fn is_named(product: &str, model: &str) -> bool {
    words(product).contains(&words(model))
}

/// The models that the nodes have, if they name some and none is this one.
pub fn models_other_than(model: &str, nodes: &[Value]) -> Option<String> {
    let of_a_label = |label| nodes.iter().filter_map(move |it| it[label].as_str());
    let present = BTreeSet::from_iter(MODEL_LABELS.into_iter().flat_map(of_a_label));
    let is_absent = !present.is_empty() && !present.iter().any(|it| is_named(it, model));
    is_absent.then(|| text::foreign(&Vec::from_iter(present).join(", ")))
}

/// Any node with that model. Whole words of its name will do, where we could see the `nodes`.
fn affinity(model: &str, nodes: &[Value]) -> Value {
    let term = |label: &&str| {
        let present = nodes.iter().filter_map(|it| it[*label].as_str());
        let mut values =
            BTreeSet::from_iter(present.filter(|it| is_named(it, model)).map(String::from));
        values.insert(model.replace(' ', "-"));
        json!({ "matchExpressions": [{ "key": label, "operator": "In", "values": values }] })
    };
    let terms = Vec::from_iter(MODEL_LABELS.iter().map(term));
    json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } })
}

/// How the node's labels say that its GPUs are shared, if they do.
pub fn sharing(labels: &Value) -> Option<String> {
    let strategies = [
        "nvidia.com/gpu.sharing-strategy",
        "cloud.google.com/gke-gpu-sharing-strategy",
    ];
    let named = strategies
        .iter()
        .filter_map(|it| labels[*it].as_str())
        .find(|it| *it != "none");
    let by_its_name = labels[MODEL_LABELS[0]]
        .as_str()
        .filter(|it| it.ends_with("-SHARED"))
        .map(|_| "time-slicing");
    named.or(by_its_name).map(String::from)
}

/// Kubernetes would expand `$(NAME)`.
fn as_typed(text: &str) -> String {
    text.replace('$', "$$")
}

fn container(order: &Order, gpus: usize) -> Value {
    let options = &order.options;
    let mut variables = vec![("HOME", "/tmp")];
    // An image's own setting would show a pod that asks for none all of the node's.
    variables.extend((gpus == 0).then_some(("NVIDIA_VISIBLE_DEVICES", "void")));
    let invocation = Invocation::of(&order.spec, order.labels.spec_format);
    let mut container = match &order.payload {
        Payload::Image(name) => {
            for (name, value) in invocation.exposed_variables() {
                variables.push((name, value));
            }
            variables.extend(
                options
                    .variables
                    .iter()
                    .map(|(name, value)| (&**name, value.expose())),
            );
            let arguments =
                Vec::from_iter(invocation.exposed_arguments().iter().map(|it| as_typed(it)));
            // A tag is overwritten by the next push of its pair.
            let policy = if name.tag.contains(':') {
                "IfNotPresent"
            } else {
                "Always"
            };
            json!({ "image": name.to_string(), "imagePullPolicy": policy, "args": arguments })
        }
        Payload::Bundle(_) => {
            json!({ "image": options.kubernetes.pod_image, "command": ["/bin/sh"], "stdin": true, "stdinOnce": true })
        }
    };
    container["name"] = json!(CONTAINER);
    container["env"] = variables
        .iter()
        .map(|(name, value)| json!({ "name": name, "value": as_typed(value) }))
        .collect();
    container["securityContext"] =
        json!({ "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } });
    container["volumeMounts"] =
        json!([{ "name": "shm", "mountPath": "/dev/shm" }, { "name": "tmp", "mountPath": "/tmp" }]);
    if gpus > 0 {
        container["resources"]["limits"][&options.kubernetes.gpu_resource] =
            json!(gpus.to_string());
    }
    if let Some(megabytes) = options.memory_mb {
        container["resources"]["limits"]["memory"] = json!(format!("{megabytes}Mi"));
    }
    if let Some(cpus) = options.cpus {
        container["resources"]["requests"]["cpu"] = json!(cpus.to_string());
    }
    container
}

/// `nodes` are their labels.
pub fn job(name: &JobName, order: &Order, nodes: &[Value]) -> Result<Value> {
    let (options, wishes) = (&order.options, &order.options.kubernetes);
    let gpus = options.gpus.count()?.unwrap_or(1);
    let of_gpus = BTreeSet::from(["nvidia.com/gpu", &wishes.gpu_resource])
        .into_iter()
        .map(|it| format!("{it}:NoSchedule"));
    let tolerations: Vec<Value> = of_gpus
        .chain(wishes.tolerations.clone())
        .map(|it| toleration(&it))
        .collect::<Result<_>>()?;
    let seconds = order.time_limit().as_secs().max(1);
    let pod = json!({
        "restartPolicy": "Never",
        // The Job's own deadline deletes the pod, and its log with it. This one does not run while it is queued.
        "activeDeadlineSeconds": seconds,
        "terminationGracePeriodSeconds": SECONDS_TO_STOP,
        "securityContext": { "runAsNonRoot": true, "runAsUser": NOBODY, "runAsGroup": NOBODY, "seccompProfile": { "type": "RuntimeDefault" } },
        "serviceAccountName": wishes.service_account,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "runtimeClassName": wishes.runtime_class,
        "imagePullSecrets": Value::from_iter(wishes.pull_secrets.iter().map(|it| json!({ "name": it }))),
        "nodeSelector": Value::from_iter(wishes.node_labels.clone()),
        "affinity": options.gpu_model.as_ref().map(|it| affinity(it, nodes)),
        "tolerations": tolerations,
        "volumes": [{ "name": "shm", "emptyDir": { "medium": "Memory" } }, { "name": "tmp", "emptyDir": {} }],
        "containers": [container(order, gpus)],
    });
    let labels = json!({ MANAGER.0: MANAGER.1 });
    let annotations = json!({
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "sidecar.istio.io/inject": "false",
    });
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "name": name.as_str(), "labels": labels },
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": options.queue_timeout().as_secs() + seconds + 600,
            "ttlSecondsAfterFinished": KEPT_FOR.as_secs(),
            "template": { "metadata": { "labels": labels, "annotations": annotations }, "spec": pod },
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_matched_by_whole_words() {
        let nodes = ["NVIDIA-A10", "NVIDIA-A100-SXM4-80GB", "NVIDIA-A10-SHARED"]
            .map(|it| json!({ MODEL_LABELS[0]: it }));
        let found = affinity("a10", &nodes).to_string();
        assert!(
            found.contains(r#"["NVIDIA-A10","NVIDIA-A10-SHARED","a10"]"#),
            "{found}"
        );
        assert_eq!(
            ["a10", "a1"].map(|it| models_other_than(it, &nodes[..2])),
            [None, Some("NVIDIA-A10, NVIDIA-A100-SXM4-80GB".into())]
        );
        assert_eq!(
            nodes.each_ref().map(sharing),
            [None, None, Some("time-slicing".into())]
        );
    }
}
