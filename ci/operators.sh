#!/usr/bin/env bash
# Runs the operators' tests on this host's cards. Arguments go to pytest.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"
use_environment ops dev

# Without one, every test would be skipped, and the job would pass.
(($("$python" -m tests.framework.cards) > 0)) || fail "this host has no usable card. ci/doctor.sh says why."
# The tests of WKV on Ascend are in tests/ascend.
exec ci/test.sh tests/ops tests/ascend -m "npu or cuda" "$@"
