#!/bin/sh
# Installs the packages that the base lacks. An argument is PACKAGE, or PACKAGE@SIGN, where SIGN is a
# command or file that shows its presence. A leading ? marks a guess of ours, which may fail to install.
set -eu

is_present() {
    [ -z "$2" ] || ! { command -v "$2" >/dev/null || [ -e "$2" ]; } || return 0
    dpkg-query -W -f '${Status}' "${1%%=*}" 2>/dev/null | grep -q 'ok installed'
}

install_all() {
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

needed='' guessed=''
for argument in "$@"; do
    entry=${argument#\?}
    package=${entry%%@*}
    sign=${entry#"$package"}
    if is_present "$package" "${sign#@}"; then
        continue
    elif [ "$entry" = "$argument" ]; then
        needed="$needed $package"
    else
        guessed="$guessed $package"
    fi
done

# shellcheck disable=SC2086 # Package names hold no spaces.
if [ -n "$needed" ] && ! install_all $needed; then
    echo "cannot install$needed; check the names, or use a base image that has them" >&2
    exit 1
elif [ -n "$guessed" ] && ! install_all $guessed; then
    echo "going on without$guessed" >&2
fi
rm -rf /var/lib/apt/lists/*
