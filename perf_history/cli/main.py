"""The `perf-history` command."""

import io
import signal
import sys
import traceback

import typer

from perf_history.cli import exchange, history, judging, measuring
from perf_history.errors import ExitCode, UserError
from perf_history.report.text import printable

app = typer.Typer(
    help="Tracks the performance of a project's commits, and judges changes to it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (measuring, judging, history, exchange):
    app.add_typer(module.app)


def main() -> None:
    # CI cancels a job with SIGTERM. Unwinding stops the measuring processes and removes their checkouts.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A benchmark's name may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="perf-history")
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except Exception:
        # Python's own exit code, 1, would read as a regression.
        traceback.print_exc()
        _fail("this is a fault in perf-history; please report it with the lines above.")


def _fail(message: str) -> None:
    print("error: " + "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    sys.exit(ExitCode.USAGE)
