"""The site's files, and the addresses that people have pasted into reviews."""

from urllib.parse import quote
from xml.etree import ElementTree

from tests.support.browser import Visitor, chromium

ATOM = "{http://www.w3.org/2005/Atom}"
OPERATOR = "benchmark=ops.Kernel.track_time&machine=H100&env=host&unit=seconds"
# Each page, with settings that change what it shows.
ADDRESSES = {
    "": ["machine=H200&env=host", "everywhere=", "search=Kernel"],
    "alerts": ["state=accepted", "direction=faster", "cause=toolchain"],
    "alert={alert}": [],
    "alerts={alert}": [],
    "compare&machine=H100&env=host": ["base={c5}", "head={c6}", "sort=change", "base.machine=H200&base.env=host"],
    OPERATOR: [
        "only.hidden=512",
        "with={other}",
        "show=bandwidth",
        "per=tokens",
        "x=date",
        "scale=log",
        "last=5",
        "from={c5}",
        "to={c6}",
        "baseline={c5}",
        "heat=value",
        "rows=tokens&columns=hidden",
        "case={case}&commit={c6}",
    ],
}
# What a reader can see, without the links, which repeat the address.
SHOWN = """() => JSON.stringify([
    document.body.innerText,
    [...document.querySelectorAll("select, input")].map((field) => field.value),
    [...document.querySelectorAll("[aria-current]")].map((node) => node.textContent + node.ariaCurrent),
])"""


def site_files(project):
    done = project.call("report")
    folder = project.root / ".perf-history" / "site"
    feed = ElementTree.parse(folder / "alerts.atom")
    return {
        "last line names the page": (project.root / done.stdout.splitlines()[-1]).samefile(folder / "index.html"),
        "files": sorted(path.name for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")),
        "feed": feed.findtext(f"{ATOM}id"),
        "entries": {
            entry.findtext(f"{ATOM}id"): entry.find(f"{ATOM}link").get("href") for entry in feed.iter(f"{ATOM}entry")
        },
    }


def site_addresses(project):
    project.call("report", "--out", "site")
    values = {
        "alert": project.document("alerts", "-K", "Kernel")["alerts"][0]["id"],
        "case": quote('{"hidden": 512, "tokens": 1}'),
        "other": quote("H200 / host"),
        **{tag: project.git("rev-parse", tag) for tag in ("c5", "c6")},
    }
    seen = {}
    with chromium() as browser:
        visitor = Visitor(browser)
        # Charts are drawn once they are in sight, so they would change the page at moments of their own.
        visitor.page.add_init_script("IntersectionObserver.prototype.observe = () => {}")

        def shown(address):
            return visitor.open(project.root / "site", address.format(**values)).evaluate(SHOWN)

        for page, settings in ADDRESSES.items():
            plain = shown(page)
            assert shown(f"{page}&no-such-setting=1") == plain
            seen[f"#{page}"] = {"title": visitor.page.title()}
            seen[f"#{page}"]["settings that act"] = [one for one in settings if shown(f"{page}&{one}") != plain]
    return seen | {"script errors": "\n".join(visitor.faults)}
