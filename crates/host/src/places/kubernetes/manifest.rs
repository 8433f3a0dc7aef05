//! Builds the manifest of the Kubernetes Job that bench submits, and interprets the GPU labels of
//! nodes. The pod satisfies the `restricted` Pod Security profile, so that locked-down namespaces
//! accept it.

use super::cluster::MANAGED_BY_LABEL;
use crate::places::invocation::runner_arguments;
use crate::places::job_name::JobName;
use crate::places::job_request::{JobPayload, JobRequest, PodUser};
use anyhow::Result;
use bench_core::model::{Secret, secret};
use bench_core::{refuse, regex, store, text};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

/// The name of the pod's only container.
pub const CONTAINER: &str = "bench";
/// The node labels that name a GPU model. They are set by NVIDIA, GKE, EKS, Karpenter and AMD
/// respectively.
const MODEL_LABELS: [&str; 5] = [
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "amd.com/gpu.product-name",
];
/// The variable through which an image's pod gets the run's options from the Job's Secret.
const SPEC_VARIABLE: &str = "BENCH_SPEC";
/// How long Kubernetes keeps a finished Job that bench did not delete, so that its log can still be
/// read after bench is killed.
const FINISHED_JOB_TTL: Duration = Duration::from_secs(6 * 3600);
const STOP_GRACE_SECONDS: u32 = 20;

/// Parses a toleration written as `KEY[=VALUE][:EFFECT]`, the syntax of `kubectl taint`.
pub fn toleration(text: &str) -> Result<Value> {
    let Some(parts) =
        regex!(r"^([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$")
            .captures(text)
    else {
        refuse!("--toleration `{text}` is not KEY[=VALUE][:EFFECT], as in dedicated=ml:NoSchedule");
    };
    let part = |index| parts.get(index).map(|it| it.as_str());
    let operator = if part(2).is_some() { "Equal" } else { "Exists" };
    Ok(json!({ "key": part(1), "operator": operator, "value": part(2), "effect": part(3) }))
}

/// Lower-cases a GPU name and puts a hyphen around each word, so that a substring search matches
/// only whole words.
fn delimited_words(name: &str) -> String {
    format!("-{}-", name.to_lowercase().replace([' ', '_'], "-"))
}

fn matches_model(product: &str, model: &str) -> bool {
    delimited_words(product).contains(&delimited_words(model))
}

/// Lists the GPU models that the nodes have, if none of them matches `model`. Returns `None` if one
/// matches, or if no node names its model.
pub fn available_models_if_no_match(model: &str, nodes: &[Value]) -> Option<String> {
    let values_of = |label| nodes.iter().filter_map(move |it| it[label].as_str());
    let present = BTreeSet::from_iter(MODEL_LABELS.into_iter().flat_map(values_of));
    let is_absent = !present.is_empty() && !present.iter().any(|it| matches_model(it, model));
    is_absent.then(|| text::sanitise_line(&Vec::from_iter(present).join(", ")))
}

/// Returns a node affinity that requires the GPU `model`. It also accepts each label value in
/// `nodes` that contains `model` as whole words.
fn affinity(model: &str, nodes: &[Value]) -> Value {
    let term = |label: &&str| {
        let present = nodes.iter().filter_map(|it| it[*label].as_str());
        let mut values = BTreeSet::from_iter(
            present
                .filter(|it| matches_model(it, model))
                .map(String::from),
        );
        values.insert(model.replace(' ', "-"));
        json!({ "matchExpressions": [{ "key": label, "operator": "In", "values": values }] })
    };
    let terms = Vec::from_iter(MODEL_LABELS.iter().map(term));
    json!({ "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms }
    } })
}

/// Returns the strategy by which a node shares its GPUs, such as time-slicing, if its labels show
/// one.
pub fn gpu_sharing_strategy(labels: &Value) -> Option<String> {
    let strategies = [
        "nvidia.com/gpu.sharing-strategy",
        "cloud.google.com/gke-gpu-sharing-strategy",
    ];
    let named = strategies
        .iter()
        .filter_map(|it| labels[*it].as_str())
        .find(|it| *it != "none");
    let implied_by_model = labels[MODEL_LABELS[0]]
        .as_str()
        .filter(|it| it.ends_with("-SHARED"))
        .map(|_| "time-slicing");
    named.or(implied_by_model).map(String::from)
}

