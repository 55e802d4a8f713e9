"""The pages say no more than the history shows."""

import os
from datetime import datetime, timedelta
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from perf_history.model.kernel import Kernel, encode_kernels
from perf_history.model.selection import Selection
from perf_history.workflows.accept import accept
from tests.support.branches import RELEASE, Forked
from tests.support.history import START, MadeUpHistory, commit_at, noisy
from tests.support.site import site_of

NORM = "ops.Norm.track_latency"


@pytest.fixture(scope="module")
def shared_visitor(shared_visitor):
    return shared_visitor.without_charts()


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    history = MadeUpHistory(tmp_path_factory.mktemp("eventful"))
    with history.in_one_file():
        history.add([1.5] * 8 + [1.0] * 8, params={"n": "faster"})
        history.add([1.0] * 12 + [1.01], first=3, params={"n": "late"})
        history.add([1.0] * 15 + ["skipped"], benchmark=NORM, params={"n": "dropped"})
        history.add([1.0, None] + [1.02] * 14, params={"n": "gap"})
        history.add([1.0] * 4, benchmark="ops.Old.track_time")
        for text in "12":
            history.add([1.0] * 16, benchmark=NORM, params={"n": text})
    history.site = site_of(history)
    return history


def test_a_change_since_a_commit_never_starts_from_a_later_one(visitor, eventful):
    address = f"benchmark=ops.Gate.track_time&baseline={commit_at(1)}"
    visitor.open(eventful.site, address)
    assert (
        [row[-1] for row in visitor.rows("#cases")]
        == [
            "−33.3%",  # noqa: RUF001
            f"+2.0% since {commit_at(0)[:8]}",
            f"– first at {commit_at(3)[:8]}",  # noqa: RUF001
        ]
    )
    assert visitor.page.locator("#heat-map .cell").all_inner_texts()[1:] == ["gap\n+2.0%", "late\n–"]  # noqa: RUF001
    visitor.open(eventful.site, f"benchmark=ops.Old.track_time&baseline={commit_at(9)}")
    assert visitor.rows("#cases")[0][-1] == "\N{EN DASH}"


def test_after_a_swap_an_alert_does_not_contradict_the_ratio(visitor, eventful):
    page = visitor.open(eventful.site, f"compare&base={commit_at(0)}&head={commit_at(15)}&search=faster")
    assert visitor.rows("#cases")[0][3:] == ["−33.3%", "▼ faster"]  # noqa: RUF001
    visitor.follow(page.get_by_role("link", name="Swap"))
    assert visitor.rows("#cases")[0][3:] == ["+50.0%", "before it got faster"]
    assert page.locator("#cases .pill.good").count() == 0


def test_a_case_that_is_now_skipped_leads_the_comparison(visitor, eventful):
    visitor.open(eventful.site, f"compare&base={commit_at(0)}&head={commit_at(15)}")
    assert visitor.rows("#cases")[0][:3] == ["Norm n=dropped", "1.000 s", "skipped"]


def test_an_alerts_cause_lists_the_changes_that_alerts_does(visitor, history):
    old, new = ({"toolchain": f'{{"g++": "{version}", "numpy": "2"}}'} for version in (12, 13))
    kept = {"kernels": encode_kernels([Kernel(name="gate")])[0], "kernel_hash": "without comments"}
    with history.in_one_file():
        # The upgrade shows only in the commit that was measured again.
        history.add([1.0] * 10, **old).add([2.0] * 8, first=9, **new)
        history.add([1.0] * 5, benchmark=NORM, kernel_hash="with comments", **old)
        history.add([2.0] * 13, first=5, benchmark=NORM, **kept, **old)
    site = site_of(history)
    unknown, upgrade = history.alerts()
    assert (unknown.cause, upgrade.cause) == ("unknown", "toolchain")
    page = visitor.open(site, f"alert={upgrade.id}")
    expect(page.locator("#cause mark")).to_have_text(["12 → 13"])
    expect(page.locator("#cause .hint")).to_have_text("Unchanged: numpy.")
    for address in (f"alert={unknown.id}", f"benchmark={NORM}&commit={commit_at(5)}"):
        assert "with comments" not in visitor.open(site, address).locator("body").inner_text()


def badge_of(site):
    return [text.text for text in ElementTree.parse(site / "badge.svg").findall(".//{*}text")][1:]


def accepted(history, reason):
    accept(history.project, Selection(None), None, [one.id for one in history.alerts() if one.is_active], reason)


def test_an_operator_that_has_stopped_reporting_is_not_called_fine(visitor, history):
    history.add([1.0] * 30, origin="import").add([1.0] * 22, benchmark=NORM, origin="import")
    # A gate measures a few cases, and leaves no other behind.
    history.add([1.0], first=30, origin="gate")
    since = commit_at(21)[:8]
    page = visitor.open(site_of(history))
    expect(page.locator("h1")).to_have_text(f"No regression found, but 1 case has not reported since {since}")
    assert visitor.rows("#operators")[0][0] == f"Norm in doubt Not reported since {since}, 8 commits ago ops"
    assert str(history.api.alerts(select="Norm")).endswith(f" 1 case has not reported since {since}: {NORM}.")
    assert "reported" not in str(history.add([1.0] * 22, first=31).api.alerts())


