# shellcheck shell=bash
# Shell functions that set up what the tests, benchmarks and releases need; the other scripts
# source this file. Each `have_*` function installs or starts one tool if necessary, and returns
# non-zero if it cannot.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/bench-test-tools
PATH=$PATH:/usr/sbin:$tools/vastai/bin:$tools/actionlint/bin:$tools/linters/bin:$tools/deny/bin:$tools/profilers

is_root() {
    [ "$(id -u)" -eq 0 ]
}

have_sys_admin() {
    unshare --mount true 2>/dev/null
}

as_root() {
    if is_root; then "$@"; else sudo "$@"; fi
}

apt_install() {
    command -v apt-get >/dev/null || return 1
    # Carry on if the update fails, since the unreachable package source may be an unrelated one.
    [ -n "${apt_updated:-}" ] || as_root apt-get update -qq || true
    apt_updated=1
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Usage: have COMMAND PACKAGE... Installs the apt packages unless the command exists.
have() {
    command -v "$1" >/dev/null || apt_install "${@:2}"
}

have_build_tools() {
    have cc gcc libc6-dev && have c++ g++ && have make make && have curl curl && have openssl openssl && have git git && have ps procps
    { cargo clippy --version && cargo fmt --version; } >/dev/null || rustup component add clippy rustfmt
}

have_docker() {
    have docker docker.io && have docker-registry docker-registry && have htpasswd apache2-utils || return 1
    if ! docker info >/dev/null 2>&1; then
        have dockerd docker.io || return 1
        mkdir -p "$tools"
        as_root dockerd >"$tools/dockerd.log" 2>&1 &
        for _ in $(seq 30); do
            docker info >/dev/null 2>&1 && break
            sleep 1
        done
        docker info >/dev/null || return 1
    fi
    export TEST_BASE_IMAGE=bench-test-base:1 TEST_POCL_IMAGE=bench-test-pocl:1 TEST_PYTHON_IMAGE=bench-test-python:1
    local common_packages=g++,make,opencl-headers,ocl-icd-opencl-dev,clinfo
    have_image "$TEST_BASE_IMAGE" "$common_packages" &&
        have_image "$TEST_POCL_IMAGE" "$common_packages",pocl-opencl-icd &&
        have_image "$TEST_PYTHON_IMAGE" python3-pip
}

# Builds a Docker base image with the comma-separated packages, unless it exists. It uses this
# machine's Debian release, so that the bench under test starts in it and nothing is pulled.
# Usage: have_image NAME PACKAGES
have_image() {
    docker image inspect "$1" >/dev/null 2>&1 && return
    have mmdebstrap mmdebstrap debian-archive-keyring || return 1
    local release archive
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    grep -qx ID=debian /etc/os-release || release=stable
    archive=$(mktemp -d)/base.tar
    as_root mmdebstrap --quiet --variant=apt --include="$2" "$release" "$archive" &&
        docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' "$archive" "$1" &&
        rm -rf "${archive%/*}"
}

# Builds a Docker image with this machine's Rust toolchain and bench's dependencies, so that the
# runner can be compiled in it without a network. The image turns optimisation off, which saves
# minutes. Its tag changes with the toolchain and with Cargo.lock.
have_rust_image() {
    have_docker || return 1
    local context sysroot
    TEST_RUST_IMAGE=bench-test-rust:$({ rustc -V && cat Cargo.lock; } | cksum | cut -d' ' -f1)
    export TEST_RUST_IMAGE
    docker image inspect "$TEST_RUST_IMAGE" >/dev/null 2>&1 && return
    docker images --quiet bench-test-rust | xargs -r docker rmi -f >/dev/null
    context=$(mktemp -d)
    sysroot=$(rustc --print sysroot)
    mkdir -p "$context"/{usr/local/bin,.cargo}
    cp "$sysroot"/bin/{cargo,rustc} "$context/usr/local/bin/" && cp -R "$sysroot/lib" "$context/usr/local/" &&
        cargo vendor --locked "$context/vendor" 2>/dev/null | sed "s|$context||" >"$context/.cargo/config.toml" &&
        printf '%s\n' "FROM $TEST_BASE_IMAGE" 'COPY . /' 'ENV CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off' >"$context/Dockerfile" &&
        docker build --quiet --network none --tag "$TEST_RUST_IMAGE" "$context" >/dev/null &&
        rm -rf "$context"
}

have_pocl() {
    [ -e /etc/OpenCL/vendors/pocl.icd ] && [ -e /usr/include/CL/cl.h ] && return
    apt_install pocl-opencl-icd ocl-icd-opencl-dev opencl-headers
}

have_browser() {
    have chromium chromium fonts-dejavu-core
}

have_sshd() {
    have sshd openssh-server && have ssh-agent openssh-client && as_root mkdir -p /run/sshd
}

have_python() {
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
}

have_uv() {
    export TEST_UV_FOLDER=$tools/uv
    [ -x "$TEST_UV_FOLDER/uv" ] && return
    have_python && python3 -m venv "$tools/uv-venv" && "$tools/uv-venv/bin/pip" install --quiet uv==0.14.0 &&
        mkdir -p "$TEST_UV_FOLDER" && cp "$tools/uv-venv/bin/uv" "$TEST_UV_FOLDER/"
}

have_vastai() {
    command -v vastai >/dev/null && return
    have_python || return 1
    python3 -m venv "$tools/vastai" && "$tools/vastai/bin/pip" install --quiet vastai==1.9.1
}

have_harnesses() {
    [ -e /usr/include/benchmark/benchmark.h ] || apt_install libbenchmark-dev || return 1
    [ -d /usr/include/catch2 ] || apt_install catch2 || return 1
    have_python || return 1
    export TEST_PYTEST_PYTHON=$tools/pytest/bin/python
    [ -x "$tools/pytest/bin/pyperf" ] && return
    python3 -m venv "$tools/pytest" && "$tools/pytest/bin/pip" install --quiet pytest-benchmark==5.3.1 pyperf==2.9.0
}

have_array_libraries() {
    export TEST_ARRAYS_FOLDER=$tools/arrays/bin
    have_from_conda "$tools/arrays" python3 pytorch-cpu=2.10 numpy safetensors pip || return 1
    compgen -G "$tools/arrays/lib/python3*/site-packages/pandas" >/dev/null ||
        "$TEST_ARRAYS_FOLDER/python3" -m pip install --quiet --root-user-action ignore jax==0.10.2 'pandas<4'
}

have_python_linters() {
    [ -x "$tools/linters/bin/mypy" ] && return
    have_python || return 1
    python3 -m venv "$tools/linters" && "$tools/linters/bin/pip" install --quiet ruff==0.12.0 mypy==1.16.1
}

have_actionlint() {
    command -v actionlint >/dev/null || have_from_conda "$tools/actionlint" actionlint actionlint
}

have_profilers() {
    have perf linux-perf && perf record --event cpu-clock:u --output /dev/null true 2>/dev/null && have_python || return 1
    command -v py-spy >/dev/null && return
    python3 -m venv "$tools/py-spy" && "$tools/py-spy/bin/pip" install --quiet py-spy==0.4.4 &&
        mkdir -p "$tools/profilers" && ln -sf "$tools/py-spy/bin/py-spy" "$tools/profilers/"
}

have_git_lfs() {
    have git-lfs git-lfs
}

have_cmake() {
    have cmake cmake
}

have_nvcc() {
    export TEST_NVCC_FOLDER=$tools/nvcc/bin
    have_from_conda "$tools/nvcc" cuobjdump cuda-nvcc=12.9 cuda-nvdisasm=12.9 cuda-cuobjdump=12.9
}

# Prepares the files that both test clusters need. Slurm and Kubernetes are unpacked into a folder
# rather than installed, because they run in namespaces of their own.
have_cluster_files() {
    export TEST_CLUSTERS=$tools/clusters
    is_root && have ip iproute2 && have openssl openssl && have_docker || return 1
    [ -e "$TEST_CLUSTERS/small.tar" ] || unpack_clusters || return 1
    export TEST_SMALL_IMAGE=bench-test-small:1
    docker image inspect "$TEST_SMALL_IMAGE" >/dev/null 2>&1 ||
        docker import --change 'ENV PATH=/usr/local/bin:/bin' "$TEST_CLUSTERS/small.tar" "$TEST_SMALL_IMAGE"
}

unpack_clusters() (
    mkdir -p "$TEST_CLUSTERS"/{debs,small/{bin,tmp,etc}} && cd "$TEST_CLUSTERS/debs" && apt_install ca-certificates || return 1
    apt-get download -qq busybox-static containernetworking-plugins slurmctld slurmd slurm-client \
        slurm-wlm-basic-plugins munge libmunge2 libhwloc15 liblua5.1-0 2>/dev/null || return 1
    for package in *.deb; do dpkg -x "$package" ../root; done
    # Build a minimal image, with only busybox and the shared libraries that bench needs.
    cd ../small && chmod 1777 tmp && cp ../root/bin/busybox bin/ || return 1
    for name in $(bin/busybox --list | grep -vx busybox); do ln -sf busybox "bin/$name"; done
    cp --parents -L /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/lib{c.so.6,m.so.6,gcc_s.so.1,pthread.so.0,dl.so.2,util.so.1} . &&
        echo 'root:x:0:0::/:/bin/sh' >etc/passwd && echo 'root:x:0:' >etc/group && tar -cf ../small.tar .
)

# Usage: have_from_conda FOLDER PROGRAM PACKAGE... Installs the conda-forge packages into the
# folder, unless the program is already there.
have_from_conda() {
    [ -x "$1/bin/$2" ] || micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:3}"
}

