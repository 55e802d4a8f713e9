"""The ways, other than an asv suite, in which a project declares its benchmarks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from perf_history.model.sheet import SheetOptions

RESULT_FILE = "{result_file}"
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py|pytest\.ini")
_TEST_FOLDERS = {"test", "tests", "benchmarks"}


@dataclass(frozen=True)
class PytestCollector:
    arguments: tuple[str, ...]

    def holds(self, parts: Sequence[str]) -> bool:
        """Whether the file at this path in the project belongs to the suite. All others are the measured code."""
        return bool(parts) and bool(_TEST_FILE.fullmatch(parts[-1]) or _TEST_FOLDERS.intersection(parts[:-1]))


@dataclass(frozen=True)
class CommandCollector:
    words: tuple[str, ...]
    sheet: SheetOptions

    def holds(self, parts: Sequence[str]) -> bool:
        """Nothing says which files a command runs, so each commit brings its own."""
        return False


Collector = PytestCollector | CommandCollector
