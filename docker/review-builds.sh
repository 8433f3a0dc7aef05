#!/bin/sh
# Decides whether the sides' builds may go into one image. Each side's folder holds the notes that
# build-side.sh left. bench reads the complaint about batches, and has those sides built again.
set -eu
cd /opt/bench

newest=$(sort -n ./?/batch | tail -n 1) stale='' is_any_watched=false
for side in ?; do
    [ ! -e "$side/uses.json" ] || is_any_watched=true
    [ ! -e "$side/self-contained" ] || continue
    if [ -z "$newest" ] || [ "$(cat "$side/batch")" != "$newest" ]; then
        stale="$stale $side"
    fi
done
if [ -n "$stale" ]; then
    echo "these builds are not of the newest batch ($newest):$stale"
    exit 1
fi
if $is_any_watched; then
    exec /usr/local/lib/bench/runner review-builds /opt/bench
fi
