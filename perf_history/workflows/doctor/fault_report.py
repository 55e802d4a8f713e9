"""One file with all that a report of a fault needs. It is meant to be shown to others."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from perf_history import __version__
from perf_history.measure.devices.npu import npu_smi
from perf_history.project.workspace import Workspace
from perf_history.report.doctor import Check
from perf_history.system import atomic
from perf_history.system.errors import UserError

# By name, since a runner's other variables may be secrets. So may those of ours that hold a URL.
_VARIABLES = re.compile(
    r"PERF_HISTORY_(DEVICE|STORE|LOCK_DIR|READY)|(ASCEND|BISHENG|CANN|CUDA|INF_NAN|TILELANG|TILE_OPS|TORCH)_\w+"
    r"|PROFIL(ER|ING)_\w+|PATH|PYTHONPATH|LD_LIBRARY_PATH|LD_PRELOAD|CXX|TMPDIR|TASK_QUEUE_ENABLE"
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|KEY|CREDENTIAL")
_LOGIN = re.compile(r'(?<=://)[^/\s"]*@')
_TIMEOUT_S = 30


def write_report(path: Path, checks: Sequence[Check], config: Path | None, store: Path | None) -> None:
    commands = [[npu_smi.find_program() or "npu-smi", "info"], ["nvidia-smi"]]
    commands += [[compiler, "--version"] for compiler in ("bisheng", "nvcc", os.environ.get("CXX") or "g++", "git")]
    report = {
        "checks": [vars(check) for check in checks],
        "perf_history": __version__,
        "python": f"{sys.executable} {platform.python_version()}",
        "platform": platform.platform(),
        "packages": sorted({f"{one.name}=={one.version}" for one in metadata.distributions()}, key=str.lower),
        "variables": {
            name: value
            for name, value in sorted(os.environ.items())
            if _VARIABLES.fullmatch(name) and not _SECRET_NAME.search(name)
        },
        "commands": {" ".join(command): _output(command) for command in commands},
        "settings": _settings(config, store),
    }
    atomic.write_text(path, _LOGIN.sub("", json.dumps(report, indent=2)) + "\n")


def _output(command: list[str]) -> list[str]:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return [str(error)]
    return (done.stdout + done.stderr).splitlines()


def _settings(config: Path | None, store: Path | None) -> dict[str, str] | None:
    """Without the matrix and the commands, which may hold secrets. A check says why there are none."""
    with suppress(UserError):
        settings = vars(Workspace.open(config, store).settings)
        return {name: str(value) for name, value in settings.items() if not name.endswith(("matrix", "command"))}
    return None
