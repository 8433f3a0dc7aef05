#!/bin/sh
# Builds one side, in the folder $1, while the comparison image is being built. The user's text is
# passed only in files in that folder, so it needs no quoting: `build` is the build script, and
# `keep` lists the files to keep, with one glob pattern on each line. What review-builds.sh needs
# goes into a folder of notes, which does not reach the final image.
set -eu
cd "$1"
side=${1##*/} runner=/usr/local/lib/bench/runner
notes=/opt/bench-notes/$side
mkdir -p "$notes" home/.local/bin tmp

# The batch comes as a proxy, which Docker's cache ignores. A base that sets that proxy hides it,
# and then only a renewed stage knows its batch.
case ${FTP_PROXY:-} in
bench-batch-*) echo "${FTP_PROXY#bench-batch-}" && unset FTP_PROXY ftp_proxy ;;
*) printenv "BENCH_RENEW_$side" || true ;;
esac >"$notes/batch"
unset "BENCH_RENEW_$side"

export CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}"
export CARGO_INSTALL_ROOT="$1/home/.local" PATH="$1/home/.local/bin:$PATH"
if [ -d requirements ]; then
    SIDE_IN_IMAGE=1 PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 "$runner" install-packages "$1"
    export PATH="$1/packages/bin:$PATH" PYTHONPATH="$1/python${PYTHONPATH:+:$PYTHONPATH}" SIDE_PHASE=build
fi
# Only the side's folder is copied into the final image, so pip must install there.
if [ -f make_venv.py ] && command -v python3 >/dev/null; then
    python3 make_venv.py "$1/venv" >/dev/null
    export VIRTUAL_ENV="$1/venv" PATH="$1/venv/bin:$PATH" PYTHONPATH="$1/python${PYTHONPATH:+:$PYTHONPATH}" SIDE_PHASE=build
fi
# Restore the order of the working tree's modification times, on which build tools rely. The file
# `ages` holds NUL-separated pairs of a time and a path.
if [ -f ages ]; then
    # shellcheck disable=SC2016 # The inner shell expands them.
    xargs -0 -r -n 2 sh -c 'touch -c -h -d "@$0" "tree/$1"' <ages
    rm ages
fi
git -C tree update-index -q --refresh 2>/dev/null || true
(
    cd tree
    export HOME="$1/home" TMPDIR="$1/tmp"
    if "$runner" --version >/dev/null 2>&1; then
        exec "$runner" watch-build "$1" ../build "$notes"
    fi
    exec sh -e ../build
)
find tree -name .git -prune -exec rm -rf {} +

# The build script and the home may contain a token, so they must not reach the final image. Only
# the programs that the build installed are kept.
mkdir -p home/.local/bin
mv home/.local/bin programs
rm -rf build make_venv.py home tmp
mkdir -p home/.local tmp
mv programs home/.local/bin

if [ -e footprint.json ]; then
    cp -al tree home "$notes/"
fi
if [ -s keep ]; then
    mkdir kept
    IFS=''
    while read -r pattern; do
        # shellcheck disable=SC2086 # The pattern is a glob, and IFS is empty.
        (cd tree && cp -a --parents -- $pattern ../kept/) || {
            echo "the recipe's image.files lists $pattern, which the build did not make" >&2
            exit 1
        }
    done <keep
    rm -rf tree
    mv kept tree
fi
rm keep
chmod -R a+rwX .