/// Escapes `$`, because Kubernetes expands `$(NAME)` in environment variables.
fn escape_dollars(text: &str) -> String {
    text.replace('$', "$$")
}

/// Returns the values that the user gave an image's pod, by the names of their variables. A bundle's
/// pod gets its values through its input instead.
pub fn values_from_user(request: &JobRequest) -> Vec<(String, Secret)> {
    if matches!(request.payload, JobPayload::Bundle(_)) {
        return Vec::new();
    }
    let has_values = !request.spec.vars.is_empty() || !request.spec.sweep.is_empty();
    let spec = has_values.then(|| (SPEC_VARIABLE.to_owned(), store::spec::encode(&request.spec)));
    request
        .options
        .env_vars
        .iter()
        .cloned()
        .chain(spec)
        .collect()
}

/// Whether any of the values from `--env`, `--set` or `--sweep` looks secret.
pub fn has_a_secret(request: &JobRequest) -> bool {
    let swept = request.spec.sweep.iter().flat_map(|axis| &axis.values);
    let mut values = request
        .spec
        .vars
        .iter()
        .map(|(_, value)| value)
        .chain(swept);
    let mut variables = request.options.env_vars.iter();
    values.any(|it| it.secret().is_some())
        || variables.any(|(name, value)| secret::is_secret(name, value.expose()))
}

/// Returns the manifest of a Secret with `values`. The cluster deletes it with the Job of the same
/// name, whose id is `job_id`.
pub fn secret(name: &JobName, job_id: Option<&str>, values: &[(String, Secret)]) -> Value {
    let owner =
        |id| json!([{ "apiVersion": "batch/v1", "kind": "Job", "name": name.as_str(), "uid": id }]);
    let data = values
        .iter()
        .map(|(name, value)| (name.clone(), value.expose()));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": name.as_str(),
            "labels": { MANAGED_BY_LABEL.0: MANAGED_BY_LABEL.1 },
            "ownerReferences": job_id.map(owner)
        },
        "immutable": true,
        "stringData": Value::from_iter(data),
    })
}

/// Describes the pod's container. With a `secret`, the user's values are only referred to.
fn container(request: &JobRequest, gpus: usize, secret: Option<&JobName>) -> Value {
    let options = &request.options;
    let mut variables = vec![("HOME", "/tmp")];
    // Otherwise the image's own `NVIDIA_VISIBLE_DEVICES` would expose all of the node's GPUs to a
    // pod that requested none.
    variables.extend((gpus == 0).then_some(("NVIDIA_VISIBLE_DEVICES", "void")));
    let mut references = Vec::new();
    let mut container = match &request.payload {
        JobPayload::Image(name) => {
            let (mut arguments, from_user) =
                (runner_arguments(&request.spec), options.env_vars.iter());
            match secret {
                None => variables.extend(from_user.map(|(name, value)| (&**name, value.expose()))),
                Some(secret) => {
                    for (key, _) in values_from_user(request) {
                        if key == SPEC_VARIABLE {
                            arguments[1] = format!("$({key})");
                        }
                        let source =
                            json!({ "secretKeyRef": { "name": secret.as_str(), "key": key } });
                        references.push(json!({ "name": key, "valueFrom": source }));
                    }
                }
            }
            // Always pull a tag, because each push of the same revisions overwrites it. A digest,
            // which contains a colon, cannot change.
            let policy = if name.tag.contains(':') {
                "IfNotPresent"
            } else {
                "Always"
            };
            json!({
                "image": name.to_string(),
                "imagePullPolicy": policy,
                "args": arguments
            })
        }
        JobPayload::Bundle(_) => {
            json!({
                "image": options.kubernetes.pod_image,
                "command": ["/bin/sh"],
                "stdin": true,
                "stdinOnce": true
            })
        }
    };
    container["name"] = json!(CONTAINER);
    container["env"] = variables
        .iter()
        .map(|(name, value)| json!({ "name": name, "value": escape_dollars(value) }))
        .chain(references)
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
    container["resources"]["requests"]["cpu"] = json!(request.cpu_count(gpus).to_string());
    // A limit would throttle a program with many threads, but a quota may demand one.
    if let Some(cpus) = options.cpus {
        container["resources"]["limits"]["cpu"] = json!(cpus.to_string());
    }
    container
}

