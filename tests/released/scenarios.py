"""What the commands print, write and exit with. `cN` is the tag of the recorded project's commit N."""

import csv
import json
import shlex
from xml.etree import ElementTree

import perf_history
from tests.released.containment import in_order, keys_of

READING = [
    "alerts --json",
    "alerts --check -K Kernel",
    "alerts --check -K Faster",
    "alerts --threshold 5",
    "accept ffffffff --reason unknown",
    "compare c5 c6 --machine H100 -K Kernel --json",
    "compare c6 c7 --machine H100 -K Faster --json",
    "compare c5 c6 --machine H100 -K Steady --json",
    "compare c11 c12 --machine H100 -K Fails --json",
    "compare c5 --machine H100 --machine H200 -K Kernel --json",
    "compare c22 c23 --machine toy -K Scale --json",
    "compare c5 nowhere",
    "export --out rows.csv -K Kernel --json",
    "export --format jsonl --commit c5 --machine H100 -K Kernel -o base.jsonl --json",
    "compare base.jsonl c6 --machine H100 -K Kernel --json",
    "import rows.csv --store other --json",
    "import rows.csv cut.json --store other --json",
    "import cut.json --store other",
    "sync origin --fetch-only --store fetched --json",
    "sync origin --branch second --store other --json",
    "report --out site -K Kernel",
    "init --source git+https://example.invalid/perf-history --json",
    "no-such-command",
]
MEASURING = [
    "bench --list --json",
    "bench -K op=mul --json",
    "run c20 --machine toy -K op=add --json",
    "gate c22 c23 -K op=mul --json",
    "gate --self-test -K op=add --json",
    "bisect c22 c23 -K op=mul --json",
    "doctor --no-timing --json",
]
# Each gives another verdict than the same comparison without it.
SETTINGS = [
    ({}, "c5 c6 -K Kernel"),
    ({"threshold": 0.9}, "c5 c6 -K Kernel"),
    ({"threshold": "90%"}, "c5 c6 -K Kernel"),
    ({"min_delta_us": 5000}, "c5 c6 -K Kernel"),
    ({"overrides": {"hidden=512": {"threshold": "90%"}}}, "c5 c6 -K Kernel"),
    ({"overrides": {"hidden=512": {"min_delta_us": 5000}}}, "c5 c6 -K Kernel"),
    ({}, "c4 c5 -K Score"),
    ({"higher_is_better": ["points"]}, "c4 c5 -K Score"),
    ({}, "c5 c6 -K Steady"),
    ({"fail_on": ["host_cost"]}, "c5 c6 -K Steady"),
    ({"fail_on": ["peak_memory"]}, "c5 c6 -K Steady"),
]


def _outcome(done):
    return {"exit code": done.returncode} | (keys_of(json.loads(done.stdout or "{}")) if "--json" in done.args else {})


def reading(project):
    project.write({"cut.json": '{"benchmarks": ['})
    return {line: _outcome(project.call(*shlex.split(line))) for line in READING}


def measuring(project):
    """The project's own configuration has the settings that only measuring shows."""
    locks = project.root.with_name("locks")
    locks.mkdir()
    seen = {line: _outcome(project.spawn(*shlex.split(line), PERF_HISTORY_LOCK_DIR=str(locks))) for line in MEASURING}
    rows = perf_history.load(project.store).query("origin == 'run'").sort_values("measured_at")
    return seen | {
        "rounds": len(rows["samples"].iloc[-1]),
        "PERF_HISTORY_LOCK_DIR is used": any(locks.iterdir()),
        "PERF_HISTORY_DEVICE=abacus": _outcome(project.spawn("bench", "--list", PERF_HISTORY_DEVICE="abacus")),
        "asv run": _outcome(project.spawn("run", "--quick", "--bench", "ops.Ops", "c20^!", module="asv")),
    }


def settings(project):
    config, seen = json.loads((project.root / "asv.conf.json").read_text()), {}
    for ours, line in SETTINGS:
        project.write({"asv.conf.json": config | {"perf_history": config["perf_history"] | ours}})
        cases = project.document("compare", "--machine", "H100", *line.split())["cases"]
        seen[f"{json.dumps(ours)} compare {line}"] = {json.dumps(case["params"]): case["verdict"] for case in cases}
    return seen


def files(project):
    for arguments in ("--out rows.csv", "--out rows.jsonl", "--format asv --out tree -K Kernel --commit c5"):
        project.call("export", *arguments.split())
    project.call("compare", "c5", "c6", "--machine", "H100", "-K", "Kernel", "--junit", "junit.xml")
    root = project.root
    with (root / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        header = next(csv.reader(file))
    return {
        "csv": in_order(header),
        "jsonl": keys_of(list(map(json.loads, (root / "rows.jsonl").read_text().splitlines()))),
        "asv": sorted(str(path.relative_to(root)) for path in root.glob("tree/**/*.json")),
        "junit": {node.tag: sorted(node.attrib) for node in ElementTree.parse(root / "junit.xml").iter()},
        "load": list(perf_history.load(project.store).columns),
    }
