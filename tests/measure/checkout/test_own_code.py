"""Each commit is measured with its own code, whatever else is installed or running."""

import json
import os
import py_compile
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from perf_history.measure import naming
from perf_history.measure.devices.cpu import CpuDevice
from tests.support import toy
from tests.support.repository import ScratchRepository

# What setuptools and hatchling install: an importer that knows the working tree's place for each module.
EDITABLE_IMPORTER = """
    import importlib.machinery, pathlib, sys

    class Editable:
        @staticmethod
        def find_spec(name, path=None, target=None):
            folder = pathlib.Path({root!r}, *name.split(".")[:-1])
            return importlib.machinery.PathFinder.find_spec(name, [str(folder)])

    sys.meta_path.append(Editable)
    sys.path.append({root!r})
"""
IMPORTING_SUITE = """
    import importlib

    def track_value(module):
        return importlib.import_module(module).VALUE
    track_value.params = ["toy.old", "toy.added", "helper"]
"""


@pytest.fixture
def editable(repository, tmp_path):
    """Two commits, and the environment in which the second is installed editable."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(textwrap.dedent(EDITABLE_IMPORTER.format(root=str(repository.root))))
    old = toy.start(repository, {"toy/old.py": "VALUE = 1"}, IMPORTING_SUITE)
    new = repository.commit(
        "Add", {"toy/old.py": "VALUE = 1.01", "toy/added.py": "VALUE = 3", "helper.py": "VALUE = 4"}
    )
    return old, new, {"PYTHONPATH": str(site)}


def test_an_editable_install_supplies_nothing_to_an_older_commit(repository, editable):
    old, new, environment = editable
    cases = repository.json("run", exit_code=3, env=environment)["cases"]
    assert [case["value"] for case in cases if case["commit"] == old] == [1, None, None]
    assert [case["value"] for case in cases if case["commit"] == new] == [1.01, 3, 4]


def test_nor_does_it_under_plain_asv(repository, editable):
    old, _, environment = editable
    repository.asv("run", f"{old}^!", exit_code=2, env=environment)
    (path,) = repository.root.glob(f"results/*/{old[:8]}-host.json")
    assert json.loads(path.read_text())["results"]["ops.track_value"][0] == [1, None, None]


def test_code_that_a_suite_loads_from_the_working_tree_is_refused(repository):
    suite = """
        import importlib.util, pathlib, sys
        path = pathlib.Path(__file__).parents[1] / "toy" / "__init__.py"
        sys.modules["toy"] = importlib.util.module_from_spec(importlib.util.spec_from_file_location("toy", path))
        def track_one(): return 1
    """
    toy.start(repository, suite=suite)
    assert "not from the commit" in repository.perf_history("run", exit_code=3).stderr


@pytest.mark.parametrize("package", ["toy", "other_name"])
def test_a_package_outside_the_source_roots_is_never_timed_from_elsewhere(repository, package):
    files = {f"python/{package}/__init__.py": "VALUE = 1"}
    toy.start(repository, files, f"import {package}\ndef track_value(): return {package}.VALUE")
    repository.commit("Move", {"toy/__init__.py": None})
    editable = {"PYTHONPATH": str(repository.root / "python")}
    assert "source_roots" in repository.perf_history("run", "HEAD", exit_code=3, env=editable).stderr
    repository.write(toy.config(source_roots=["python", "pyton"]))
    assert "pyton is not a folder" in repository.perf_history("run", "HEAD", exit_code=2, env=editable).stderr
    repository.write(toy.config(source_roots=["python"]))
    assert [case["value"] for case in repository.json("run", "HEAD", env=editable)["cases"]] == [1]


def test_a_url_must_name_the_repository_around_the_configuration(repository):
    toy.start(repository, toy.config({"repo": "https://example.invalid/them/toy.git"}))
    assert "Clone it" in repository.perf_history("run", exit_code=2).stderr
    repository.git("remote", "add", "origin", "git@example.invalid:me/toy")
    assert len(repository.json("run")["cases"]) == 4


def test_a_suite_may_live_in_another_repository(repository, tmp_path):
    commit = repository.commit("Code", toy.library(add=7))
    suites = ScratchRepository(tmp_path / "suites")
    toy.start(suites, {**toy.config({"repo": "../project"}), "toy/__init__.py": ""})
    (case,) = suites.json("run", "-K", "op=add and size=1")["cases"]
    assert (case["commit"], case["value"]) == (commit, pytest.approx(7e-6))


def test_git_submodules_are_at_the_commits_own_revision(repository, tmp_path):
    vendored = ScratchRepository(tmp_path / "vendored")
    vendored.commit("One", {"__init__.py": "VALUE = 1"})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", str(vendored.root), "toy/vendored")
    first = toy.start(repository, suite="from toy import vendored\ndef track_value(): return vendored.VALUE")
    ScratchRepository(repository.root / "toy/vendored").commit("Two", {"__init__.py": "VALUE = 2"})
    second = repository.commit("Update")
    repository.perf_history("run")
    assert {commit: set(values) for commit, values in toy.values_by_commit(repository).items()} == {
        first: {1},
        second: {2},
    }


def test_src_is_the_default_root_where_it_exists(repository):
    toy.start(repository, {"src/toy/__init__.py": "def latency(op, size): return 7"})
    assert {case["value"] for case in repository.json("run")["cases"]} == {7}


def test_the_projects_own_build_and_install_commands_run_for_each_commit(repository):
    build = """
        import pathlib, sys, sysconfig
        value = pathlib.Path("value.txt").read_text()
        pathlib.Path(sysconfig.get_path("purelib"), "built.py").write_text(f"VALUE = {int(value)}")
    """
    files = {**toy.config({"install_command": ["python {build_dir}/build.py"]}), "build.py": build, "value.txt": "1"}
    first = toy.start(repository, files, "import built\ndef track_value(): return built.VALUE")
    broken = repository.commit("Break the build", {"value.txt": "one"})
    last = repository.commit("Mend it", {"value.txt": "1 "})
    cases = {case["commit"]: case for case in repository.json("run", exit_code=3)["cases"]}
    assert (cases[first]["value"], cases[last]["value"]) == (1, 1)
    assert "the build failed" in cases[broken]["reason"]
    assert "invalid literal" in cases[broken]["reason"]
    assert subprocess.run([sys.executable, "-c", "import built"], capture_output=True).returncode == 1


def test_a_project_that_needs_compiling_must_say_how(repository):
    toy.start(repository, {"setup.py": "setup(ext_modules=[fast])"})
    assert "needs compiling" in repository.perf_history("run", exit_code=2).stderr


def test_two_runs_at_once_are_both_stored_and_never_time_together(repository, tmp_path):
    suite = f"""
        import os, time, toy

        def track_value():
            os.mkdir("{tmp_path}/timing")
            time.sleep(0.3)
            os.rmdir("{tmp_path}/timing")
            return toy.COSTS["add"]
    """
    commits = [toy.start(repository, suite=suite), repository.commit("Slightly", toy.library(add=101))]
    repository.at_once(*(["run", commit] for commit in commits))
    assert toy.values_by_commit(repository) == {commits[0]: [100], commits[1]: [101]}


def test_the_machine_is_the_device_and_not_the_host(repository, tmp_path):
    def run_on(host, card):
        site = Path(tmp_path, host + card)
        site.mkdir()
        (site / "sitecustomize.py").write_text(
            f"import platform\nplatform.node = lambda: {host!r}\n"
            f"from perf_history.measure.devices.cpu import CpuDevice\nCpuDevice.model = lambda self: {card!r}"
        )
        repository.commit(f"On {host}")
        repository.perf_history("run", "HEAD", "-K", "op=add and size=1", env={"PYTHONPATH": str(site)})

    toy.start(repository)
    run_on("pod-1", "Old card")
    run_on("pod-2", "Old card")
    run_on("pod-2", "New card")
    hosts = {machine: set(rows["host"]) for machine, rows in toy.stored(repository).groupby("machine")}
    assert hosts == {"Old card": {"pod-1", "pod-2"}, "New card": {"pod-2"}}


def test_a_model_name_is_made_safe_for_asvs_folders(monkeypatch):
    monkeypatch.setattr(CpuDevice, "model", lambda self: " Ryzen  7 w/ Radeon ")
    assert naming.machine_name(CpuDevice()) == "Ryzen 7 w_ Radeon"


def test_asking_for_a_module_that_the_commit_lacks_gives_none_and_not_the_installed_one(repository):
    suite = """
        from importlib.util import find_spec
        def track_found(name): return int(find_spec(name, "toy") is not None)
        track_found.params = ["toy", "toy.later", ".later", "newer", "newer.part"]
    """
    first = toy.start(repository, suite=suite)
    repository.commit("More", {"toy/later.py": "", "newer/__init__.py": ""})
    installed = {"PYTHONPATH": os.pathsep.join([str(repository.root), os.environ.get("PYTHONPATH", "")]).rstrip(":")}
    cases = repository.json("run", first, "--rounds", "1", exit_code=3, env=installed)["cases"]
    assert [case["value"] for case in cases] == [1, 0, 0, 0, None]
    assert "No module named 'newer'" in cases[-1]["reason"]


def test_an_edit_of_the_same_size_and_second_is_measured(repository):
    toy.start(repository, {"toy/old.py": "VALUE = 1"}, IMPORTING_SUITE)
    source = repository.root / "toy/old.py"
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    written = source.stat().st_mtime_ns
    source.write_text("VALUE = 2")
    os.utime(source, ns=(written, written))
    assert [case["value"] for case in repository.json("bench", "-K", "param1=toy.old")["cases"]] == [2]
