"""Writes the site."""

import importlib.metadata
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from perf_history.analysis.history.absence.runners import Runner, across_branches
from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.points import UNKNOWN
from perf_history.analysis.history.series import History
from perf_history.analysis.history.triage import AcceptedAt
from perf_history.report.alerts import wording
from perf_history.report.site import folder, packing
from perf_history.report.site.alert_data import alert_document, alerts_document
from perf_history.report.site.branches import BranchPages, alert_homes, project_headline
from perf_history.report.site.commands import Invocation, alert_commands
from perf_history.report.site.compare_data import commits_document, compare_documents
from perf_history.report.site.contents import Contents
from perf_history.report.site.headline import Headline
from perf_history.report.site.kernel_data import WrittenDiff, cause_documents
from perf_history.report.site.operator_data import view_document
from perf_history.report.site.overview_data import catalog_document
from perf_history.report.site.packing import Document
from perf_history.report.site.search_data import search_document
from perf_history.report.site.templating import front_files

_STATIC = Path(__file__).parent / "static"
# Chromium then compiles the script while it loads, on another thread, and not function by function as a chart is drawn.
_COMPILE_AT_ONCE = b"//# allFunctionsCalledOnLoad\n"
# A page opened from a file cannot import modules, so files are joined.
# Scripts run in this order: the parts that pages share, the pages, and last the one that starts them.
_JOINED = {"site.js": ("base/*.js", "charts/*.js", "pages/*.js", "main.js"), "site.css": ("styles/*.css",)}


@dataclass(frozen=True)
class About:
    project: str
    commit_url: str | None  # a commit's hash completes it
    kernel_source: Callable[[str], str | None]  # by hash
    options: Sequence[str] = ()  # the limits and filters that `report` was given
    is_complete: bool = True  # whether every input could be read
    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by commit
    written_diff: WrittenDiff = field(default=lambda *_: [])
    absent_branches: Sequence[str] = ()
    invocation: Invocation = field(default_factory=Invocation)
    accepted_at: AcceptedAt = field(default_factory=dict)


def write_site(
    target: Path, branches: Sequence[BranchPages], alerts: Sequence[Alert], about: About, off_branch: History | None
) -> list[str]:
    """Returns warnings. `alerts` are those of all branches, and `off_branch` holds further commits to compare."""
    headline = project_headline(branches, about.absent_branches)
    runners = across_branches(runner for branch in branches for runner in branch.contents.runners)

    def fill(assets: Path) -> None:
        # Found without importing Plotly, which takes longer than all the rest of a small report.
        plotly = importlib.metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
        (assets / "plotly.min.js").write_bytes(_COMPILE_AT_ONCE + Path(str(plotly)).read_bytes())
        for name, patterns in _JOINED.items():
            parts = (path for pattern in patterns for path in sorted(_STATIC.glob(pattern)))
            (assets / name).write_bytes(b"\n".join(map(Path.read_bytes, parts)))
        kernel_files: dict[str, str] = {}
        for branch in branches:
            _copy_kernels(branch.contents, about, assets, kernel_files)
            status, others = (branch.status, None) if branch.number else (headline, off_branch)
            for name, document in _documents(branch, status, runners, alerts, about, others, kernel_files):
                _write(assets, branch.file_prefix + name, document)
        if len(branches) > 1:
            _write(assets, "homes", alert_homes(alerts))

    return folder.replace_site(
        target, fill, lambda assets: front_files(branches, headline, alerts, about.project, about.accepted_at, assets)
    )


def _write(assets: Path, name: str, document: Document) -> None:
    (assets / f"{name}.js").write_text(packing.script(name, document), encoding="ascii")


def _copy_kernels(contents: Contents, about: About, assets: Path, files: dict[str, str]) -> None:
    """Adds each kernel's file, by hash. Files are named by number: users' names never reach the file system."""
    history, columns = contents.history, contents.columns
    if not columns.names["kernel_hash"]:
        return
    rows = (history.newest_rows[series.points] for series in history.series)
    codes = {code for own in rows for code in np.unique(columns.codes["kernel_hash"][own]).tolist()} - {UNKNOWN}
    for kernel_hash in sorted({columns.names["kernel_hash"][code] for code in codes} - files.keys()):
        if (source := about.kernel_source(kernel_hash)) is not None:
            files[kernel_hash] = f"kernel-{len(files)}.txt"
            (assets / files[kernel_hash]).write_text(source, encoding="utf-8")


def _documents(
    branch: BranchPages,
    status: Headline,
    runners: Mapping[tuple[str, str], Runner],
    alerts: Sequence[Alert],
    about: About,
    off_branch: History | None,
    kernel_files: dict[str, str],
) -> Iterator[tuple[str, Document]]:
    contents = branch.contents
    shared = {twin.id: alert for alert in alerts if alert.twins or alert.may_repeat for twin in alert.on_each_branch}
    # A link of another scheme, such as javascript:, would run in the reader's browser.
    commit_url = about.commit_url if (about.commit_url or "").lower().startswith(("http://", "https://", "/")) else None
    about_document = {
        "project": about.project,
        "commitUrl": commit_url,
        "isComplete": about.is_complete,
        "options": shlex.join(about.options),
        "commandArguments": [*about.invocation.select, *about.invocation.arguments],
    }
    yield "catalog", {**about_document, **catalog_document(contents, status, runners)}
    yield "commits", commits_document(contents, off_branch, about.tags)
    yield "alerts", alerts_document(contents)
    yield "search", search_document(contents)
    for alert in contents.alerts:
        document = alert_document(contents, alert, about.kernel_source, kernel_files)
        document["commands"] = alert_commands(alert, about.invocation)
        document["causes"] = cause_documents(contents, alert, about.written_diff)
        yield (
            f"alert-{alert.id}",
            {**document, "branches": wording.branches(shared[alert.id]) if alert.id in shared else None},
        )
    for view in contents.views:
        yield f"sheet-{view.number}", view_document(contents, view, kernel_files)
    yield from compare_documents(contents, off_branch)
