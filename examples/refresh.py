"""Replaces the example store, and remakes the screenshots in docs/ from it.

python examples/refresh.py STORE   # take STORE's runs, and as many of its kernel sources as fit
python examples/refresh.py         # only the screenshots
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import perf_history
from perf_history.project.workspace import Workspace
from perf_history.store.folder import Store

CONFIG = Path(__file__).parent / "h100" / "asv.conf.json"
DOCS = Path(__file__).parents[1] / "docs"
MOST_BYTES = 1_900_000
BLOCK_BYTES = 4096
# For each picture: the address, the window's height, and what to scroll to.
SCREENSHOTS = {
    "site-overview.png": ("", 1110, "#bar"),
    "site-operator.png": ("benchmark=engram.EngramGateFwd.track_latency", 1350, ".panel >> nth=2"),
}


def size_on_disk(path: Path) -> int:
    return -(-path.stat().st_size // BLOCK_BYTES) * BLOCK_BYTES


def replace_store(source: Path) -> None:
    """Where not all sources fit, those that an alert's diff needs go first, and then the newest."""
    theirs, ours = Store(source.resolve()), Workspace.open(CONFIG, None).store
    runs = sorted(theirs.runs / name for name in theirs.run_files())
    room = MOST_BYTES - sum(map(size_on_disk, runs))
    if not runs or room < 0 or theirs.folder == ours.folder.resolve():
        sys.exit(f"{source} must be another store than the example, with runs of up to {MOST_BYTES:,} bytes in all.")
    alerts = perf_history.Project(CONFIG, source).alerts().alerts
    in_diffs = [
        name for alert in alerts for one in alert.differences if one.cause == "kernel" for name in (one.old, one.new)
    ]
    wanted = dict.fromkeys([*in_diffs, *perf_history.load(source)["kernel_hash"].dropna()[::-1]])
    files = list(runs)
    for path in (theirs.sources / f"{name}.txt" for name in wanted):
        if path.is_file() and size_on_disk(path) <= room:
            room -= size_on_disk(path)
            files.append(path)
    shutil.rmtree(ours.folder, ignore_errors=True)
    for path in files:
        target = ours.folder / path.relative_to(theirs.folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    print(f"{len(runs)} runs and {len(files) - len(runs)} of {len(wanted)} sources, {MOST_BYTES - room:,} bytes.")


def take_screenshots() -> None:
    program = shutil.which("chromium") or sys.exit("The screenshots need Chromium on PATH: apt-get install chromium.")
    project = Workspace.open(CONFIG, None)
    with tempfile.TemporaryDirectory() as site, sync_playwright() as playwright:
        perf_history.Project(CONFIG).report(site)
        browser = playwright.chromium.launch(executable_path=program)
        for name, (address, height, start) in SCREENSHOTS.items():
            page = browser.new_page(viewport={"width": 1280, "height": height})
            # As it looked when it was measured, however much later this runs.
            page.clock.set_fixed_time(perf_history.load(project.store.folder)["measured_at"].max().to_pydatetime())
            page.goto(f"{(Path(site) / 'index.html').as_uri()}#{address}")
            page.wait_for_selector("#page[aria-busy=false]")
            page.locator(start).evaluate("node => node.scrollIntoView()")
            page.wait_for_function(
                "[...document.querySelectorAll('.plot:not([data-drawn])')]"
                ".map(plot => plot.getBoundingClientRect()).every(box => box.top > innerHeight || box.bottom < 0)"
            )
            page.screenshot(path=DOCS / name)
            print(DOCS / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store", nargs="?", type=Path)
    if store := parser.parse_args().store:
        replace_store(store)
    take_screenshots()


if __name__ == "__main__":
    main()
