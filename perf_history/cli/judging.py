"""`gate`, `compare` and `bisect`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from perf_history.cli import options
from perf_history.model.selection import Selection
from perf_history.report.text import print_json
from perf_history.settings import text_encoding
from perf_history.system import atomic
from perf_history.system.errors import UserError

if TYPE_CHECKING:
    from perf_history.analysis.verdicts.comparison import Comparison

app = typer.Typer()

# Far above what GitHub or GitLab let a description hold.
_MAX_TEXT_BYTES = 4_000_000


class SideMetric(StrEnum):
    host_cost = "host_cost"
    peak_memory = "peak_memory"


Strict = Annotated[bool, typer.Option("--strict", help="Fail on undecided cases too.")]
FailOn = Annotated[list[SideMetric] | None, typer.Option("--fail-on", help="Also fail on a clear rise in this.")]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write a JUnit report.")]
EveryCase = Annotated[bool, typer.Option("--all", help="List unchanged cases too.")]
Budget = Annotated[
    float | None,
    typer.Option(
        "--budget", min=0, callback=options.finite, metavar="SECONDS", help="Time for rounds after the fourth."
    ),
]


@app.command()
def gate(
    base: Annotated[str | None, typer.Argument(metavar="BASE", help="The branch that the change is for.")] = None,
    head: Annotated[str | None, typer.Argument(metavar="[HEAD]", help="Default: the working tree.")] = None,
    select: options.Select = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    budget: Budget = None,
    strict: Strict = False,
    fail_on: FailOn = None,
    accept_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A pull request's text, to read Perf-Accept lines from.")
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Measure BASE (default: HEAD) against itself, and report the noise.")
    ] = False,
    config: options.Config = None,
    store: options.StoreFolder = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    every_case: EveryCase = False,
    as_json: options.Json = False,
    markdown: options.Markdown = None,
    junit: Junit = None,
) -> None:
    """Measure a change against its merge base, and fail if it is slower."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows import gate as workflow
    from perf_history.workflows.measuring import open_context
    from perf_history.workflows.self_test import self_test as run_self_test

    if self_test and head:
        raise UserError("--self-test measures one commit against itself; name one commit, or none for HEAD.")
    if not self_test and not base:
        raise UserError("Name the branch that the change is for, as in `perf-history gate main`.")
    _check_writable(markdown, junit)
    request = workflow.GateRequest(
        base=base or "HEAD",
        head=head,
        selection=Selection(select),
        threshold=threshold,
        min_delta_us=min_delta_us,
        budget_s=budget,
        fail_on=[metric.value for metric in fail_on or ()],
        strict=strict,
        pull_request_text=_read_text(accept_from) if accept_from else "",
    )
    project = Workspace.open(config, store, measures=True)
    context = open_context(project, device, machine, verbose, cards, wait)
    comparison = run_self_test(context, request) if self_test else workflow.gate(project, context, request)
    _present(comparison, as_json, every_case, markdown, junit)


@app.command()
def compare(
    base: Annotated[str, typer.Argument(metavar="A", help="A stored commit, or a result file.")],
    head: Annotated[str | None, typer.Argument(metavar="[B]", help="The same. Default: A, for two machines.")] = None,
    select: options.Select = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    strict: Strict = False,
    fail_on: FailOn = None,
    machine: Annotated[
        list[str] | None, typer.Option("--machine", metavar="NAME", help="Once for both sides, or twice for A and B.")
    ] = None,
    env: Annotated[str | None, typer.Option(metavar="NAME", help="The environment, where there are several.")] = None,
    device: options.DeviceKind = None,
    config: options.Config = None,
    store: options.StoreFolder = None,
    every_case: EveryCase = False,
    as_json: options.Json = False,
    markdown: options.Markdown = None,
    junit: Junit = None,
) -> None:
    """Judge B against A from stored results or files. Measures nothing."""
    from perf_history.project.workspace import Workspace
    from perf_history.workflows import compare as workflow

    if head is None and len(machine or ()) != 2:
        raise UserError("Name two commits or files, or one commit and two machines: --machine A --machine B.")
    _check_writable(markdown, junit)
    request = workflow.CompareRequest(
        base=base,
        head=head or base,
        machines=machine or (),
        env=env,
        device=device,
        selection=Selection(select),
        fail_on=[metric.value for metric in fail_on or ()],
        strict=strict,
        arguments=sys.argv[1:],
    )
    # Two files need neither a store nor a configuration.
    needs_store = not (Path(request.base).is_file() and Path(request.head).is_file())
    project = Workspace.open(config, store, needs_store=needs_store).with_limits(threshold, min_delta_us)
    _present(workflow.compare(project, request), as_json, every_case, markdown, junit)


@app.command()
def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit from before the change.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A later commit that shows it.")],
    select: options.Select = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    budget: Budget = None,
    config: options.Config = None,
    store: options.StoreFolder = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Find the commit that caused a change."""
    from perf_history.project.workspace import Workspace
    from perf_history.report.comparison.bisection import bisection_json, format_bisection
    from perf_history.workflows import bisect as workflow
    from perf_history.workflows.measuring import open_context

    project = Workspace.open(config, store, measures=True).with_limits(threshold, min_delta_us)
    budget_s = project.settings.gate_budget_s if budget is None else budget
    result = workflow.bisect(
        project, open_context(project, device, machine, verbose, cards, wait), good, bad, Selection(select), budget_s
    )
    if as_json:
        print_json(bisection_json(result))
    else:
        print(format_bisection(result))
    raise typer.Exit(result.exit_code)


def _present(
    comparison: "Comparison", as_json: bool, every_case: bool, markdown: Path | None, junit: Path | None
) -> NoReturn:
    from perf_history.report.comparison.document import comparison_json
    from perf_history.report.comparison.junit import comparison_junit
    from perf_history.report.comparison.markdown import comparison_markdown
    from perf_history.report.comparison.terminal import format_comparison

    if as_json:
        print_json(comparison_json(comparison))
    else:
        print(format_comparison(comparison, every_case))
    for path, render in ((markdown, comparison_markdown), (junit, comparison_junit)):
        if path:
            atomic.write_text(path, render(comparison))
    raise typer.Exit(comparison.exit_code)


def _check_writable(*paths: Path | None) -> None:
    """Before minutes of measuring, not after."""
    for path in filter(None, paths):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file for the report.")
        path.parent.mkdir(parents=True, exist_ok=True)


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_MAX_TEXT_BYTES + 1)
    if len(content) > _MAX_TEXT_BYTES:
        raise UserError(f"{path}: larger than the limit of {_MAX_TEXT_BYTES:,} bytes for a pull request's text.")
    return content.decode(text_encoding(content), errors="replace")
