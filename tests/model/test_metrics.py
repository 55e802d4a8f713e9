"""Adding a metric is one row."""

import shutil

from tests.support.browser import Visitor, chromium
from tests.support.places import ROOT

ROW = 'Metric("energy", "energy_j", "energy", "J", Limits(0.1, 0), "energy"),'


def test_one_more_row_is_imported_stored_judged_exported_and_drawn(repository, tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "perf_history", tmp_path / "edited/perf_history")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    table = package / "model/metrics.py"
    table.write_text(table.read_text().replace("METRICS = (", f"METRICS = ({ROW}"))
    repository.write({"r.csv": "commit,machine,benchmark,time_us,energy_j\na,card,op,1,2\nb,card,op,1,3\n"})
    repository.write({"asv.conf.json": {"perf_history": {"fail_on": ["energy"]}}})
    repository.perf_history("import", "r.csv")

    (case,) = repository.json("compare", "a", "b", exit_code=1)["cases"]
    assert case["rises"] == [{"metric": "energy", "unit": "J", "before": 2, "after": 3}]
    assert "energy rose from 2 J to 3 J" in case["reason"]
    assert "energy_j" in repository.perf_history("export").stdout.split()[0].split(",")
    repository.perf_history("report", "--out", tmp_path / "site")
    with chromium() as browser:
        page = Visitor(browser).open(tmp_path / "site", "benchmark=op")
        assert "Energy" in page.inner_text("#cases")
