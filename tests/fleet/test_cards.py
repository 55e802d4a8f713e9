"""Several cards in one host, and cards that are busy or throttling."""

import importlib.util
import itertools
import logging
import threading
import time
from types import SimpleNamespace

import pytest

from perf_history.measure.devices import pool
from perf_history.measure.devices.cuda import device as cuda
from perf_history.measure.devices.cuda import nvml
from tests.fleet import doubles
from tests.fleet.doubles import HEAT, POWER_CAP
from tests.support import toy


@pytest.fixture
def host(cards, monkeypatch):
    """The doubled cards, inside this process."""
    spec = importlib.util.spec_from_file_location("doubled_nvml", doubles.DOUBLE / "pynvml.py")
    double = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(double)
    for module in (cuda, nvml):
        monkeypatch.setattr(module, "pynvml", double)
    monkeypatch.setattr(nvml, "_FADING_S", 0.1)
    monkeypatch.setattr(pool, "_DISTURBED_POLL_S", 0.02)
    monkeypatch.setenv("NVML_DOUBLE", str(cards.folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return cards


@pytest.fixture
def remarks(caplog):
    caplog.set_level(logging.INFO, "perf_history")
    return caplog


def open_cards(wait_s):
    return pool.Cards(pool.given_cards(cuda.CudaDevice(), None), wait_s)


@pytest.mark.parametrize(
    ("visible", "most", "expected"),
    [
        (None, None, {"GPU-0": "0", "GPU-1": "1", "GPU-3": "3"}),
        ("3, GPU-0,3", None, {"GPU-3": "3", "GPU-0": "GPU-0"}),
        ("1,0,-1,3", None, {"GPU-1": "1", "GPU-0": "0"}),
        (None, 2, {"GPU-0": "0", "GPU-1": "1"}),
        ("1,0", 1, {"GPU-1": None}),
        ("2,0", None, {"GPU-2": None}),
    ],
)
def test_the_visible_cards_of_one_model_are_used(host, monkeypatch, visible, most, expected):
    host.set(0, 1, 3)
    host.set(2, model="Other")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    given = pool.given_cards(cuda.CudaDevice(), most)
    assert {card.card(): card.environment().get("CUDA_VISIBLE_DEVICES") for card in given} == expected


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        pytest.param({"processes": [1, 4_000_000]}, None, id="idle processes under foreign ids"),
        pytest.param({"clock_reasons": POWER_CAP | 0x1}, None, id="power cap"),
        pytest.param({"busy_percent": 3}, None, id="desktop"),
        pytest.param({"busy_percent": None, "processes": None, "clock_reasons": None}, None, id="nothing readable"),
        pytest.param({"busy_percent": 87}, "another process was using the card (87% busy)", id="other container"),
        pytest.param({"busy_percent": None, "processes": [9]}, "another process was on the card", id="partition"),
        pytest.param({"clock_reasons": POWER_CAP | HEAT}, "the card was throttled by heat", id="hot"),
    ],
)
def test_what_counts_as_a_hindrance(host, state, reason):
    host.set(0, **state)
    assert pool.disturbance_of(cuda.CudaDevice()) == reason


def test_the_tail_of_our_own_work_is_not_another_user(host, monkeypatch):
    monkeypatch.setattr(nvml, "_FADING_S", 60)
    host.set(0, busy_percent=100)
    threading.Timer(0.1, host.set, [0]).start()
    assert pool.disturbance_of(cuda.CudaDevice()) is None


def test_a_busy_card_is_waited_for_once_and_then_used(host, remarks):
    host.set(0, busy_percent=50)
    cards = open_cards(0.3)
    for _ in range(2):
        with cards.claim():
            pass
    assert [line.split()[0] for line in remarks.messages] == ["Waiting", "Measuring", "Measuring"]


def test_a_card_that_cools_down_is_used_without_a_doubt(host, monkeypatch):
    host.set(0, clock_reasons=HEAT)
    said = []

    def cool_down(line):
        said.append(line)
        host.set(0)

    monkeypatch.setattr(pool.LOG, "info", cool_down)
    with pool.Cards([cuda.CudaDevice()], 600).claim():
        assert said == ["Waiting up to 600 s, because the card was throttled by heat."]


