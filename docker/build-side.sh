#!/bin/sh
# Builds the side in folder $1. Users' text reaches us only as files there: `build`, and `keep` with a pattern a line.
set -eu
cd "$1"

export CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}"
mkdir -p home tmp
(cd tree && HOME="$1/home" TMPDIR="$1/tmp" sh -e ../build)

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
rm -rf build keep home tmp
mkdir home tmp
chmod -R a+rwX .
