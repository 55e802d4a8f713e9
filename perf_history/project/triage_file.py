"""Reads and adds to `perf-triage.toml`, where people record their decisions about a history."""

import json
import re
import tomllib
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import get_args

from perf_history.analysis.history.triage import Accepted, Direction, Exclusion, Rename, Renamed, Triage
from perf_history.model.case import SeriesKey, encode_params
from perf_history.system import atomic
from perf_history.system.errors import UserError, suggestion
from perf_history.system.fields import Fields
from perf_history.system.text import UTF_8, decode, read_text

FILE_NAME = "perf-triage.toml"
MAX_BYTES = 5_000_000

_KEYS = {
    "accept": ("previous_commit", "commit", "direction", "setup", "reason", "cases"),
    "exclude": ("run", "from", "until", "machine", "reason"),
    "rename": (*get_args(Renamed), "to", "reason"),
}
_CASE_KEYS = ("machine", "env", "benchmark", "params", "ratio")


def read_triage(path: Path) -> Triage:
    return _parse(_read_text(path), path)


def add_acceptance(path: Path, *accepted: Accepted) -> None:
    """Leaves the rest of the file, comments included, as it is."""
    old = _read_text(path)
    additions = "\n".join(f"[[accept]]\n{_as_toml(one)}" for one in accepted)
    text = f"{old.rstrip()}\n\n{additions}".lstrip()
    if "\r\n" in old:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    _parse(text, path)
    # A guessed code page may be the wrong one. Written back in it, the old text stays as it was all the same.
    encoding = decode(path.read_bytes()).encoding if old else UTF_8
    try:
        atomic.write_bytes(path.resolve(), text.encode(UTF_8 if encoding.startswith("utf") else encoding))
    except UnicodeEncodeError:
        raise UserError(
            f"{path}: it seems to be in {encoding}, which cannot hold this entry. Save it as UTF-8."
        ) from None


def _as_toml(accepted: Accepted) -> str:
    import tomlkit

    cases = tomlkit.array().multiline(True)
    for key, ratio in accepted.ratios.items():
        case = tomlkit.inline_table()
        case.update(key._asdict())
        if "'" not in key.params and key.params.isprintable():
            case["params"] = tomlkit.string(key.params, literal=True)
        if ratio:
            case["ratio"] = float(f"{ratio:.4g}")
        cases.append(case)
    entry = tomlkit.table()
    entry.update(previous_commit=accepted.previous_commit, commit=accepted.commit, direction=accepted.direction)
    if accepted.of_setup:
        entry.update(setup=True)
    entry.update(reason=accepted.reason, cases=cases)
    # tomlkit spells the escape character as TOML 1.1 does, which the reader does not know.
    return re.sub(r"(?<!\\)((?:\\\\)*)\\e", r"\1\\u001b", entry.as_string())


def _read_text(path: Path) -> str:
    return read_text(path, MAX_BYTES) if path.exists() else ""


def _parse(text: str, path: Path) -> Triage:
    try:
        document = Fields(tomllib.loads(text), f"{path}: ", _KEYS)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path}: holds a value too long or too deeply nested for a triage file.") from None
    triage = Triage(
        accepted=tuple(map(_accepted, document.sections("accept", _KEYS["accept"]))),
        exclusions=tuple(map(_exclusion, document.sections("exclude", _KEYS["exclude"]))),
        renames=tuple(map(_rename, document.sections("rename", _KEYS["rename"]))),
    )
    _check_renames(triage.renames, path)
    return triage


def _moment(table: Fields, key: str, time_of_day: time) -> datetime | None:
    if (value := table.values.get(key)) is None:
        return None
    value = _iso_moment(value.strip()) if isinstance(value, str) else value
    if not isinstance(value, date):
        raise table.refusal(key, "a date such as 2026-03-31 or 2026-03-31T14:00:00Z")
    moment = value if isinstance(value, datetime) else datetime.combine(value, time_of_day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _iso_moment(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if len(text) <= len("2026-03-31") else datetime.fromisoformat(text)
    except ValueError:
        return None


def _accepted(table: Fields) -> Accepted:
    directions: dict[str, Direction] = {name: name for name in get_args(Direction)}
    direction = table.required_text("direction").strip().lower()
    if direction not in directions:
        raise table.error(f"direction cannot be {direction!r}. {suggestion(direction, directions)}")
    ratios = dict(map(_case, table.sections("cases", _CASE_KEYS)))
    if not ratios:
        raise table.error("cases is missing. `perf-history accept` writes these entries.")
    previous, commit = table.required_text("previous_commit").strip(), table.required_text("commit").strip()
    if not isinstance(of_setup := table.values.get("setup", False), bool):
        raise table.refusal("setup", "true or false")
    return Accepted(previous, commit, directions[direction], table.required_text("reason"), ratios, of_setup)


def _case(table: Fields) -> tuple[SeriesKey, float | None]:
    params, ratio = table.values.get("params", {}), table.positive("ratio")
    try:
        params = json.loads(params) if isinstance(params, str) else params
        encoded = encode_params(params) if isinstance(params, dict) else None
    except (ValueError, TypeError, RecursionError):
        encoded = None
    if encoded is None:
        raise table.error("""params must be a JSON object in quotes, such as '{"hidden": 4096}'.""")
    machine, env, benchmark = map(table.required_text, SeriesKey._fields[:3])
    return SeriesKey(machine, env, benchmark, encoded), ratio


def _exclusion(table: Fields) -> Exclusion:
    run, since, until = table.text("run"), _moment(table, "from", time.min), _moment(table, "until", time.max)
    if run is None and since is None and until is None:
        raise table.error("name a run, or dates with from and until.")
    if since and until and since > until:
        raise table.error(f"from ({since:%Y-%m-%d %H:%M}) is after until ({until:%Y-%m-%d %H:%M}).")
    return Exclusion(run and run.strip(), since, until, table.text("machine"))


def _rename(table: Fields) -> Rename:
    kinds: list[Renamed] = [kind for kind in get_args(Renamed) if kind in table.values]
    if len(kinds) != 1:
        raise table.error(f"give the old name under exactly one of {', '.join(get_args(Renamed))}.")
    return Rename(kinds[0], table.required_text(kinds[0]), table.required_text("to"))


def _check_renames(renames: Sequence[Rename], path: Path) -> None:
    new_names: dict[tuple[str, str], str] = {}
    for rename in renames:
        if new_names.setdefault((rename.kind, rename.old), rename.new) != rename.new:
            raise UserError(f"{path}: the {rename.kind} {rename.old!r} is renamed to two names. Keep one.")
        name: str | None = rename.new
        while name is not None:
            if name == rename.old:
                raise UserError(f"{path}: the renames of the {rename.kind} {rename.old!r} go round in a circle.")
            name = new_names.get((rename.kind, name))
