# shellcheck shell=bash
# Sourced by the other scripts: enters the repository, and defines `use_environment` and `perf_history`.
#
#   PYTHON               the host's interpreter (default: python3). Its torch is used where it has one.
#   PERF_HISTORY_READY   set to 1 where PYTHON already has every dependency; nothing is then installed.
#   PERF_HISTORY_STORE   the store, for runners that keep it outside the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 2
# Without cached bytecode, each import of torch and TileLang takes several times as long.
unset PYTHONDONTWRITEBYTECODE
python=${PYTHON:-python3}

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

has_torch() {
  "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'
}

create_venv() {
  echo "Creating .venv" >&2
  "$python" -m venv --clear .venv || {
    rm -rf .venv
    fail "$python cannot create a virtual environment (Debian, Ubuntu: apt-get install python3-venv)."
  }
  if has_torch; then
    # Vendors build their own torch. --system-site-packages would miss one that lives in a virtual environment.
    "$python" -c 'import importlib.util, pathlib; print(pathlib.Path(importlib.util.find_spec("torch").origin).parents[1])' \
      >"$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/host-torch.pth"
  fi
}

install_project() {
  local packages=(--editable ".${1:+[$1]}")
  # The release that torch_npu needs.
  [[ ,$1, != *,ops,* ]] || has_torch || packages+=("torch==2.13.0")
  echo "Installing ${packages[*]:1}" >&2
  "$python" -m pip install --quiet --no-compile --disable-pip-version-check "${packages[@]}" >&2 ||
    fail "pip could not install the project; its message is above."
}

# perf_history COMMAND [ARGUMENT...]
perf_history() {
  "$python" -m perf_history "$1" ${PERF_HISTORY_STORE:+--store "$PERF_HISTORY_STORE"} "${@:2}"
}
