//! Connects to a Kubernetes cluster, and wraps the few API requests that bench makes. All of them
//! stay within one namespace except the optional listing of nodes, so a small Role is enough.

use crate::places::job_name::JobName;
use anyhow::{Context, Result, anyhow};
use bench_core::{refusal, refuse, text};
use k8s_openapi::api::{batch::v1::Job, core::v1};
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, ListParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use std::time::Duration;

/// The key and value of the label that marks a Job as created by bench.
pub const MANAGED_BY_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "bench");
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// A client for one namespace of a Kubernetes cluster.
pub struct KubernetesClient {
    client: Client,
    namespace: String,
}

/// The kubeconfig, context and namespace that a `k8s` address selects. An absent context or
/// namespace means the default one.
pub struct ClusterSelection {
    /// The user's kubeconfig, or `None` if bench runs in a pod and uses that pod's service account.
    kubeconfig: Option<Kubeconfig>,
    context: Option<String>,
    namespace: Option<String>,
}

/// Parses a `k8s[:CONTEXT[/NAMESPACE]]` address, and checks it against the kubeconfig. A context's
/// name may itself contain a slash, as those of EKS do.
pub fn select_cluster(address: &str) -> Result<ClusterSelection> {
    let rest = address.strip_prefix("k8s:").unwrap_or_default();
    let kubeconfig = Kubeconfig::read();
    let known_contexts = Vec::from_iter(
        kubeconfig
            .iter()
            .flat_map(|it| &it.contexts)
            .map(|it| it.name.as_str()),
    );
    let (context, namespace) = rest
        .rsplit_once('/')
        .filter(|_| !known_contexts.contains(&rest))
        .unwrap_or((rest, ""));
    if !bench_core::regex!(r"^[a-z0-9-]{0,63}$").is_match(namespace) {
        refuse!("`{namespace}` is no namespace's name; write --on k8s:CONTEXT/NAMESPACE");
    }
    let is_in_cluster = context.is_empty()
        && known_contexts.is_empty()
        && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    match &kubeconfig {
        _ if is_in_cluster => {}
        // The parser's error is not shown, because it may quote credentials from the file.
        Err(_) => refuse!(
            "no kubeconfig can be read; see that `kubectl config view` works, or set KUBECONFIG"
        ),
        Ok(_) if !context.is_empty() && !known_contexts.contains(&context) => {
            refuse!(
                "the kubeconfig has no context `{context}`; it has: {}",
                text::sanitise_line(&known_contexts.join(", "))
            )
        }
        Ok(_) => {}
    }
    let [context, namespace] =
        [context, namespace].map(|it| (!it.is_empty()).then(|| it.to_owned()));
    Ok(ClusterSelection {
        kubeconfig: kubeconfig.ok().filter(|_| !is_in_cluster),
        context,
        namespace,
    })
}

/// A 4xx response from the Kubernetes API, other than a rate limit. The cluster was reached but
/// refused the request.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ClusterRejection {
    pub code: u16,
    message: String,
}

/// Awaits a Kubernetes API request with a timeout. If the cluster refuses the request, the error is
/// a `ClusterRejection`.
pub async fn await_response<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request)
        .await
        .context("the cluster does not answer")?
    {
        Ok(response) => Ok(response),
        Err(kube::Error::Api(status))
            if (400..500).contains(&status.code) && status.code != 429 =>
        {
            let advice = match status.code {
                401 => "; log in to the cluster again",
                403 if status.message.contains(" cannot ") => {
                    "; ask the cluster's administrator for that right in this namespace"
                }
                _ => "",
            };
            Err(ClusterRejection {
                code: status.code,
                message: text::sanitise_line(&status.message) + advice,
            }
            .into())
        }
        Err(error) => Err(anyhow!(
            "cannot reach the cluster: {}",
            text::sanitise_line(&error.to_string())
        )),
    }
}

