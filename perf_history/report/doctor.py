"""What `doctor` found, for a terminal and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from perf_history.system.text import count, printable

Area = Literal["machine", "device", "toolchain", "configuration", "suite", "store"]
# An error stops a command from working. With `broken` it works, but for a case or a file.
Severity = Literal["ok", "warning", "broken", "error"]


@dataclass(frozen=True)
class Check:
    area: Area
    status: Severity
    message: str  # unless ok, it says what to do


def format_check(check: Check) -> str:
    return f"{check.status:8}{check.area:15}{printable(check.message)}"


def format_summary(checks: Sequence[Check]) -> str:
    faults = sum(check.status in ("broken", "error") for check in checks)
    warnings = sum(check.status == "warning" for check in checks)
    summary = f"{count(faults, 'thing')} to mend" if faults else "Nothing to mend"
    return f"{summary}; {count(warnings, 'warning')}." if warnings else f"{summary}."
