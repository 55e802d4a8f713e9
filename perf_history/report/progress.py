"""Progress on stderr: a live bar on a terminal, one line per stage in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from perf_history.report.text import note, printable


@contextmanager
def stage(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each of `total` steps."""
    console = Console(stderr=True)
    if not console.is_terminal:
        note(f"  {label}")
        yield lambda: None
        return
    columns = TextColumn("  {task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task(printable(label), total=total)
        yield lambda: progress.advance(task)
