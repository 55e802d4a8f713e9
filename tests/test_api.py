"""`perf_history.Project`."""

import json
import logging
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from perf_history import Project, UserError, __version__
from perf_history.cli.main import main
from tests.support import toy
from tests.support.history import BENCHMARK, noisy
from tests.support.places import ROOT
from tests.support.repository import ScratchRepository


@pytest.fixture(scope="module")
def slowed(tmp_path_factory):
    repository = ScratchRepository(tmp_path_factory.mktemp("api") / "project")
    toy.start(repository)
    repository.commit("Tidy")
    repository.commit("Slow", toy.library(add=200))
    repository.perf_history("run")
    return repository


@pytest.mark.parametrize(
    ("method", "arguments", "keywords", "words"),
    [
        ("bench", [], {"select": "op=add"}, ["-K", "op=add"]),
        ("bench", [], {"list_only": True}, ["--list"]),
        ("run", ["HEAD~2"], {"force": True, "rounds": 1}, ["--force", "--rounds", "1"]),
        ("gate", ["HEAD~1"], {"threshold": "10%", "select": "size=1"}, ["--threshold", "0.1", "-K", "size=1"]),
        ("compare", ["HEAD~1", "HEAD"], {"strict": True}, ["--strict"]),
        ("bisect", ["HEAD~2", "HEAD"], {"select": "op=add and size=1"}, ["-K", "op=add and size=1"]),
        ("alerts", [], {"check": True}, ["--check"]),
        ("report", [], {"select": "op=add"}, ["-K", "op=add"]),
    ],
)
def test_a_method_is_what_its_command_calls_gives_its_json_and_prints_nothing(
    slowed, monkeypatch, capfd, method, arguments, keywords, words
):
    monkeypatch.chdir(slowed.root)
    result = getattr(Project(), method)(*arguments, **keywords)
    assert capfd.readouterr() == ("", "")

    real, calls = getattr(Project, method), []
    monkeypatch.setattr(Project, method, lambda *given, **named: calls.append(method) or real(*given, **named))
    monkeypatch.setattr(sys, "argv", ["perf-history", method, *arguments, *words, "--json"])
    with pytest.raises(SystemExit) as ended:
        main()
    assert (calls, ended.value.code) == ([method], result.exit_code)
    assert result.to_dict() == json.loads(capfd.readouterr().out)
    assert {"op", "size"} <= set(result.to_frame().columns)
    assert "<table" in result._repr_html_()


def test_progress_goes_to_the_callback_and_remarks_to_logging(repository, caplog):
    toy.start(repository, toy.config({"matrix": {"env": {"FAST": ["0", "1"]}}}))
    seen = []
    Project(repository.root / "asv.conf.json").bench(progress=seen.append)
    assert [(one.done, one.total) for one in seen if one.message == "round 1 of 1"] == [(done, 4) for done in range(5)]
    assert [(name, level) for name, level, text in caplog.record_tuples if "2 values of FAST" in text] == [
        ("perf_history", logging.WARNING)
    ]


def test_the_history_is_in_commit_order_with_triage_applied_and_a_column_for_each_parameter(history):
    history.add([3.0, 4.0], first=2, params={"hidden": 64, "value": "x"}, bytes_moved=12e9)
    history.add([1.0, 2.0], params={"hidden": 64, "value": "x"}, benchmark="old")
    history.add([6.0], first=3, params={"hidden": 64, "value": "x"}, bytes_moved=10e9)
    history.add([99.0], first=4)
    history.triage.write_text(f'[[rename]]\nbenchmark = "old"\nto = "{BENCHMARK}"\n[[exclude]]\nrun = "run-3"\n')
    frame = history.api.history()
    assert list(frame["commit"]) == [history.commit(number) for number in range(4)]
    assert (list(frame["value"]), list(frame["runs"])) == ([1, 2, 3, 5], [1, 1, 1, 2])
    assert (set(frame["benchmark"]), set(frame["hidden"]), set(frame["param_value"])) == ({BENCHMARK}, {64}, {"x"})
    assert list(frame["bandwidth_gbs"][2:]) == [4, 2]
    assert len(Project(store=history.project.store.folder).history()) == 5


def test_an_empty_history_is_an_empty_table(history):
    assert history.api.history().empty
    assert history.api.alerts().to_frame().empty


def test_the_figure_has_a_line_for_each_selected_case_and_keeps_text_as_text(history):
    values = noisy([1] * 5)
    for size in (1, 2, "<b>"):
        history.add(values, params={"size": size})
    history.add(values, benchmark="ops.Other.track_time", params={"size": 1})
    figure = history.api.figure("gate", select="not size=2")
    assert {line.name: list(line.y) for line in figure.data} == {"size=1": values, "size=&lt;b&gt;": values}
    with pytest.raises(UserError, match=r"fits ops\.Gate\.track_time, ops\.Other"):
        history.api.figure("ops")


def test_a_project_keeps_its_folder_when_the_program_moves_on(history, monkeypatch, tmp_path):
    monkeypatch.chdir(history.add([1.0]).root)
    project = Project()
    monkeypatch.chdir(tmp_path)
    assert len(project.history()) == 1


def test_the_notebook_runs():
    path = ROOT / "examples/tour.ipynb"
    notebook = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": path.parent}}).execute()
    shown = {kind for cell in notebook.cells for output in cell.get("outputs", []) for kind in output.get("data", {})}
    assert {"text/html", "application/vnd.plotly.v1+json"} <= shown


def test_the_version_and_shell_completion(repository):
    repository.perf_history("--", exit_code=2)
    assert repository.perf_history("--version").stdout == f"perf-history {__version__}\n"
    typed = {"_PERF_HISTORY_COMPLETE": "complete_bash", "COMP_WORDS": "perf-history gate --thr", "COMP_CWORD": "2"}
    assert repository.perf_history(env=typed).stdout.split() == ["--threshold"]
