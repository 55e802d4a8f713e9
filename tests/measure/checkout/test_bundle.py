"""What is sent to a Ray worker is enough to measure with, once the sender's disk is gone."""

import pickle
import shutil

import pytest

from perf_history.measure.checkout import bundle
from perf_history.measure.checkout.code import check_out
from perf_history.settings import read_settings
from perf_history.system.git import Repository
from tests.support import toy
from tests.support.repository import ScratchRepository

LOCAL_SUBMODULES = ("-c", "protocol.file.allow=always")


@pytest.mark.parametrize("depth", [[], ["--depth=3"]], ids=["whole", "shallow"])
def test_commits_submodules_tags_and_the_edited_suite_arrive(repository, tmp_path, depth):
    library = ScratchRepository(tmp_path / "library")
    library.commit("Library", {"fast.py": "VERSION = 1"})
    toy.start(repository)
    repository.commit("Release")
    repository.git("tag", "-a", "v1", "-m", "Release")
    repository.git(*LOCAL_SUBMODULES, "submodule", "add", library.root, "vendor/library")
    wanted = repository.commit("Vendor", toy.library(add=7))
    repository.commit("Later", toy.library(add=8))
    sender = tmp_path / "sender"
    repository.git(*LOCAL_SUBMODULES, "clone", *depth, "--recurse-submodules", repository.root.as_uri(), sender)
    repository.git("-C", sender, "remote", "set-url", "origin", "https://ci:secret@example.invalid/toy.git")
    (sender / "benchmarks/new.py").write_text("# not committed")
    (sender / "private.txt").write_text("secret")

    packed = pickle.dumps(bundle.pack(read_settings(sender / "asv.conf.json"), Repository(sender), [wanted]))
    for folder in (sender, repository.root, library.root):
        shutil.rmtree(folder)
    settings, arrived = pickle.loads(packed).unpack(tmp_path / "worker")
    check_out(arrived, wanted, tmp_path / "checkout")

    assert b"secret" not in packed
    assert (settings.benchmark_dir / "new.py").read_text() == "# not committed"
    assert "'add': 7" in (tmp_path / "checkout/toy/__init__.py").read_text()
    assert (tmp_path / "checkout/vendor/library/fast.py").read_text() == "VERSION = 1"
    assert Repository(tmp_path / "checkout").text("describe").startswith("v1-1-g")
