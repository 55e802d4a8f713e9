"""A change that edits the pytest tests by which it is judged."""

import perf_history
from perf_history.project.workspace import Workspace
from perf_history.system.git import Repository
from perf_history.workflows.gate.change import GatedChange
from perf_history.workflows.gate.changed_files import ChangedFiles
from perf_history.workflows.gate.edited_tests import EditedTests
from tests.support import toy

FILES = {
    "tests/conftest.py": """
        import pytest

        benchmark_timer = benchmark_record = pytest.fixture(lambda: None)

        @pytest.fixture
        def rows(): return "ROWS"

        @pytest.fixture(autouse=True)
        def threads(): return "THREADS"

        @pytest.fixture(name="depth")
        def _depth(): return "DEPTH"
    """,
    "tests/kernels.py": """
        BLOCK = "TILE"
        def build(size): return lambda x: ("BUILT", BLOCK)
        def unused(): return "UNUSED"
    """,
    "tests/test_ops.py": """
        from kernels import build as make

        SIZE = "COLUMNS"

        def inputs(size): return "INPUTS"
        def inline(size): return "INLINE"

        def test_built(benchmark_timer, rows):
            kernel, x = make(SIZE), inputs(rows)
            benchmark_timer(lambda: kernel(x))

        @pytest.mark.usefixtures("MARK")
        class TestInline:
            def method(self): return "METHOD"

            def test_it(self, benchmark, depth):
                benchmark.pedantic(target=inline, args=["ARGUMENT"])

                @benchmark
                def _(): self.method()

            def test_other(self): assert inline("SIBLING")
    """,
    "tests/shapes.json": '"SHAPES"',
    "tests/README.md": "PROSE",
}
NOTHING, SOMETHING, BOTH = "nothing", "something", "the timed code and more"


def test_each_test_knows_what_the_change_edits_of_it(repository):
    repository.commit("Start", {**FILES, **toy.config(pytest=["tests"])})
    workspace = Workspace.open(repository.root / "asv.conf.json", None)
    git = Repository(repository.root)
    for words, expected in {
        "UNUSED PROSE SIBLING": [NOTHING, NOTHING],
        "BUILT TILE": [SOMETHING, NOTHING],
        "COLUMNS INPUTS ROWS": [SOMETHING, NOTHING],
        "BUILT INLINE": [SOMETHING, SOMETHING],
        "THREADS": [SOMETHING, SOMETHING],
        "SHAPES": [SOMETHING, SOMETHING],
        "BUILT COLUMNS": [BOTH, NOTHING],
        "BUILT INPUTS": [BOTH, NOTHING],
        "BUILT ROWS INLINE": [BOTH, SOMETHING],
        "INLINE ARGUMENT": [NOTHING, BOTH],
        "INLINE SIBLING": [NOTHING, SOMETHING],
        "INLINE MARK": [NOTHING, BOTH],
        "METHOD DEPTH": [NOTHING, BOTH],
    }.items():
        files = FILES
        for word in words.split():
            files = {name: text.replace(word, word.lower()) for name, text in files.items()}
        repository.write(files)
        tests = EditedTests(ChangedFiles(GatedChange(workspace, git, "main", None), git))
        assert [
            tests.of(f"tests/test_ops.py::{name}") for name in ("test_built[1]", "TestInline::test_it")
        ] == expected, words


CANCELLING = """
    SIZE = {size}

    def kernel(size): return {cost} * size

    def test_inline(benchmark_timer, benchmark_record):
        benchmark_timer(lambda: kernel(SIZE))
        benchmark_record(kernel="inline", operation="fwd", time_us=kernel(SIZE))

    def test_within(benchmark_record):
        benchmark_record(kernel="within", operation="fwd", time_us={cost} * {size})
"""


def test_a_smaller_workload_does_not_silently_hide_a_slower_kernel_among_the_tests(repository, monkeypatch):
    monkeypatch.setenv("PERF_HISTORY_DEVICE", "cpu")
    files = {"tests/conftest.py": FILES["tests/conftest.py"], "tests/test_ops.py": CANCELLING.format(cost=50, size=4)}
    repository.commit("Start", {".gitignore": "__pycache__/\n", **files, **toy.config(pytest=["tests"])})
    repository.write({"tests/test_ops.py": CANCELLING.format(cost=100, size=2)})
    result = perf_history.Project(repository.root / "asv.conf.json").gate("main")
    assert toy.verdicts(result.to_dict()) == {"inline.fwd": "uncompared", "within.fwd": "same"}
    assert (result.exit_code, result.caveats) == (3, ["2 cases whose benchmark this change edits"])
