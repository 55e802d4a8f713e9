"""The checks that hold for any project on this host."""

import importlib.util
import os
import platform
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import Timeout
from packaging.version import Version

from perf_history.measure import naming
from perf_history.measure.devices import DEVICE_VARIABLE, passed_over
from perf_history.measure.devices.base import Device, TimingError
from perf_history.measure.devices.npu import software
from perf_history.measure.devices.pool import LOCK_FOLDER_VARIABLE, Cards, disturbance_of, lock_of
from perf_history.measure.devices.timer_trial import try_timer
from perf_history.measure.devices.toolchain import package_version, python_toolchain
from perf_history.model.units import format_value
from perf_history.report.doctor import Area, Check
from perf_history.system.text import count

_LEAST_FREE_BYTES = 10**9
_TILELANGS_ARM_GLIBC = Version("2.34")
# What TileLang calls for each kind of device, the variable that names its installation, and where it comes from.
_KERNEL_COMPILERS = {
    "cuda": ("nvcc", "CUDA_HOME", "Install the CUDA toolkit"),
    "npu": ("bisheng", "BISHENG_HOME", "Install CANN's toolkit and source its set_env.sh"),
}


def machine() -> Iterator[Check]:
    cores, load = os.cpu_count() or 1, os.getloadavg()[0]
    yield Check("machine", "ok", f"{platform.node()}: {platform.system()} {platform.machine()}, {count(cores, 'core')}")
    if platform.system() != "Linux":
        yield Check("machine", "error", "Measuring needs Linux.")
    if not shutil.which("git"):
        yield Check("machine", "error", "git is not installed. Install it (Debian, Ubuntu: apt-get install git).")
    library, version = platform.libc_ver()
    if (platform.machine(), library) == ("aarch64", "glibc") and Version(version) < _TILELANGS_ARM_GLIBC:
        remedy = "To use TileLang, run a newer system or container, such as Ubuntu 22.04."
        yield Check(
            "machine",
            "warning",
            f"TileLang for ARM needs glibc {_TILELANGS_ARM_GLIBC}, and this is {version}. {remedy}",
        )
    if load > max(1, cores / 2):
        yield Check("machine", "warning", f"The load is {load:.1f}, which disturbs CPU times. Stop other work.")
    yield from free_space("machine", Path(tempfile.gettempdir()), "Free some, or point TMPDIR elsewhere.")


def free_space(area: Area, folder: Path, remedy: str) -> Iterator[Check]:
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        yield Check(area, "warning", f"{folder} has only {format_value(free, 'bytes')} free. {remedy}")


def cards(device: Device, machine_name: str | None, *, is_chosen: bool) -> Iterator[Check]:
    if not (is_chosen or os.environ.get(DEVICE_VARIABLE)):
        for kind, reason in passed_over(device).items():
            message = f"This host has a driver for {kind}, but {reason}. If {device.kind} is meant, pass --device."
            yield Check("device", "warning", message)
    yield Check("device", "ok", f"{device.kind}, stored as machine {naming.machine_name(device, machine_name)!r}")
    if device.kind == "cpu":
        return
    for card in device.cards():
        conditions = card.conditions()
        state = _listed(conditions)
        if conditions.get("health", "OK") != "OK":
            yield Check("device", "warning", f"{card.identity()}: {state}. See `npu-smi info -t health`.")
        elif doubt := disturbance_of(card):
            yield Check("device", "warning", f"{card.identity()}: {doubt}. Times taken now would be in doubt.")
        else:
            yield Check("device", "ok", f"{card.identity()}: {state}")


def obstacle_to_timing(device: Device) -> Check | None:
    try:
        with lock_of(device).acquire(blocking=False):
            return None
    except Timeout:
        return Check("device", "warning", "Another run holds the device, so nothing was timed. Try again after it.")
    except OSError as error:
        return Check("device", "error", f"Cannot lock the device ({error}). Name a folder in {LOCK_FOLDER_VARIABLE}.")


def toolchain(device: Device) -> Iterator[Check]:
    yield Check("toolchain", "ok", _listed({**python_toolchain(), **device.toolchain()}))
    yield from bytecode("torch")
    if not package_version("tilelang"):
        return
    if device.kind == "npu" and (missing := software.missing_from_headers()):
        lacks = f"The headers of CANN {software.cann_version() or ''} lack {', '.join(missing)}"
        yield Check(
            "toolchain", "broken", f"{lacks}, so no TileLang kernel compiles. Install a CANN later than 9.2.0-beta.1."
        )
    # Warnings only: a project need not use the TileLang that its Python has, and its suite will tell.
    if not shutil.which(host_compiler := os.environ.get("CXX") or "g++"):
        yield Check("toolchain", "warning", f"TileLang needs {host_compiler}. Install it, or name another in CXX.")
    if device.kind in _KERNEL_COMPILERS:
        program, variable, remedy = _KERNEL_COMPILERS[device.kind]
        home = os.environ.get(variable) or "/usr/local/cuda"
        if not (shutil.which(program) or shutil.which(f"{home}/bin/{program}")):
            yield Check("toolchain", "warning", f"TileLang needs {program}. {remedy}, or set {variable}.")


def bytecode(package: str) -> Iterator[Check]:
    """uv installs none, and many containers let Python write none. Each commit, or each round, imports anew."""
    spec = importlib.util.find_spec(package)
    if not (spec and spec.origin and spec.cached) or Path(spec.cached).exists():
        return
    folder = Path(spec.origin).parent
    if sys.dont_write_bytecode or not (sys.pycache_prefix or os.access(folder, os.W_OK)):
        command = shlex.join([sys.executable, "-m", "compileall", "-q", str(folder.parent)])
        message = f"{package} has no cached bytecode, and Python may not write any, so every import is slow."
        yield Check("toolchain", "warning", f"{message} Run `{command}` once, as the folder's owner.")


def timer(device: Device) -> Iterator[Check]:
    try:
        with Cards([device]).claim(for_timing=False):
            trial = try_timer(device)
    except TimingError as error:
        yield Check("device", "error", f"Timing a copy on the card failed: {error}")
    else:
        pace = f"a round's trace takes about {trial.seconds_per_trace:.1f} s"
        yield Check("device", "ok", f"a copy moves {trial.copy_gbs:,.0f} GB/s by {trial.method}; {pace}")
        if not trial.cast_keeps_nan:
            remedy = "Unset INF_NAN_MODE_ENABLE and INF_NAN_MODE_FORCE_DISABLE."
            yield Check("device", "warning", f"A cast on the card loses NaN or infinity, and so hides faults. {remedy}")


def _listed(facts: dict[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items())
