"""A small asv project whose benchmarks report what its code tells them to, so that tests of it are exact."""

import json

import perf_history

SUITE = """
    import toy

    class Ops:
        params = ["add", "mul"], [1, 2]
        param_names = "op", "size"
        unit = "seconds"

        def track_latency(self, op, size):
            return toy.latency(op, size)
"""
BENCHMARK = "ops.Ops.track_latency"


def library(**microseconds):
    """The code of one commit: `add` and `mul` take 100 us per unit of size unless told otherwise."""
    costs = {"add": 100, "mul": 100, **microseconds}
    return {"toy/__init__.py": f"COSTS = {costs}\n\ndef latency(op, size):\n    return COSTS[op] * size * 1e-6\n"}


def config(asv=None, **ours):
    return {
        "asv.conf.json": {
            "version": 1,
            "project": "toy",
            "repo": ".",
            "branches": ["main"],
            "plugins": [".perf_history.measure.env"],
            "environment_type": "host",
            "launch_method": "forkserver",
            "perf_history": ours,
            **(asv or {}),
        }
    }


def start(repository, files=None, suite=SUITE):
    """Makes the project's first commit."""
    base = {
        ".gitignore": ".perf-history/\nresults/\nhtml/\nenv/\n__pycache__/\n",
        "benchmarks/__init__.py": "",
        "benchmarks/ops.py": suite,
    }
    return repository.commit("Start", {**base, **config(), **library(), **(files or {})})


def stored(repository):
    return perf_history.load(repository.store)


def values_by_commit(repository, **params):
    rows = stored(repository)
    rows = rows[rows["params"] == json.dumps(params, sort_keys=True)]
    return {commit: sorted(group["value"]) for commit, group in rows.groupby("commit")}


def verdicts(document):
    """From a gate's or a comparison's JSON: the verdict by the case's parameter values."""
    return {tuple(case["params"].values()) or case["benchmark"]: case["verdict"] for case in document["cases"]}
