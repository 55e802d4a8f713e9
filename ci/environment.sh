# shellcheck shell=bash
# Sourced by the other scripts: enters the repository, and defines `use_environment` and `perf_history`.
# What is particular to the project is in project.sh.
#
#   PYTHON               the host's interpreter (default: python3). Its packages are used as they are.
#   PERF_HISTORY_READY   set to 1 where PYTHON already has every dependency; nothing is then installed.
#   PERF_HISTORY_STORE   the store, for runners that keep it outside the checkout.
#   PERF_HISTORY_DEVICE  what to time. Default: npu where the Ascend driver is installed, else as `perf-history` chooses.
#   CANN_SET_ENV         on an Ascend host, CANN's set_env.sh, where it is not in a usual place or already sourced.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source-path=SCRIPTDIR source=project.sh
source "$scripts/project.sh"
cd "$scripts/$root" || exit 2
# Without cached bytecode, each import of torch and TileLang takes several times as long.
unset PYTHONDONTWRITEBYTECODE
# A workflow passes the repository variable PERF_PYTHON on.
python=${PERF_PYTHON:-${PYTHON:-python3}}
device=${PERF_HISTORY_DEVICE:-}

fail() {
  echo "error: $*" >&2
  exit 2
}

require() {
  command -v "$1" >/dev/null || fail "$1 is not installed. Install it (Debian, Ubuntu: apt-get install $2)."
}

# use_environment [EXTRA...]: points $python at an interpreter that has the project with these extras.
# The extra `ops` stands for what it takes to measure.
use_environment() {
  require git git
  check_host "$@"
  require "$python" python3
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is older than 3.11. Install a newer Python and name it in PYTHON."
  [[ " $* " != *" ops "* ]] || use_ascend_if_present
  if [[ ${PERF_HISTORY_READY:-} == 1 ]]; then
    use_as_it_is
    return
  fi
  # GitHub's checkout deletes whatever git does not track, and leaves the runner's tool cache alone.
  [[ -z ${RUNNER_TOOL_CACHE:-} ]] ||
    venv=$RUNNER_TOOL_CACHE/perf-history/$(echo "$PWD $(command -v "$python")" | git hash-object --stdin)
  "$venv/bin/python" -c '' 2>/dev/null || create_venv
  python=$(cd "$venv" && pwd)/bin/python
  local extras wanted
  extras=$(IFS=,; echo "$*")
  wanted="$PWD $(project_version) $(git hash-object "$scripts/constraints.txt")"
  if [[ $(cat "$venv/installed-$extras" 2>/dev/null) != "$wanted" ]]; then
    # What another branch installs here must not pass for what this one asks for.
    grep -sLxFZ "$wanted" "$venv"/installed-* | xargs -0 rm -f || true
    install_project "$extras"
    # pip writes no command for a package that the host already has.
    [[ -e $venv/bin/asv ]] || printf '#!/bin/sh\nexec "%s" -m asv "$@"\n' "$python" | install /dev/stdin "$venv/bin/asv"
    echo "$wanted" >"$venv/installed-$extras"
  fi
}

has_module() {
  "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1"
}

use_ascend_if_present() {
  # Where perf-history looks too. A service's PATH may lack them, and a driver that did not load leaves no device file.
  local folders=/usr/local/bin:/usr/local/sbin:/usr/local/Ascend/driver/tools
  [[ -n $device ]] || ! { PATH=$PATH:$folders command -v npu-smi >/dev/null || [[ -e /dev/davinci_manager ]]; } ||
    device=npu
  if [[ $device != npu ]]; then
    # A torch_npu without CANN would break `import torch`.
    [[ -n ${ASCEND_HOME_PATH:-} ]] || export TORCH_DEVICE_BACKEND_AUTOLOAD=0
    return
  fi
  # pip cannot mend this: PyPI's torch for x86 is built for CUDA, beside which torch_npu refuses to load.
  has_module torch_npu ||
    fail "$python has no torch_npu. Name one that has in PYTHON, or set PERF_HISTORY_DEVICE=cpu."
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
    # shellcheck source-path=SCRIPTDIR source=/dev/null
    source "$script" >&2
    return 0
  done
  fail "CANN's set_env.sh is not at ${places[*]}. Name it in CANN_SET_ENV."
}

create_venv() {
  echo "Creating $venv" >&2
  "$python" -m venv --clear "$venv" || {
    rm -rf "$venv"
    fail "$python cannot create a virtual environment (Debian, Ubuntu: apt-get install python3-venv)."
  }
  needs_hosts_packages || return 0
  # --system-site-packages would miss those that live in a virtual environment. Python reads these files in the order
  # of their names, and that of an editable install may import from the host.
  "$python" -c 'import sys
for folder in sys.path:
    if folder.endswith("-packages"):
        print(f"import site; site.addsitedir({folder!r})")' \
    >"$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/0-host.pth"
}

# pip_install ARGUMENT...: what the host does not have comes at the release that constraints.txt names.
pip_install() {
  "$python" -P -c 'import importlib.metadata, re, sys
plain = lambda name: re.sub(r"[-_.]+", "-", name or "").lower()
hosts = {plain(one.name) for one in importlib.metadata.distributions() if not one.locate_file("").is_relative_to(sys.prefix)}
sys.stdout.writelines(line for line in sys.stdin if plain(line.partition("==")[0]) not in hosts)' \
    <"$scripts/constraints.txt" >"$venv/constraints.txt"
  "$python" -m pip install --quiet --no-compile --disable-pip-version-check --constraint "$venv/constraints.txt" "$@" >&2 ||
    fail "pip could not install the project; its message is above."
}

# perf_history COMMAND [ARGUMENT...]
perf_history() {
  # Named, so that a card that has dropped out fails the job, and the CPU is not timed in its place.
  PERF_HISTORY_DEVICE=$device "$python" ${python_option:+"$python_option"} -m perf_history "$1" \
    ${config:+--config "$config"} ${PERF_HISTORY_STORE:+--store "$PERF_HISTORY_STORE"} "${@:2}"
}
