"""All that the command line prints. The result goes to stdout, and progress and remarks go to stderr."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import rich.progress
import typer
from rich.console import Console
from rich.text import Text

from perf_history.system import atomic
from perf_history.system.progress import LOG, Progress, ProgressCallback
from perf_history.system.text import printable

if TYPE_CHECKING:
    from perf_history.analysis.history.alerts import Alert
    from perf_history.results.base import Result

_COLOURS = {"slower": "red", "failed": "red", "missing": "yellow", "faster": "green"}


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def finish(result: "Result", shared: Mapping[str, Any], text: str | None = None) -> NoReturn:
    """`text` replaces the result's own. The files come last: one that cannot be written must not cost the answer."""
    if shared["as_json"]:
        print_json(result.to_dict())
    elif text := text or str(result):
        print(text)
    for kind in "markdown", "junit":
        if path := shared.get(kind):
            atomic.write_text(path, getattr(result, f"to_{kind}")())
    raise typer.Exit(result.exit_code)


def print_alerts(alerts: Iterable["Alert"], every_case: bool) -> None:
    """Oldest first, so that the newest stays on the screen."""
    from perf_history.report.alerts.terminal import format_alert

    console = Console(soft_wrap=True, highlight=False)
    for alert in sorted(alerts, key=lambda alert: alert.span.last):
        heading, _, details = format_alert(alert, every_case).partition("\n")
        console.print(Text(heading, f"bold {_COLOURS[alert.direction]}" if alert.is_active else "dim"))
        print(details, flush=True)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def showing_remarks() -> Iterator[None]:
    handler, usual = _Remarks(), (LOG.level, LOG.propagate)
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    LOG.propagate = False
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(usual[0])
        LOG.propagate = usual[1]


@contextmanager
def showing_progress() -> Iterator[ProgressCallback]:
    """A live bar on a terminal, and one line for each stage in a log."""
    console = Console(stderr=True)
    label = rich.progress.TextColumn("  {task.description}", markup=False)
    columns = rich.progress.BarColumn(), rich.progress.MofNCompleteColumn(), rich.progress.TimeElapsedColumn()
    bar = rich.progress.Progress(label, *columns, console=console, transient=True)
    task = bar.add_task("")

    def show(progress: Progress) -> None:
        if not progress.total or not (console.is_terminal or progress.done):
            note(f"  {progress.message}" if progress.total else progress.message)
        elif not progress.done:
            bar.reset(task, total=progress.total, description=printable(progress.message))
            bar.start()
        elif progress.done < progress.total:
            bar.update(task, completed=progress.done)
        else:
            bar.live.stop()

    try:
        yield show
    finally:
        bar.live.stop()
