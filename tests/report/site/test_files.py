"""What `report` writes, without a browser."""

import hashlib
import json
import shlex
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import perf_history
from perf_history import Project
from perf_history.analysis.history.bands import noise_bands
from perf_history.project.workspace import Workspace
from perf_history.system.errors import ExitCode
from tests.support.history import MadeUpHistory, noisy
from tests.support.places import ROOT
from tests.support.repository import run_module
from tests.support.results import BENCHMARK, ResultsFolder, project_in, stored_row
from tests.support.site import files_in, site_of

EXAMPLE = ROOT / "examples" / "h100"


def document(site, name):
    (path,) = site.glob(f"site-*/{name}.js")
    return json.loads(path.read_text().partition(",")[2].removesuffix(");\n"))


def test_the_same_store_gives_the_same_bytes_wherever_and_whenever(kernels, tmp_path):
    for name, environment in (("a", {"PYTHONHASHSEED": "1"}), ("b", {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo"})):
        shutil.copytree(kernels.project.store.folder, tmp_path / name / "store")
        done = run_module(
            "perf_history", "report", "--store", "store", "--out", "site", cwd=tmp_path / name, env=environment
        )
        assert done.returncode == 0, done.stderr
    assert files_in(tmp_path / "a/site") == files_in(tmp_path / "b/site")


def test_the_feed_has_an_entry_for_each_alert_under_an_id_that_lasts(tmp_path):
    def entries():
        feed = ElementTree.parse(site_of(history) / "alerts.atom").getroot()
        assert feed.tag == "{http://www.w3.org/2005/Atom}feed"
        assert feed.findtext("{*}updated") == max(entry.findtext("{*}updated") for entry in feed.findall("{*}entry"))
        return [
            (entry.findtext("{*}id"), entry.findtext("{*}title"), entry.find("{*}link").get("href"))
            for entry in feed.findall("{*}entry")
        ]

    history = MadeUpHistory(tmp_path).add([1.0] * 8 + [2.0] * 8)
    ((name, title, link),) = entries()
    assert title == "open: 1 case of ops.Gate.track_time got slower (+100.0%)"
    assert link == f"index.html#alert={history.alerts()[0].id}"
    history.add([1.0] * 8, first=16)
    assert [(one == name, title.partition(":")[0]) for one, title, _ in entries()] == [
        (False, "open"),
        (True, "recovered"),
    ]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([], "no data"),
        ([1.0], "one commit"),
        ([2.0] * 8 + [1.0] * 8, "no open regression"),
        ([1.0] * 8 + [2.0] * 8, "1 open regression"),
        (noisy([1] * 20 + [1.5]), "1 unconfirmed regression"),
        (["wrong"] * 3, "1 failing case"),
    ],
)
def test_the_badge_says_what_needs_attention(tmp_path, values, words):
    badge = ElementTree.parse(site_of(MadeUpHistory(tmp_path).add(values)) / "badge.svg")
    assert [text.text for text in badge.findall(".//{*}text")][:2] == ["performance", words]


def test_a_night_on_a_busy_card_is_not_called_fine(tmp_path):
    history = MadeUpHistory(tmp_path).add([1.0] * 10).add([2.0], first=10, disturbance="the card was throttling")
    catalog = document(site_of(history), "catalog")
    assert (catalog["status"]["tone"], catalog["status"]["badge"]) == ("doubt", "1 case in doubt")
    assert dict(zip(catalog["sheets"]["keys"], *catalog["sheets"]["rows"], strict=True))["change"] == 1


def test_a_retired_machines_failures_are_no_news(tmp_path):
    history = MadeUpHistory(tmp_path).add(["failed"] * 3, machine="old").add([1.0] * 40)
    assert document(site_of(history), "catalog")["status"]["headline"] == "Nothing is slower"
    history.add([1.0] * 5 + [2.0] * 3, machine="sold")
    headline = document(site_of(history), "catalog")["status"]["headline"]
    assert headline == "Nothing is slower on the machines that still measure"


def test_a_range_offers_bisect_and_accept_repeats_the_reports_limits(tmp_path, repository):
    commits = [repository.commit(f"Change {number}") for number in range(18)]
    history = MadeUpHistory(repository.root, commits).add([1.0] * 8 + [None] * 2 + [1.03] * 8)
    (page,) = site_of(history, threshold=0.02).glob("site-*/alert-*.js")
    alert = document(history.root / "site", page.stem)
    assert [commit["subject"] for commit in alert["commits"]] == ["Change 10", "Change 9", "Change 8"]
    commands = {title: command for title, _, command in alert["commands"]}
    assert commands["Bisect"].startswith(f"perf-history bisect {commits[7][:12]} {commits[10][:12]} -K")
    assert "--threshold 2%" in commands["Bisect"]
    assert "Accepted" in repository.perf_history(*shlex.split(commands["Accept"])[1:-1], "wanted").stdout


def test_filters_leave_cases_out_of_every_file_and_are_stated(kernels, tmp_path):
    kernels.api.report(tmp_path, select="product", machine="H100")
    assert document(tmp_path, "catalog")["options"] == "-K product --machine H100"
    own = [content for name, content in files_in(tmp_path).items() if "plotly" not in name and "site." not in name]
    assert [b"Product" in b"".join(own), b"Gate" in b"".join(own), b"A100" in b"".join(own)] == [True, False, False]


@pytest.mark.parametrize("damaged", ["result", "machine.json", "run", "source"])
def test_a_truncated_file_is_named_and_the_rest_is_shown(tmp_path, caplog, damaged):
    project, results = project_in(tmp_path), ResultsFolder(tmp_path / "results")
    results.list_benchmark()
    for number in range(3):
        results.write(number, {BENCHMARK: [[1e-3], [], "v1"]})
    kernel = hashlib.sha256(b"void kernel();").hexdigest()[:16]
    project.store.add_source(kernel, "void kernel();")
    project.store.add([stored_row(5, {}, kernel_hash=kernel)])
    paths = {"result": results.file(1), "machine.json": results.machine / "machine.json"}
    path = paths.get(damaged) or next((project.store.folder / f"{damaged}s").iterdir())
    path.write_bytes(path.read_bytes()[:10])

    result = Project(project.settings.path).report(tmp_path / "site")
    assert result.exit_code == ExitCode.INCOMPLETE
    assert path.name in caplog.text
    assert path.name in result.to_dict()["problems"][0]
    # A source is no measurement.
    assert document(tmp_path / "site", "catalog")["isComplete"] == (damaged == "source")
    assert len(document(tmp_path / "site", "commits")["commits"]["rows"]) == (3 if damaged in ("result", "run") else 4)


def test_the_noise_band_holds_95_percent_of_each_level(tmp_path):
    values = noisy([1] * 400 + [2] * 400, noise=0.01)
    (alert,) = MadeUpHistory(tmp_path).add(values).alerts()
    bands = noise_bands(np.arange(800), np.array(values), alert.cases)
    assert [(band.first, band.last) for band in bands] == [(0, 399), (400, 799)]
    for first, last, low, high in bands:
        assert 0.92 < np.mean([low < value < high for value in values[first : last + 1]]) < 0.98


def test_the_example_is_small_real_and_in_order_without_git(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "examples/h100", ignore=shutil.ignore_patterns(".*"))
    assert sum(map(len, files_in(copy).values())) < 2_000_000
    rows = perf_history.load(copy / "store")
    assert all("H100" in machine for machine in set(rows["machine"]))
    assert Project(copy / "asv.conf.json").report().exit_code == ExitCode.OK
    shown = document(copy / ".perf-history/site", "commits")["commits"]["rows"]
    assert len(shown) == rows["commit"].nunique()

    repository = Workspace.open(EXAMPLE / "asv.conf.json", None).repository_if_any()
    in_git = {commit.hash: commit.subject for commit in repository.first_parent_history("HEAD")} if repository else {}
    if not set(rows["commit"]) <= set(in_git):
        pytest.skip("this copy of the repository lacks the example's commits, so their order cannot be checked")
    assert [(row[1], row[-1]) for row in shown] == [pair for pair in in_git.items() if pair[0] in set(rows["commit"])]
