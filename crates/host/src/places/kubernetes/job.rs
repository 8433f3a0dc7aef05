//! Manages one Kubernetes Job, from its creation until its pod is gone. It polls the pod's state,
//! and fails early if the pod can never start. For a bundle, it also attaches to the shell in the
//! pod.

use super::cluster::{Cluster, Denied, answer};
use super::manifest::{self, CONTAINER};
use super::sight::{self, Sight};
use crate::places::job_name::JobName;
use crate::places::order::Order;
use crate::places::shell::{Carrier, Pipes, Queue};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bench_core::model::Finding;
use bench_runner::guardian::{self, Charge, Watched};
use kube::api::{AttachParams, AttachedProcess};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The run fails if the cluster has not answered for this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
const TIME_TO_GO: Duration = Duration::from_secs(30);
const GLANCE: Duration = Duration::from_millis(100);

/// One Kubernetes Job and what is known about its pod. It is also the `ShellTransport` to a shell
/// in that pod.
pub struct Job {
    address: String,
    pub order: Order,
    pub queue: Queue,
    made: Option<Made>,
    /// The name of the Job's pod, once it has one.
    pub pod: Option<String>,
    has_started: bool,
    /// The pod's eviction message, kept so that it can be shown after the pod has disappeared.
    disruption: Option<String>,
    stuck_since: Option<Instant>,
    answered: Instant,
    /// The latest reason why the shell has not answered yet.
    status: String,
    findings: Vec<Finding>,
    attached: Option<AttachedProcess>,
}

/// A Kubernetes Job that may exist in the cluster, and must be deleted afterwards. This value is
/// stored just before the create request is sent.
struct Made {
    cluster: Cluster,
    name: JobName,
    _watched: Watched,
}

impl Job {
    pub fn new(address: &str, request: &Order) -> Job {
        Job {
            address: address.to_owned(),
            order: request.clone(),
            queue: Queue::of(request.options.queue_timeout()),
            made: None,
            pod: None,
            has_started: false,
            disruption: None,
            stuck_since: None,
            answered: Instant::now(),
            status: String::new(),
            findings: Vec::new(),
            attached: None,
        }
    }

    fn submitted(&self) -> &Made {
        self.made.as_ref().expect("the Job has been submitted")
    }

    pub fn cluster(&self) -> &Cluster {
        &self.submitted().cluster
    }

    pub async fn delete(&self) -> Result<()> {
        self.cluster().delete(&self.submitted().name).await
    }

    /// Asks the cluster for the pod's state. When the pod is first seen to have started, this also
    /// notes whether its GPU is shared.
    async fn sight(&mut self) -> Result<Sight> {
        let Made { cluster, name, .. } = self.made.as_ref().expect("the Job has been submitted");
        let Some(pod) = cluster.pod_of(name).await? else {
            return Ok(match self.pod {
                Some(_) => Sight::Ended(
                    self.disruption
                        .clone()
                        .unwrap_or("its pod was deleted or evicted".into()),
                ),
                None if !cluster.has(name).await? => Sight::Ended("its Job was deleted".into()),
                None => sight::of_a_job(&cluster.events_of(name.as_str()).await?),
            });
        };
        let pod_name = self.pod.insert(
            pod["metadata"]["name"]
                .as_str()
                .context("a pod has a name")?
                .to_owned(),
        );
        self.disruption = sight::disruption(&pod);
        let Some(state) = sight::of_a_started_pod(&pod) else {
            let events = cluster.events_of(pod_name).await?;
            return Ok(sight::of_a_waiting_pod(
                &pod,
                &events,
                self.order.options.queue_timeout.is_some(),
            ));
        };
        if !std::mem::replace(&mut self.has_started, true)
            && self.order.options.gpus.count()? != Some(0)
        {
            let node = cluster
                .nodes(Some(pod["spec"]["nodeName"].as_str().unwrap_or_default()))
                .await;
            let implied_by_resource = self
                .order
                .options
                .kubernetes
                .gpu_resource
                .ends_with(".shared")
                .then(|| "time-slicing".into());
            self.findings.extend(
                node.first()
                    .and_then(manifest::sharing)
                    .or(implied_by_resource)
                    .map(|how| Finding::GpuSliced { how }),
            );
        }
        Ok(state)
    }

