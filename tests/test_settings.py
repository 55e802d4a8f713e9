import json
import math
import re
from pathlib import Path

import pytest

from perf_history.settings import Options, parse_settings, parse_threshold, read_settings
from perf_history.system.errors import UserError

PATH = Path("/project/asv.conf.json")
CLEAN = json.dumps({"project": "caf\xe9", "perf_history": {"threshold": "2%"}}, indent=1, ensure_ascii=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path.resolve() / "asv.conf.json"


def settings(**ours):
    return parse_settings(json.dumps({"perf_history": ours}), PATH)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        ("// a comment\n" + CLEAN[:-1] + ",}").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content, path):
    path.write_bytes(content)
    assert read_settings(path) == parse_settings(CLEAN, path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1,\n "b" 2}', "line 2"),
        (b"", "not valid JSON"),
        (b"[]", "expected a JSON object"),
        (b"[" * 5000, "nested too deeply"),
        (b" " * 200_000, "larger than the limit"),
        (b'{"perf_history": {"treshold": 0.1}}', "treshold is not a known key. Did you mean 'threshold'"),
        (b'{"perf_history": {"threshold": 5}}', "fraction between 0 and 1"),
        (b'{"perf_history": {"rounds": 0}}', "perf_history.rounds must be above zero"),
        (b'{"perf_history": {"min_delta_us": NaN}}', "finite"),
        (b'{"perf_history": {"source_roots": [1]}}', "list of strings"),
        (b'{"perf_history": {"fail_on": ["memory"]}}', "Did you mean 'peak_memory'"),
        (b'{"perf_history": {"overrides": {"a": {"limit": 1}}}}', "overrides.a.limit is not a known key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(content, message, path):
    path.write_bytes(content)
    with pytest.raises(UserError, match=f"asv.conf.json: .*{message}"):
        read_settings(path)


@pytest.mark.parametrize(("text", "value"), [("0.05", 0.05), ("5%", 0.05), (" 5 %", 0.05), ("150%", 1.5)])
def test_thresholds(text, value):
    assert parse_threshold(text) == value


def test_only_device_times_have_a_default_minimum_change():
    rules = settings().limits
    assert rules.for_case("b", {}, "seconds", "device:cuda").min_delta == pytest.approx(1e-7)
    assert rules.for_case("b", {}, "seconds", "asv_runner").min_delta == 0
    assert settings(min_delta_us=3).limits.for_case("b", {}, "bytes", None).min_delta == 0


def test_an_override_applies_to_the_cases_that_it_selects():
    rules = settings(threshold=0.02, overrides={"gate and n<10": {"threshold": "20%"}}).limits
    assert rules.for_case("gate", {"n": 1}, "seconds", None).threshold == 0.2
    assert rules.for_case("gate", {"n": 10}, "seconds", None).threshold == 0.02


def test_rates_and_listed_units_are_better_when_higher():
    rules = settings(higher_is_better=["score"]).limits
    units = ["GB/s", "items/s", "TFLOPS", "Score", "seconds", "bytes", "s/item"]
    assert [unit for unit in units if rules.higher_is_better(unit)] == units[:4]


@pytest.mark.parametrize(
    ("name", "value"),
    [("threshold", 5), ("min_delta_us", -1), ("min_delta_us", math.inf), ("rounds", 0), ("fail_on", ["x"])],
)
def test_an_option_is_refused_as_the_setting_is(name, value):
    with pytest.raises(UserError) as as_option:
        Options.checked(**{name: value})
    with pytest.raises(UserError, match=re.escape(str(as_option.value))):
        settings(**{name: value})
