import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from perf_history.settings import read_settings
from perf_history.starter import origins
from perf_history.system.errors import UserError
from perf_history.workflows.init import start_project
from tests.framework import warm
from tests.support.actions import command_on_path

ROOT = Path(__file__).parents[2]
SOURCE = "git+https://example.invalid/perf-history@0123abc"
COMMENTED = """\ufeff{
    // The version of the format.
    "version": 1, "repo": "..", "branches": ["c++/trunk"], /* trailing comma: */ "benchmark_dir": "suite",
}""".replace("\n", "\r\n")


@pytest.fixture(autouse=True)
def inside(repository, monkeypatch):
    monkeypatch.chdir(repository.root)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


def workflow(name):
    return yaml.safe_load(Path(f".github/workflows/{name}.yml").read_text())


def test_the_getting_started_page_leads_to_a_gate_that_fails_a_slower_kernel(tmp_path):
    install, *blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.DOTALL)
    # tests/test_packaging.py installs.
    assert install == "pip install path/to/perf-history\n"
    (tmp_path / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    variables = {"PATH": command_on_path(tmp_path / "bin"), "GIT_CONFIG_GLOBAL": str(tmp_path / ".gitconfig")}

    done = subprocess.run(
        ["bash", "-e", "-c", "".join(blocks)], cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Softmax.*GB/s.*Scale.*1 slower.*exit code 1\n$", done.stdout, re.DOTALL), done.stdout
    assert "skipped" not in done.stdout
    status = subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path / "my-kernels", text=True)
    assert status == " M my_kernels.py\n"


def test_the_configuration_fits_the_project(repository):
    repository.commit("Start", {"lib/python/fast/__init__.py": "", "benchmarks/script.py": "raise SystemExit"})
    repository.git("remote", "add", "origin", "https://robot:s3cr3t@github.com/team/fast.git")
    repository.git("switch", "-c", "add-benchmarks")

    start_project(Path("lib/asv.conf.json"), SOURCE)

    settings = read_settings(repository.root / "lib/asv.conf.json")
    assert (settings.repo, settings.repo_subdir, settings.source_roots) == ("..", "lib", ("python",))
    assert (settings.branch, settings.show_commit_url) == ("main", "https://github.com/team/fast/commit/")
    assert not any(b"s3cr3t" in content for content in contents(repository.root).values())


def test_an_existing_project_keeps_every_file(repository):
    repository.write({"perf/suite/__init__.py": "# ours", ".github/workflows/perf-gate.yml": "ours"})
    (repository.root / "perf/asv.conf.json").write_bytes(COMMENTED.encode())
    (repository.root / "perf/suite/example_kernels.py").symlink_to("absent")
    before = contents(repository.root)

    first = repository.perf_history("init", "--source", SOURCE).stdout
    after = contents(repository.root)

    assert before.items() < after.items()
    assert first.endswith("Next: perf-history bench --config perf/asv.conf.json\n")
    assert first.count("kept ") == 4
    history = workflow("perf-history")
    # YAML reads the key `on` as true.
    assert history[True]["push"]["branches"] == [r"c\+\+/trunk"]
    assert "\nconfig=perf/asv.conf.json\n" in Path(".github/perf-history/project.sh").read_text()
    assert (start_project(None, None).created, contents(repository.root)) == ([], after)


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({"asv.conf.json": "{"}, SOURCE, "not valid JSON"),
        ({"a/asv.conf.json": {}, "b/asv.conf.jsonc": {}}, SOURCE, "several configurations"),
        ({".github": "a file"}, SOURCE, "is no folder"),
        ({}, "perf-history==0.1.0", "not on PyPI"),
        ({}, "git+https://robot:s3cr3t@example.invalid/perf-history", "holds a login"),
    ],
)
def test_a_refusal_writes_nothing(repository, files, source, message):
    repository.write(files)
    before = contents(repository.root)
    with pytest.raises(UserError, match=message):
        start_project(None, source)
    assert contents(repository.root) == before


def test_a_configuration_above_the_repository_is_not_ours_and_workflows_are_optional(repository):
    (repository.root.parent / "asv.conf.json").write_text("{}")
    assert "asv.conf.json" in start_project(None, None, workflows=False).created
    assert not (repository.root / ".github").exists()


def test_without_torch_the_example_is_skipped_not_failed(repository, monkeypatch):
    # A warm process has torch already.
    monkeypatch.delenv(warm.FOLDER_VARIABLE, raising=False)
    repository.commit("Start", {"torch.py": "raise ModuleNotFoundError('torch')"})
    start_project(None, SOURCE)
    cases = repository.json("bench", "--device", "cpu")["cases"]
    assert {(case["status"], case["reason"]) for case in cases} == {("skipped", "needs PyTorch")}


@pytest.mark.parametrize(
    "command", [["actionlint"], ["zizmor", "--offline"], ["shellcheck", "-x"]], ids=lambda words: words[0]
)
def test_what_is_written_passes_its_linters(command):
    program = shutil.which(command[0], path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if program is None:
        pytest.skip(f"needs {command[0]}")
    created = start_project(None, SOURCE).created
    files = [name for name in created if name.endswith(".sh" if command[0] == "shellcheck" else ".yml")]
    done = subprocess.run([program, *command[1:], *files], capture_output=True, text=True)
    assert (done.returncode, len(files) > 1) == (0, True), done.stdout + done.stderr


def test_no_self_hosted_job_can_write():
    start_project(None, SOURCE)
    jobs = [job for name in ("perf-gate", "perf-history") for job in workflow(name)["jobs"].values()]
    assert [job["permissions"] for job in jobs if "self-hosted" in str(job["runs-on"])] == [{"contents": "read"}] * 2


@pytest.mark.parametrize("variable", ["", "perf-history"])
def test_the_installer_takes_no_bare_name(monkeypatch, variable):
    monkeypatch.setattr(origins, "own_source", lambda: None)
    assert "PERF_HISTORY_SOURCE" in start_project(None, None).notes[0]
    variables = os.environ | {"PERF_HISTORY_SOURCE": variable, "PERF_HISTORY_READY": "", "PYTHON": "false"}
    done = subprocess.run(["bash", ".github/perf-history/gate.sh"], env=variables, capture_output=True, text=True)
    assert (done.returncode, "Set the repository variable" in done.stderr) == (2, True)


def test_the_default_source_is_where_this_copy_came_from(repository, monkeypatch):
    def source(**record):
        installed = SimpleNamespace(read_text=lambda _: json.dumps(record) if record else None)
        monkeypatch.setattr(origins.metadata, "distribution", lambda _: installed)
        return origins.own_source()

    assert source() is None
    assert source(url="https://token@example.invalid/perf-history", vcs_info={"commit_id": "0123abc"}) == SOURCE
    assert source(url="https://example.invalid/p.whl?key=1") == "https://example.invalid/p.whl"
    commit = repository.commit("Release")
    repository.git("remote", "add", "origin", "git@example.invalid:team/perf-history.git")
    assert source(url=repository.root.as_uri()) is None
    repository.git("update-ref", "refs/remotes/origin/main", commit)
    assert source(url=repository.root.as_uri()) == f"git+https://example.invalid/team/perf-history.git@{commit}"
    assert source(url=(repository.root / "p.whl").as_uri()) is None
