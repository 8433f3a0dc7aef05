//! Manages one Kubernetes Job, from its creation until its pod is gone. It polls the pod's state,
//! and fails early if the pod can never start. For a bundle, it also attaches to the shell in the
//! pod.

use super::cluster::{ClusterRejection, KubernetesClient, await_response};
use super::manifest::{self, CONTAINER};
use super::pod_state::{self, PodState};
use crate::places::job_name::JobName;
use crate::places::job_request::JobRequest;
use crate::places::shell::{QueueTimer, ShellPipes, ShellTransport};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bench_core::model::Finding;
use bench_runner::cleanup::{self, CleanupItem, CleanupRegistration};
use kube::api::{AttachParams, AttachedProcess};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The run fails if the cluster has not answered for this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
const POD_DELETION_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// One Kubernetes Job and what is known about its pod. It is also the `ShellTransport` to a shell
/// in that pod.
pub struct KubernetesJob {
    address: String,
    pub request: JobRequest,
    pub queue: QueueTimer,
    submitted: Option<SubmittedJob>,
    /// The name of the Job's pod, once it has one.
    pub pod: Option<String>,
    has_started: bool,
    /// The pod's eviction message, kept so that it can be shown after the pod has disappeared.
    eviction_message: Option<String>,
    stuck_since: Option<Instant>,
    last_response: Instant,
    /// The latest reason why the shell has not answered yet.
    waiting_reason: String,
    findings: Vec<Finding>,
    attached: Option<AttachedProcess>,
}

/// A Kubernetes Job that may exist in the cluster, and must be deleted afterwards. This value is
/// stored just before the create request is sent.
struct SubmittedJob {
    cluster: KubernetesClient,
    name: JobName,
    _cleanup: CleanupRegistration,
}

impl KubernetesJob {
    pub fn new(address: &str, request: &JobRequest) -> KubernetesJob {
        KubernetesJob {
            address: address.to_owned(),
            request: request.clone(),
            queue: QueueTimer::start(request.options.queue_timeout()),
            submitted: None,
            pod: None,
            has_started: false,
            eviction_message: None,
            stuck_since: None,
            last_response: Instant::now(),
            waiting_reason: String::new(),
            findings: Vec::new(),
            attached: None,
        }
    }

    fn submitted(&self) -> &SubmittedJob {
        self.submitted.as_ref().expect("the Job has been submitted")
    }

    pub fn cluster(&self) -> &KubernetesClient {
        &self.submitted().cluster
    }

    pub async fn delete(&self) -> Result<()> {
        self.cluster().delete(&self.submitted().name).await
    }

    /// Asks the cluster for the pod's state. When the pod is first seen to have started, this also
    /// notes whether its GPU is shared.
    async fn fetch_state(&mut self) -> Result<PodState> {
        let SubmittedJob { cluster, name, .. } =
            self.submitted.as_ref().expect("the Job has been submitted");
        let Some(pod) = cluster.pod_of(name).await? else {
            return Ok(match self.pod {
                Some(_) => PodState::Ended(
                    self.eviction_message
                        .clone()
                        .unwrap_or("its pod was deleted or evicted".into()),
                ),
                None if !cluster.has_job(name).await? => {
                    PodState::Ended("its Job was deleted".into())
                }
                None => pod_state::from_job_events(&cluster.events_of(name.as_str()).await?),
            });
        };
        let pod_name = self.pod.insert(
            pod["metadata"]["name"]
                .as_str()
                .context("a pod has a name")?
                .to_owned(),
        );
        self.eviction_message = pod_state::eviction_message(&pod);
        let Some(state) = pod_state::from_started_pod(&pod) else {
            let events = cluster.events_of(pod_name).await?;
            return Ok(pod_state::from_waiting_pod(
                &pod,
                &events,
                self.request.options.queue_timeout.is_some(),
            ));
        };
        if !std::mem::replace(&mut self.has_started, true)
            && self.request.options.gpus.count()? != Some(0)
        {
            let node = cluster
                .node_labels(Some(pod["spec"]["nodeName"].as_str().unwrap_or_default()))
                .await;
            let implied_by_resource = self
                .request
                .options
                .kubernetes
                .gpu_resource
                .ends_with(".shared")
                .then(|| "time-slicing".into());
            self.findings.extend(
                node.first()
                    .and_then(manifest::gpu_sharing_strategy)
                    .or(implied_by_resource)
                    .map(|how| Finding::GpuSliced { how }),
            );
        }
        Ok(state)
    }

    /// Returns the pod's state, and tolerates brief outages of the cluster. It never returns
    /// `Stuck`: a stuck pod counts as waiting until its grace period is over, and then causes an
    /// error.
    pub async fn poll(&mut self) -> Result<PodState> {
        let state = match self.fetch_state().await {
            Ok(state) => state,
            Err(error)
                if error.is::<ClusterRejection>()
                    || self.last_response.elapsed() > GIVE_UP_AFTER =>
            {
                return Err(error);
            }
            Err(_) if self.has_started => return Ok(PodState::Running),
            Err(error) => return Ok(PodState::Waiting(format!("{error:#}"))),
        };
        self.last_response = Instant::now();
        let why = match state {
            PodState::Stuck {
                cause,
                advice,
                grace,
            } => {
                ensure!(
                    self.stuck_since.get_or_insert(self.last_response).elapsed() < grace,
                    "it cannot start: {cause}; {advice}"
                );
                cause
            }
            PodState::Waiting(why) => {
                self.stuck_since = None;
                why
            }
            started => return Ok(started),
        };
        self.queue.check_timeout(why).map(PodState::Waiting)
    }
}

