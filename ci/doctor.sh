#!/usr/bin/env bash
# Runs `perf-history doctor` in the environment that the other scripts use. Arguments go to it.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ops

perf_history doctor "$@"
