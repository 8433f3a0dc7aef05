#!/bin/sh
# Stands first on a side's PATH, so that a script which replaces PYTHONPATH still gets the hook.
hook=${0%/*/*}
case ${PYTHONPATH-} in
"$hook" | "$hook":*) ;;
*) export PYTHONPATH="$hook${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec @PROGRAM@ "$@"
