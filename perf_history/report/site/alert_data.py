"""The data of the list of alerts, and of each alert's page."""

from collections.abc import Callable, Mapping
from dataclasses import asdict

from perf_history.analysis.history.alerts import Alert
from perf_history.analysis.history.changes import Change
from perf_history.model.causes import changed_hashes
from perf_history.report.alerts import wording
from perf_history.report.kernel_diff import kernel_diff
from perf_history.report.site import packing
from perf_history.report.site.contents import Contents, case_label
from perf_history.report.site.packing import Document
from perf_history.system.text import first_line

_MOST_DIFFS = 8
_MOST_DIFF_LINES = 400
_MOST_COMMITS = 100
_NAMED = 3


def alert_summary(contents: Contents, alert: Alert) -> Document:
    benchmarks = list(dict.fromkeys(case.key.benchmark for case in alert.current_cases))
    machines = list(dict.fromkeys(map(wording.where_measured, alert.current_cases)))
    return {
        "id": alert.id,
        "direction": alert.direction,
        "state": alert.state,
        "cause": alert.cause,
        "why": wording.sentence(alert),
        "verb": wording.verb(alert),
        "ratio": packing.rounded(alert.ratio),
        "cases": len(alert.current_cases),
        "benchmarks": benchmarks[:_NAMED],
        "benchmarkCount": len(benchmarks),
        "machines": machines[:_NAMED],
        "machineCount": len(machines),
        "previous": alert.span.previous,
        "commit": contents.commit(alert.span.last),
        "commitCount": alert.commit_count,
        "gradual": alert.gradual,
    }


def alerts_document(contents: Contents) -> Document:
    return packing.table(
        [{**alert_summary(contents, alert), "earlierIds": list(alert.earlier_ids)} for alert in contents.alerts]
    )


def alert_document(
    contents: Contents,
    alert: Alert,
    kernel_source: Callable[[str], str | None],
    kernel_files: Mapping[str, str],
) -> Document:
    entries = contents.history.timeline.entries
    is_in_git = entries[alert.span.last].in_git
    in_range = [p for p in range(alert.span.last, alert.span.previous, -1) if entries[p].in_git == is_in_git]
    return {
        "summary": alert_summary(contents, alert),
        "explanation": wording.explanation(alert),
        "differences": [asdict(one) for one in alert.cases[0].differences],
        "verification": wording.verification(alert),
        "acceptedBecause": wording.acceptance_reasons(alert),
        "previous": contents.commit(alert.span.previous),
        "isInGit": is_in_git,
        "commits": [contents.commit(position) for position in in_range[:_MOST_COMMITS]],
        "cases": packing.table([_case_record(contents, case) for case in alert.cases]),
        **_kernel_diffs(contents, alert, kernel_source, kernel_files),
    }


def _case_record(contents: Contents, case: Change) -> Document:
    return {
        "sheet": contents.view_of[case.key].number,
        "key": case.key.params,
        "label": case_label(case.key.params),
        "previous": case.span.previous,
        "position": case.span.last,
        "hash": contents.history.timeline.entries[case.span.last].hash,
        "before": packing.rounded(case.before, 7),
        "after": packing.rounded(case.after, 7),
        "ratio": packing.rounded(case.ratio, 7),
        "state": case.state,
        "cause": case.cause,
        "reason": case.reason and first_line(case.reason),
    }


def _kernel_diffs(
    contents: Contents, alert: Alert, kernel_source: Callable[[str], str | None], kernel_files: Mapping[str, str]
) -> Document:
    """One for each pair of kernels, those of the most changed cases first."""
    sharing: dict[tuple[str, str], list[Change]] = {}
    for case in alert.cases:
        # A case that broke has no explanation.
        if hashes := case.explanation.hashes or changed_hashes(case.differences):
            sharing.setdefault(hashes, []).append(case)
    diffs: list[Document] = []
    for hashes, cases in sharing.items():
        if len(diffs) == _MOST_DIFFS:
            break
        sources = {name: source for name in hashes if (source := kernel_source(name)) is not None}
        if len(sources) == len(hashes):
            lines = kernel_diff(hashes, sources)
            diffs.append(
                {
                    "files": [kernel_files.get(name) for name in hashes],
                    "sheet": contents.view_of[cases[0].key].number,
                    "label": case_label(cases[0].key.params),
                    "cases": len(cases),
                    "lines": lines[2:_MOST_DIFF_LINES],
                    "leftOut": len(lines[_MOST_DIFF_LINES:]),
                }
            )
    return {"diffs": diffs, "changedKernels": len(sharing)}
