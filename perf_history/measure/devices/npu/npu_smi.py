"""What the Ascend driver's `npu-smi` says about the host's chips."""

import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, replace

from perf_history.system.errors import UserError

# A service's PATH often lacks the folders that the driver installs to.
_USUAL_FOLDERS = ("/usr/local/bin", "/usr/local/sbin", "/usr/local/Ascend/driver/tools")
_TIMEOUT_S = 30

# A chip takes two rows. A 950 gives its id and name a cell each; a 910 shares one, and numbers the chips of a card.
_CHIP = re.compile(
    r"""^\| \s* (?P<npu>\d+) [ |]+ (?P<name>[^\s|][^|]*?) \s* \| \s* (?P<health>\w+) \s* \| (?P<upper>[^|]*) \| \s*
        \| [ ]* (?P<chip>\d+)? [\d |]* \| \s* (?P<bus>[^\s|]+) \s* \| (?P<lower>[^|]*) \|""",
    re.MULTILINE | re.VERBOSE,
)
_PROCESS = re.compile(r"^\| *(?P<npu>\d+)(?: +(?P<chip>\d+))? *\| *\d+ *\|", re.MULTILINE)


class NpuSmiError(UserError):
    """`npu-smi` is missing, failed, or printed something that we cannot read."""


@dataclass(frozen=True)
class Chip:
    """A reading that the driver hides is None."""

    npu_id: int  # the host's number for the card, also inside a container
    chip_id: int
    name: str
    health: str
    bus_id: str | None
    power_w: float | None
    temperature_c: float | None
    busy_percent: float | None
    processes: int | None = None


@dataclass(frozen=True)
class Inventory:
    driver: str | None
    chips: list[Chip]  # in the runtime's order, which numbers them from 0 without gaps


def find_program() -> str | None:
    return shutil.which("npu-smi") or shutil.which("npu-smi", path=os.pathsep.join(_USUAL_FOLDERS))


def read_inventory() -> Inventory:
    done = _run("info")
    inventory = parse_inventory(done.stdout)
    if not inventory.chips:
        said = " ".join((done.stdout + done.stderr).split())[:300] or "nothing"
        raise NpuSmiError(f"`npu-smi info` lists no card (exit code {done.returncode}); it printed: {said}")
    return inventory


def read_model(chip: Chip) -> str:
    """The name with its grade, as in Ascend950PR_9579: grades differ in their number of cores."""
    board = _run("info", "-t", "board", "-i", str(chip.npu_id))
    # Older chips have no grade, and refuse the question.
    grade = re.search(r"^\s*NPU Name\s*:\s*(\d\w*)", board.stdout, re.MULTILINE)
    return f"{chip.name}_{grade[1]}" if grade else chip.name


def parse_inventory(text: str) -> Inventory:
    chip_table, has_processes, process_table = text.partition("Process id")
    processes = Counter(map(_address, _PROCESS.finditer(process_table)))
    chips = [_chip(match) for match in _CHIP.finditer(chip_table)]
    if has_processes:
        chips = [replace(chip, processes=processes[chip.npu_id, chip.chip_id]) for chip in chips]
    version = re.search(r"Version: *([^\s|]+)", text)
    return Inventory(version[1] if version else None, sorted(chips, key=lambda chip: (chip.npu_id, chip.chip_id)))


def _chip(match: re.Match[str]) -> Chip:
    upper, lower = match["upper"].split(), match["lower"].split()
    return Chip(
        *_address(match),
        name=match["name"],
        health=match["health"],
        bus_id=match["bus"] if ":" in match["bus"] else None,
        power_w=_number(upper[:1]),
        temperature_c=_number(upper[1:2]),
        busy_percent=_number(lower[:1]),
    )


def _address(match: re.Match[str]) -> tuple[int, int]:
    return int(match["npu"]), int(match["chip"] or 0)


def _number(words: list[str]) -> float | None:
    return float(words[0]) if words and re.fullmatch(r"\d+(\.\d+)?", words[0]) else None


def _run(*arguments: str) -> subprocess.CompletedProcess[str]:
    program = find_program()
    if program is None:
        raise NpuSmiError("npu-smi was not found, so this host has no Ascend driver")
    try:
        return subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NpuSmiError(f"npu-smi did not answer ({error})") from None
