"""The made-up history that most tests of the site look at.

On an H100 the gate costs 2 us and then moves 2000 GB/s. A new kernel makes 8001 tokens half as slow again, and at the
last commit one shape fails. An A100 is three times slower, and lacks that commit. The product declares FLOPs, on a
sparse grid.
"""

GATE, PRODUCT = "ops.Gate.track_latency", "ops.Product.track_latency"
COMMITS, UPGRADE_AT, STEP_AT, FAILS_AT = 40, 15, 30, 39


def gate_bytes(hidden, tokens):
    return 20.0 * hidden * tokens


def gate_seconds(hidden, tokens, commit):
    if (hidden, tokens, commit) == (512, 512, FAILS_AT):
        return "failed"
    wobble = 1 + 0.002 * (commit % 3 - 1)
    return (2e-6 + gate_bytes(hidden, tokens) / 2e12) * wobble * (1.5 if tokens == 8001 and commit >= STEP_AT else 1)


def site_of(history, **query):
    history.api.report(history.root / "site", **query)
    return history.root / "site"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
