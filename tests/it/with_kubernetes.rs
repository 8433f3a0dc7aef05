//! Tests of `--on k8s` against a real one-node Kubernetes with two fake GPUs. bench has only the
//! Role that the documentation gives, in a namespace with the `restricted` security policy. This
//! shows that the documented permissions are enough.

use crate::place_fixture::*;
use nix::sys::signal::Signal;
use std::sync::{Mutex, MutexGuard};

/// A fresh namespace in the test Kubernetes cluster, with a project to run there. It holds a lock,
/// so that only one test uses the cluster at a time, and deletes its jobs on drop.
pub struct TestNamespace {
    pub place: PlaceFixture,
    /// The start of a `kubectl` command that acts as an administrator in this namespace.
    pub kubectl: String,
    _cluster_lock: MutexGuard<'static, ()>,
}

impl TestNamespace {
    pub fn new() -> TestNamespace {
        static TURN: Mutex<()> = Mutex::new(());
        let _cluster_lock = TURN.lock().unwrap_or_else(|it| it.into_inner());
        let name = format!("n{}", fastrand::u32(..));
        let mut place = PlaceFixture::new(&format!("--on k8s:test/{name}"));
        place.command_prefix = format!("nsenter -t {} -n", cluster_init_pid("kubernetes"));
        place.env_vars = vec![
            ("KUBECONFIG", cluster_file("kubernetes/user.json")),
            ("BENCH_POD_IMAGE", "localhost/small:1".into()),
        ];
        let kubectl = format!(
            "{} --kubeconfig {} -n {name}",
            cluster_file("k8s/bin/kubectl"),
            cluster_file("kubernetes/admin.json")
        );
        place.list_leftovers_command = format!("{kubectl} get jobs,pods,secrets -o name");
        let docs = include_str!("../../docs/places.md");
        place.project.write(
            "role.yaml",
            docs.split("```yaml\n")
                .nth(1)
                .unwrap()
                .split("```")
                .next()
                .unwrap(),
        );
        let space = TestNamespace {
            place,
            kubectl,
            _cluster_lock,
        };
        space.run_kubectl(&format!("create namespace {name}"));
        space.run_kubectl(&format!(
            "label namespace {name} pod-security.kubernetes.io/enforce=restricted"
        ));
        space.run_kubectl("apply -f ../role.yaml");
        space.run_kubectl("create rolebinding bench --role bench --user user");
        space.run_kubectl("wait --for create serviceaccount/default");
        space
    }

    #[track_caller]
    fn run_kubectl(&self, arguments: &str) -> String {
        self.place.shell(&format!("{} {arguments}", self.kubectl))
    }

    /// Returns the value at this JSONPath in the namespace's first pod.
    fn pod_field(&self, path: &str) -> String {
        self.run_kubectl(&format!("get pods -o 'jsonpath={{.items[0]{path}}}'"))
    }

    /// Asserts that a run gives a partial result and leaves nothing behind when bench is signalled,
    /// when the pod is evicted, and when the pod's deadline passes.
    fn assert_interruptions_are_partial(&self, subcommand: &str) {
        let place = &self.place;
        place.assert_job_ends_with_bench(subcommand);
        let running = place.start_long_run(subcommand);
        let (name, namespace) = (
            self.pod_field(".metadata.name"),
            self.pod_field(".metadata.namespace"),
        );
        place.project.write(
            "eviction.json",
            format!(
                r#"{{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":"{name}"}}}}"#
            ),
        );
        self.run_kubectl(&format!(
            "create --raw /api/v1/namespaces/{namespace}/pods/{name}/eviction -f ../eviction.json"
        ));
        assert_partial(running.wait().exits(1)).says("evicted");
        let running = place.start_long_run(subcommand);
        self.run_kubectl(&format!(
            "patch pod {} -p '{{\"spec\":{{\"activeDeadlineSeconds\":1}}}}'",
            self.pod_field(".metadata.name")
        ));
        assert_partial(running.wait().exits(1)).says("--time-limit gives it longer");
        place.assert_left_clean();
    }
}

