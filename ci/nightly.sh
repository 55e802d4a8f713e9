#!/usr/bin/env bash
# Measures new commits, lists the alerts, builds the site and prints its path. Arguments go to `perf-history run`.
# Exits with 3 when a case failed or a file could not be read; the site is built all the same.
# With PERF_HISTORY_REMOTE, it syncs the store before and after measuring; PERF_HISTORY_FETCH_ONLY=1 pushes nothing.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ops

status=0
stop_on_error() {
  ((status == 0 || status == 3)) || exit "$status"
}
carry_on() {
  # An earlier error wins over a later 3.
  perf_history "$@" || status=$((status == 0 || status == 3 ? $? : status))
  stop_on_error
}

remote=${PERF_HISTORY_REMOTE:-}
# A failure stops the job: without the history, `run` would pass over all but the newest commits, for good.
[[ -z $remote ]] || carry_on sync "$remote" --fetch-only >&2
perf_history run "$@" || status=$?
# Also after a run that broke off, which has stored the commits that it finished.
[[ -z $remote || ${PERF_HISTORY_FETCH_ONLY:-} == 1 ]] || carry_on sync "$remote" >&2
stop_on_error
carry_on alerts ${GITHUB_STEP_SUMMARY:+--markdown "$GITHUB_STEP_SUMMARY"}
carry_on report --out .perf-history/site
exit "$status"
