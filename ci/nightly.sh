#!/usr/bin/env bash
# Measures new commits, lists the alerts, builds the site and prints its path. Arguments go to `perf-history run`.
# Exits with 3 when a case failed or a file could not be read; the site is built all the same.
set -euo pipefail
# shellcheck source=ci/environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ops

status=0
carry_on() {
  perf_history "$@" || status=$?
  ((status == 0 || status == 3)) || exit "$status"
}

carry_on run "$@"
carry_on alerts ${GITHUB_STEP_SUMMARY:+--markdown "$GITHUB_STEP_SUMMARY"}
carry_on report --out .perf-history/site
exit "$status"