clusters=()

# Starts the cluster `slurm` or `kubernetes` in new namespaces, and waits until it is ready. The id
# of its first process goes in the file `pid` in its folder, for the tests to give to nsenter. The
# cluster is killed when the calling script exits.
start_cluster() {
    local state=$TEST_CLUSTERS/$1 outer
    rm -rf "$state"
    unshare --net --mount --uts --ipc --pid --fork --mount-proc --kill-child \
        bash "tests/clusters/$1.sh" "$TEST_CLUSTERS" >"$state.log" 2>&1 &
    outer=$!
    clusters+=("$outer")
    trap 'kill -9 "${clusters[@]}" 2>/dev/null || true' EXIT
    for _ in $(seq 360); do
        if [ -e "$state/ready" ] || ! kill -0 "$outer"; then break; fi
        sleep 0.5
    done
    [ -e "$state/ready" ] && pgrep -P "$outer" >"$state/pid" && disown "$outer" && return
    tail "$state.log" >&2
    return 1
}

have_slurm() {
    have_cluster_files && have_from_conda "$TEST_CLUSTERS/apptainer" apptainer apptainer && start_cluster slurm
}

have_kubernetes() {
    have_cluster_files && have containerd containerd &&
        have_from_conda "$TEST_CLUSTERS/k8s" kubelet kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd &&
        start_cluster kubernetes
}

have_cargo_deny() {
    command -v cargo-deny >/dev/null || have_from_conda "$tools/deny" cargo-deny cargo-deny=0.19
}

have_release_tools() {
    have cc gcc libc6-dev && have shasum perl && have_python || return 1
    [ "$(uname -s)" != Linux ] || have readelf binutils || return 1
    PATH=$tools/release/bin:$PATH
    [ -x "$tools/release/bin/maturin" ] && return
    python3 -m venv "$tools/release" && "$tools/release/bin/pip" install --quiet maturin==1.17.1 ziglang==0.17.1
}
