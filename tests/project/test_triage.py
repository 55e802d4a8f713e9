import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perf_history.analysis.history.triage import Accepted
from perf_history.model.case import SeriesKey, encode_params
from perf_history.model.selection import Selection
from perf_history.project import triage_file
from perf_history.project.history import analyse
from perf_history.system.errors import UserError
from perf_history.workflows.accept import accept as accept_alert
from tests.support.history import noisy

STEP = [1.0] * 10 + [1.2] * 10
RENAME = '[[rename]]\nbenchmark = "old"\nto = "新"\n'


def accept(history, alert, expression=None):
    accept_alert(history.project, Selection(expression), None, [alert.id], "more accurate")


def test_an_acceptance_covers_that_change_only(history):
    history.triage.write_text("# Keep this comment.\n")
    accept(history, *history.add(STEP).alerts())
    assert history.add([1.44] * 10, first=20).summary() == [(10, "slower", "accepted"), (20, "slower", "open")]
    assert history.triage.read_text().startswith("# Keep this comment.\n")


def test_accepting_twice_writes_once(history):
    (alert,) = history.add(STEP).alerts()
    accept(history, alert)
    written = history.triage.read_text()
    accept(history, alert)
    assert history.triage.read_text() == written


def test_an_acceptance_survives_a_narrower_range(history):
    history.add([1.0] * 20, benchmark="other").add([*STEP[:6], *[None] * 8, *STEP[14:]])
    accept(history, *history.alerts())
    assert history.add(STEP[6:14], first=6).summary() == [(10, "slower", "accepted")]


def test_an_alert_stays_open_until_all_of_its_cases_are_accepted(history):
    (alert,) = history.add(STEP, params={"hidden": 1}).add(STEP, params={"hidden": 2}).alerts()
    accept(history, alert, "hidden=1")
    assert history.summary() == [(10, "slower", "open")]
    accept(history, alert)
    assert history.summary() == [(10, "slower", "accepted")]


def test_accepted_creep_opens_again_when_it_goes_on(history):
    values = noisy([1] * 40 + [1.003**step for step in range(100)], 0.003)
    accept(history, *history.add(values[:70]).alerts())
    assert [alert.state for alert in history.alerts()] == ["accepted"]
    assert [alert.state for alert in history.add(values[70:], first=70).alerts()] == ["open"]


@pytest.mark.parametrize(
    ("condition", "is_left_out"),
    [
        ('run = "run-1"', True),
        ("from = 2027-09-29\nuntil = 2027-09-29", True),
        ('from = "2027-09-29"\nmachine = "H100"', True),
        ("from = 2027-09-29T02:00:00+02:00", True),
        ("from = 2027-09-29T00:00:01", False),
        ('from = 2027-09-29\nmachine = "A5"', False),
    ],
)
def test_runs_can_be_left_out(history, condition, is_left_out):
    history.add(STEP[:10]).add(STEP[10:], first=10)  # measured on 28 and 29 September
    history.triage.write_text(f"[[exclude]]\n{condition}\n")
    findings = analyse(history.project)
    assert (len(findings.alerts), len(findings.warnings)) == ((0, 0) if is_left_out else (1, 1))


def test_a_case_whose_run_is_left_out_has_not_vanished(history):
    history.add([1.0] * 3).add([9.0], first=3).add([1.0] * 4, benchmark="other", full_suite=True)
    history.triage.write_text('[[exclude]]\nrun = "run-1"\n')
    assert history.alerts() == []


def test_renames_join_a_series_and_carry_its_acceptance(history):
    history.add(STEP, benchmark="first", machine="gpu", params={"d": 1}, full_suite=True)
    accept(history, *history.alerts())
    history.add([1.2] * 5 + [2.0] * 5, first=20, benchmark="third", params={"hidden": 1}, full_suite=True)
    renames = [("benchmark", "second", "third"), ("benchmark", "first", "second"), ("machine", "gpu", "H100")]
    with history.triage.open("a") as file:
        for kind, old, new in [*renames, ("parameter", "d", "hidden")]:
            file.write(f'[[rename]]\n{kind} = "{old}"\nto = "{new}"\n')
    assert history.summary() == [(10, "slower", "accepted"), (25, "slower", "open")]


