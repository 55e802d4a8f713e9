"""What today's code reads in the things that a release wrote."""

import hashlib
import json
import warnings

import perf_history
from tests.released.project import copy

ALERT_KEYS = ("previous_commit", "commit", "direction", "state", "cause")


def _alerts(document):
    return {
        alert["id"]: {key: alert[key] for key in ALERT_KEYS}
        | {"cases": [f"{case['benchmark']} {case['params']} {case['accepted_because']}" for case in alert["cases"]]}
        for alert in document["alerts"]
    }


def alerts(project):
    """The triage file's renames and exclusions show in the alerts, and in the number of series."""
    document = project.document("alerts")
    return {"series": document["series"], "commits": document["commits"], **_alerts(document)}


def example_alerts(project):
    """On the runs of the release's `examples/h100`, since today's example may have been measured again."""
    copy(project.record / "example", project.root.with_name("example"))
    document = project.document("alerts", "--store", project.root.with_name("example"))
    return {alert["id"]: {key: alert[key] for key in ("commit", "direction")} for alert in document["alerts"]}


def _contents(store):
    """For each column, how many cells are known and a digest of them all."""
    with warnings.catch_warnings(action="error", category=UserWarning):
        rows = perf_history.load(store)
    columns = json.loads(rows.to_json(date_format="iso", date_unit="us", double_precision=15))
    keys = list(zip(*(columns[name].values() for name in ("run_id", "commit", "benchmark", "params")), strict=True))
    seen = {"rows": len(rows), "sources": sorted(path.name for path in store.glob("sources/*"))}
    for name, cells in columns.items():
        known = sorted(json.dumps(pair) for pair in zip(keys, cells.values(), strict=True) if pair[1] is not None)
        seen[name] = f"{len(known)} cells, {hashlib.sha256(''.join(known).encode()).hexdigest()[:12]}"
    return seen


def store(project):
    # This takes in asv's results folder, where the release left the same values.
    exit_code = project.call("alerts").returncode
    return {"exit code": exit_code, **_contents(project.store)}


def data_branch(project):
    fetched = project.root / "fetched"
    exit_code = project.call("sync", "origin", "--fetch-only", "--store", fetched).returncode
    again = project.document("sync", "origin")
    return {"exit code": exit_code, "moved again": f"{again['fetched']}, {again['pushed']}", **_contents(fetched)}
