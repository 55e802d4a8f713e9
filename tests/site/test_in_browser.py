"""The site in Chromium, opened from a file."""

import json
import shutil

import pytest

from perf_history.workflows.history_commands import Query, build_report
from tests.support.history import BENCHMARK, MadeUpHistory, commit_at, noisy

playwright = pytest.importorskip("playwright.sync_api", reason="the site is tested with Playwright")
expect = playwright.expect
expect.set_options(timeout=30_000)
DRAWN = ".js-plotly-plot"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a history's site, and fails the test on any script error or request that leaves the disk."""
    page, faults = browser.new_page(viewport={"width": 1500, "height": 1000}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))

    def visit(history):
        build_report(history.project, Query(), history.root / "site")
        page.goto((history.root / "site" / "index.html").as_uri())
        return page

    yield visit
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """8001 tokens get slower with a new kernel at commit 12, and one shape fails at the newest commit."""
    history = MadeUpHistory(tmp_path_factory.mktemp("kernels"))
    history.project.store.add_source("old", "int tile = 128;\n")
    history.project.store.add_source("new", "int tile = 64;\n")
    for hidden in (4096, 512):
        for tokens in (512, 8001):
            values = [1e-3] * 12 + [2e-3 if tokens == 8001 else 1e-3] * 8
            history.add(
                [*values, "failed" if hidden == tokens else values[-1]],
                params={"hidden": hidden, "num_tokens": tokens},
                reason=[None] * 20 + ["out of memory" if hidden == tokens else None],
                kernel_hash=["old"] * 12 + ["new" if tokens == 8001 else "old"] * 9,
                bytes_moved=[None] + [2e9] * 20,
                ceiling_gbs=2500.0,
                toolchain=json.dumps({"driver": "570.86"}),
            )
    return history


def traces(page, selector, number=0):
    chart = page.locator(selector + DRAWN).nth(number)
    return chart.evaluate("node => Object.fromEntries(node.data.map(({name, x, y}) => [name, {x, y}]))")


def test_the_first_page_lists_the_alerts_and_draws_the_trends(visit, kernels):
    page = visit(kernels)
    alert = page.locator(f"[data-commit='{commit_at(12)}']")
    expect(alert).to_contain_text(f"2 cases of {BENCHMARK} got slower (+100.0%)")
    alert.locator(".badge").click()
    expect(alert.locator(".diff .added")).to_have_text("+int tile = 64;")
    expect(page.locator(f"#overview {DRAWN}")).to_have_count(1)


def test_latency_and_bandwidth_by_commit_for_each_shape(visit, kernels):
    page = visit(kernels)
    page.locator("#benchmarks a").click()
    expect(page.locator(".panel h3")).to_have_text(["hidden=512", "hidden=4096"])
    latency, bandwidth = traces(page, ".value"), traces(page, ".bandwidth")
    assert latency["num_tokens=8001"]["y"] == pytest.approx([1] * 12 + [2] * 9)
    assert (latency["alerts"]["x"], latency["failures"]["x"]) == ([12], [20])
    # The first commit recorded no bytes, as plain asv does not.
    assert bandwidth["num_tokens=8001"]["y"] == pytest.approx([2000] * 12 + [1000] * 9)
    assert set(bandwidth["copy ceiling"]["y"]) == {2500}
    expect(page.locator("#newest")).to_contain_text("failed: out of memory")


def test_a_click_on_a_point_explains_it(visit, kernels):
    page = visit(kernels)
    page.locator("#benchmarks a").click()
    dot = page.locator(f".value{DRAWN} .scatterlayer .trace").nth(1).locator(".point").nth(12).bounding_box()
    page.mouse.move(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2)
    expect(page.locator(".hovertext")).to_contain_text(commit_at(12)[:8])
    page.mouse.down()
    page.mouse.up()
    for fact in (commit_at(12)[:8], "+100.0% from 1 ms", "old → new", "570.86", "40% of 2500 GB/s"):
        expect(page.locator("#point")).to_contain_text(fact)
    with page.expect_popup() as source:
        page.locator("#point").get_by_role("link", name="new", exact=True).click()
    expect(source.value.locator("body")).to_contain_text("int tile = 64;")
    page.keyboard.press("Escape")
    expect(page.locator("#point")).to_be_hidden()


def test_the_address_holds_the_view(visit, kernels):
    page = visit(kernels)
    page.locator("#benchmarks a").click()
    page.locator(".controls").get_by_role("link", name="4096").click()
    page.locator(".controls").get_by_role("link", name="% change").click()
    page.reload()
    expect(page.locator(".panel h3")).to_have_text(["hidden=4096"])
    assert traces(page, ".value")["num_tokens=8001"]["y"][-1] == pytest.approx(100)


def test_an_alert_leads_to_its_commit_however_old(visit, tmp_path):
    history = MadeUpHistory(tmp_path).add([1.0] * 5, machine="other", first=500)
    page = visit(history.add(noisy([1] * 30 + [2] * 400), unit="bytes"))
    page.get_by_role("link", name="Chart").click()
    expect(page.locator("#point")).to_contain_text(commit_at(30)[:8])
    expect(page.locator("#machine")).to_have_value("H100 / host")
    assert traces(page, ".value")["alerts"]["x"] == [30]
    expect(page.locator(".bandwidth")).to_have_count(0)


def test_users_text_stays_text(visit, tmp_path):
    text = "../</script><img src=x onerror=\"window.ran=1\"><a href='x'>%{x}</a>|@name =1+1 中文"
    history = MadeUpHistory(tmp_path / "project")
    fields = dict.fromkeys(("benchmark", "machine", "commit_subject", "unit", "host", "reason"), text + "\nmore")
    for value in (text, "__proto__"):
        history.add([1.0] * 5 + [2.0] * 5 + ["failed"], params={text: value, "constructor": 1}, **fields)
    page = visit(history)
    expect(page.locator("#overview h3")).to_contain_text(text)
    page.get_by_role("link", name="Chart").last.click()
    expect(page.locator("#point")).to_contain_text(text)
    page.locator(f"#sheet {DRAWN}").evaluate("node => Plotly.Fx.hover(node, [{curveNumber: 0, pointNumber: 2}])")
    expect(page.locator(".hovertext")).to_contain_text("../</script><img")
    assert (page.evaluate("window.ran"), page.locator("img, svg a").count()) == (None, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["project"]
    assert all(path.name.isascii() for path in (history.root / "site").rglob("*"))


@pytest.mark.parametrize("results", [[1.0], ["failed", "skipped"], [0.0, -1.0, 1e300]])
def test_odd_series_can_be_opened(visit, tmp_path, results):
    page = visit(MadeUpHistory(tmp_path).add(results, unit="score"))
    page.locator("#benchmarks a").click()
    expect(page.locator(f"#sheet {DRAWN}")).to_have_count(1)
    page.locator("#newest a").click()
    expect(page.locator("#point")).to_contain_text("run-0")


def test_an_empty_store_says_what_to_do(visit, tmp_path):
    expect(visit(MadeUpHistory(tmp_path)).locator("main")).to_contain_text("No measurements yet")
