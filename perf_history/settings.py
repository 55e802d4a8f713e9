"""Reads `asv.conf.json`: the parts of asv's settings that we use, and our own under the key `perf_history`."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5

from perf_history.model.limits import DEFAULT_THRESHOLD, LimitRules, Override
from perf_history.model.selection import Selection
from perf_history.system.errors import UserError, suggestion

CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
MAX_CONFIG_BYTES = 100_000
SIDE_METRICS = ("host_cost", "peak_memory")
_OUR_KEYS = (
    "store",
    "source_roots",
    "threshold",
    "min_delta_us",
    "overrides",
    "higher_is_better",
    "rounds",
    "gate_budget_s",
    "fail_on",
)


@dataclass(frozen=True)
class Settings:
    path: Path
    project: str
    repo: str
    repo_subdir: str
    branch: str | None
    benchmark_dir: Path
    results_dir: Path
    show_commit_url: str | None
    build_command: tuple[str, ...] | None
    install_command: tuple[str, ...] | None
    install_timeout: float
    benchmark_timeout: float
    always_spawn: bool
    env_matrix: Mapping[str, tuple[str | None, ...]]
    store: Path
    source_roots: tuple[str, ...] | None
    limits: LimitRules
    rounds: int
    gate_budget_s: float | None
    fail_on: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return self.path.parent


def find_config(start: Path) -> Path | None:
    """The nearest asv configuration in `start` or above it."""
    candidates = (folder / name for folder in (start, *start.parents) for name in CONFIG_NAMES)
    return next((path for path in candidates if path.is_file()), None)


def read_settings(path: Path) -> Settings:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    return parse_settings(content, path.resolve())


def parse_settings(content: bytes, path: Path, label: str | None = None) -> Settings:
    """`path` anchors relative folders; `label` names the content in errors."""
    try:
        return settings_from_mapping(_parse_json(content), path)
    except UserError as error:
        raise UserError(f"{label or path}: {error}") from None


def text_encoding(content: bytes) -> str:
    """Windows tools write UTF-16, or UTF-8 with a byte order mark."""
    return "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"


def parse_threshold(value: object) -> float:
    """Reads `0.05` or `"5%"`. A bare number from 1 up is refused: `5` would quietly mean 500%."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 < number < (math.inf if text.endswith("%") else 1):
        raise UserError(f"a threshold is a fraction between 0 and 1 (0.05) or a percentage (5%), not {value!r}.")
    return number / 100 if text.endswith("%") else number


def settings_from_mapping(config: Mapping[str, Any], path: Path) -> Settings:
    asv = _Section(config, "")
    ours = asv.section("perf_history", _OUR_KEYS)
    commit_url = asv.text("show_commit_url", "")
    branches = [name for name in asv.value("branches", list, "a list") or [] if isinstance(name, str)]
    fail_on = ours.texts("fail_on") or ()
    for metric in fail_on:
        if metric not in SIDE_METRICS:
            raise UserError(f"perf_history.fail_on cannot hold {metric!r}. {suggestion(metric, SIDE_METRICS)}")
    return Settings(
        path=path,
        project=asv.text("project", path.parent.name),
        repo=asv.text("repo", "."),
        repo_subdir=asv.text("repo_subdir", ""),
        branch=branches[0] if branches else None,
        benchmark_dir=(path.parent / asv.text("benchmark_dir", "benchmarks")).resolve(),
        results_dir=path.parent / asv.text("results_dir", "results"),
        show_commit_url=commit_url if commit_url.startswith(("https://", "http://")) else None,
        build_command=asv.texts("build_command"),
        install_command=asv.texts("install_command"),
        install_timeout=asv.positive("install_timeout", 600),
        benchmark_timeout=asv.positive("default_benchmark_timeout", 60),
        always_spawn=asv.text("launch_method", "auto") == "spawn",
        env_matrix=_env_matrix(asv.section("matrix")),
        store=path.parent / Path(ours.text("store", ".perf-history/store")).expanduser(),
        source_roots=ours.texts("source_roots"),
        limits=_limit_rules(ours),
        rounds=math.ceil(ours.positive("rounds", 3)),
        gate_budget_s=ours.number("gate_budget_s"),
        fail_on=fail_on,
    )


