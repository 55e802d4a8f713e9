"""A disk that fills up: a small tmpfs in a mount namespace of its own, or failing that a limit on file size."""

import contextlib
import os
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.framework import warm

# As `nsenter --user --mount` does.
_COMMAND_INSIDE = """
import ctypes, os, sys
from perf_history.cli.main import main
holder, here = sys.argv.pop(1), os.getcwd()
for kind in ("user", "mnt"):
    assert ctypes.CDLL(None).setns(os.open(f"/proc/{holder}/ns/{kind}", os.O_RDONLY), 0) == 0
os.chdir(here)
main()
"""
_MOUNT = 'mount -t tmpfs -o size=64m none "$0" && echo mounted && read -r _'


@dataclass(frozen=True)
class Disk:
    path: Path  # for the commands
    view: Path  # the same folder, for the test itself
    holder: int | None  # the process in whose namespace `path` is mounted

    def run(self, *arguments, cwd, free_bytes=None, env=None):
        """Runs perf-history with only `free_bytes` left on the disk; afterwards there is room again."""
        ballast = self.view / "ballast"

        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, free_bytes))

        if free_bytes is not None and self.holder:
            space = os.statvfs(self.view)
            with ballast.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - free_bytes)
        arguments, env = list(map(str, arguments)), {**os.environ, **(env or {}), warm.ALONE_VARIABLE: "1"}
        try:
            if self.holder:
                done = warm.run(["-c", _COMMAND_INSIDE, str(self.holder), *arguments], [warm.COMMAND], cwd, env)
            else:
                done = subprocess.run(
                    [sys.executable, "-m", "perf_history", *arguments],
                    cwd=cwd,
                    env=env,
                    preexec_fn=None if free_bytes is None else limit_files,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    timeout=300,
                )
        finally:
            ballast.unlink(missing_ok=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done


@contextlib.contextmanager
def small_disk(path):
    """The mount lasts as long as a process that waits on our pipe, so it cannot outlive the test."""
    path.mkdir(parents=True)
    command = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as holder:
        if holder.stdout.readline():
            yield Disk(path, Path(f"/proc/{holder.pid}/root{path}"), holder.pid)
        else:
            yield Disk(path, path, None)
