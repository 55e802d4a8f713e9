"""Replacing a site. tests/workflows/faults kills a real `report` and fills its disk."""

import shutil

import pytest

from perf_history.report.site import build
from perf_history.system.errors import UserError
from tests.support.history import MadeUpHistory
from tests.support.site import files_in, site_of


@pytest.fixture
def history(tmp_path):
    return MadeUpHistory(tmp_path / "project").add([1.0, 1.0])


def test_a_rebuild_drops_the_old_data_and_keeps_what_is_not_ours(history):
    site = history.root / "site"
    (site / ".git").mkdir(parents=True)
    (old,) = site_of(history).glob("site-*")
    theirs = {
        "CNAME": b"perf.example.invalid",
        "site-202501011200/notes.txt": b"mine",
        "badge.svg": b"<svg/>",
        ".lock": b"x",
    }
    (site / "site-202501011200").mkdir()
    for name, content in theirs.items():
        (site / name).write_bytes(content)
    site_of(history.add([2.0], first=2))
    (new,) = (path.parent for path in site.glob("site-*/catalog.js"))
    assert not old.exists()
    assert new.name in (site / "index.html").read_text()
    assert theirs.items() <= files_in(site).items()
    assert (site / ".git").is_dir()


def test_a_rebuild_mends_a_damaged_site_and_clears_what_a_killed_one_left(history):
    site = site_of(history)
    whole = files_in(site)
    (assets,) = site.glob("site-*")
    shutil.copytree(assets, site / "site-0123456789ab")
    shutil.copytree(assets, site / f".perf-history-{'0' * 32}")
    (assets / "sheet-0.js").write_text("")
    (assets / "catalog.js").unlink()
    assert files_in(site_of(history)) == whole


@pytest.mark.parametrize("step", ["compare_documents", "front_files"])
@pytest.mark.parametrize(
    ("fault", "raised"), [(OSError(28, "No space left on device"), UserError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_the_old_site_stays_up_until_the_new_one_is_whole(history, monkeypatch, step, fault, raised):
    before = files_in(site_of(history))

    def fail(*arguments):
        raise fault

    monkeypatch.setattr(build, step, fail)
    with pytest.raises(raised):
        site_of(history.add([2.0], first=2))
    assert files_in(history.root / "site") == before


@pytest.mark.parametrize("name", ["notes.txt", "index.html", "badge.svg", "site-202501011200/notes.txt"])
def test_somebody_elses_folder_or_file_is_refused_untouched(history, tmp_path, name):
    theirs = tmp_path / "theirs"
    (theirs / name).parent.mkdir(parents=True)
    (theirs / name).write_text("precious")
    for target in (theirs, theirs / name):
        with pytest.raises(UserError, match="--out"):
            history.api.report(target)
    assert files_in(theirs) == {name: b"precious"}
