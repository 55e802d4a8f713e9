"""Drives the site in Chromium."""

import csv
import io
import shutil
from contextlib import contextmanager

import pytest

# The first has no windows or menus to build, and takes a quarter less time.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# The browser's own interface, which it builds for each new tab, would take more time than the site does.
ARGUMENTS = [
    "--disable-gpu",
    "--disable-features=SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    # No page lives long enough to pay for optimising Plotly, or for collecting its garbage often.
    "--js-flags=--no-opt --no-maglev --min-semi-space-size=64",
]
# Only a page that never settles should run into this.
PATIENCE_MS = 120_000
HOW_TO_GET_ONE = "there is no Chromium on PATH; install one (Debian: apt-get install chromium), or run .ci/run"


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="the site is tested with Playwright")
    program = next(filter(None, map(shutil.which, PROGRAMS)), None) or pytest.skip(HOW_TO_GET_ONE)
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=ARGUMENTS)
        yield browser
        browser.close()


class Visitor:
    """A browser tab that notes every script error, and every request that leaves the site's folder."""

    def __init__(self, browser, width=1400, height=800, **options):
        self.page = browser.new_page(viewport={"width": width, "height": height}, **{"offline": True, **options})
        self.page.set_default_timeout(PATIENCE_MS)
        self.faults, self.loaded, self._root = [], [], None
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._on_console)
        self.page.on("request", self._on_request)

    def _on_console(self, message):
        if message.type in ("error", "warning"):
            self.faults.append(message.text)

    def _on_request(self, request):
        if request.url.startswith(self._root):
            self.loaded.append(request.url.removeprefix(self._root).partition("#")[0])
        elif not request.url.startswith(("data:", "blob:")):
            self.faults.append(request.url)

    def without_charts(self):
        """Plotly never arrives. Starting it takes ten times as long as the rest of a page."""
        self.page.add_init_script(
            """HTMLHeadElement.prototype.append = function (node) {
                if (!node.src?.endsWith("plotly.min.js")) this.appendChild(node);
            };"""
        )
        return self

    def open(self, site, address=""):
        """`site` is a folder, or the URL of one."""
        self._root = site if isinstance(site, str) else f"{site.as_uri()}/"
        self.page.goto(f"{self._root}index.html#{address}")
        return self.settle()

    def settle(self):
        """Waits until the page shows the view that the address names."""
        self.page.wait_for_function("document.querySelector('#page').dataset.shows === location.hash")
        return self.page

    def follow(self, locator):
        locator.click()
        return self.settle()

    def choose(self, control, label):
        """A chip or an option of the control with this title."""
        group = self.page.get_by_role("group", name=control, exact=True)
        if group.locator("select").count():
            group.locator("select").select_option(group.locator("option", has_text=label).first.get_attribute("value"))
            return self.settle()
        return self.follow(group.get_by_role("link", name=label, exact=True))

    def chart(self, selector, number=0):
        chart = self.page.locator(f"{selector} .plot").nth(number)
        chart.scroll_into_view_if_needed()
        chart.and_(self.page.locator("[data-drawn]")).wait_for()
        return chart

    def sees_chart(self, title):
        """Whether the first chart under this heading is on the screen, with no bar or panel over it."""
        script = """node => {
            const { left, top, bottom } = node.getBoundingClientRect();
            return [top + 2, bottom - 2].every((y) => node.contains(document.elementFromPoint(left + 60, y)));
        }"""
        card = self.page.locator(".panel", has=self.page.get_by_role("heading", name=title, exact=True))
        return card.locator(".plot").first.evaluate(script)

    def traces(self, selector, number=0):
        """What Plotly was given, by the name of the trace."""
        script = "node => Object.fromEntries(node.data.map(({name, x, y}) => [name, {x, y}]))"
        return self.chart(selector, number).evaluate(script)

    def point_at(self, chart, x, y, axis="yaxis"):
        """Moves the mouse to a place in the chart's own coordinates."""
        script = """(node, [x, y, axis]) => {
            const [frame, across, up] = [node.getBoundingClientRect(), node._fullLayout.xaxis, node._fullLayout[axis]];
            return [frame.left + across._offset + across.d2p(x), frame.top + up._offset + up.d2p(y)];
        }"""
        self.page.mouse.move(*chart.evaluate(script, [x, y, axis]))

    def rows(self, selector):
        """The text of each cell of a table, with white space made plain."""
        script = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.replace(/\\s+/g, ' ').trim()))"
        return self.page.locator(f"{selector} tbody tr").evaluate_all(script)

    def download(self):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name="Download CSV").click()
        return download.value.path()

    def downloaded_rows(self):
        return list(csv.DictReader(io.StringIO(self.download().read_bytes().decode("utf-8-sig"), newline="")))
