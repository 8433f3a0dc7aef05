#!/bin/sh
# Builds the side in folder $1. Users' text reaches us only as files there: `build`, and `keep` with a pattern a line.
set -eu
cd "$1"

export CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}"
mkdir -p home tmp
# Only the side's folder reaches the image, so that is where pip must install.
if [ -f make_venv.py ] && command -v python3 >/dev/null; then
    python3 make_venv.py "$1/venv" >/dev/null
    export VIRTUAL_ENV="$1/venv" PATH="$1/venv/bin:$PATH" PYTHONPATH="$1/python${PYTHONPATH:+:$PYTHONPATH}" SIDE_PHASE=build
fi
# The working tree's files keep their order in time: pairs of a time and a path.
if [ -f ages ]; then
    # shellcheck disable=SC2016 # The inner shell expands them.
    xargs -0 -r -n 2 sh -c 'touch -c -h -d "@$0" "tree/$1"' <ages
    rm ages
fi
git -C tree update-index -q --refresh 2>/dev/null || true
(cd tree && HOME="$1/home" TMPDIR="$1/tmp" sh -e ../build)
find tree -name .git -prune -exec rm -rf {} +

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

# The build may hold a token, and must not reach the image.
rm -rf build keep make_venv.py home tmp
mkdir home tmp
chmod -R a+rwX .