@pytest.mark.parametrize(
    "content",
    [
        RENAME.encode("utf-8-sig"),
        RENAME.encode("utf-16"),
        RENAME.replace("\n", "\r\n\r\n").encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF"],
)
def test_files_as_editors_save_them_can_be_read_and_added_to(history, content):
    history.triage.write_bytes(content)
    accept(history, *history.add(STEP).alerts())
    triage = triage_file.read_triage(history.triage)
    assert (triage.current_name("benchmark", "old"), len(triage.accepted)) == ("新", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[[exclude]]\nrun = 'a\n", "not valid TOML"),
        (b"[[exclued]]\nrun = 'a'\n", "Did you mean 'exclude'"),
        (b"[[exclude]]\nrun = 'a'\n[[exclude]]\nRun = 'a'\n", "exclude 2: Run is not a known key. Did you mean 'run'"),
        (b"[[exclude]]\nreason = 'hot room'\n", "name a run, or dates"),
        (b"[[exclude]]\nfrom = '01/02/2026'\n", "must be a date such as"),
        (b"[[exclude]]\nfrom = 2026-02-02\nuntil = 2026-01-01\n", "is after until"),
        (b"exclude = ['a']\n", "list of tables"),
        (b"[[rename]]\nbenchmark = 'a'\n", "to is missing"),
        (b"[[rename]]\nbenchmark = 'a'\nmachine = 'a'\nto = 'b'\n", "exactly one of"),
        (b"rename = [{machine = 'a', to = 'b'}, {machine = 'b', to = 'a'}]\n", "circle"),
        (b"rename = [{machine = 'a', to = 'b'}, {machine = 'a', to = 'c'}]\n", "two names"),
        (b"[[accept]]\ndirection = 'slow'\n", "Did you mean 'slower'"),
        (b"[[accept]]\ndirection = 'slower'\ncases = [{params = '[1]'}]\n", "cases 1: params must be a JSON object"),
        (b"[[accept]]\ndirection = 'slower'\ncases = [{ratio = '1,2'}]\n", "ratio must be a number"),
        pytest.param(b"a = " + b"[" * 100_000, "too deeply nested", id="deep"),
        pytest.param(b"#" * (triage_file.MAX_BYTES + 1), "larger than the limit", id="large"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault_and_left_alone(history, content, message):
    history.triage.write_bytes(content)
    with pytest.raises(UserError, match=f"perf-triage.toml.*{message}"):
        triage_file.add_acceptance(
            history.triage, Accepted("a", "b", "slower", "why", {SeriesKey("", "", "", "{}"): 2})
        )
    assert history.triage.read_bytes() == content


TEXT = st.text() | st.text("\\e\x1b\x7f'\"\r\n#]")


@given(TEXT, TEXT, st.dictionaries(TEXT, st.none() | st.integers() | TEXT, max_size=3))
def test_any_text_reads_back(tmp_path_factory, reason, name, params):
    path = tmp_path_factory.mktemp("triage") / triage_file.FILE_NAME
    ratios = {SeriesKey(name, "", name, encode_params(params)): 1.25, SeriesKey("m", "e", "b", json.dumps({})): None}
    accepted = Accepted("a" * 40, "b" * 40, "slower", reason, ratios)
    triage_file.add_acceptance(path, accepted)
    triage_file.add_acceptance(path, accepted)
    assert triage_file.read_triage(path).accepted == (accepted, accepted)


@pytest.mark.parametrize(("encoding", "remark"), [("gbk", "驱动升级"), ("gbk", "卷积"), ("cp1252", "café")])
def test_a_file_in_a_code_page_gets_a_warning_and_keeps_every_byte(history, encoding, remark, caplog):
    content = f"# {remark}\n".encode(encoding)
    history.triage.write_bytes(content)
    accept(history, *history.add(STEP).alerts())
    assert history.triage.read_bytes().startswith(content)
    assert history.alerts()[0].state == "accepted"
    assert "not UTF-8" in caplog.text