impl Drop for TestNamespace {
    fn drop(&mut self) {
        let _ = self
            .place
            .command(&format!("{} delete jobs --all", self.kubectl))
            .output();
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_bundle_needs_no_registry() {
    let space = TestNamespace::new();
    space.place.assert_known_result("compare main new");
    space.assert_interruptions_are_partial("compare main new");
    space.place.assert_bisects_in_one_job();
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_image_runs_by_its_digest_as_any_user() {
    let space = TestNamespace::new();
    let (place, registry) = (
        &space.place,
        ClusterRegistry::start(&space.place, "kubernetes"),
    );
    let writes = "--repeats 1 --env 'MINE=$(HOME)' --set 'check=[ \"$MINE\" = \\$\\(HOME\\) ] && touch written ~/written'";
    place
        .compare(&format!("{} {writes}", registry.options()))
        .gives("b_value=110");
    place
        .project
        .run("prepare main new --workdir ../bundle --build 'echo $PWD >place'")
        .exits(0);
    place
        .run(&format!(
            "run --image {} {writes}",
            registry.publish(&place.project, "--bundle ../bundle")
        ))
        .gives("b_value=110");

    let run = format!(
        "run --image {}",
        registry.publish(&place.project, "main new")
    );
    place.assert_known_result(&run);
    let running = place.start_long_run(&format!(
        "{run} --job-label kueue.x-k8s.io/queue-name=q --pod-user 1234"
    ));
    let fields = [
        ".spec.securityContext.runAsUser",
        ".spec.containers[0].resources.requests.cpu",
    ];
    assert_eq!(fields.map(|it| space.pod_field(it)), ["1234", "2"]);
    assert!(
        space
            .run_kubectl("get jobs -l kueue.x-k8s.io/queue-name=q -o name")
            .contains("bench-")
    );
    assert!(
        space
            .pod_field(".spec.containers[0].image")
            .contains("@sha256:")
    );
    assert_eq!(
        space.pod_field(".spec.containers[0].resources.limits"),
        r#"{"nvidia.com/gpu":"1"}"#
    );
    running.signal_and_wait(Signal::SIGINT);
    space.assert_interruptions_are_partial(&run);

    let flood = "--repeats 6 --set pause=0.7 --set 'check=seq 20000 >/proc/1/fd/2'";
    place.run(&format!("{run} {flood}")).gives("b_value=110");

    // A Role without the right to create Secrets serves as long as nothing looks secret.
    space.run_kubectl(r#"patch role bench --type json -p '[{"op":"remove","path":"/rules/4"}]'"#);
    place.run(&format!("{run} {writes}")).gives("b_value=110");
    place
        .run(&format!("{run} --env HF_TOKEN=abc"))
        .fails("needs a Secret")
        .says("administrator for that right");
}

#[test]
#[ignore = "needs Kubernetes"]
fn what_can_never_start_fails_with_its_cause() {
    let space = TestNamespace::new();
    let (place, registry) = (
        &space.place,
        ClusterRegistry::start(&space.place, "kubernetes"),
    );
    place
        .compare(&format!("--pod-image {}/absent:1", registry.address))
        .fails("not found")
        .says("--pull-secret");
    place
        .compare("--runtime-class absent")
        .fails("RuntimeClass \"absent\" not found");
    place.project.write("class.json", r#"{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClass","metadata":{"name":"hollow"},"handler":"hollow"}"#);
    space.run_kubectl("apply -f ../class.json");
    place
        .compare("--runtime-class hollow")
        .fails("no runtime for");
    place
        .compare("--service-account absent")
        .fails("serviceaccount \"absent\" not found");
    place
        .compare("--gpu-model a100 --queue-timeout 3")
        .fails("did not start within 3s")
        .says("node affinity");
    space.run_kubectl("create quota cpus --hard limits.cpu=4");
    place.compare("--repeats 1").fails("give --cpus");
    place.compare("--repeats 1 --cpus 1").gives("b_value=110");
    space.run_kubectl("delete quota cpus");
    place.project.write("range.json", r#"{"apiVersion":"v1","kind":"LimitRange","metadata":{"name":"r"},"spec":{"limits":[{"type":"Container","default":{"cpu":"500m"}}]}}"#);
    space.run_kubectl("apply -f ../range.json");
    place.compare("--repeats 1").fails("give --cpus");
    place.compare("--repeats 1 --cpus 1").gives("b_value=110");
    space.run_kubectl("delete limitrange r");
    // This cluster assigns no user, as OpenShift would, and the image's own is root.
    place.compare("--pod-user any").fails("runAsNonRoot");
    space.run_kubectl("create quota none --hard requests.nvidia.com/gpu=0");
    place.compare("").fails("exceeded quota");
    place
        .run("compare main new --on k8s:test/default")
        .exits(1)
        .says("administrator for that right");
    place.assert_left_clean();
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_busy_gpu_or_a_late_node_is_waited_for_and_only_our_own_jobs_are_removed() {
    let mut space = TestNamespace::new();
    let place = &space.place;
    let holder = place.start_long_run("compare new main --gpus 2 --cpus 1");
    let name = space.run_kubectl("get jobs -o 'jsonpath={.items[0].metadata.name}'");
    let waiting = place.start(
        "compare main new --max-time 2",
        "Insufficient nvidia.com/gpu",
    );
    let [left, foreign] = [name.split('-').nth(1).unwrap(), "00000000"]
        .map(|owner| format!("bench-{owner}-999999999-abcdef"));
    for job in [&left, &foreign] {
        space.run_kubectl(&format!("create job {job} --image localhost/small:1"));
        space.run_kubectl(&format!(
            "label job {job} app.kubernetes.io/managed-by=bench"
        ));
    }
    place
        .run("clean --yes")
        .exits(0)
        .says(&format!("{name} is in use"))
        .says(&format!("{left} was removed"));
    let [hopeless, late] = [
        "main main --gpus 3",
        "new new --gpus 0 --cpus 1 --node-selector late=yes",
    ]
    .map(|it| {
        place.start(
            &format!("compare {it} --repeats 1"),
            "unless an autoscaler adds one",
        )
    });
    std::thread::sleep(std::time::Duration::from_secs(125));
    space.run_kubectl("label nodes --all late=yes");
    late.wait().gives("b_value=110");
    space.run_kubectl("label nodes --all late-");
    hopeless
        .wait()
        .fails("Insufficient nvidia.com/gpu")
        .says("no node would do");
    space.run_kubectl(&format!("delete job {foreign}"));
    holder.signal_and_wait(Signal::SIGINT);
    waiting.wait().gives("verdict=faster");

    space.place.env_vars[0].1 = cluster_file("kubernetes/admin.json");
    let choosy = "--repeats 1 --memory 1G --gpu-model H100 --node-selector kubernetes.io/os=linux --toleration a=b:NoExecute --pull-secret mine";
    space
        .place
        .compare(choosy)
        .gives("b_value=110")
        .says("shares its GPUs among pods (time-slicing)");
    space.place.assert_left_clean();
}
