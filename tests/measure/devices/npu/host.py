"""A stand-in for a host with Ascend cards: the double of torch_npu, npu-smi and CANN's folder."""

import os
import platform
import subprocess
import sys
from collections import Counter
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

DOUBLE = Path(__file__).with_name("double")
RULE = "+========+==================+===============+=====================================================+"


class Card(NamedTuple):
    npu_id: int
    health: str = "OK"
    busy: int = 0
    processes: int = 0


def smi_table(cards):
    """`npu-smi info` in the layout of an Ascend 950."""
    lines = [
        "| npu-smi 25.7.rc1.6                               Version: 25.7.rc1.6                            |",
        "| NPU ID | Name             | Health        | Power(W)    Temp(C)           Hugepages-Usage(page) |",
        "|        |                  | Bus-Id        | NPU Util(%) Memory-Usage(MB)  HBM-Usage(MB)         |",
    ]
    for card in cards:
        lines += [
            RULE,
            f"| {card.npu_id:<6} | Ascend950PR      | {card.health:13} | 203.3       56                0     / 0   |",
            f"|        |                  | 0000:1{card.npu_id}:00.0  | {card.busy:<11} 0    / 0     128980/ 131072 |",
        ]
    lines += [RULE, "| NPU ID                    | Process id    | Process name             | Process memory(MB)   |"]
    for card in cards:
        users = [f"| {card.npu_id:<25} | {4000 + n:<13} | python | 2048 |" for n in range(card.processes)]
        lines += [RULE, *(users or [f"| No running processes found in NPU {card.npu_id}   |"])]
    return "\n".join([*lines, RULE, ""])


class AscendHost:
    def __init__(self, root: Path):
        self.root = root
        self.cann = root / "cann"
        self._write(f"cann/{platform.machine()}-linux/ascend_toolkit_install.info", "package_name=x\nversion=9.2.0\n")
        self.install_torch_npu(metadata.version("torch").partition("+")[0])
        # Each call is counted. The real export takes seconds, and DOUBLE_EXPORT_SECONDS makes this one take them too.
        self.program("msprof", f'echo msprof >>"{root}/calls"; sleep "${{DOUBLE_EXPORT_SECONDS:-0}}"')
        self.program("npu-smi", f'echo npu-smi >>"{root}/calls"; cat "{root}/smi/$*"')
        self.show(Card(0))

    @property
    def variables(self):
        return {
            "ASCEND_HOME_PATH": str(self.cann),
            # The CI scripts turn it off on a host without CANN.
            "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
            "PATH": f"{self.root / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": ":".join(filter(None, [str(DOUBLE), str(self.root / "site"), os.environ.get("PYTHONPATH")])),
            # Only this one, or a real runner's own library would be found.
            "LD_LIBRARY_PATH": str(self.cann / "lib64"),
        }

    @property
    def calls(self):
        return Counter((self.root / "calls").read_text().split())

    def show(self, *cards):
        self._write("smi/info", smi_table(cards))
        for card in cards:
            self._write(f"smi/info -t board -i {card.npu_id}", "\tNPU Name : 9579\n\tChip Name : Ascend950PR\n")

    def program(self, name, script):
        self._write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def install_torch_npu(self, version):
        self._write("site/torch_npu.dist-info/METADATA", f"Name: torch_npu\nVersion: {version}\n")
        self._write("site/torch_npu.dist-info/entry_points.txt", "[torch.backends]\ntorch_npu = torch_npu:_autoload\n")

    def install_driver_flush(self):
        (self.cann / "lib64").mkdir()
        library = self.cann / "lib64/libascendcl.so"
        subprocess.run(["g++", "-shared", "-fPIC", "-o", library, DOUBLE / "ascendcl.cpp"], check=True)

    def python(self, *arguments):
        """Its output. The double never enters the tests' own process, where it would rename torch's device."""
        environment = {**os.environ, **self.variables}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path
