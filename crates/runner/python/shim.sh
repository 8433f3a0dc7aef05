#!/bin/sh
# Wraps a program such as python or pytest, and comes first on a side's PATH. It puts the folder of
# bench's import hook back on PYTHONPATH, in case a script has replaced that variable.
hook=${0%/*/*}
case ${PYTHONPATH-} in
"$hook" | "$hook":*) ;;
*) export PYTHONPATH="$hook${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec @PROGRAM@ "$@"
