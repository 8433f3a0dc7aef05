#!/bin/sh
# Installs the Debian packages that the base image lacks. Each argument is PACKAGE or
# PACKAGE@MARKER, where MARKER is a command or file whose presence makes the package unnecessary.
# A leading ? marks a package that bench only guessed at, so a failure to install it is not fatal.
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
    marker=${entry#"$package"}
    if is_present "$package" "${marker#@}"; then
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
