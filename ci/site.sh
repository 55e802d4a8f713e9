#!/usr/bin/env bash
# site.sh [STORE...]: merges the stores of several runners, builds one site from them and prints its path.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ""

PERF_HISTORY_STORE=${PERF_HISTORY_STORE:-.perf-history/store}
mkdir -p "$PERF_HISTORY_STORE"
for store in "$@"; do
  [[ -d $store/runs ]] || fail "$store is not a store: it has no runs folder."
  # Stored files never change and never share a name, so copying merges.
  cp -R "$store"/* "$PERF_HISTORY_STORE"
done
perf_history report --out .perf-history/site