/// Returns the Job's manifest. `nodes` holds the labels of the cluster's nodes, which are used to
/// match `--gpu-model`. `has_secret` says whether a Secret of the Job's name holds the user's values.
pub fn job(
    name: &JobName,
    request: &JobRequest,
    nodes: &[Value],
    has_secret: bool,
) -> Result<Value> {
    let (options, kubernetes) = (&request.options, &request.options.kubernetes);
    let gpus = options.gpus.count()?.unwrap_or(1);
    let gpu_taints = BTreeSet::from(["nvidia.com/gpu", &kubernetes.gpu_resource])
        .into_iter()
        .map(|it| format!("{it}:NoSchedule"));
    let tolerations: Vec<Value> = gpu_taints
        .chain(kubernetes.tolerations.clone())
        .map(|it| toleration(&it))
        .collect::<Result<_>>()?;
    let seconds = request.time_limit().as_secs().max(1);
    let user = match kubernetes.user {
        PodUser::Any => None,
        PodUser::Id(id) => Some(id),
    };
    let pod = json!({
        "restartPolicy": "Never",
        // The time limit is set on the pod, where it does not count time in the queue. The Job's
        // own deadline would also delete the pod and its log.
        "activeDeadlineSeconds": seconds,
        "terminationGracePeriodSeconds": STOP_GRACE_SECONDS,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": user,
            "runAsGroup": user,
            "seccompProfile": { "type": "RuntimeDefault" }
        },
        "serviceAccountName": kubernetes.service_account,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "runtimeClassName": kubernetes.runtime_class,
        "imagePullSecrets": Value::from_iter(
            kubernetes.pull_secrets.iter().map(|it| json!({ "name": it }))
        ),
        "nodeSelector": Value::from_iter(kubernetes.node_selector.clone()),
        "affinity": options.gpu_model.as_ref().map(|it| affinity(it, nodes)),
        "tolerations": tolerations,
        "volumes": [
            { "name": "shm", "emptyDir": { "medium": "Memory" } },
            { "name": "tmp", "emptyDir": {} }
        ],
        "containers": [container(request, gpus, has_secret.then_some(name))],
    });
    let mut labels = Value::from_iter(kubernetes.job_labels.clone());
    labels[MANAGED_BY_LABEL.0] = json!(MANAGED_BY_LABEL.1);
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
            "ttlSecondsAfterFinished": FINISHED_JOB_TTL.as_secs(),
            "template": {
                "metadata": { "labels": labels, "annotations": annotations },
                "spec": pod
            },
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::labels::ImageLabels;
    use crate::image::name::ImageName;
    use crate::places::{JobOptions, JobPurpose};
    use bench_core::model::{RunSpec, SideOrder, Vars};

    #[test]
    fn an_image_whose_labels_could_not_be_read_gets_every_option() {
        let request = JobRequest {
            payload: JobPayload::Image(ImageName::parse("127.0.0.1:9/private:1", "").unwrap()),
            labels: ImageLabels::default(),
            spec: RunSpec {
                order: Some(SideOrder::Alternate),
                allow_missing: vec!["a row".into()],
                vars: Vars::from_user_input([("extra-args", "-a '$(HOME) c'")]),
                ..RunSpec::default()
            },
            options: JobOptions::default(),
            purpose: JobPurpose::SingleRun,
        };
        let arguments = &container(&request, 0, None)["args"];
        assert_eq!(arguments[0], "--spec");
        let sent = store::spec::decode(arguments[1].as_str().unwrap()).unwrap();
        assert_eq!(sent, request.spec);
    }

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
            ["a10", "a1"].map(|it| available_models_if_no_match(it, &nodes[..2])),
            [None, Some("NVIDIA-A10, NVIDIA-A100-SXM4-80GB".into())]
        );
        assert_eq!(
            nodes.each_ref().map(gpu_sharing_strategy),
            [None, None, Some("time-slicing".into())]
        );
    }
}
