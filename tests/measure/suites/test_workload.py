"""What a plain asv benchmark takes from the rest of its suite is part of its setup."""

import itertools
import textwrap

import pytest

from perf_history.measure.suites.discovery import import_suite, make_catalog
from perf_history.system.git import run_git

FILES = {
    "__init__.py": "",
    "shapes.json": "[64]",
    "notes.txt": "unrelated",
    "sizes.py": """
        from .ops import *
        N, ROWS, LATE = 1000, {"large": 8}, 3
        ROWS["huge"] = 16
        def unused(): return 0
    """,
    "late.py": "DEPTH = 5",
    "ops.py": """
        from pathlib import Path
        try:
            from .sizes import *
        except ImportError:
            from ...elsewhere import *
        SIZES = [1, 2]

        class Ops:
            params = SIZES
            width = 32
            def setup(self, size):
                self.shapes = (Path(__file__).parent / "shapes.json").read_text()
            def track_add(self, size):
                from .late import DEPTH
                return toy.latency(size, N * ROWS["huge"] * DEPTH * self.width)

        def make(count):
            return lambda: count
        track_made = make(7)
        track_made.unit = "seconds"
        def track_pinned(): return N
        track_pinned.version = "1"
    """,
}
NUMBERS = itertools.count()


@pytest.fixture
def benchmarks_after(tmp_path, monkeypatch):
    def benchmarks(old="", new="", tracked=()):
        assert old in "".join(FILES.values())
        folder = tmp_path / f"workload_{next(NUMBERS)}"
        folder.mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(textwrap.dedent(text.replace(old, new)))
        if tracked:
            run_git(folder, "init", "-q")
            run_git(folder, "add", *tracked)
        monkeypatch.syspath_prepend(tmp_path)
        catalog = make_catalog(*import_suite(folder))
        assert not catalog.problems
        return {case.benchmark.location[-1]: case.benchmark for case in catalog.cases.values()}

    return benchmarks


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("1000", "10", ["track_add"]),
        ("= 16", "= 2", ["track_add"]),
        ("DEPTH = 5", "DEPTH = 1", ["track_add"]),
        ("width = 32", "width = 1", ["track_add"]),
        ("[64]", "[1]", ["track_add"]),
        ("make(7)", "make(1)", ["track_made"]),
        ("[1, 2]", "[1, 2, 3]", []),
        ("return 0", "return 1  # a comment", []),
        ("unrelated", "edited", []),
        ('"seconds"', '"s"', []),
    ],
)
def test_the_workload_version_follows_what_the_benchmark_uses(benchmarks_after, old, new, changed):
    before, after = benchmarks_after(), benchmarks_after(old, new)
    assert [name for name in before if before[name].workload_version != after[name].workload_version] == changed


@pytest.mark.parametrize(("tracked", "counts"), [(["ops.py"], False), (["ops.py", "shapes.json"], True)])
def test_a_file_that_git_does_not_track_may_be_the_benchmarks_own_output(benchmarks_after, tracked, counts):
    before, after = (benchmarks_after("[64]", new, tracked)["track_add"] for new in ("[64]", "[1]"))
    assert (before.workload_version != after.workload_version) == counts


@pytest.mark.parametrize(
    ("old", "new", "is_rename"),
    [
        ("toy.latency(size, N", "toy.ops.cost(size=size, work=N", True),
        ("toy.latency(size, N", "toy.cost(size // 2, N", False),
        ("toy.latency(size, N", "toy.cost(size, quick=True, work=N", False),
        ("1000", "10", False),
        ("[64]", "[1]", False),
    ],
)
def test_only_a_rename_keeps_the_outline(benchmarks_after, old, new, is_rename):
    assert (benchmarks_after()["track_add"].outline == benchmarks_after(old, new)["track_add"].outline) == is_rename
