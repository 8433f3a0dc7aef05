#!/bin/bash
# Runs a one-node Kubernetes with two fake GPUs, for the tests of `--on k8s`. `start_cluster` in
# setup.sh starts it as process 1 of new namespaces, so it has no route to any network. Its argument
# is the folder of the clusters' tools. It creates the file `ready` once the node is up.
set -eu
# Refuse to run outside a new PID namespace, where the mounts below would affect the real machine.
[ $$ = 1 ] || exit 2
home=$1 state=$1/kubernetes
export PATH=$home/k8s/bin:$PATH KUBECONFIG=$state/admin.json KUBECACHEDIR=$state/cache
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY all_proxy
until_ok() { until "$@" >/dev/null 2>&1; do sleep 0.2; done; }

mkdir -p "$state"/{cni,sysctl}
cd "$state"
hostname gpu-node
ip link set lo up
ip addr add 192.0.2.10/32 dev lo
mount --make-rshared /
# These mounts hide Docker's sockets, and whatever the node stores disappears with them.
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
# The kubelet would change these kernel settings for the whole machine. Mount files over them that
# already hold the values it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    name=${setting%=*}
    echo "${setting#*=}" >"sysctl/${name##*/}"
    mount --bind "sysctl/${name##*/}" "/proc/sys/$name"
done

# Usage: make_certificate NAME SUBJECT [OPENSSL_OPTION...]. Writes NAME.key and NAME.crt.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout "$1.key" -out "$1.crt" -subj "${@:2}" 2>/dev/null
}
make_certificate ca /CN=test-ca
for holder in server:/CN=server admin:/O=system:masters/CN=admin user:/CN=user; do
    name=${holder%%:*}
    make_certificate "$name" "${holder#*:}" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
        -addext subjectAltName=IP:127.0.0.1,IP:192.0.2.10
    cat >"$name.json" <<END
{"apiVersion":"v1","kind":"Config","current-context":"test",
 "clusters":[{"name":"test","cluster":{"server":"https://127.0.0.1:6443","certificate-authority":"$state/ca.crt"}}],
 "users":[{"name":"test","user":{"client-certificate":"$state/$name.crt","client-key":"$state/$name.key"}}],
 "contexts":[{"name":"test","context":{"cluster":"test","user":"test"}}]}
END
done
openssl genrsa -out accounts.key 2048 2>/dev/null

etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380 >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 192.0.2.10 \
    --endpoint-reconciler-type none --service-cluster-ip-range 198.51.100.0/24 --authorization-mode RBAC \
    --tls-cert-file server.crt --tls-private-key-file server.key --client-ca-file ca.crt \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer test \
    --kubelet-client-certificate admin.crt --kubelet-client-key admin.key \
    --kubelet-preferred-address-types InternalIP >api.log 2>&1 &

echo '{"cniVersion":"0.4.0","name":"t","plugins":[{"type":"ptp","ipam":{"type":"host-local","subnet":"203.0.113.0/24"}}]}' >cni/10.conflist
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_cgroup = true
  cni = { bin_dir = "$home/root/usr/lib/cni", conf_dir = "$state/cni" }
  containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
END
containerd --config containerd.toml >containerd.log 2>&1 &
layer=$(sha256sum <"$home/small.tar" | cut -c1-64)
cp "$home/small.tar" layer.tar
echo '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=/bin"],"Entrypoint":["/bin/sleep","2147483647"]},
    "rootfs":{"type":"layers","diff_ids":["sha256:'"$layer"'"]}}' >image.json
echo '[{"Config":"image.json","RepoTags":["localhost/pause:1","localhost/small:1"],"Layers":["layer.tar"]}]' >manifest.json
until_ok test -S /run/containerd/containerd.sock
tar -c image.json manifest.json layer.tar | ctr -n k8s.io images import -

until_ok kubectl get --raw /readyz
kube-controller-manager --kubeconfig admin.json --leader-elect=false --secure-port 0 --root-ca-file ca.crt \
    --service-account-private-key-file accounts.key --flex-volume-plugin-dir "$state/flex" >controller.log 2>&1 &
kube-scheduler --kubeconfig admin.json --leader-elect=false --secure-port 0 >scheduler.log 2>&1 &
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 192.0.2.10
healthzPort: 0
readOnlyPort: 0
authentication: {x509: {clientCAFile: $state/ca.crt}, webhook: {enabled: false}, anonymous: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
maxOpenFiles: 4096
resolvConf: ""
volumePluginDir: $state/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
# The limit is small so that a test can cause a log rotation.
containerLogMaxSize: 256Ki
containerLogMonitorInterval: 3s
END
kubelet --config kubelet.yaml --kubeconfig admin.json --node-ip 192.0.2.10 --cloud-provider "" >kubelet.log 2>&1 &
until_ok kubectl get node gpu-node
kubectl patch node gpu-node --subresource status --type merge \
    -p '{"status":{"capacity":{"nvidia.com/gpu":"2"},"allocatable":{"nvidia.com/gpu":"2"}}}'
kubectl label node gpu-node nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3 nvidia.com/gpu.sharing-strategy=time-slicing
kubectl taint node gpu-node nvidia.com/gpu=present:NoSchedule
kubectl wait --for condition=Ready node/gpu-node --timeout 120s
touch ready
wait
