"""A change that edits the pytest tests by which it is judged."""

import re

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


COMMON = """
SIZE = "SIZE_EDIT"
def kernel(x): return "KERNEL_EDIT"
def launch(x): return kernel(x), "LAUNCH_EDIT"
def inputs(size): return "INPUTS_EDIT"
"""
# Each test hands `launch` to the timer in another way.
HANDED_OVER = [
    "@mark.benchmark\ndef test(benchmark):\n x = inputs(SIZE)\n benchmark(lambda: launch(x.clone()))",
    "def test(benchmark): timeit(benchmark, inputs(SIZE), launch)\ndef timeit(timer, x, f): timer.pedantic(f, [x])",
    "def test(benchmark): timeit(benchmark, launch, inputs(SIZE))\ndef timeit(t, *args): t(*args)",
    "def test(benchmark): run(benchmark, SIZE)\ndef run(benchmark, n): benchmark(launch, inputs(n))",
    "def test(benchmark): run(benchmark)\ndef run(t):\n x = inputs(SIZE)\n t(lambda: op.run(launch(x)))",
    "def test(benchmark): benchmark(call())\ndef call(): return partial(launch, inputs(SIZE))",
    "def test(benchmark): benchmark(apply, launch, inputs(SIZE))\ndef apply(f, x): f(x)",
    "def test(benchmark): from_a_package(benchmark, launch, inputs(SIZE))",
    "def test(benchmark):\n for f in [torch.compile(launch)]: benchmark(f, inputs(SIZE))",
    "def test(benchmark): benchmark(Op().run, inputs(SIZE))\nclass Op:\n def run(self, x): launch(x)",
    "def test(benchmark): benchmark(Op.apply, inputs(SIZE))\nclass Op(Function):\n def forward(_, x): launch(x)",
    "def test(benchmark): benchmark(Op().cuda(), inputs(SIZE))\nclass Op(Module):\n def forward(_, x): launch(x)",
    "def test(benchmark, x): benchmark(launch, x)\n@fixture\ndef x(): return inputs(SIZE)",
    "def test(timer): timer(launch, inputs(SIZE))\n@fixture\ndef timer(benchmark): yield lambda f, x: benchmark(f, x)",
    "def test(benchmark, call): benchmark(call)\n@fixture\ndef call():\n x = inputs(SIZE)\n return lambda: launch(x)",
    "def test(benchmark, f): benchmark(f, inputs(SIZE))\n@fixture(params=[launch])\ndef f(r): return r.param",
    "@mark.parametrize('f', [launch])\ndef test(benchmark, f): benchmark(f, inputs(SIZE))",
    "def test(benchmark): benchmark(OPS['a'], inputs(SIZE))\nOPS = {'a': launch}",
    "def test(benchmark):\n x, f = both(SIZE)\n benchmark(f)\ndef both(n): return inputs(n), lambda: launch(n)",
]


def edits(repository, sources):
    """Commits a test file for each, and gives a function that edits them all and says what the gate makes of it."""
    files = {f"tests/test_{number}.py": COMMON + source for number, source in enumerate(sources)}
    repository.commit("Start", {**files, **toy.config(pytest=["tests"])})
    workspace, git = Workspace.open(repository.root / "asv.conf.json", None), Repository(repository.root)

    def edited(words, old="", new="", named_by=()):
        pattern = f"({words.replace(' ', '|')})_EDIT"
        repository.write({name: re.sub(pattern, "edited", text.replace(old, new)) for name, text in files.items()})
        tests = EditedTests(ChangedFiles(GatedChange(workspace, git, "main", None), git))
        return {source: tests.of(f"{name}::test", named_by) for name, source in zip(files, sources, strict=True)}

    return edited


def test_a_kernel_is_known_however_it_reaches_the_timer(repository):
    edited = edits(repository, HANDED_OVER)
    for words, expected in {
        "KERNEL SIZE": BOTH,
        "KERNEL INPUTS": BOTH,
        "KERNEL LAUNCH": SOMETHING,
        "INPUTS SIZE": SOMETHING,
    }.items():
        assert edited(words) == dict.fromkeys(HANDED_OVER, expected), words


def test_a_new_name_alone_is_no_edit_of_a_kernel(repository):
    edited = edits(repository, [source := "def test(benchmark): benchmark(launch, inputs(SIZE))"])
    assert [edited(words, "launch", "start")[source] for words in ("NO", "LAUNCH")] == [SOMETHING, BOTH]


def test_the_order_of_assignments_counts(repository):
    test = "\ndef test(benchmark): benchmark(kernel, N)"
    swaps = {
        "N = 1\nN = 2": "N = 2\nN = 1",
        "M = 1\nM = 2\nN = M": "M = 1\nN = M\nM = 2",
        "from a import N\nfrom b import N": "from b import N\nfrom a import N",
        "set_threads(1)\nset_threads(2)": "set_threads(2)\nset_threads(1)",
    }
    edited = edits(repository, [old + test for old in (*swaps, "N = 3\nM = 4")])
    for old, new in swaps.items():
        assert [edited(words, old, new)[old + test] for words in ("NO", "KERNEL")] == [SOMETHING, BOTH], old
    assert set(edited("NO", "N = 3\nM = 4", "M = 4\nN = 3").values()) == {NOTHING}


def test_a_new_value_of_a_parameter_is_no_edit_of_the_other_cases(repository):
    test = "def test(benchmark, n): benchmark(launch, n)"
    edited = edits(
        repository,
        [
            f"@mark.parametrize('n', [1, 4])\n{test}",
            f"SIZES = [1, 4]\n@mark.parametrize('n', SIZES)\n{test}",
            f"@fixture(params=[1, 4])\ndef n(request): return request.param\n{test}",
            f"SIZES = [1, 4]\n@mark.parametrize('n', SIZES)\n{test}; assert SIZES[-1]",
        ],
    )
    for values, named_by, expected in (
        ("[1, 4, 8]", "id", SOMETHING),
        ("[1, 2, 4]", "n", SOMETHING),
        ("[1, 2, 4]", "id", BOTH),
        ("[1, 2]", "id", BOTH),
        ("[4, 1]", "id", BOTH),
    ):
        assert list(edited("LAUNCH", "[1, 4]", values, [named_by]).values()) == [*[expected] * 3, BOTH], values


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
