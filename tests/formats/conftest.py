import json
import sys
from dataclasses import dataclass

import pytest

import perf_history
from perf_history.cli.main import main
from tests.support.places import SHARED


@dataclass
class Done:
    stdout: str
    stderr: str


class Commands:
    """The real command line, in this process and in a folder with no configuration."""

    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys

    def __call__(self, *arguments, exit_code=0, store="store"):
        options = ["--store", store] if store else []
        self._monkeypatch.setattr(sys, "argv", ["perf-history", *map(str, arguments), *options])
        with pytest.raises(SystemExit) as ended:
            main()
        done = Done(*self._capsys.readouterr())
        assert "Traceback" not in done.stderr, done.stderr
        assert ended.value.code == exit_code, done
        return done

    def file(self, name, content):
        content = json.dumps(content) if isinstance(content, dict) else content
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def imported(self, content, *options, exit_code=0):
        """The store's rows after importing `content`."""
        self(
            "import", self.file("input", content), "--commit", "abc123", "--machine", "m", *options, exit_code=exit_code
        )
        return self.rows()

    def refusal(self, content):
        return self("import", self.file("input", content), "--commit", "abc123", "--machine", "m", exit_code=2).stderr

    def rows(self, store="store"):
        return perf_history.load(self.folder / store)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Commands(tmp_path, monkeypatch, capsys)


@pytest.fixture(scope="session")
def real_data():
    folder = SHARED / "data"
    if not folder.is_dir():
        pytest.skip("other projects' result files are not part of this repository, and ../shared/data is absent")
    return folder
