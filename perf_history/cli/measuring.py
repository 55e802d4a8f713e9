"""`bench` and `run`."""

from typing import Annotated

import typer

from perf_history.cli import options
from perf_history.model.selection import Selection
from perf_history.report.text import count, note, print_json, printable
from perf_history.system.errors import ExitCode, UserError

app = typer.Typer()


@app.command()
def bench(
    select: options.Select = None,
    list_only: Annotated[bool, typer.Option("--list", help="Name the cases and time nothing.")] = False,
    rounds: Annotated[int, typer.Option(min=1, help="Fresh processes to measure each case in.")] = 1,
    config: options.Config = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Time the working tree. Stores nothing."""
    from perf_history.project.workspace import Workspace
    from perf_history.report.measurements import format_measurements, measurement_json
    from perf_history.workflows import bench as workflow
    from perf_history.workflows.measuring import broken, open_context

    selection = Selection(select)
    context = open_context(Workspace.open(config, None, measures=True), device, machine, verbose, cards, wait)
    result = workflow.list_cases(context, selection) if list_only else workflow.bench(context, selection, rounds)
    if as_json:
        named = [{"benchmark": case.benchmark, "params": case.decoded_params()} for case in result.cases]
        cases = named if list_only else [measurement_json(row) for row in result.rows]
        print_json({"machine": context.machine, "cases": cases, "problems": result.problems})
    elif result.rows:
        print(format_measurements(result.rows))
    else:
        for case in result.cases:
            print(printable(str(case)))
    for problem in result.problems:
        note(problem)
    raise typer.Exit(ExitCode.INCOMPLETE if result.problems or broken(result.rows) else ExitCode.OK)


@app.command()
def run(
    revisions: Annotated[
        list[str] | None,
        typer.Argument(metavar="[REVS]...", help="Commits or ranges A..B. Default: those since the last one measured."),
    ] = None,
    select: options.Select = None,
    force: Annotated[bool, typer.Option("--force", help="Measure again what is already measured.")] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Measure failed and wrong cases again.")] = False,
    rounds: Annotated[int | None, typer.Option(min=1, help="Fresh processes to measure each case in.")] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Measure only the share of the I-th of N jobs, from 1.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the commits over this Ray cluster.")
    ] = None,
    ray_label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Use only the Ray nodes that have this label.")
    ] = None,
    config: options.Config = None,
    store: options.StoreFolder = None,
    device: options.DeviceKind = None,
    machine: options.Machine = None,
    threshold: options.Threshold = None,
    min_delta_us: options.MinDelta = None,
    cards: options.MostCards = None,
    wait: options.Wait = None,
    verbose: options.Verbose = False,
    as_json: options.Json = False,
) -> None:
    """Measure commits, store the results and print new alerts."""
    from perf_history.fleet.shard import Shard
    from perf_history.project.workspace import Workspace
    from perf_history.report.alerts.terminal import alert_json, print_alerts
    from perf_history.report.measurements import measurement_json
    from perf_history.workflows import run as workflow
    from perf_history.workflows.measuring import open_context

    share = Shard() if shard is None else Shard.parse(shard)
    if ray is None and ray_label:
        raise UserError("--ray-label chooses among a cluster's nodes; name the cluster with --ray.")
    if ray is not None and cards:
        raise UserError("--cards counts this host's cards. With --ray, the cluster's resources say which there are.")
    project = Workspace.open(config, store, measures=True).with_limits(threshold, min_delta_us)
    request = workflow.RunRequest(
        revisions or [], Selection(select), rounds or project.settings.rounds, force, retry_failed, share
    )
    if ray is None:
        result = workflow.run(project, open_context(project, device, machine, verbose, cards, wait), request)
    else:
        from perf_history.fleet.ray_cluster import RayRequest, ray_fleet

        with ray_fleet(project, RayRequest(ray, ray_label or (), device, machine, verbose, wait)) as fleet:
            result = workflow.run_on(fleet, project, request)
    for problem in result.problems:
        note(problem)
    commits = list(dict.fromkeys(row.commit for row in result.rows))
    if as_json:
        print_json(
            {
                "machine": result.machine,
                "commits": commits,
                "cases": [{"commit": row.commit, **measurement_json(row)} for row in result.rows],
                "alerts": [alert_json(alert) for alert in result.new_alerts],
                "problems": result.problems,
            }
        )
    else:
        summary = f"Measured {count(len(commits), 'commit')}" if commits else "Nothing new to measure"
        print(f"{summary} on {printable(result.machine)}.")
        if result.new_alerts:
            print_alerts(result.new_alerts)
    raise typer.Exit(result.exit_code)
