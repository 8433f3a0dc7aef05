//! A real Kubernetes with two fake GPUs. We have only the Role in the docs, in a `restricted` namespace.

use crate::away::*;
use nix::sys::signal::Signal;
use std::sync::{Mutex, MutexGuard};

pub struct Space {
    pub away: Away,
    /// As an administrator, in this namespace.
    kubectl: String,
    _turn: MutexGuard<'static, ()>,
}

impl Space {
    pub fn new() -> Space {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(|it| it.into_inner());
        let name = format!("n{}", fastrand::u32(..));
        let mut away = Away::new(&format!("--on k8s:test/{name}"));
        away.enter = format!("nsenter -t {} -n", first_process_of("kubernetes"));
        away.variables = vec![
            ("KUBECONFIG", cluster_file("kubernetes/user.json")),
            ("BENCH_POD_IMAGE", "localhost/small:1".into()),
        ];
        let kubectl = format!(
            "{} --kubeconfig {} -n {name}",
            cluster_file("k8s/bin/kubectl"),
            cluster_file("kubernetes/admin.json")
        );
        away.leftovers = format!("{kubectl} get jobs,pods -o name");
        let docs = include_str!("../../docs/places.md");
        away.project.write(
            "role.yaml",
            docs.split("```yaml\n")
                .nth(1)
                .unwrap()
                .split("```")
                .next()
                .unwrap(),
        );
        let space = Space {
            away,
            kubectl,
            _turn,
        };
        space.admin(&format!("create namespace {name}"));
        space.admin(&format!(
            "label namespace {name} pod-security.kubernetes.io/enforce=restricted"
        ));
        space.admin("apply -f ../role.yaml");
        space.admin("create rolebinding bench --role bench --user user");
        space.admin("wait --for create serviceaccount/default");
        space
    }

    #[track_caller]
    fn admin(&self, arguments: &str) -> String {
        self.away.shell(&format!("{} {arguments}", self.kubectl))
    }

    fn pod(&self, path: &str) -> String {
        self.admin(&format!("get pods -o 'jsonpath={{.items[0]{path}}}'"))
    }

    fn is_cut_off_as_partial(&self, what: &str) {
        let away = &self.away;
        away.ends_with_us(what);
        let running = away.under_way(what);
        let (name, namespace) = (self.pod(".metadata.name"), self.pod(".metadata.namespace"));
        away.project.write(
            "eviction.json",
            format!(
                r#"{{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":"{name}"}}}}"#
            ),
        );
        self.admin(&format!(
            "create --raw /api/v1/namespaces/{namespace}/pods/{name}/eviction -f ../eviction.json"
        ));
        assert_partial(running.wait().exits(1)).says("evicted");
        let running = away.under_way(what);
        self.admin(&format!(
            "patch pod {} -p '{{\"spec\":{{\"activeDeadlineSeconds\":1}}}}'",
            self.pod(".metadata.name")
        ));
        assert_partial(running.wait().exits(1)).says("--time-limit gives it longer");
        away.is_left_clean();
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        let _ = self
            .away
            .command(&format!("{} delete jobs --all", self.kubectl))
            .output();
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_bundle_needs_no_registry() {
    let space = Space::new();
    space.away.gives_the_known_result("compare main new");
    space.is_cut_off_as_partial("compare main new");
    space.away.bisects_in_one_job();
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_image_runs_by_its_digest_as_any_user() {
    let space = Space::new();
    let (away, registry) = (&space.away, Registry::beside(&space.away, "kubernetes"));
    let writes = "--repeats 1 --env 'MINE=$(HOME)' --set 'check=[ \"$MINE\" = \\$\\(HOME\\) ] && touch written ~/written'";
    away.compare(&format!("{} {writes}", registry.options()))
        .gives("b_value=110");
    away.project
        .run("prepare main new --workdir ../bundle --build 'echo $PWD >place'")
        .exits(0);
    away.run(&format!(
        "run --image {} {writes}",
        registry.publish(&away.project, "--bundle ../bundle")
    ))
    .gives("b_value=110");

    let run = format!(
        "run --image {}",
        registry.publish(&away.project, "main new")
    );
    away.gives_the_known_result(&run);
    let running = away.under_way(&run);
    assert!(space.pod(".spec.containers[0].image").contains("@sha256:"));
    assert_eq!(
        space.pod(".spec.containers[0].resources.limits"),
        r#"{"nvidia.com/gpu":"1"}"#
    );
    running.signal(Signal::SIGINT);
    space.is_cut_off_as_partial(&run);

    let flood = "--repeats 6 --set pause=0.7 --set 'check=seq 20000 >/proc/1/fd/2'";
    away.run(&format!("{run} {flood}")).gives("b_value=110");
}

#[test]
#[ignore = "needs Kubernetes"]
fn what_can_never_start_fails_with_its_cause() {
    let space = Space::new();
    let (away, registry) = (&space.away, Registry::beside(&space.away, "kubernetes"));
    away.compare(&format!("--pod-image {}/absent:1", registry.address))
        .fails("not found")
        .says("--pull-secret");
    away.compare("--runtime-class absent")
        .fails("RuntimeClass \"absent\" not found");
    away.project.write("class.json", r#"{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClass","metadata":{"name":"hollow"},"handler":"hollow"}"#);
    space.admin("apply -f ../class.json");
    away.compare("--runtime-class hollow")
        .fails("no runtime for");
    away.compare("--service-account absent")
        .fails("serviceaccount \"absent\" not found");
    away.compare("--gpus 3")
        .fails("Insufficient nvidia.com/gpu")
        .says("no node would do");
    away.compare("--gpu-model a100 --queue-timeout 3")
        .fails("did not start within 3s")
        .says("node affinity");
    space.admin("create quota none --hard requests.nvidia.com/gpu=0");
    away.compare("").fails("exceeded quota");
    away.run("compare main new --on k8s:test/default")
        .exits(1)
        .says("gives the Role");
    away.is_left_clean();
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_busy_gpu_is_waited_for_and_only_our_own_jobs_are_removed() {
    let mut space = Space::new();
    let away = &space.away;
    let holder = away.under_way("compare new main --gpus 2");
    let name = space.admin("get jobs -o 'jsonpath={.items[0].metadata.name}'");
    let waiting = away.start(
        "compare main new --max-time 2",
        "Insufficient nvidia.com/gpu",
    );
    let [left, foreign] = [name.split('-').nth(1).unwrap(), "00000000"]
        .map(|owner| format!("bench-{owner}-999999999-abcdef"));
    for job in [&left, &foreign] {
        space.admin(&format!("create job {job} --image localhost/small:1"));
        space.admin(&format!(
            "label job {job} app.kubernetes.io/managed-by=bench"
        ));
    }
    away.run("clean --yes")
        .exits(0)
        .says(&format!("{name} is in use"))
        .says(&format!("{left} was removed"));
    // Longer than a pod that can never start is waited for.
    std::thread::sleep(std::time::Duration::from_secs(25));
    space.admin(&format!("delete job {foreign}"));
    holder.signal(Signal::SIGINT);
    waiting.wait().gives("verdict=faster");

    space.away.variables[0].1 = cluster_file("kubernetes/admin.json");
    let choosy = "--repeats 1 --memory 1G --gpu-model H100 --node-selector kubernetes.io/os=linux --toleration a=b:NoExecute --pull-secret mine";
    space
        .away
        .compare(choosy)
        .gives("b_value=110")
        .says("shares its GPUs among pods (time-slicing)");
    space.away.is_left_clean();
}