def _parse_json(content: bytes) -> Mapping[str, Any]:
    if len(content) > MAX_CONFIG_BYTES:
        raise UserError(f"larger than the limit of {MAX_CONFIG_BYTES:,} bytes. Is this the right file?")
    try:
        config = json5.loads(content.decode(text_encoding(content)), allow_duplicate_keys=False)
    except UnicodeDecodeError as error:
        raise UserError(f"byte {error.start} is not {error.encoding.upper()} text. Save the file as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"not valid JSON: {str(error).replace('<string>:', 'line ')}.") from None
    except RecursionError:
        raise UserError("nested too deeply to be an asv configuration.") from None
    if not isinstance(config, dict):
        raise UserError("expected a JSON object of settings.")
    return config


def _env_matrix(matrix: "_Section") -> dict[str, tuple[str | None, ...]]:
    variables = {**matrix.section("env").values, **matrix.section("env_nobuild").values}
    choices = {name: (value or [""]) if isinstance(value, list) else [value] for name, value in variables.items()}
    return {name: tuple(None if one is None else str(one) for one in values) for name, values in choices.items()}


def _limit_rules(ours: "_Section") -> LimitRules:
    listed = ours.section("overrides")
    sections = {expression: listed.section(expression, ("threshold", "min_delta_us")) for expression in listed.values}
    return LimitRules(
        threshold=ours.threshold() or DEFAULT_THRESHOLD,
        min_delta_us=ours.number("min_delta_us"),
        overrides=tuple(
            Override(Selection(expression), section.threshold(), section.number("min_delta_us"))
            for expression, section in sections.items()
        ),
        higher_is_better_units=ours.texts("higher_is_better") or (),
    )


@dataclass(frozen=True)
class _Section:
    """One JSON object of the configuration, read with type checks."""

    values: Mapping[str, Any]
    prefix: str

    def value(self, key: str, kind: Any, wanted: str) -> Any:
        value = self.values.get(key)
        if value is not None and (not isinstance(value, kind) or isinstance(value, bool)):
            raise self._refusal(key, wanted)
        return value

    def section(self, key: str, known_keys: Iterable[str] | None = None) -> "_Section":
        values = self.value(key, dict, "an object") or {}
        for name in values:
            if known_keys is not None and name not in known_keys:
                raise UserError(f"{self.prefix}{key} has no setting {name!r}. {suggestion(name, known_keys)}")
        return _Section(values, f"{self.prefix}{key}.")

    def text(self, key: str, default: str) -> str:
        return self.value(key, str, "a string") or default

    def texts(self, key: str) -> tuple[str, ...] | None:
        value = self.value(key, list | str, "a list of strings")
        if value is None:
            return None
        items = [value] if isinstance(value, str) else value
        if not all(isinstance(item, str) for item in items):
            raise self._refusal(key, "a list of strings")
        return tuple(items)

    def number(self, key: str) -> float | None:
        value: float | None = self.value(key, int | float, "a number")
        if value is not None and not 0 <= value < 1e15:
            raise self._refusal(key, "a finite number, not negative")
        return value

    def positive(self, key: str, default: float) -> float:
        value = self.number(key)
        if value == 0:
            raise self._refusal(key, "above zero")
        return default if value is None else value

    def threshold(self) -> float | None:
        value = self.values.get("threshold")
        return None if value is None else parse_threshold(value)

    def _refusal(self, key: str, wanted: str) -> UserError:
        return UserError(f"{self.prefix}{key} must be {wanted}, not {self.values[key]!r}.")
