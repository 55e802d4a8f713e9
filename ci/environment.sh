# shellcheck shell=bash
# Sourced by the other scripts: enters the repository, and defines `use_environment` and `perf_history`.
#
#   PYTHON               the host's interpreter (default: python3). Its torch is used where it has one.
#   PERF_HISTORY_READY   set to 1 where PYTHON already has every dependency; nothing is then installed.
#   PERF_HISTORY_STORE   the store, for runners that keep it outside the checkout.
#   PERF_HISTORY_DEVICE  what to time. Default: npu where the Ascend driver is installed, else as `perf-history` chooses.
#   CANN_SET_ENV         on an Ascend host, CANN's set_env.sh, where it is not in a usual place or already sourced.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 2
# Without cached bytecode, each import of torch and TileLang takes several times as long.
unset PYTHONDONTWRITEBYTECODE
python=${PYTHON:-python3}
device=${PERF_HISTORY_DEVICE:-}

fail() {
  echo "error: $*" >&2
  exit 2
}

require() {
  command -v "$1" >/dev/null || fail "$1 is not installed. Install it (Debian, Ubuntu: apt-get install $2)."
}

# use_environment [EXTRA...]: points $python at an interpreter that has the project with these extras.
use_environment() {
  require git git
  [[ " $* " != *" ops "* ]] || require "${CXX:-g++}" g++
  require "$python" python3
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is older than 3.11. Install a newer Python and name it in PYTHON."
  [[ " $* " != *" ops "* ]] || use_ascend_if_present
  if [[ ${PERF_HISTORY_READY:-} == 1 ]]; then
    export PYTHONPATH=$PWD:$PWD/ops:$PWD/kernels${PYTHONPATH:+:$PYTHONPATH}
    return
  fi
  .venv/bin/python -c '' 2>/dev/null || create_venv
  python=$PWD/.venv/bin/python
  local extras stamp wanted
  extras=$(IFS=,; echo "$*")
  stamp=.venv/installed-$extras
  wanted="$PWD $(git hash-object pyproject.toml)"
  if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
    install_project "$extras"
    echo "$wanted" >"$stamp"
  fi
}

has_module() {
  "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1"
}

use_ascend_if_present() {
  [[ -n $device ]] || ! { command -v npu-smi >/dev/null || [[ -e /dev/davinci_manager ]]; } || device=npu
  if [[ $device != npu ]]; then
    # A torch_npu without CANN would break `import torch`.
    [[ -n ${ASCEND_HOME_PATH:-} ]] || export TORCH_DEVICE_BACKEND_AUTOLOAD=0
    return
  fi
  # pip cannot mend this: PyPI's torch for x86 is built for CUDA, beside which torch_npu refuses to load.
  has_module torch_npu ||
    fail "$python has no torch_npu. Name one that has in PYTHON (docs/guides/ascend-runner.md), or set PERF_HISTORY_DEVICE=cpu."
  [[ -n ${ASCEND_HOME_PATH:-} && -z ${CANN_SET_ENV:-} ]] || source_cann
}

# A runner's service reads no login profile.
source_cann() {
  local script places=({"${HOME:-}",/usr/local}/Ascend/{cann,ascend-toolkit}/set_env.sh)
  [[ -z ${CANN_SET_ENV:-} ]] || places=("$CANN_SET_ENV")
  for script in "${places[@]}"; do
    [[ -f $script ]] || continue
    # It reads variables that may be unset.
    local -
    set +euo pipefail
    # shellcheck source=/dev/null
    source "$script" >&2
    return 0
  done
  fail "CANN's set_env.sh is not at ${places[*]}. Name it in CANN_SET_ENV (docs/guides/ascend-runner.md)."
}

create_venv() {
  echo "Creating .venv" >&2
  "$python" -m venv --clear .venv || {
    rm -rf .venv
    fail "$python cannot create a virtual environment (Debian, Ubuntu: apt-get install python3-venv)."
  }
  if has_module torch; then
    # Vendors build their own torch. --system-site-packages would miss one that lives in a virtual environment.
    "$python" -c 'import importlib.util, pathlib
for spec in filter(None, map(importlib.util.find_spec, ["torch", "torch_npu"])):
    print(pathlib.Path(spec.origin).parents[1])' \
      >"$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/host-torch.pth"
  fi
}

install_project() {
  local packages=(--editable ".${1:+[$1]}")
  # The release that torch_npu needs.
  [[ ,$1, != *,ops,* ]] || has_module torch || packages+=("torch==2.13.0")
  echo "Installing ${packages[*]:1}" >&2
  "$python" -m pip install --quiet --no-compile --disable-pip-version-check "${packages[@]}" >&2 ||
    fail "pip could not install the project; its message is above."
}

# perf_history COMMAND [ARGUMENT...]
perf_history() {
  # Named, so that a card that has dropped out fails the job, and the CPU is not timed in its place.
  PERF_HISTORY_DEVICE=$device "$python" -m perf_history "$1" ${PERF_HISTORY_STORE:+--store "$PERF_HISTORY_STORE"} "${@:2}"
}
