"""Every page colours a change by the limits that the commands use for that case."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from perf_history.model.methods import DEVICE_METHOD_PREFIX
from tests.support.history import MadeUpHistory, commit_at
from tests.support.site import site_of

OVERRIDES = {"Loose and n=1": {"threshold": "30%"}, "Tight and n=2": {"threshold": "1%"}}
# The value before, the ratio, and the verdicts of n=1 and n=2.
OPERATORS = {
    "Loose": (1e-3, 1.2, ["same", "slower"]),
    "Tight": (1e-3, 1.03, ["same", "slower"]),
    "Tiny": (1.3e-6, 1.07, ["same", "same"]),
    "Loss": (-1.0, 2, ["faster", "faster"]),
}
TONES = {"slower": "bad", "faster": "good", "same": ""}
COMPARE = f"compare&machine=H100&base={commit_at(0)}&head={commit_at(15)}"


@pytest.fixture(scope="module")
def shared_visitor(shared_visitor):
    return shared_visitor.without_charts()


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """Only the H100 moves. The CPU, which is first by name, has no smallest change."""
    history = MadeUpHistory(tmp_path_factory.mktemp("limits"), settings={"overrides": OVERRIDES})
    card = {"method": f"{DEVICE_METHOD_PREFIX}profiler"}
    with history.in_one_file():
        for name, (value, ratio, _) in OPERATORS.items():
            for n in (1, 2):
                case = {"benchmark": name, "params": {"n": n}, "unit": "seconds" if value > 0 else "nats"}
                history.add([value] * 10 + [value * ratio] * 6, **case, **card)
                history.add([value] * 16, machine="CPU", **case)
        history.add([1.3e-6] * 10 + ["failed"] * 6, benchmark="Tiny", params={"n": 3}, **card)
    history.site = site_of(history)
    history.judged = history.api.compare(commit_at(0), commit_at(15), machine="H100").cases
    return history


def tones(page, selector):
    script = "all => all.map(one => ['bad', 'good'].find(tone => one.classList.contains(tone)) ?? '')"
    return page.locator(selector).filter(has_text="%").evaluate_all(script)


@pytest.mark.parametrize("name", OPERATORS)
def test_tables_heat_maps_and_means_agree_with_compare(visitor, moved, name):
    verdicts = [one.verdict for one in moved.judged if one.case.benchmark == name and one.change]
    assert verdicts == OPERATORS[name][2]
    expected = [TONES[verdict] for verdict in verdicts]

    page = visitor.open(moved.site, f"benchmark={name}&machine=H100&heat=change")
    assert tones(page, "#cases .change .figure") == tones(page, "#heat-map .cell") == expected
    visitor.open(moved.site, urlencode({"benchmark": name, "machine": "H100", "with": "CPU / host"}))
    assert tones(page, "#cases .against .figure") == tones(page, "#heat-map .cell") == expected
    words = {"Tiny": "within the limits", "Loss": "better"}.get(name, "slower")
    expect(page.locator(".overlay")).to_contain_text(f"H100 / host is {words}: ")
    visitor.open(moved.site, f"{COMPARE}&search={name}")
    assert tones(page, "#cases .change .figure") == expected
    assert tones(page, ".tiles .figure") == expected[1:]
    assert page.locator(".change-bar :is(.bad, .good)").count() == sum(map(bool, expected))


def test_the_overview_and_an_alert_colour_what_has_an_alert(visitor, moved):
    page = visitor.open(moved.site, "machine=H100&search=Tiny")
    assert tones(page, "#operators .figure") == ["", ""]
    visitor.open(moved.site, "machine=H100&search=Tight")
    assert tones(page, "#operators .figure")[0] == "bad"
    (alert,) = (one for one in moved.alerts() if one.direction == "slower")
    visitor.open(moved.site, f"alert={alert.id}")
    assert tones(page, "#cases .figure") == ["bad", "bad"]


def test_the_overview_and_the_pages_give_a_mean_the_same_tone(visitor, tmp_path):
    """`_tone` and `meanTone`. One case moves, and the other has a limit of 30%, so it takes 1.05 * 1.3 = 1.365."""
    history = MadeUpHistory(tmp_path, settings={"overrides": {"n=2": {"threshold": "30%"}}})
    kinds = {
        "time": (1e-3, 2, {}, ["bad", "good"]),
        "rate": (1e3, 2, {"unit": "GB/s"}, ["good", "bad"]),
        "short": (1e-7 / 0.3, 3, {"method": f"{DEVICE_METHOD_PREFIX}profiler"}, ["bad", "good"]),
    }
    expected = {}
    with history.in_one_file():
        for kind, (still, n, columns, (up, down)) in kinds.items():
            for ratio, tone in {1.36: "", 1.37: up, 1 / 1.36: "", 1 / 1.37: down}.items():
                expected[name := f"{kind}{len(expected)}"] = tone
                history.add([1.0] * 10 + [ratio] * 6, benchmark=name, params={"n": 1}, **columns)
                history.add([still] * 16, benchmark=name, params={"n": n}, **columns)
    site = site_of(history)
    for address, part in (("machine=H100", "#operators tr"), (COMPARE, ".tiles > *")):
        page = visitor.open(site, address)
        assert {name: tones(page, f'{part}:has(:text-is("{name}")) .figure')[0] for name in expected} == expected


def test_the_change_that_a_history_can_see_is_rounded_up(visitor, history):
    history.add([1.35e-6] * 16, method=f"{DEVICE_METHOD_PREFIX}profiler")
    expect(visitor.open(site_of(history)).locator(".status")).to_contain_text("can see a change of 8%.")
