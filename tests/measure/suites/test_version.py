import importlib
import itertools
import textwrap

import pytest

SUITE = """
    from perf_history import KernelSuite
    from . import helpers
    from .helpers import make as make_input

    SIZES = (1, 2)
    EPS = 1e-6

    class Gate(KernelSuite):
        axes = {"size": SIZES}

        def scale(self):
            return 2

        def case(self, size):
            return make_input(size), helpers.oracle(EPS), self.scale(), "text"

    class Other(KernelSuite):
        def case(self):
            return 7
"""
HELPERS = """
    WIDTH = 4
    def make(size): return size * WIDTH
    def oracle(eps): return eps + 1
    def unused(): return 0
"""
NUMBERS = itertools.count()


@pytest.fixture
def version_after(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def version(old="", new=""):
        assert old in SUITE + HELPERS
        package = tmp_path / f"versioned_{next(NUMBERS)}"
        package.mkdir()
        for name, text in {"__init__": "", "suite": SUITE, "helpers": HELPERS}.items():
            (package / f"{name}.py").write_text(textwrap.dedent(text.replace(old, new)))
        importlib.invalidate_caches()
        return importlib.import_module(f"{package.name}.suite").Gate().version

    return version


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("make_input(size),", "make_input(size + 1),"),
        ("EPS = 1e-6", "EPS = 1e-5"),
        ("WIDTH = 4", "WIDTH = 8"),
        ("eps + 1", "eps + 2"),
        ("return 2", "return 3"),
    ],
)
def test_editing_the_case_or_what_it_uses_changes_the_version(version_after, old, new):
    assert version_after(old, new) != version_after()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SIZES = (1, 2)", "SIZES = (1, 2, 3)"),
        ("make_input(size),", "make_input(  # a comment\n        size,\n    ),"),
        ('"text"', "'text'"),
        ("def case(self, size):", 'def case(self, size: int) -> tuple:\n            """Now documented."""'),
        ("EPS = 1e-6", "EPS: float = 0.000001"),
        ("return 7", "return 8"),
        ("return 0", "return 1"),
    ],
)
def test_tidying_or_adding_an_axis_value_does_not(version_after, old, new):
    assert version_after(old, new) == version_after()


def test_the_version_is_the_same_in_every_release_and_python(version_after):
    assert version_after() == "c9ec862d61019e08ee76fbfd503b52e419e524fb8b6d70fb2187afb9cd3cf26b"
