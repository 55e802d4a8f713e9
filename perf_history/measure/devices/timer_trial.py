"""Tries a card's timer on a large copy, apart from any project, in a process that may crash or hang."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from perf_history.measure.devices import open_device
from perf_history.measure.devices.base import Device, TimingError
from perf_history.measure.processes.scratch import open_scratch

_TIMEOUT_S = 300


@dataclass(frozen=True)
class TimerTrial:
    method: str
    copy_gbs: float
    seconds_per_trace: float
    cast_keeps_nan: bool


def try_timer(device: Device) -> TimerTrial:
    """Raises TimingError, with the last that the process said."""
    with open_scratch() as scratch:
        result, log = scratch.folder / "result.json", scratch.folder / "log"
        with log.open("wb") as output:
            process = scratch.start(
                [sys.executable, "-P", "-m", __name__, device.kind, str(result)],
                env={**os.environ, **device.environment(), "TMPDIR": str(scratch.folder)},
                stdout=output,
                stderr=output,
            )
        try:
            code = process.wait(_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise TimingError(f"it did not end in {_TIMEOUT_S} s") from None
        finally:
            scratch.stop(process)
        if result.exists():
            return TimerTrial(**json.loads(result.read_text()))
        # Of a traceback this leaves each exception's message; torch hides the cause behind one of its own.
        said = [line for line in log.read_text(errors="replace").splitlines() if _is_message(line)]
        raise TimingError(" ".join(said)[-800:] or f"its process ended with code {code}")


def _is_message(line: str) -> bool:
    return bool(line) and not line.startswith((" ", "Traceback", "The above exception", "During handling"))


def _measure(kind: str) -> TimerTrial:
    device = open_device(kind)
    # The first trace also pays for starting the card and the profiler.
    device.memory_ceilings()
    start = time.monotonic()
    copy_gbs = device.memory_ceilings().ceiling_gbs or 0
    return TimerTrial(device.method, copy_gbs, time.monotonic() - start, _cast_keeps_nan(kind))


def _cast_keeps_nan(kind: str) -> bool:
    """An Ascend card can be set to saturate, which turns NaN into zero and infinity into the largest value."""
    import torch

    special = torch.tensor([torch.nan, torch.inf]).to(kind)
    casts = (special.to(dtype).cpu() for dtype in (torch.bfloat16, torch.float16))
    return all(nan.isnan() and infinity.isinf() for nan, infinity in casts)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(vars(_measure(sys.argv[1]))))
