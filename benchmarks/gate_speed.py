"""Times `perf-history gate` against `asv continuous` at its defaults, on 48 CPU cases of a suite that imports torch.

python benchmarks/gate_speed.py
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perf_history.system.git import run_git

CONFIG = {
    "version": 1,
    "project": "layers",
    "repo": ".",
    "branches": ["main"],
    "plugins": [".perf_history.measure.env"],
    "environment_type": "host",
}


def make_project(folder: Path) -> None:
    """Two commits with the same code: every case must then be measured until it is settled as unchanged."""
    (folder / "benchmarks").mkdir()
    (folder / "benchmarks/__init__.py").touch()
    shutil.copy(Path(__file__).with_name("gate_speed_suite.py"), folder / "benchmarks/layers.py")
    (folder / "asv.conf.json").write_text(json.dumps(CONFIG))
    run_git(folder, "init", "--quiet", "--initial-branch=main")
    run_git(folder, "add", ".")
    for subject in ("Base", "Head"):
        run_git(
            folder, "-c", "user.name=x", "-c", "user.email=x@example.invalid", "commit", "--allow-empty", "-m", subject
        )


def seconds_of(folder: Path, *command: str) -> float:
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True)
    seconds = time.monotonic() - start
    # 1 is a verdict, in both tools.
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(done.stdout + done.stderr)
    print(f"{' '.join(command[:2])}: {seconds:.1f} s. {done.stdout.splitlines()[-1]}", flush=True)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        make_project(folder)
        ours = seconds_of(folder, "perf_history", "gate", "main~", "main", "--device", "cpu")
        theirs = seconds_of(folder, "asv", "continuous", "main~", "main")
    print(f"The gate took {ours / theirs:.3f} of the time of asv continuous.")


if __name__ == "__main__":
    main()
