"""Times `import` and `report` against `asv publish` on one long asv history, and checks the alerts.

    python benchmarks/history_scale.py                  # generates 200 cases x 5000 commits
    python benchmarks/history_scale.py --tree PROJECT   # a git repository with asv.conf.json and results

A tree's `planted.json`, if it has one, lists the steps that must be found. The tree is left as it is.
"""

import argparse
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

CASES_PER_BENCHMARK = 4
CASES_PER_STEP = 10
NOISE = 0.02
STEP_RATIO = 1.15
FIRST_COMMIT_TIME = 1_700_000_000
# asv's statistics are not used here, but they are most of what a reader has to parse.
STATISTICS = {"stats_ci_99_a": 0.97, "stats_ci_99_b": 1.03, "stats_q_25": 0.99, "stats_q_75": 1.01}
COLUMNS = ["result", "params", "version", "started_at", "duration", *STATISTICS, "stats_number", "stats_repeat"]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # of the largest process
    output: str


def measure(tree: Path, module: str, *arguments: object) -> Cost:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=tree, stdin=subprocess.DEVNULL, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode:
            sys.exit(f"{output.read()}{' '.join(command)} exited with {process.returncode}.")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, output.read())


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, separators=(",", ":")))


def make_commits(tree: Path, number: int) -> list[str]:
    def git(*arguments: str, stdin: str = "") -> str:
        return subprocess.check_output(["git", "-C", str(tree), *arguments], input=stdin, text=True)

    git("init", "--quiet", "--initial-branch=main")
    stream = (
        f"commit refs/heads/main\ncommitter A <a@example.invalid> {FIRST_COMMIT_TIME + 600 * index} +0000\n"
        f"data <<END\nChange {index}\nEND\n"
        for index in range(number)
    )
    git("fast-import", "--quiet", stdin="".join(stream))
    return git("rev-list", "--reverse", "main").split()


def generate(tree: Path, cases: int, commits: int) -> None:
    """A linear history in which every tenth case gets slower once."""
    tree.mkdir()
    hashes, generator = make_commits(tree, commits), random.Random(1)
    members: dict[str, list[int]] = {}
    for case in range(cases):
        members.setdefault(f"suite.Op{case // CASES_PER_BENCHMARK}.time_call", []).append(case)
    axes = {name: [[str(2**index) for index in range(len(own))]] for name, own in members.items()}
    common = {"type": "time", "unit": "seconds", "code": "", "param_names": ["size"], "version": "1" * 64}
    catalog = {name: {"name": name, "params": axes[name], **common} for name in members}
    levels = [10 ** generator.uniform(-5, -2) for _ in range(cases)]
    steps = {case: generator.randrange(commits // 10, commits * 9 // 10) for case in range(0, cases, CASES_PER_STEP)}
    planted = [
        {"benchmark": name, "param_index": index, "commit": hashes[steps[case]]}
        for name, own in members.items()
        for index, case in enumerate(own)
        if case in steps
    ]
    config = {"version": 1, "project": "scale", "repo": ".", "branches": ["main"], "environment_type": "existing"}
    write_json(tree / "asv.conf.json", config)
    write_json(tree / "planted.json", planted)
    write_json(tree / "results/benchmarks.json", {**catalog, "version": 2})
    write_json(tree / "results/card/machine.json", {"machine": "card", "version": 1})

    for position, commit in enumerate(hashes):
        levels = [level * STEP_RATIO if steps.get(case) == position else level for case, level in enumerate(levels)]
        date, results = (FIRST_COMMIT_TIME + 600 * position) * 1000, {}
        for name, own in members.items():
            values = [generator.gauss(levels[case], levels[case] * NOISE) for case in own]
            statistics = [[float(f"{value * factor:.5g}") for value in values] for factor in STATISTICS.values()]
            counts = [[1] * len(own), [10] * len(own)]
            results[name] = [values, axes[name], common["version"], date, 1.0, *statistics, *counts]
        header = {"version": 2, "commit_hash": commit, "date": date, "env_name": "host", "python": "3.11"}
        setup = {"params": {"machine": "card", "python": "3.11"}, "requirements": {}, "result_columns": COLUMNS}
        write_json(tree / f"results/card/{commit[:8]}-host.json", {**header, **setup, "results": results})


def check_alerts(tree: Path, alerts: list[dict[str, Any]]) -> bool:
    """Whether the alerts are exactly the planted steps, each on its own case and at its own commit."""
    catalog = json.loads((tree / "results/benchmarks.json").read_text())
    planted = {
        (step["commit"], step["benchmark"], catalog[step["benchmark"]]["params"][0][step["param_index"]])
        for step in json.loads((tree / "planted.json").read_text())
    }
    found = {
        (alert["commit"], case["benchmark"], *map(repr, case["params"].values()))
        for alert in alerts
        for case in alert["cases"]
    }
    print(f"planted steps found at their commits: {len(found & planted)} of {len(planted)}")
    print(f"other changes reported: {len(found - planted)}")
    return found == planted


def compare(tree: Path, scratch: Path, with_asv: bool) -> bool:
    options = ("--config", tree / "asv.conf.json", "--store", scratch / "store")
    costs = {
        "import": measure(tree, "perf_history", "import", tree, *options),
        "report": measure(tree, "perf_history", "report", "--out", scratch / "site", *options),
        "alerts": measure(tree, "perf_history", "alerts", "--json", *options),
    }
    if with_asv:
        costs["asv publish"] = measure(tree, "asv", "publish", "--no-pull", "--html-dir", scratch / "html")

    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(costs["import"].output.strip())
    print(f"{'':12}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}")
    for name, cost in costs.items():
        print(f"{name:12}{cost.wall_s:9.1f}{cost.cpu_s:9.1f}{cost.peak_mb:9.0f}")
    if with_asv:
        ours, theirs = (costs["import"], costs["report"]), costs["asv publish"]
        by_wall = theirs.wall_s / sum(cost.wall_s for cost in ours)
        by_cpu = theirs.cpu_s / sum(cost.cpu_s for cost in ours)
        print(f"asv publish / (import + report): {by_wall:.1f}x in wall time, {by_cpu:.1f}x in CPU time")
    return not (tree / "planted.json").exists() or check_alerts(tree, json.loads(costs["alerts"].output)["alerts"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tree", type=Path, help="use this asv project instead of generating one")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--commits", type=int, default=5000)
    parser.add_argument("--without-asv", action="store_true", help="leave out asv publish, which takes minutes")
    arguments = parser.parse_args()
    if arguments.cases < 1 or arguments.commits < 10:
        parser.error("give at least 1 case and 10 commits")
    if arguments.tree and not (arguments.tree / "asv.conf.json").is_file():
        parser.error(f"{arguments.tree} holds no asv.conf.json")
    with tempfile.TemporaryDirectory(prefix="history-scale-") as name:
        scratch = Path(name)
        tree = arguments.tree.resolve() if arguments.tree else scratch / "tree"
        if not arguments.tree:
            generate(tree, arguments.cases, arguments.commits)
        is_right = compare(tree, scratch, with_asv=not arguments.without_asv)
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
