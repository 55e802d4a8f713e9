"""A project with a kernel suite. Its `scale` runs on torch, and declares a source as a compiler would."""

from tests.support import toy

SUITE = """
    import contextlib
    import torch
    import toy
    from perf_history import Case, KernelSuite

    class Scale(KernelSuite):
        axes = {"hidden": (64, 128, 256)}
        device_axes = {"cpu": {"hidden": (64, 128)}}
        jsonl = {"kernel": "scale", "operation": "fwd", "params": {"hc": 4}}
        samples_per_round = 5

        def capture_kernel_sources(self):
            return contextlib.nullcontext([toy.SOURCE])

        def case(self, hidden):
            x = torch.randn(hidden, 64, device=self.device)
            return Case(call=lambda: toy.scale(x), expected=lambda: x.double() * 2, bytes_moved=2 * x.nbytes)
"""
# `take` puts the clock forward, so that a call's time does not depend on the machine.
CLOCK = """
import time
skipped, real_clock = [0], time.perf_counter
time.perf_counter = lambda: real_clock() + skipped[0]
def take(seconds):
    skipped[0] += seconds
"""


def library(body="take(1); return x * 2", source="void scale() {\n  once();\n}"):
    return {"toy/__init__.py": f"{CLOCK}import torch\nSOURCE = {source!r}\ndef scale(x):\n    {body}\n"}


def start(repository, suite=SUITE, **code):
    return toy.start(repository, library(**code), suite)
