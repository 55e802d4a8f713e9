#!/usr/bin/env bash
# gate.sh [BASE] [OPTION...]: gates the checkout against BASE (default: origin/main), with the gate's exit code.
# Leaves report.md and junit.xml in .perf-history/gate. Perf-Accept lines in $PULL_REQUEST_TEXT count too.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"

base=origin/main
if (($#)) && [[ $1 != -* ]]; then
  base=$1
  shift
fi
reports=.perf-history/gate
rm -rf "$reports"
mkdir -p "$reports"
printf '%s' "${PULL_REQUEST_TEXT:-}" >"$reports/pull-request.txt"
# Whatever stops this script, the comment must not go on showing an earlier push's verdict.
unfinished="## Performance: the gate was stopped before it had a result; see its log"
echo "$unfinished" >"$reports/report.md"
trap '[[ -z ${GITHUB_STEP_SUMMARY:-} ]] || cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"' EXIT
use_environment ops

status=0
perf_history gate "$base" --accept-from "$reports/pull-request.txt" \
  --markdown "$reports/report.md" --junit "$reports/junit.xml" "$@" || status=$?
[[ $(<"$reports/report.md") != "$unfinished" ]] ||
  echo "## Performance: the gate stopped with exit code $status; see its log" >"$reports/report.md"
exit "$status"
