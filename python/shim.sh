#!/bin/sh
# Stands first on a side's PATH, so that a script which replaces PYTHONPATH still gets the hook.
case $* in
-[IE]*-c\ * | --*) ;;
-[IE]* | -?[IE]\ * | -?\ -[IE]\ *)
    echo "bench: with -I or -E, Python may import an installed copy of the project; drop that flag" >&2
    exit 1
    ;;
esac
hook=${0%/*/*}
case ${PYTHONPATH-} in
"$hook" | "$hook":*) ;;
*) export PYTHONPATH="$hook${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec @PYTHON@ "$@"