impl KubernetesClient {
    pub async fn connect(address: &str) -> Result<KubernetesClient> {
        let ClusterSelection {
            kubeconfig,
            context,
            namespace,
        } = select_cluster(address)?;
        let mut config = match kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(
                file,
                &KubeConfigOptions {
                    context,
                    ..Default::default()
                },
            )
            .await
            .map_err(|error| {
                refusal!(
                    "the kubeconfig cannot be used: {error}; name a context, as in --on k8s:CONTEXT"
                )
            })?,
            None => Config::incluster().context("this pod has no service account's token")?,
        };
        let namespace = namespace.unwrap_or(config.default_namespace.clone());
        config.read_timeout = None;
        let client = Client::try_from(config);
        Ok(KubernetesClient {
            client: client.map_err(|error| {
                anyhow!("cannot log in: {}", text::sanitise_line(&error.to_string()))
            })?,
            namespace,
        })
    }

    /// Returns an untyped API for resources of kind `K` in this namespace. bench reads only a few
    /// fields of each, and the typed versions take minutes to compile.
    fn untyped_api<K: kube::Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.client.clone(),
            &self.namespace,
            &ApiResource::erase::<K>(&()),
        )
    }

    async fn list(api: Api<DynamicObject>, filter: ListParams) -> Result<Vec<Value>> {
        let objects = await_response(api.list(&filter)).await?.items;
        Ok(objects
            .into_iter()
            .map(serde_json::to_value)
            .collect::<Result<_, _>>()?)
    }

    pub fn pods(&self) -> Api<v1::Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Creates a Job, and returns the id that the cluster gave it.
    pub async fn create(&self, job: Value) -> Result<Option<String>> {
        let (api, job) = (self.untyped_api::<Job>(), serde_json::from_value(job)?);
        let created = await_response(api.create(&PostParams::default(), &job)).await?;
        Ok(created.metadata.uid)
    }

    /// Creates a Secret or, with `dry_run`, only finds out whether that is allowed.
    pub async fn create_secret(&self, secret: Value, dry_run: bool) -> Result<()> {
        let (api, secret) = (
            self.untyped_api::<v1::Secret>(),
            serde_json::from_value(secret)?,
        );
        let parameters = PostParams {
            dry_run,
            ..PostParams::default()
        };
        await_response(api.create(&parameters, &secret))
            .await
            .map(drop)
    }

    /// Deletes a Job, and succeeds if it is already gone. Background propagation is requested
    /// because the Job's pod would otherwise keep running.
    pub async fn delete(&self, job: &JobName) -> Result<()> {
        match await_response(
            self.untyped_api::<Job>()
                .delete(job.as_str(), &DeleteParams::background()),
        )
        .await
        {
            Err(error)
                if error
                    .downcast_ref::<ClusterRejection>()
                    .is_none_or(|it| it.code != 404) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    pub async fn bench_job_names(&self) -> Result<Vec<String>> {
        let jobs = KubernetesClient::list(
            self.untyped_api::<Job>(),
            ListParams::default().labels(&format!("{}={}", MANAGED_BY_LABEL.0, MANAGED_BY_LABEL.1)),
        )
        .await?;
        Ok(jobs
            .iter()
            .filter_map(|it| it["metadata"]["name"].as_str())
            .map(String::from)
            .collect())
    }

    pub async fn has_job(&self, job: &JobName) -> Result<bool> {
        Ok(self
            .bench_job_names()
            .await?
            .iter()
            .any(|it| it == job.as_str()))
    }

    pub async fn pod_of(&self, job: &JobName) -> Result<Option<Value>> {
        Ok(KubernetesClient::list(
            self.untyped_api::<v1::Pod>(),
            ListParams::default().labels(&format!("job-name={job}")),
        )
        .await?
        .pop())
    }

    pub async fn events_of(&self, name: &str) -> Result<Vec<Value>> {
        KubernetesClient::list(
            self.untyped_api::<v1::Event>(),
            ListParams::default().fields(&format!("involvedObject.name={name}")),
        )
        .await
    }

    /// Returns the labels of every node, or only of the node `name`. The list is empty if the
    /// request fails, as it does without permission to list nodes.
    pub async fn node_labels(&self, name: Option<&str>) -> Vec<Value> {
        let api = Api::all_with(self.client.clone(), &ApiResource::erase::<v1::Node>(&()));
        let filter = ListParams {
            field_selector: name.map(|it| format!("metadata.name={it}")),
            ..ListParams::default()
        };
        let nodes = KubernetesClient::list(api, filter)
            .await
            .unwrap_or_default();
        nodes
            .into_iter()
            .map(|mut it| it["metadata"]["labels"].take())
            .collect()
    }
}