    /// Returns the pod's state, and tolerates brief outages of the cluster. It never returns
    /// `Stuck`: a stuck pod counts as waiting until its grace period is over, and then causes an
    /// error.
    pub async fn look(&mut self) -> Result<Sight> {
        let state = match self.sight().await {
            Ok(state) => state,
            Err(error) if error.is::<Denied>() || self.answered.elapsed() > GIVE_UP_AFTER => {
                return Err(error);
            }
            Err(_) if self.has_started => return Ok(Sight::Running),
            Err(error) => return Ok(Sight::Waiting(format!("{error:#}"))),
        };
        self.answered = Instant::now();
        let why = match state {
            Sight::Stuck {
                cause,
                advice,
                patience,
            } => {
                ensure!(
                    self.stuck_since.get_or_insert(self.answered).elapsed() < patience,
                    "it cannot start: {cause}; {advice}"
                );
                cause
            }
            Sight::Waiting(why) => {
                self.stuck_since = None;
                why
            }
            started => return Ok(started),
        };
        self.queue.still_waiting(why).map(Sight::Waiting)
    }
}

#[async_trait(?Send)]
impl Carrier for Job {
    async fn begin(&mut self, name: &JobName) -> Result<()> {
        let cluster = Cluster::at(&self.address).await?;
        // Check that Jobs can be listed, so as not to create one that could never be found again.
        cluster.has(name).await?;
        let mut nodes = Vec::new();
        if let Some(model) = &self.order.options.gpu_model {
            nodes = cluster.nodes(None).await;
            // This is only a warning, since an autoscaler may add such a node.
            if let Some(others) = manifest::models_other_than(model, &nodes) {
                tracing::warn!("no node has the --gpu-model `{model}` now; they have {others}");
            }
        }
        let job = manifest::job(name, &self.order, &nodes)?;
        let _watched = guardian::watch(Charge::Job {
            address: self.address.clone(),
            name: name.to_string(),
        });
        let created = self
            .made
            .insert(Made {
                cluster,
                name: name.clone(),
                _watched,
            })
            .cluster
            .create(job)
            .await;
        // If the cluster refused the request, there is no Job to delete.
        self.made
            .take_if(|_| created.as_ref().is_err_and(|it| it.is::<Denied>()));
        created
    }

    async fn pipes(&mut self) -> Result<Option<Pipes>> {
        match self.look().await? {
            Sight::Running => {}
            Sight::Ended(cause) => bail!("{cause}"),
            Sight::Waiting(why) | Sight::Stuck { cause: why, .. } => {
                self.status = why;
                return Ok(None);
            }
        }
        const BUFFER: usize = 1 << 18;
        let streams = AttachParams::default()
            .container(CONTAINER)
            .stdin(true)
            .max_stdin_buf_size(BUFFER)
            .max_stdout_buf_size(BUFFER);
        let attached = answer(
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
        self.status = "attaching to its pod".into();
        Ok(Some(Pipes::new(input, [Box::new(out), Box::new(err)])))
    }

    async fn why_waiting(&mut self) -> Result<String> {
        self.queue.still_waiting(self.status.clone())
    }

    /// Polls for a few seconds, because the pod's status is updated shortly after its streams end.
    async fn why_ended(&mut self, _: &str) -> String {
        for _ in 0..10 {
            if let Ok(Sight::Ended(cause)) = self.sight().await {
                return cause;
            }
            sleep(5 * GLANCE).await;
        }
        "the connection to its pod was lost".into()
    }

    fn findings(&self) -> Vec<Finding> {
        self.findings.clone()
    }

    async fn end(&mut self) {
        self.attached.take().inspect(AttachedProcess::abort);
        let Some(Made {
            cluster,
            name,
            _watched,
        }) = self.made.take()
        else {
            return;
        };
        if let Err(error) = cluster.delete(&name).await {
            return tracing::warn!(
                "cannot delete the Job {name}: {error:#}; run `bench clean --on {} --yes`",
                self.address
            );
        }
        let gone = async {
            while let Ok(Some(_)) = cluster.pod_of(&name).await {
                sleep(GLANCE).await;
            }
        };
        let _ = timeout(TIME_TO_GO, gone).await;
    }
}
