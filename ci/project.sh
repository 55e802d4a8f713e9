# shellcheck shell=bash disable=SC2034,SC2154
# What environment.sh must know of this project. `perf-history init` writes another project's own.

# The repository's root, from this folder. The other paths start there.
root=..
venv=.venv
config=
python_option=

check_host() {
  [[ " $* " == *" ops "* ]] || return 0
  require "${CXX:-g++}" g++
  # Or pip would try to build TileLang, and fail before `doctor` can say why.
  [[ $HOSTTYPE != aarch64 ]] || printf '%s\n' "glibc 2.34" "$(getconf GNU_LIBC_VERSION)" | sort -CV ||
    fail "TileLang for ARM needs glibc 2.34. Run a newer system or container, such as Ubuntu 22.04."
}

# Vendors build their own torch.
needs_hosts_packages() {
  has_module torch
}

use_as_it_is() {
  export PYTHONPATH=$PWD:$PWD/ops:$PWD/kernels${PYTHONPATH:+:$PYTHONPATH}
}

# The project is installed again when this changes.
project_version() {
  git hash-object pyproject.toml
}

install_project() {
  echo "Installing .${1:+[$1]}" >&2
  pip_install --editable ".${1:+[$1]}"
}
