"""The Python API. The command line calls the same methods.

Each method imports its own workflow, so that no command pays for loading another's libraries.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from perf_history.model.selection import Selection
from perf_history.model.sheet import SheetOptions
from perf_history.project.workspace import Workspace
from perf_history.settings import Options, find_python
from perf_history.system.errors import UserError
from perf_history.system.fields import Fields
from perf_history.system.progress import ProgressCallback, ignore
from perf_history.system.text import read_text

if TYPE_CHECKING:
    from perf_history.measure.context import MeasureContext
    from perf_history.results.alerts import AlertsResult, ReportResult
    from perf_history.results.comparison import BisectResult, ComparisonResult
    from perf_history.results.explain import ExplainResult
    from perf_history.results.measurements import BenchResult, RunResult
    from perf_history.results.notify import NotifyResult

AnyPath = str | os.PathLike[str]

# Far above what GitHub or GitLab let a description hold.
_MAX_TEXT_BYTES = 4_000_000


class Project:
    """A configuration with its repository and store. The default is the nearest asv.conf.json; a store alone will do.

    A method's keywords are its command's options, with `select` for `-K`. Each call reads the project afresh and
    prints nothing: progress goes to the callback `progress`, and remarks to the logger `perf_history`. Where the
    command would exit with 2, the method raises `UserError` or `OSError`.
    """

    def __init__(self, config: AnyPath | None = None, store: AnyPath | None = None) -> None:
        self._start = Path.cwd()
        self._config, self._store = (
            None if path is None else Path(path).expanduser().absolute() for path in (config, store)
        )

    def bench(
        self,
        *,
        select: str | None = None,
        list_only: bool = False,
        rounds: int | None = None,
        save: AnyPath | None = None,
        baseline: AnyPath | None = None,
        strict: bool = False,
        peers: bool = True,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        device: str | None = None,
        machine: str | None = None,
        cards: int | None = None,
        wait: float | None = None,
        verbose: bool = False,
        python: AnyPath | None = None,
        progress: ProgressCallback = ignore,
    ) -> "BenchResult":
        """Times the working tree, and stores nothing. It can `save` a baseline file, or be judged against one."""
        from perf_history.workflows.bench import BenchRequest, bench

        _refuse_empty(save, baseline)
        request = BenchRequest(
            selection=Selection(select),
            options=Options.checked(rounds=rounds, threshold=threshold, min_delta_us=min_delta_us, python=python),
            list_only=list_only,
            save=Path(save).expanduser() if save else None,
            baseline=Path(baseline).expanduser() if baseline else None,
            strict=strict,
            peers=peers,
        )
        project = self._open(measures=True).with_options(request.options)
        return bench(project, _context(project, progress, select, device, machine, cards, wait, verbose), request)

    def run(
        self,
        revisions: str | Sequence[str] = (),
        *,
        branch: str | None = None,
        select: str | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        force: bool = False,
        retry_failed: bool = False,
        peers: bool = True,
        rounds: int | None = None,
        shard: str | None = None,
        ray: str | None = None,
        ray_label: str | Sequence[str] = (),
        device: str | None = None,
        machine: str | None = None,
        cards: int | None = None,
        wait: float | None = None,
        verbose: bool = False,
        python: AnyPath | None = None,
        env: str | None = None,
        progress: ProgressCallback = ignore,
    ) -> "RunResult":
        """Measures and stores commits or ranges `A..B`; by default, those since the last one measured."""
        from perf_history.fleet.local import HostFleet
        from perf_history.fleet.shard import Shard
        from perf_history.measure.context import DeviceOptions
        from perf_history.workflows.run import RunRequest, run

        share = Shard() if shard is None else Shard.parse(shard)
        if ray is None and ray_label:
            raise UserError("--ray-label chooses among a cluster's nodes; name the cluster with --ray.")
        if ray is not None and cards:
            raise UserError(
                "--cards counts this host's cards. With --ray, the cluster's resources say which there are."
            )
        project = self._open(measures=True, threshold=threshold, min_delta_us=min_delta_us, rounds=rounds).on(branch)
        project = _tracking(project, python, env)
        request = RunRequest(_listed(revisions), Selection(select), force, retry_failed, share, progress, peers)
        if ray is None:
            with HostFleet(_context(project, progress, select, device, machine, cards, wait, verbose)) as fleet:
                return run(fleet, project, request)
        from perf_history.fleet.ray_cluster import ray_fleet

        options = DeviceOptions(device, machine, None, wait, verbose)
        with ray_fleet(project, ray, _listed(ray_label), options, progress) as cluster:
            return run(cluster, project, request)

    def gate(
        self,
        base: str | None = None,
        head: str | None = None,
        *,
        select: str | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        budget: float | None = None,
        strict: bool = False,
        fail_on: str | Sequence[str] = (),
        accept_from: AnyPath | None = None,
        self_test: bool = False,
        time_limit: float | None = None,
        changed: bool = False,
        device: str | None = None,
        machine: str | None = None,
        cards: int | None = None,
        wait: float | None = None,
        verbose: bool = False,
        python: AnyPath | None = None,
        base_python: AnyPath | None = None,
        head_python: AnyPath | None = None,
        progress: ProgressCallback = ignore,
    ) -> "ComparisonResult":
        """Measures `head`, or the working tree, against its merge base with `base`."""
        from perf_history.workflows import gate
        from perf_history.workflows.gate import self_test as against_itself

        _refuse_empty(base, head)
        if self_test and head:
            raise UserError("--self-test measures one commit against itself; name one commit, or none for HEAD.")
        if self_test and time_limit is not None:
            raise UserError("--time-limit is for a gate of a change. Use --budget or -K to shorten --self-test.")
        if self_test and (base_python, head_python) != (None, None):
            raise UserError("--self-test runs both sides in one Python; name it with --python.")
        if self_test and changed:
            raise UserError("--self-test compares a commit with itself, so --changed would leave every case out.")
        if not self_test and not base:
            raise UserError("Name the branch that the change is for, as in `perf-history gate main`.")
        request = gate.GateRequest(
            base=base or "HEAD",
            head=head,
            selection=Selection(select),
            options=Options.checked(
                threshold=threshold, min_delta_us=min_delta_us, budget=budget, fail_on=fail_on, python=python
            ),
            strict=strict,
            only_changed=changed,
            pull_request_text=read_text(Path(accept_from), _MAX_TEXT_BYTES) if accept_from else "",
            accept_from=Path(accept_from) if accept_from else None,
            time_limit_s=Fields({"time_limit": time_limit}).positive("time_limit"),
            base_python=find_python(base_python),
            head_python=find_python(head_python),
        )
        project = self._open(measures=True)
        context = _context(
            _for_pythons(project, request.pythons), progress, select, device, machine, cards, wait, verbose
        )
        return (against_itself.self_test if self_test else gate.gate)(project, context, request)

    def explain(
        self,
        base: str,
        head: str | None = None,
        *,
        select: str | None = None,
        out: AnyPath | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        budget: float | None = None,
        device: str | None = None,
        machine: str | None = None,
        cards: int | None = None,
        wait: float | None = None,
        verbose: bool = False,
        python: AnyPath | None = None,
        base_python: AnyPath | None = None,
        head_python: AnyPath | None = None,
        progress: ProgressCallback = ignore,
    ) -> "ExplainResult":
        """Measures as `gate` does, and looks at the cases that moved with profilers. `base` may be an alert's id."""
        from perf_history.workflows.explain import explain
        from perf_history.workflows.explain.alert import alert_meant, request_for
        from perf_history.workflows.gate import GateRequest

        _refuse_empty(base, head, out)
        request = GateRequest(
            base=base,
            head=head,
            selection=Selection(select),
            options=Options.checked(threshold=threshold, min_delta_us=min_delta_us, budget=budget, python=python),
            base_python=find_python(base_python),
            head_python=find_python(head_python),
        )
        project = self._open(measures=True)
        if alert := alert_meant(project, request):
            request = request_for(alert, project, request)
        measuring, wanted = _for_pythons(project, request.pythons), request.selection.expression
        context = _context(measuring, progress, wanted, device, machine, cards, wait, verbose)
        return explain(project, context, request, alert, Path(out).expanduser() if out else None)

    def compare(
        self,
        a: AnyPath,
        b: AnyPath | None = None,
        *,
        select: str | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        strict: bool = False,
        fail_on: str | Sequence[str] = (),
        machine: str | Sequence[str] | None = None,
        env: str | Sequence[str] | None = None,
        device: str | None = None,
        encoding: str | None = None,
        name: str | None = None,
        value: str | Sequence[str] | None = None,
        axes: str | Sequence[str] | None = None,
        unit: str | None = None,
    ) -> "ComparisonResult":
        """Judges `b` against `a`, each a stored commit or a result file. It measures nothing."""
        from perf_history.workflows.compare import CompareRequest, compare

        _refuse_empty(a, b)
        if b is None and 2 not in (len(_listed(machine)), len(_listed(env))):
            raise UserError("Name two commits or files, or else one commit with --machine or --env given twice.")
        request = CompareRequest(
            base=os.fspath(a),
            head=os.fspath(b or a),
            machines=_listed(machine),
            envs=_listed(env),
            device=device,
            selection=Selection(select),
            options=Options.checked(threshold=threshold, min_delta_us=min_delta_us, fail_on=fail_on),
            encoding=encoding,
            sheet=SheetOptions.checked(name, value, axes, unit),
            strict=strict,
        )
        # Two files need neither a store nor a configuration.
        return compare(self._open(needs_store=not (Path(a).is_file() and Path(b or a).is_file())), request)

    def bisect(
        self,
        good: str,
        bad: str,
        *,
        select: str | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        budget: float | None = None,
        device: str | None = None,
        machine: str | None = None,
        cards: int | None = None,
        wait: float | None = None,
        verbose: bool = False,
        python: AnyPath | None = None,
        env: str | None = None,
        progress: ProgressCallback = ignore,
    ) -> "BisectResult":
        """Finds the commit between the two at which a case changed."""
        from perf_history.workflows.bisect import bisect

        project = self._open(measures=True, threshold=threshold, min_delta_us=min_delta_us, budget=budget)
        project = _tracking(project, python, env)
        return bisect(
            project,
            _context(project, progress, select, device, machine, cards, wait, verbose),
            good,
            bad,
            Selection(select),
        )

    def alerts(
        self,
        revisions: str | None = None,
        *,
        branch: str | None = None,
        select: str | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        machine: str | None = None,
        env: str | None = None,
        check: bool = False,
    ) -> "AlertsResult":
        """The changes in the history of each branch, in any state, newest first.

        For a range such as `v1.2..v1.3`, it gives those within it and each operator's net change.
        """
        from perf_history.workflows.alerts import alerts, range_alerts

        if revisions is not None:
            options = Options.checked(threshold=threshold, min_delta_us=min_delta_us)
            project = self._open().on(branch)
            return range_alerts(project, revisions, Selection(select), machine, options, env=env, check=check)
        project = self._open(threshold=threshold, min_delta_us=min_delta_us).on(branch)
        return alerts(project, Selection(select), machine, env=env, check=check)

    def notify(
        self,
        urls: str | Sequence[str] | None = None,
        *,
        site: str | None = None,
        issues: str | None = None,
        dry_run: bool = False,
        select: str | None = None,
        machine: str | None = None,
        env: str | None = None,
    ) -> "NotifyResult":
        """Tells each of these Apprise URLs, or else those in PERF_HISTORY_NOTIFY, what it has not been told yet."""
        from perf_history.workflows.notify import NotifyRequest, notify

        given = None if urls is None else _listed(urls)
        return notify(self._open(), NotifyRequest(given, Selection(select), machine, site, issues, dry_run, env))

    def report(
        self,
        out: AnyPath | None = None,
        *,
        select: str | None = None,
        threshold: float | str | None = None,
        min_delta_us: float | None = None,
        machine: str | None = None,
    ) -> "ReportResult":
        """Builds the site in `out`, or in .perf-history/site beside the configuration."""
        from perf_history.workflows.report import report

        options = Options.checked(threshold=threshold, min_delta_us=min_delta_us)
        return report(
            self._open(), Selection(select), machine, options, None if out is None else Path(out).expanduser()
        )

    def history(
        self, *, select: str | None = None, machine: str | None = None, branch: str | None = None
    ) -> pd.DataFrame:
        """A row for each series and commit of the branch, oldest first, with a column for each parameter.

        perf-triage.toml is applied, and the values are those that `compare` and the site show.
        """
        from perf_history.workflows.history import history_frame

        return history_frame(self._open().on(branch), Selection(select), machine)

    def figure(
        self, benchmark: str, select: str | None = None, *, machine: str | None = None, branch: str | None = None
    ) -> Any:
        """A Plotly figure of one benchmark's trend, with a line for each case."""
        from perf_history.report.figure import trend_figure
        from perf_history.workflows.history import benchmark_points

        points = benchmark_points(self.history(select=select, machine=machine, branch=branch), benchmark)
        return trend_figure(points, self._open().tags())

    def _open(self, *, measures: bool = False, needs_store: bool = True, **options: Any) -> Workspace:
        project = Workspace.open(
            self._config, self._store, measures=measures, needs_store=needs_store, start=self._start
        )
        return project.with_options(Options.checked(**options))


def _context(project: Workspace, progress: ProgressCallback, select: str | None, *options: Any) -> "MeasureContext":
    from perf_history.formats.command_results import read_command_results
    from perf_history.measure.context import DeviceOptions, MeasureContext

    context = MeasureContext.open(
        project.settings, project.repository(), DeviceOptions(*options), read_command_results, progress
    )
    return replace(context, wanted=select or "")


def _for_pythons(project: Workspace, pythons: tuple[Path | None, Path | None]) -> Workspace:
    """Each side gets its own. Here it tells that our packages do not decide which device can be timed."""
    return project.with_options(Options(python=pythons[1] or pythons[0]))


def _tracking(project: Workspace, python: AnyPath | None, env: str | None) -> Workspace:
    """Measures with this Python, for series of its own."""
    from perf_history.measure.naming import series_environment

    program = find_python(python)
    return replace(
        project, settings=replace(project.settings, python=program, env_name=series_environment(program, env))
    )


def _refuse_empty(*names: AnyPath | None) -> None:
    """An unset variable in a CI script makes one, and a default in its place would compare something else."""
    if "" in names:
        raise UserError("The name of a commit or a file is empty.")


def _listed(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())