#[async_trait(?Send)]
impl ShellTransport for KubernetesJob {
    async fn submit(&mut self, name: &JobName) -> Result<()> {
        let cluster = KubernetesClient::connect(&self.address).await?;
        // Check that Jobs can be listed, so as not to create one that could never be found again.
        cluster.has_job(name).await?;
        let mut nodes = Vec::new();
        if let Some(model) = &self.request.options.gpu_model {
            nodes = cluster.node_labels(None).await;
            // This is only a warning, since an autoscaler may add such a node.
            if let Some(others) = manifest::available_models_if_no_match(model, &nodes) {
                tracing::warn!("no node has the --gpu-model `{model}` now; they have {others}");
            }
        }
        let mut values = manifest::values_from_user(&self.request);
        if !values.is_empty() {
            match cluster
                .create_secret(manifest::secret(name, None, &[]), true)
                .await
            {
                Ok(()) => {}
                Err(error)
                    if error.is::<ClusterRejection>() && !manifest::has_a_secret(&self.request) =>
                {
                    values.clear()
                }
                Err(error) => {
                    return Err(
                        error.context("a value of --env or --set looks secret, and needs a Secret")
                    );
                }
            }
        }
        let job = manifest::job(name, &self.request, &nodes, !values.is_empty())?;
        let _cleanup = cleanup::register(CleanupItem::Job {
            address: self.address.clone(),
            name: name.to_string(),
        });
        let created = self
            .submitted
            .insert(SubmittedJob {
                cluster,
                name: name.clone(),
                _cleanup,
            })
            .cluster
            .create(job)
            .await;
        // If the cluster refused the request, there is no Job to delete.
        if created
            .as_ref()
            .is_err_and(|it| it.is::<ClusterRejection>())
        {
            self.submitted = None;
        }
        let job_id = created?;
        if !values.is_empty() {
            let secret = manifest::secret(name, job_id.as_deref(), &values);
            self.cluster().create_secret(secret, false).await?;
        }
        Ok(())
    }

    async fn connect(&mut self) -> Result<Option<ShellPipes>> {
        match self.poll().await? {
            PodState::Running => {}
            PodState::Ended(cause) => bail!("{cause}"),
            PodState::Waiting(why) | PodState::Stuck { cause: why, .. } => {
                self.waiting_reason = why;
                return Ok(None);
            }
        }
        const BUFFER_BYTES: usize = 1 << 18;
        let streams = AttachParams::default()
            .container(CONTAINER)
            .stdin(true)
            .max_stdin_buf_size(BUFFER_BYTES)
            .max_stdout_buf_size(BUFFER_BYTES);
        let attached = await_response(
            self.cluster()
                .pods()
                .attach(self.pod.as_deref().unwrap_or_default(), &streams),
        )
        .await;
        let shell = self.attached.insert(
            attached.context("cannot attach to its pod, which takes the right to pods/attach")?,
        );
        let (Some(input), Some(out), Some(err)) = (shell.stdin(), shell.stdout(), shell.stderr())
        else {
            unreachable!("all three streams were requested")
        };
        self.waiting_reason = "attaching to its pod".into();
        Ok(Some(ShellPipes::new(input, [Box::new(out), Box::new(err)])))
    }

    async fn why_waiting(&mut self) -> Result<String> {
        self.queue.check_timeout(self.waiting_reason.clone())
    }

    /// Polls for a few seconds, because the pod's status is updated shortly after its streams end.
    async fn why_ended(&mut self, _: &str, _: bool) -> String {
        for _ in 0..10 {
            if let Ok(PodState::Ended(cause)) = self.fetch_state().await {
                return cause;
            }
            sleep(5 * POLL_INTERVAL).await;
        }
        "the connection to its pod was lost".into()
    }

    fn findings(&self) -> Vec<Finding> {
        self.findings.clone()
    }

    async fn release(&mut self) {
        if let Some(shell) = self.attached.take() {
            shell.abort();
        }
        let Some(SubmittedJob {
            cluster,
            name,
            _cleanup,
        }) = self.submitted.take()
        else {
            return;
        };
        if let Err(error) = cluster.delete(&name).await {
            tracing::warn!(
                "cannot delete the Job {name}: {error:#}; run `bench clean --on {} --yes`",
                self.address
            );
            return;
        }
        let gone = async {
            while let Ok(Some(_)) = cluster.pod_of(&name).await {
                sleep(POLL_INTERVAL).await;
            }
        };
        let _ = timeout(POD_DELETION_TIMEOUT, gone).await;
    }
}
