#!/usr/bin/env bash
# ci/gate.sh [BASE] [OPTION...]: gates the checkout against BASE (default: origin/main), with the gate's exit code.
# Leaves report.md and junit.xml in .perf-history/gate. Perf-Accept lines in $PULL_REQUEST_TEXT count too.
set -euo pipefail
# shellcheck source=ci/environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ops

base=origin/main
if (($#)) && [[ $1 != -* ]]; then
  base=$1
  shift
fi
reports=.perf-history/gate
rm -rf "$reports"
mkdir -p "$reports"
printf '%s' "${PULL_REQUEST_TEXT:-}" >"$reports/pull-request.txt"

status=0
perf_history gate "$base" --accept-from "$reports/pull-request.txt" \
  --markdown "$reports/report.md" --junit "$reports/junit.xml" "$@" || status=$?
# Or the comment would go on showing an earlier push's verdict.
[[ -f $reports/report.md ]] || echo "## Performance: the gate stopped with exit code $status; see its log" >"$reports/report.md"
[[ -z ${GITHUB_STEP_SUMMARY:-} ]] || cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
exit "$status"
