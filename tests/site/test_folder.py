import pytest

from perf_history.errors import UserError
from perf_history.report.site import data
from perf_history.workflows.history_commands import Query, build_report
from tests.support.history import MadeUpHistory


@pytest.fixture
def project(tmp_path):
    return MadeUpHistory(tmp_path / "project").add([1.0, 1.0]).project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_rebuild_drops_the_old_data_and_keeps_what_is_not_ours(project, tmp_path):
    site = tmp_path / "site"
    (site / ".git").mkdir(parents=True)
    build_report(project, Query(), site)
    (site / "CNAME").write_text("perf.example.invalid")
    (old,) = site.glob("site-*")
    build_report(project, Query(), site)
    (new,) = site.glob("site-*")
    assert new != old
    assert new.name in (site / "index.html").read_text()
    assert (site / "CNAME").is_file()
    assert (site / ".git").is_dir()


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_the_old_site_stays_up_until_the_new_one_is_whole(project, tmp_path, monkeypatch, fault):
    build_report(project, Query(), tmp_path / "site")
    before = contents(tmp_path / "site")

    def fail(*arguments):
        raise fault

    monkeypatch.setattr(data, "sheet_summary", fail)
    with pytest.raises(type(fault)):
        build_report(project, Query(), tmp_path / "site")
    assert contents(tmp_path / "site") == before


@pytest.mark.parametrize("name", ["notes.txt", "index.html"])
def test_somebody_elses_folder_or_file_is_refused_untouched(project, tmp_path, name):
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    (theirs / name).write_text("precious")
    for target in (theirs, theirs / name):
        with pytest.raises(UserError, match="--out"):
            build_report(project, Query(), target)
    assert contents(theirs) == {theirs / name: b"precious"}
