import csv
import io
from datetime import UTC, datetime

import pytest

from perf_history.store.folder import Store
from tests.support.results import commit_hash, outcomes, stored_row

CLEAN = "benchmark,hidden,time_us\ngate,4096,1234.5\ngate,512,0.75\n"
EXPECTED = {'{"hidden": 4096}': [1.2345e-3], '{"hidden": 512}': [7.5e-7]}
SAME_SHEET = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.replace("time_us", "Time (\u00b5s)").encode("cp1252"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped digits": "benchmark;hidden;time_us\ngate;4.096;1.234,5\ngate;512;0,75\n",
    "quoted grouping": 'benchmark,hidden,time_us\ngate,"4,096","1,234.5"\ngate,512.00,0.75\n',
    "title": "sep=,\nNightly results, week 3\n\n" + CLEAN,
    "letter case and spaces": "Benchmark , HIDDEN , Time [US]\n gate , 4096 , 1234.5\n gate , 512 , 0.75\n",
    "units in cells": "name,hidden,latency\ngate,4096,1.2345 ms\ngate,512,750ns\n",
    "unit column": "kernel,hidden,value,unit\ngate,4096,1.2345,ms\ngate,512,7.5E-7,seconds\n",
    "params column": "benchmark,params,time_us,who\ngate,hidden=4096,1234.5,me\ngate,\"{'hidden': 512}\",0.75,you\n",
    "statistics and an index": ",benchmark,hidden,median_us,std_us,notes\n0,gate,4096,1234.5,3,a\n1,gate,512,0.75,1,b",
    "joined sheets": CLEAN.replace("gate,512", "# second day\nbenchmark,hidden,time_us\ngate,512"),
    "Markdown fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("content", SAME_SHEET.values(), ids=SAME_SHEET)
def test_a_sheet_reads_the_same_however_it_was_saved(cli, content):
    rows = cli.imported(content)
    assert outcomes(rows) == EXPECTED
    assert set(zip(rows["benchmark"], rows["unit"], strict=True)) == {("gate", "seconds")}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('benchmark,time_us\ngate,"1,234"', "line 2: '1,234' may mean 1234 or 1.2340"),
        ("benchmark,time\ngate,12", "line 2: the time '12' has no unit"),
        ("benchmark,time_us\ngate,12 GB", "line 2: '12 GB' is not in the column's unit"),
        ("benchmark,time_us\ngate,1,5", "line 2: it has more than the header's 2 cells"),
        ("benchmark,time_us,date\ngate,1,01/02/2024", "line 2: the date '01/02/2024' may have its day or its month"),
        ("benchmark,time_us,commit\ngate,1,1.23E+39", "line 2: a spreadsheet has made the commit a number"),
        ("title\nbenchmark,time_us,time_ms\ngate,1,2", "line 2: two columns are called"),
        ("benchmark,time_us,toolchain\nk,1,{'torch': '2.1'}", "line 2: toolchain is not a JSON object"),
        ("what\ngate", "no CSV header"),
        ("benchmark,time_us\n", "no measurements"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(cli, content, cause):
    assert cause in cli.refusal(content)


@pytest.mark.parametrize("line", ["gate,8,#DIV/0!", "gate,8", ",8,1", 'gate,"8"x,1', 'gate,"8,1'])
def test_a_bad_line_costs_only_itself(cli, line):
    path = cli.file("sheet.csv", f"{CLEAN}\n{line}")
    assert "sheet.csv: line 5: " in cli("import", path, "--commit", "a", "--machine", "m", exit_code=3).stderr
    assert outcomes(cli.rows()) == EXPECTED


def test_a_column_settles_the_order_of_day_and_month(cli):
    rows = cli.imported("commit,date,benchmark,time_us\na,01/02/2024,x,1\nb,13/02/2024,x,1\n")
    assert list(rows["commit_date"]) == [datetime(2024, 2, 1, tzinfo=UTC), datetime(2024, 2, 13, tzinfo=UTC)]


def test_commits_without_dates_keep_the_order_of_the_sheet(cli):
    assert list(cli.imported("commit,benchmark,time_us\nc,x,1\na,x,1\nb,x,1\n")["commit"]) == ["c", "a", "b"]


def test_impossible_times_fail_and_blanks_say_nothing(cli):
    rows = cli.imported("benchmark,n,time_us\nx,1,0\nx,2,-3\nx,3,inf\nx,4,NaN\nx,5,\nx,6,n/a\n")
    assert outcomes(rows) == {f'{{"n": {n}}}': ["failed"] for n in (1, 2, 3)}


def test_a_value_measured_twice_counts_twice_but_is_imported_once(cli):
    content = "benchmark,time_s\nx,1\nx,1\nx,2\n"
    assert outcomes(cli.imported(content)) == outcomes(cli.imported(content)) == {"{}": [1.0, 1.0, 2.0]}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@name", "\t=1", " =1", "'=1"])
def test_exported_text_is_never_a_formula(cli, text):
    Store(cli.folder / "store").add([stored_row(machine=text, commit_subject=text, unit="count", value=-1.0)])
    (row,) = csv.DictReader(io.StringIO(cli("export").stdout))
    assert (row["machine"], row["commit_subject"], row["value"]) == (f"'{text}", f"'{text}", "-1.0")


def test_an_export_tells_excel_its_encoding_where_that_matters(cli):
    store = Store(cli.folder / "store")
    store.add([stored_row()])
    assert cli("export").stdout.startswith("run_id,")
    store.add([stored_row(commit_subject="\u4fee\u590d")])
    assert cli("export").stdout.startswith("\ufeffrun_id,")


def test_a_column_called_card_keeps_the_cases_of_a_foreign_sheet_apart(cli):
    rows = cli.imported("benchmark,card,time_us\ngate,A100,2\ngate,H100,1\n")
    assert list(rows["params"]) == ['{"card": "A100"}', '{"card": "H100"}']


def test_exported_columns_keep_their_positions(cli):
    Store(cli.folder / "store").add([stored_row()])
    assert cli("export").stdout.startswith(
        "run_id,commit,commit_date,machine,env,benchmark,params,value,unit,status,bandwidth_gbs,origin,commit_subject,"
        "measured_at,reason,calls_per_sample,bytes_moved,flops,ceiling_gbs,host_cost_s,peak_memory_bytes,"
        "benchmark_version,method,kernel_hash,toolchain,host,conditions,full_suite,jsonl_identity,samples,"
    )


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Café"), ("cp1252", "Größe"), ("gbk", "昇腾测试机器"), ("utf-16", "Größe"), ("utf-16-le", "plain")],
)
def test_a_sheet_that_is_not_utf8_reads_as_typed_and_says_so(cli, encoding, name):
    sheet = cli.file("e.csv", f"commit,benchmark,time_us,machine\r\nabc,b,2.5,{name}\r\n".encode(encoding))
    assert "not UTF-8" in cli("import", sheet).stderr
    assert list(cli.rows()["machine"]) == [name]


def test_a_named_encoding_overrules_the_guess(cli):
    sheet = cli.file("e.csv", "commit,benchmark,time_us,machine\nabc,b,2.5,Привет".encode("cp1251"))
    assert "no text encoding 'nonsense'" in cli("import", sheet, "--encoding", "nonsense", exit_code=2).stderr
    assert "not utf-8 text" in cli("import", sheet, "--encoding", "utf-8", exit_code=2).stderr
    assert "UTF-8" not in cli("import", sheet, "--encoding", "cp1251").stderr
    assert list(cli.rows()["machine"]) == ["Привет"]


def test_a_stored_cell_that_is_not_json_does_no_harm(cli):
    cells = [{"toolchain": f"{{'torch': '2.{n}'}}", "jsonl_identity": "{'kernel': 'k'}"} for n in range(2)]
    Store(cli.folder / "store").add([stored_row(n, value=n + 1.0, **more) for n, more in enumerate(cells)])
    assert "toolchain changed" in cli("compare", commit_hash(0), commit_hash(1), exit_code=1).stdout
    assert len(cli("export", "--format", "jsonl").stdout.splitlines()) == 2
    cli("report", "--out", "site")
