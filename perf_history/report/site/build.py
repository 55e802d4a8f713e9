"""Writes the site."""

import difflib
import importlib.util
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2

from perf_history.analysis.alerts import Alert
from perf_history.analysis.changes import Change
from perf_history.analysis.history import History
from perf_history.analysis.timeline import Entry
from perf_history.errors import UserError
from perf_history.report import alerts_wording as wording
from perf_history.report.site import data, folder
from perf_history.report.text import count, printable

_HERE = Path(__file__).parent
_DIFF_LINES = 300


@dataclass(frozen=True)
class About:
    project: str
    commit_url: str | None  # a commit's hash completes it
    kernel_source: Callable[[str], str | None]  # by hash


def write_site(target: Path, history: History, alerts: Sequence[Alert], about: About) -> None:
    def write(assets: Path) -> str:
        for path in [*(_HERE / "static").iterdir(), _plotly_bundle()]:
            shutil.copyfile(path, assets / path.name)
        _write_data(assets, history, alerts, about)
        return _page(assets.name, history, alerts, about)

    folder.replace_site(target, write)


def _plotly_bundle() -> Path:
    """Found without importing Plotly, which takes longer than all the rest of a small report."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise UserError("The site needs Plotly. Install it: pip install plotly.")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def _write_data(assets: Path, history: History, alerts: Sequence[Alert], about: About) -> None:
    """Files are named by number: users' names never reach the file system."""
    alerts_of, troubles_of = defaultdict(list), defaultdict(set)
    for alert in alerts:
        for case in alert.cases:
            alerts_of[case.series.key].append(alert.id)
            if case.state in ("open", "unconfirmed") and case.direction != "faster":
                troubles_of[case.series.key].add(alert.id)
    summaries = []
    kernels: set[str] = set()
    for sheet in data.sheets_of(history):
        document = data.sheet_document(history, sheet)
        for described, series in zip(document["series"], sheet.series, strict=True):
            described["alerts"] = alerts_of[series.key]
        (assets / f"sheet-{sheet.number}.js").write_text(data.script("receiveSheet", sheet.number, document))
        alert_ids = dict.fromkeys(name for series in sheet.series for name in alerts_of[series.key])
        troubles = {name for series in sheet.series for name in troubles_of[series.key]}
        summaries.append({**data.sheet_summary(history, sheet), "alerts": list(alert_ids), "attention": len(troubles)})
        kernels.update(filter(None, document["texts"]["kernel_hash"]["names"]))

    sources = []
    for number, kernel_hash in enumerate(sorted(kernels)):
        if (source := about.kernel_source(kernel_hash)) is not None:
            (assets / f"kernel-{number}.txt").write_text(source, encoding="utf-8")
            sources.append((kernel_hash, f"kernel-{number}.txt"))
    catalog = {
        "commitUrl": about.commit_url,
        "commits": [
            (entry.hash, wording.short(entry.hash), _day(entry), entry.subject) for entry in history.timeline.entries
        ],
        "sheets": summaries,
        "alerts": list(map(_alert_summary, alerts)),
        "sources": sources,
    }
    (assets / "catalog.js").write_text(data.script("start", catalog))


def _alert_summary(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "previous": alert.span.previous,
        "position": alert.span.last,
        "direction": alert.direction,
        "state": alert.state,
        "active": alert.is_active,
        "headline": wording.headline(alert),
        "explanation": wording.explanation(alert),
    }


def _page(assets: str, history: History, alerts: Sequence[Alert], about: About) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(printable=printable, count=count, day=_day, chart_link=_chart_link, quoted=quote)
    environment.globals.update(wording=wording, about=about, kernel_diff=lambda alert: _kernel_diff(alert, about))
    newest = max((history.points.position[series.points.stop - 1] for series in history.series), default=None)
    return environment.get_template("index.html").render(
        assets=assets,
        alerts=sorted(alerts, key=lambda alert: (not alert.is_active, alert.direction == "faster")),
        entries=history.timeline.entries,
        newest=None if newest is None else history.timeline.entries[newest],
        off_branch=history.timeline.off_branch,
    )


def _day(entry: Entry) -> str:
    return f"{entry.date:%Y-%m-%d %H:%M}" if entry.date else ""


def _chart_link(case: Change, alert: Alert) -> str:
    place = {"machine": case.machine, "env": case.env, "benchmark": case.benchmark, "unit": case.series.unit}
    return "#" + urlencode({**place, "case": case.params, "commit": alert.commit}, quote_via=quote)


def _kernel_diff(alert: Alert, about: About) -> tuple[Change, list[str]] | None:
    """Of the most changed case whose kernel changed."""
    for case in alert.cases:
        for difference in case.differences:
            if difference.cause != "kernel":
                continue
            old, new = about.kernel_source(difference.old), about.kernel_source(difference.new)
            if old is not None and new is not None:
                lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]
                rest = [f"... and {len(lines) - _DIFF_LINES:,} more lines"] if len(lines) > _DIFF_LINES else []
                return case, lines[:_DIFF_LINES] + rest
    return None