def test_a_branchs_own_gap_and_an_idle_machines_silence_reach_the_front_page(visitor, repository):
    forked = Forked(repository).add([1] * 30, [1] * 10, measured_at=START)
    forked.history.add([1.0] * 30, benchmark=NORM, measured_at=START)
    heading = visitor.open(site_of(forked.history)).locator("h1")
    expect(heading).to_contain_text(f"{RELEASE}: No regression found, but 1 case has not reported since")
    expect(heading).to_contain_text("main: Nothing is slower")
    expect(visitor.page.locator(".status")).to_contain_text("No commit was waiting when this site was built.")


def test_the_site_and_notify_call_the_same_machines_stale(visitor, repository):
    forked = Forked(repository)
    with forked.history.in_one_file():
        forked.add([1] * 30, [1] * 10, machine="idle", measured_at=START)
        forked.add([1] * 30, [1] * 9, machine="owes", measured_at=START)
    page = visitor.open(site_of(forked.history))
    expect(page.locator("#machines li:has(.pill) strong")).to_have_text(["owes host"])
    (message,) = forked.api.notify(dry_run=True).messages
    assert message.title.endswith(": owes / host has gone silent")


def test_text_that_reads_as_a_number_has_one_label_and_keeps_its_address(visitor, eventful):
    visitor.open(eventful.site, f"benchmark={NORM}&only.n=1")
    assert [row[0] for row in visitor.rows("#cases")] == ['n="1"']


def test_each_case_that_is_out_counts_once_and_an_accepted_one_says_why(visitor, history):
    endings = {
        "gone": ["skipped"] * 6,
        "back": ["skipped"] * 3 + [1.0] * 3,
        "wrong": ["skipped"] * 3 + ["wrong"] * 3,
        "fine": [1.0] * 6,
    }
    with history.in_one_file():
        for name, ending in endings.items():
            history.add([1.0] * 8 + ending, benchmark=NORM, params={"n": name})
        history.add(["wrong"] * 14)
    site = site_of(history)
    page = visitor.open(site)
    expect(page.locator("h1")).to_have_text("2 failing cases, 1 vanished case")
    assert badge_of(site) == ["2 failing cases, 1 vanished case", f"{START + timedelta(days=1004):%Y-%m-%d}"]
    titles = [
        "1 case of Norm began to fail",
        "1 case of Norm vanished",
        "1 case of Gate.track_time failed when first measured",
    ]
    expect(page.locator(".alert strong")).to_have_text(titles)
    assert (site / "alerts.atom").read_text().count("<entry>") == 3
    visitor.follow(page.locator(".alert").last)
    expect(page.locator("#range li")).to_have_count(1)
    expect(page.locator("#cause")).to_contain_text("no value from just before the failure")
    visitor.open(site, f"benchmark={NORM}")
    expect(page.locator(".alert strong")).to_have_text(titles[:2])
    assert "elsewhere" not in page.locator("#alerts").inner_text()

    accepted(history, "the shapes are dropped")
    visitor.open(site_of(history)).reload()
    expect(page.locator(".status.good h1")).to_have_text("Nothing is slower, and 2 failing cases were accepted")
    expect(page.locator("#failing li")).to_contain_text(["Accepted: the shapes are dropped"] * 2)
    expect(page.locator("main .pill.bad")).to_have_count(0)


def test_a_noisy_history_says_how_large_a_change_it_can_see_and_does_see_it(visitor, history):
    values = noisy([1] * 39, noise=0.06, seed=1)
    values += [values[9] * 1.24]
    page = visitor.open(site_of(history.add(values)))
    expect(page.locator("h1")).to_have_text("Nothing is slower beyond the noise")
    least = int(page.locator(".status").inner_text().rpartition("can see a change of ")[2].partition("%")[0])
    assert visitor.rows("#operators")[0][-1] == f"+24.0% noise hides {least}%"

    def states_after(share):
        other = MadeUpHistory(history.root / str(share)).add([*values, 1e-3 * (1 + share * least / 100)])
        return [alert.state for alert in other.alerts()]

    assert (states_after(0.7), states_after(1.3)) == ([], ["unconfirmed"])


def test_an_entry_of_the_feed_is_updated_when_its_state_changes_and_only_then(repository):
    history = MadeUpHistory(repository.root)

    def entry():
        oldest = ElementTree.parse(site_of(history) / "alerts.atom").findall("{*}entry")[-1]
        day = (datetime.fromisoformat(oldest.findtext("{*}updated")) - START).days - 1000
        return oldest.findtext("{*}title").partition(":")[0], day

    history.add([1.0] * 12 + [2.0])
    assert entry() == ("unconfirmed", 0)
    history.add([2.0] * 2, first=13).add([2.0] * 3, first=15)
    assert entry() == ("open", 1)
    accepted(history, "wanted")
    os.utime(history.triage, ((START + timedelta(days=1003)).timestamp(),) * 2)
    assert entry() == ("accepted", 3)
    repository.git("add", "perf-triage.toml")
    repository.git("commit", "-m", "Accept", env={"GIT_COMMITTER_DATE": (START + timedelta(days=1004)).isoformat()})
    history.triage.write_text(history.triage.read_text() + '\n[[exclude]]\nrun = "none"\n')
    assert entry() == ("accepted", 4)
    history.add([1.0] * 6, first=18, measured_at=START + timedelta(days=1009))
    history.add([1.0], first=24, measured_at=START + timedelta(days=1010))
    assert entry() == ("recovered", 9)
