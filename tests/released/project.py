"""A copy of a release's recorded project, and the command line to use it with."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import perf_history
from perf_history.cli.main import main
from tests.support.repository import ScratchRepository, run_module

RECORDS = Path(__file__).with_name("records")
# The code under test, whichever copy is installed.
ROOT = Path(perf_history.__file__).parents[1]
STORE = "kept"
WRITTEN_BY_THE_RELEASE = (f"{STORE}/runs", f"{STORE}/sources", "results", "perf-triage.toml")


def copy(source, target):
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)


class RecordedProject(ScratchRepository):
    @classmethod
    def unpack(cls, record, folder):
        project = cls(folder / "project")
        project.record = record
        project.git("clone", "-q", "--mirror", record / "project.bundle", folder / "origin.git")
        project.git("remote", "add", "origin", folder / "origin.git")
        project.git("pull", "-q", "--tags", "origin", "main")
        for name in WRITTEN_BY_THE_RELEASE:
            copy(record / name, project.root / name)
        return project

    @property
    def store(self):
        return self.root / STORE

    def call(self, *arguments):
        """In this process, which saves a second of imports for each command."""
        output, errors, code = io.StringIO(), io.StringIO(), 0
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(errors),
            mock.patch.object(sys, "argv", ["perf-history", *map(str, arguments)]),
        ):
            try:
                main()
            except SystemExit as end:
                code = int(end.code or 0)
        return _shown(subprocess.CompletedProcess(arguments, code, output.getvalue(), errors.getvalue()))

    def spawn(self, *arguments, module="perf_history", **variables):
        """In a process of its own, for commands that measure."""
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        variables = {"PYTHONPATH": path, "PERF_HISTORY_DEVICE": "cpu", **variables}
        return _shown(run_module(module, *arguments, cwd=self.root, env=variables))

    def document(self, *arguments):
        return json.loads(self.call(*arguments, "--json").stdout)


def _shown(done):
    """pytest shows this when a test fails."""
    print(f"{done.args} ended with {done.returncode}\n{done.stderr}")
    return done
