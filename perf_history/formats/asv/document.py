"""One result file: every benchmark of one commit, on one machine, in one environment."""

from typing import Any

from perf_history.formats.records import object_at
from perf_history.formats.source import BadInputError

RESULT_FORMAT = 2
MACHINE_FILE = "machine.json"
STATS_COLUMNS = ["stats_ci_99_a", "stats_ci_99_b", "stats_q_25", "stats_q_75", "stats_number", "stats_repeat"]
# These hold a list with one item per case; the others, one value for the whole benchmark.
CASE_COLUMNS = ["result", *STATS_COLUMNS, "samples"]
RESULT_COLUMNS = ["result", "params", "version", "started_at", "duration", *STATS_COLUMNS, "samples", "profile"]
_SAME_IN_BOTH_FORMATS = {"commit_hash", "date", "params", "python", "env_vars"}


def is_result_document(document: Any) -> bool:
    return isinstance(document, dict) and "commit_hash" in document and "results" in document


def current_document(document: Any) -> dict[str, Any]:
    """The document in format 2, with the fields that identify it checked."""
    if not is_result_document(document):
        raise BadInputError("not an asv result file: it has no commit_hash or no results")
    for key, kind in (("commit_hash", str), ("results", dict)):
        if not isinstance(document[key], kind):
            raise BadInputError(f"its {key} is not {'text' if kind is str else 'a JSON object'}")
    version = document.get("version", RESULT_FORMAT if "result_columns" in document else 1)
    if version not in (1, RESULT_FORMAT):
        raise BadInputError(f"asv result format {version!r:.20} is unknown; formats 1 and 2 can be read")
    current: dict[str, Any] = _upgraded(document) if version == 1 else document
    columns = current.get("result_columns")
    if not isinstance(columns, list) or "result" not in columns or not all(isinstance(name, str) for name in columns):
        raise BadInputError("its result_columns are not a list of names that includes 'result'")
    return current


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """As `asv update` does it, but without requiring the fields that the oldest files lack."""
    kept = {key: value for key, value in document.items() if key in _SAME_IN_BOTH_FORMATS}
    requirements = object_at(document, "requirements")
    packages = (f"{name}{version or ''}" for name, version in sorted(requirements.items()))
    return {
        **kept,
        "version": RESULT_FORMAT,
        "env_name": document.get("env_name") or "-".join([f"py{document.get('python', '')}", *packages]),
        "requirements": requirements,
        "result_columns": RESULT_COLUMNS,
        "results": {name: _upgraded_row(document, name) for name in document["results"]},
    }


def _upgraded_row(document: dict[str, Any], name: str) -> list[Any]:
    entry = document["results"][name]
    entry = entry if isinstance(entry, dict) else {"result": entry}
    stats = [_upgraded_stats(one) for one in _listed(entry.get("stats")) or []]
    samples = _listed(entry.get("samples"))
    if samples and isinstance(samples[0], int | float):
        samples = [samples]
    columns = {
        "result": _listed(entry.get("result")),
        "params": entry.get("params") or [],
        "version": object_at(document, "benchmark_version").get(name),
        "started_at": object_at(document, "started_at").get(name),
        "duration": object_at(document, "duration").get(name),
        **{column: [one.get(column) for one in stats] for column in STATS_COLUMNS if any(stats)},
        "samples": samples,
        "profile": object_at(document, "profiles").get(name),
    }
    return [columns.get(column) for column in RESULT_COLUMNS]


def _upgraded_stats(stats: Any) -> dict[str, Any]:
    if not isinstance(stats, dict):
        return {}
    interval = dict(zip(("ci_99_a", "ci_99_b"), _listed(stats.get("ci_99")) or [], strict=False))
    return {f"stats_{key}": value for key, value in {**stats, **interval}.items()}


def _listed(value: Any) -> list[Any] | None:
    return value if value is None or isinstance(value, list) else [value]