def test_a_sound_card_that_is_taken_is_preferred_to_a_busy_one(host, remarks):
    host.set(0, busy_percent=50)
    host.set(1)
    taken = []

    def claim():
        with open_cards(0).claim() as card:
            taken.append(card.card())

    with open_cards(0).claim() as first:
        waiting = threading.Thread(target=claim)
        waiting.start()
        doubles.wait_until(lambda: remarks.messages)
        assert (first.card(), taken) == ("GPU-1", [])
    waiting.join()
    assert taken == ["GPU-1"]


def test_a_long_run_gives_another_command_its_turn(host, monkeypatch):
    host.set(0)
    had_turn = threading.Event()
    assert pool._TURN_S > pool._POLL_S
    # The pause between two claims lasts until it has been used, however slow the machine is.
    monkeypatch.setattr(pool, "_TURN_S", 120)
    monkeypatch.setattr(pool, "time", SimpleNamespace(monotonic=time.monotonic, sleep=had_turn.wait))

    def gate():
        with open_cards(0).claim():
            had_turn.set()

    nightly = open_cards(0)
    with nightly.claim():
        threading.Thread(target=gate).start()
    with nightly.claim():
        assert had_turn.is_set()


def test_two_runs_share_the_given_cards_with_one_job_on_each(repository, cards, tmp_path):
    cards.set(0, 1, 2, 3, processes=[4_000_000], clock_reasons=POWER_CAP)
    log = tmp_path / "log"
    (busy := tmp_path / "busy").mkdir()
    # No call ends before three cards are in use at once.
    meet = (
        f"pathlib.Path({str(busy)!r}, os.environ['CUDA_VISIBLE_DEVICES']).touch()\n"
        f"            while len(os.listdir({str(busy)!r})) < 3: time.sleep(0.05)"
    )
    commits = doubles.numbered_commits(repository, log, 9, seconds=0.1, before=meet)
    repository.at_once(
        *(["run", "--rounds", "1", *share] for share in (commits[:6], commits[6:])), env=cards.env("1,2,3")
    )

    assert doubles.stored_numbers(repository, commits) == list(range(9))
    rows, calls = toy.stored(repository), doubles.calls(log)
    assert {commits[call["number"]]: f"GPU-{call['card']}" for call in calls} == dict(rows[["commit", "card"]].values)
    assert set(rows["card"]) == {"GPU-1", "GPU-2", "GPU-3"}
    assert rows["disturbance"].isna().all()
    overlaps = [(a, b) for a, b in itertools.combinations(calls, 2) if a["start"] < b["end"] and b["start"] < a["end"]]
    assert overlaps
    assert all(a["card"] != b["card"] for a, b in overlaps)


def test_a_gate_keeps_to_one_calm_card_and_doubts_a_slowdown_once_it_throttles(repository, cards, tmp_path):
    cards.set(0, clock_reasons=HEAT)
    cards.set(1, 2)
    log = tmp_path / "log"
    doubles.numbered_commits(repository, log, 1)
    overheat = f"pathlib.Path({str(cards.folder / 'GPU-1.json')!r}).write_text(json.dumps(dict(clock_reasons={HEAT})))"
    repository.write(doubles.library(log, 500, before=overheat))
    done = repository.perf_history("gate", "main", exit_code=1, env=cards.env("0,1,2"))
    assert {(call["number"], call["card"]) for call in doubles.calls(log)} == {(0, "1"), (500, "1")}
    assert "Importing both sides again" in done.stderr
    assert "In 1 case, the card was throttled by heat." in done.stdout


def test_a_point_from_a_busy_card_is_noted_raises_no_alert_and_is_measured_again(repository, cards, tmp_path):
    cards.set(0)
    # Another job starts during the commit's only round, and halves the card's speed.
    intrude = (
        f"card = pathlib.Path({str(cards.folder / 'GPU-0.json')!r})\n"
        "            if 'INTRUDER' in os.environ: card.write_text(json.dumps(dict(busy_percent=90))); return 2000"
    )
    commits = doubles.numbered_commits(repository, tmp_path / "log", 2)
    commits.append(repository.commit("Innocent", doubles.library(tmp_path / "log", 2, before=intrude)))
    first = repository.json("run", "--rounds", "1", env={**cards.env("0"), "INTRUDER": "1"})
    assert [case["disturbance"] for case in first["cases"]][1:] == [
        None,
        "another process was using the card (90% busy)",
    ]
    assert first["alerts"] == []

    cards.set(0)
    commits.append(repository.commit("Next", doubles.library(tmp_path / "log", 3)))
    second = repository.json("run", "--rounds", "1", env=cards.env("0"))
    assert (second["commits"], second["alerts"]) == (commits[2:], [])
