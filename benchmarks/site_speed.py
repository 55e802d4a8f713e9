"""Times the site's pages in Chromium on large histories, and weighs what they load.

    python benchmarks/site_speed.py [--against CHECKOUT]

A time runs from opening the address in a fresh tab, with nothing cached, until every chart on the screen is drawn.
"""

import argparse
import hashlib
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from playwright.sync_api import Browser, sync_playwright

from perf_history.model.case import encode_params
from perf_history.project.workspace import Workspace
from perf_history.store import tables
from perf_history.store.folder import Store

NOISE = 0.02
STEP_RATIO = 1.15
CASES_PER_STEP = 10
TOKEN_COUNTS = (1, 32, 512, 8001)
FIRST_COMMIT = np.datetime64("2025-01-01", "us")
# A fresh tab is a fresh window here, whose own interface would compete with the page for the processor.
ARGUMENTS = [
    "--disable-gpu",
    "--disable-features=SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
]
PAGES = {"overview": "", "operator": "benchmark=suite.Op0.track_latency", "compare": "compare"}
DRAWN = """() => document.querySelector("#page")?.ariaBusy === "false"
    && [...document.querySelectorAll(".plot:not([data-drawn])")]
        .every(plot => plot.getBoundingClientRect().top > innerHeight)
    && new Promise(resolve => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))"""


class Size(NamedTuple):
    operators: int
    cases_each: int
    commits: int


class Visit(NamedTuple):
    wall_s: float
    cpu_s: float  # of the page's process
    megabytes: float


SIZES = (Size(50, 4, 5000), Size(1, 200, 5000), Size(4000, 1, 60))


def fill_store(store: Store, size: Size) -> None:
    """Kernel suites with bytes, a ceiling and a host cost. Every tenth case gets slower once."""
    generator = np.random.default_rng(1)
    cases = size.operators * size.cases_each
    case, commit = np.divmod(np.arange(cases * size.commits), size.commits)
    shapes = [(256 * (1 + index // 4), TOKEN_COUNTS[index % 4]) for index in range(size.cases_each)]
    moved = np.array([26.0 * hidden * tokens for hidden, tokens in shapes])[case % size.cases_each]
    step_at = generator.integers(size.commits // 10, size.commits * 9 // 10, cases)[case]
    factor = np.where((case % CASES_PER_STEP == 0) & (commit >= step_at), STEP_RATIO, 1)
    dates = pa.array(FIRST_COMMIT + commit * np.timedelta64(2, "h"))
    constants = {"origin": "run", "machine": "card", "env": "host", "status": "ok", "unit": "seconds"}
    columns = {
        **{name: tables.repeated(text, len(case)) for name, text in constants.items()},
        "run_id": tables.texts_at([f"run-{number}" for number in range(size.commits)], commit),
        "commit": tables.texts_at([hashlib.sha1(b"%d" % number).hexdigest() for number in range(size.commits)], commit),
        "commit_subject": tables.texts_at(
            [f"Change number {number} of many" for number in range(size.commits)], commit
        ),
        "commit_date": dates,
        "measured_at": dates,
        "benchmark": tables.texts_at(
            [f"suite.Op{n}.track_latency" for n in range(size.operators)], case // size.cases_each
        ),
        "params": tables.texts_at(
            [encode_params({"hidden": h, "num_tokens": t}) for h, t in shapes], case % size.cases_each
        ),
        "value": pa.array((2e-6 + moved / 2.8e12) * factor * np.exp(generator.normal(0, NOISE, len(case)))),
        "bytes_moved": pa.array(moved),
        "ceiling_gbs": pa.array(generator.normal(3000, 5, size.commits)[commit]),
        "host_cost_s": pa.array(generator.normal(1e-5, 5e-7, len(case))),
    }
    store.add_table(tables.from_columns(columns, len(case)), "made-up")


def visit(browser: Browser, site: Path, address: str) -> Visit:
    page = browser.new_page(viewport={"width": 1440, "height": 1000}, offline=True)
    loaded: list[str] = []
    page.on("request", lambda request: loaded.append(request.url.partition("#")[0].removeprefix(f"{site.as_uri()}/")))
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    page.goto(f"{site.as_uri()}/index.html#{address}", wait_until="commit")
    milliseconds = page.wait_for_function(DRAWN, timeout=120_000).json_value()
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    page.close()
    return Visit(
        milliseconds / 1000, metrics["ProcessTime"], sum((site / name).stat().st_size for name in loaded) / 1e6
    )


def build(folder: Path, checkout: Path, name: str) -> Path:
    """The site of the project in `folder`, by the perf-history in `checkout`."""
    command = [sys.executable, "-m", "perf_history", "report", "--config", str(folder / "asv.conf.json")]
    subprocess.run([*command, "--out", str(folder / name)], cwd=checkout, stdout=subprocess.DEVNULL, check=True)
    return folder / name


def medians(browser: Browser, sites: Sequence[Path], address: str, repeats: int) -> list[Visit]:
    visits: dict[Path, list[Visit]] = {site: [] for site in sites}
    for repeat in range(repeats):
        # In balanced order, so that a drift of the machine costs each site the same.
        for site in reversed(sites) if repeat % 2 else sites:
            visits[site].append(visit(browser, site, address))
    return [Visit(*map(statistics.median, zip(*own, strict=True))) for own in visits.values()]


def measure(browser: Browser, size: Size, repeats: int, against: Path | None) -> None:
    with tempfile.TemporaryDirectory(prefix="site-speed-") as name:
        folder = Path(name)
        (folder / "asv.conf.json").write_text('{"version": 1, "project": "scale"}')
        fill_store(Workspace.open(folder / "asv.conf.json", None).store, size)
        sites = [
            build(folder, Path(__file__).parents[1], "ours"),
            *([build(folder, against, "other")] if against else []),
        ]
        print(f"\n{size.operators:,} operators x {size.cases_each} cases x {size.commits:,} commits")
        print(
            f"{'page':10}{'wall s':>8}{'CPU s':>8}{'MB':>8}{'load':>8}" + f"{'other s':>8}{'ratio':>8}" * bool(against)
        )
        for title, address in PAGES.items():
            ours, *others = medians(browser, sites, address, repeats)
            ratios = [figure for other in others for figure in (other.wall_s, ours.wall_s / other.wall_s)]
            figures = "".join(f"{figure:8.2f}" for figure in (*ours, os.getloadavg()[0], *ratios))
            print(f"{title:10}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=8, help="visits of each page; the median is shown")
    parser.add_argument("--against", type=Path, help="another checkout, whose pages are visited in turn with ours")
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "perf_history").is_dir():
        parser.error(f"{arguments.against} is no checkout of perf-history")
    program = shutil.which("chromium") or sys.exit("This needs Chromium on PATH (Debian: apt-get install chromium).")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=ARGUMENTS)
        print(f"{platform.machine()}, {os.cpu_count()} cores, Chromium {browser.version}")
        for size in SIZES:
            measure(browser, size, max(arguments.repeats, 1), arguments.against)


if __name__ == "__main__":
    main()
