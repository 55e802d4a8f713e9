#!/usr/bin/env bash
# Lints, checks types and runs the tests. Arguments go to pytest.
# Tests that need much of a card's memory, or an unknown amount, run in a second stage with one worker for each card.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=environment.sh
source "$(dirname "$0")/environment.sh"

extras=(ops dev)
# The CUDA kernels are compiled even without a card. TileLang would prefer the wheel to a toolkit that is not on PATH.
command -v nvcc >/dev/null || [[ -n ${CUDA_HOME:-}${CUDA_PATH:-} || -e /usr/local/cuda/bin/nvcc ]] || extras+=(nvcc)
use_environment "${extras[@]}"

# ESLint, which a test runs.
stamp=node_modules/.installed
if [[ ${PERF_HISTORY_READY:-} != 1 ]] && command -v npm >/dev/null && ! cmp -s package-lock.json $stamp; then
  npm ci --ignore-scripts --no-audit --no-fund --loglevel error >&2 ||
    fail "npm could not install ESLint; its message is above."
  cp package-lock.json $stamp
fi

"$python" -m ruff check .
"$python" -m ruff format --check .
# Beside the tests, since it uses one core, and for a minute where it has no cache.
"$python" -m mypy &
types=$!

# pytest's code for an empty selection. Arguments may leave one stage empty, but not both.
no_tests=5
status=$no_tests
stage() {
  local code=0
  "$python" -m pytest --dist worksteal -ra "$@" || code=$?
  # Interrupted, or wrongly called.
  ((code <= 1 || code == no_tests)) || exit "$code"
  ((code == no_tests || status == 1)) || status=$code
}

cards=$("$python" -m tests.framework.cards)
stage --numprocesses auto --maxprocesses 8 "$@" --memory small
((cards == 0)) || stage "$@" --numprocesses "$cards" --memory large
if ! wait "$types"; then
  echo "error: mypy failed; its messages are among the first lines above." >&2
  status=1
fi
exit "$status"
