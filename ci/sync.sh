#!/usr/bin/env bash
# sync.sh REMOTE [OPTION...]: shares the store through a branch of REMOTE. Needs no torch.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ""

perf_history sync "$@"
