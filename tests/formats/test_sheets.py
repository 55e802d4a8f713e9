"""Which columns of a sheet are the name, the value and the axes; and the layouts of other tools."""

import json

import pytest

from tests.support.results import outcomes


def cases(rows):
    return {(row.benchmark, row.params, row.unit): row.value for row in rows.itertuples()}


def verdicts(cli, header, before, after, *options, exit_code):
    paths = [cli.file(name, "\n".join([header, *rows])) for name, rows in (("a.csv", before), ("b.csv", after))]
    done = cli("compare", *paths, *options, "--json", exit_code=exit_code)
    return done.stderr if exit_code == 2 else json.loads(done.stdout)


@pytest.mark.parametrize(
    ("content", "doubt", "options", "expected"),
    [
        ("kernel,M,time_s,pct\na,8,1,60.0\nb,8,2,20.0", "'pct' may be an axis", ["--axes", "M"], {'{"m": 8}': [1, 2]}),
        ("kernel,gbps,time_s\na,61.3,1\nb,30.7,2", "'gbps' may be an axis", ["--axes", ""], {"{}": [1, 2]}),
        ("kernel,time_s,err\na,1,2e-05\nb,2,0", "'err' may be an axis", ["--axes", ""], {"{}": [1, 2]}),
        (
            "kernel,x_value,time_s\na,1,1\na,2,4",
            "differ in 'x_value'",
            ["--axes", "x_value"],
            {'{"x_value": 1}': [1], '{"x_value": 2}': [4]},
        ),
        (
            "kernel,Size (MB),Time (s)\na,0.5,1\na,2,4",
            "differ in 'Size (MB)'",
            ["--axes", "size"],
            {'{"size": 0.5}': [1], '{"size": 2}': [4]},
        ),
        (
            "Week 3\nLayer,M,m,cost,err\nup,1,2,3,0.5",
            "line 2 are: Layer, M, m, cost, err",
            ["--name", "layer", "--value", "cost", "--axes", "M,m", "--unit", "ms"],
            {'{"M": 1, "m": 2}': [3e-3]},
        ),
        ("name,Samples,cpu_ms,Samples,gpu_ms\na,9,5,9,2", "holds the value", ["--value", "gpu_ms"], {"{}": [2e-3]}),
        ("commit,kernel,time_s,err\nc,a,1,0.1\nd,a,2,0.2", "'err' may be an axis", ["--axes", ""], {"{}": [1, 2]}),
        ("kernel,time_s,gbps\na,1,33.12\na,2,16.56", "'gbps' may be an axis", ["--axes", ""], {"{}": [1, 2]}),
        (
            "kernel,method,time_s\na,x,1\na,y,2",
            "differ in 'method'",
            ["--axes", "method"],
            {'{"method": "x"}': [1], '{"method": "y"}': [2]},
        ),
        (
            "kernel,iterations,time_s\na,1,1\na,9,9",
            "differ in 'iterations'",
            ["--axes", "iterations"],
            {'{"iterations": 1}': [1], '{"iterations": 9}': [9]},
        ),
        ("kernel,tok_s\na,5", "holds the value", ["--value", "tok_s", "--unit", "tok/s"], {"{}": [5]}),
        ("kernel,compile_time_s,ours_ms\na,9,2", "holds the value", ["--value", "ours_ms"], {"{}": [2e-3]}),
        ("kernel,NS,latency_s\na,4,2", "holds the value", ["--value", "latency", "--axes", "NS"], {'{"ns": 4}': [2]}),
        ("M,us,kernelName\n8,2,k1", "names the benchmark", ["--name", "gemm", "--axes", "M"], {'{"m": 8}': [2e-6]}),
        ("M,tile,us,added\n8,a,2", "names the benchmark", ["--axes", "M"], {'{"m": 8}': [2e-6]}),
        ("M,cost,M\n8,2,8", "holds the value", ["--value", "cost", "--axes", "M", "--unit", "s"], {'{"m": 8}': [2]}),
        ("layer,time_s\nup,3", "which column names the benchmark", ["--name", "layer"], {"{}": [3]}),
        (
            "kernel,ours_ms,torch_us\na,1,3",
            "which column holds the value",
            ["--value", "ours_ms,torch_us"],
            {'{"provider": "ours"}': [1e-3], '{"provider": "torch"}': [3e-6]},
        ),
    ],
)
def test_an_unclear_sheet_lists_its_columns_and_options_settle_it(cli, content, doubt, options, expected):
    message = cli.refusal(content)
    assert doubt in message
    assert "--axes" in message
    assert outcomes(cli.imported(content, *options)) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("kernel,p,time_s\na,0.5,1\na,0.9,2", {'{"p": 0.5}': [1], '{"p": 0.9}': [2]}),
        ("kernel,eps,time_s\na,1e-5,1\nb,0.125,2", {'{"eps": 1e-05}': [1], '{"eps": 0.125}': [2]}),
        ("kernel,p,time_s\na,0.1,1\nb,0.1,2", {'{"p": 0.1}': [1, 2]}),
        ("kernel,M,N,time_s\na,1.0,1.0,1\na,2.0,2.0,2", {'{"m": 1, "n": 1}': [1], '{"m": 2, "n": 2}': [2]}),
        ("kernel,time_s,min_ns,host_us,std,notes\na,1,5,1.5,1,x\na,2,6,2.5,2,y", {"{}": [1, 2]}),
        ("Name,Calls,TotalDurationNs,AverageNs,Percentage\na,5,50,10,25.5\nb,2,40,20,74.5", {"{}": [1e-8, 2e-8]}),
        (
            "Name,Calls,AverageNs,Percentage,StdDev,M,gbps\na,5,10,25.5,2,8,61.37\na,5,20,74.5,1,16,33.12",
            {'{"M": 8}': [1e-8], '{"M": 16}': [2e-8]},
        ),
        ("Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Name\n60.5,90,3,30,20,a", {"{}": [2e-8]}),
        ("kernel,cuda_ms,TFLOPS\na,2,400", {"{}": [2e-3]}),
        ("kernel,kernel_count,kernel_time_s\na,3,2", {'{"kernel_count": 3}': [2]}),
        (
            "commit,kernel,eps,time_s\nc,a,0.1,1\nc,b,0.2,2\nd,a,0.1,3\nd,b,0.2,4",
            {'{"eps": 0.1}': [1, 3], '{"eps": 0.2}': [2, 4]},
        ),
        ("B,S,TFLOPS\n1,512,400.5", {'{"b": 1, "s": 512}': [400.5]}),
        ("N,Time (s),Throughput (GB/s)\n8,2,55.31", {'{"n": 8}': [2]}),
        ("N,Ours (s),Ours (GB/s)\n8,2.345,55.31", {'{"n": 8, "provider": "Ours"}': [2.345]}),
        ("kernel,p,time_s\na,0.333,1\nb,0.995,2", {'{"p": 0.333}': [1], '{"p": 0.995}': [2]}),
        ("kernel,p,time_s\na,0.0884,1\nb,0.0884,2\nc,1,3\nd,1,4", {'{"p": 0.0884}': [1, 2], '{"p": 1}': [3, 4]}),
        ("commit,kernel,p,time_s\nc,a,0.1,1\nd,a,0.1,2\nd,b,0.2,3", {'{"p": 0.1}': [1, 2], '{"p": 0.2}': [3]}),
        ("kernel,iterations,time_s,memory (MB)\na,70,2,33.12\na,90,3,33.01", {"{}": [2, 3]}),
        ("kernel,tokens/ms\na,2", {"{}": [2]}),
    ],
)
def test_a_clear_sheet_needs_no_option(cli, content, expected):
    assert outcomes(cli.imported(content)) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name", "kernl", "--value", "cost", "--unit", "s"], "--name: 'kernl' is not the title"),
        (["--value", "cots"], "--value: 'cots' is not the title"),
        (["--value", "cost", "--axes", "M"], "'cost' has no unit"),
        (["--value", "cost", "--unit", "s"], "differ in 'M'"),
        (["--value", "cost", "--axes", "cost"], "named twice"),
        (["--axes", "M", "--name", "gemm", "--value", "cost", "--unit", "s"], "--name: 'gemm' is not the title"),
        (["--value", " "], "cannot be blank"),
    ],
)
def test_options_that_leave_a_doubt_are_refused(cli, options, cause):
    sheet = cli.file("s.csv", "kernel,M,cost\na,1,2\na,2,3")
    assert cause in cli("import", sheet, "--commit", "a", "--machine", "m", *options, exit_code=2).stderr


@pytest.mark.parametrize(
    ("header", "options", "unit", "scale"),
    [
        ("N,Triton (GB/s),Torch (GB/s)", [], "GB/s", 1),
        ("N,Triton (Time (ms)),Torch (Time (ms))", [], "seconds", 1e-3),
        ("N,Triton (),Torch ()", ["--unit", "TFLOPS"], "TFLOPS", 1),
        ("N,Triton,Torch", ["--axes", "N", "--unit", "GB/s"], "GB/s", 1),
        ("N,Triton,Torch", ["--axes", "N", "--value", "Triton,Torch", "--unit", "GB/s"], "GB/s", 1),
    ],
)
def test_perf_report_has_a_column_for_each_implementation(cli, header, options, unit, scale):
    sheet = cli.file("softmax.csv", f"{header}\n256.000000,2.000000,4.000000\n")
    if options:
        assert "--unit" in cli("import", sheet, "--commit", "a", "--machine", "m", exit_code=2).stderr
    cli("import", sheet, "--commit", "a", "--machine", "m", *options)
    assert cases(cli.rows()) == {
        ("softmax", '{"n": 256, "provider": "Triton"}', unit): 2 * scale,
        ("softmax", '{"n": 256, "provider": "Torch"}', unit): 4 * scale,
    }


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("N,Ours,speedup\n8,2.5,1.5", ["--axes", "N", "--unit", "ms"], "which column holds the value"),
        ("M,N,Ours\n8,4,2.5", ["--axes", "M", "--unit", "ms"], "which column holds the value"),
        ("N,err (%),Ours (GB/s)\n8,1.234,5\n9,2.345,6", [], "'err (%)' may be an axis"),
        ("m,tb_per_sec,std_time,median_time,routine\n8,0.326,0.01,2,gemm", [], "The columns in line 1 are"),
        ("kernel,tflops_mean\na,55.3", [], "'tflops_mean' has no unit"),
        ("kernel,img_sec\na,55.3", ["--value", "img_sec"], "'img_sec' has no unit"),
        ("layer,M,us\nup,8,2", ["--name", "layr", "--axes", "M"], "--name: 'layr' is not the title"),
    ],
)
def test_what_would_turn_a_verdict_round_is_asked(cli, content, options, cause):
    sheet = cli.file("s.csv", content)
    assert cause in cli("import", sheet, "--commit", "a", "--machine", "m", *options, exit_code=2).stderr


def test_import_says_what_follows_from_the_options(cli):
    sheet = cli.file("s.csv", "kernel,M,K,gain\na,1,1,2\na,1,2,3")
    done = cli("import", sheet, "--commit", "a", "--machine", "m", "--axes", "M", "--value", "gain", "--unit", "x")
    assert "rows that differ in 'K' count as repeats" in done.stderr
    assert "less 'x' counts as better, unless the setting `higher_is_better` lists that unit" in done.stderr


def test_the_store_shows_that_a_doubtful_column_is_an_axis(cli):
    def imported(commit, gflop, *options, exit_code=0):
        sheet = cli.file("s.csv", f"kernel,time_s,gflop\na,1,137.4\nb,2,{gflop}")
        cli("import", sheet, "--commit", commit, "--machine", "m", *options, exit_code=exit_code)
        return sheet

    imported("c1", 274.9, exit_code=2)
    imported("c1", 274.9, "--axes", "gflop")
    cli("compare", "c1", imported("c2", 274.9))
    imported("c3", 275.1, exit_code=2)
    assert outcomes(cli.rows()) == {'{"gflop": 137.4}': [1, 1], '{"gflop": 274.9}': [2, 2]}


def test_nvbenchs_sheet_has_the_axes_of_each_benchmark(cli):
    rows = cli.imported(
        "Benchmark,Device,Device Name,Duration,Skipped,Samples,CPU Time (sec),Noise,GPU Time (sec),Noise,"
        "Size (pow2),Size,BWUtil\n"
        "wait,0,Card,0.5,No,9,3,0.012,2,0.013,,,\nwait,0,Card,1,Yes,,,,,,,,\ncopy,0,Card,,No,8,5,0.014,4,0.015,2^3,8,0.718"
    )
    assert set(rows["machine"]) == {"Card"}
    assert outcomes(rows) == {'{"Duration": 0.5}': [2], '{"Duration": 1}': ["skipped"], '{"Size": 8}': [4]}


def test_nvbenchs_sheet_keeps_cases_apart_whose_axis_is_not_round(cli):
    rows = cli.imported(
        "Benchmark,Device,Device Name,Skipped,CPU Time (sec),Entropy,BWUtil\nwait,0,Card,No,1,,\n"
        "sort,0,Card,No,2,0.544,0.71828182\nsort,0,Card,No,2,0.544,0.71415926\nsort,0,Card,No,3,0.201,0.41421356"
    )
    assert outcomes(rows) == {"{}": [1], '{"Entropy": 0.544}': [2, 2], '{"Entropy": 0.201}': [3]}


def test_cutlass_profilers_sheet_keeps_a_wrong_result_wrong(cli):
    rows = cli.imported(
        "Problem,Provider,OperationKind,Operation,Disposition,Status,m,Bytes,Flops,Runtime,GB/s,GFLOPs\n"
        "1,P,gemm,k,not_verified,success,1,4000000,9,2,1.86,7.5\n2,P,gemm,k,incorrect,success,2,8000000,9,3,2.48,7.7\n"
        "3,P,gemm,k,not_supported,not_supported,3,9,9,0,,"
    )
    assert list(outcomes(rows).values()) == [[2e-3], ["wrong"], ["skipped"]]
    assert (rows["params"][0], rows["bandwidth_gbs"][0]) == ('{"Provider": "P", "m": 1}', pytest.approx(2))


def test_flashinfers_sheet_is_in_milliseconds(cli):
    header = "routine,median_time,std_time,tflops,tb_per_sec,backend,m,top_k,repro_command,commit"
    assert cases(cli.imported(f"{header}\ngemm,2,0.01,14.96,0.326,x,8,,run it,abc")) == {
        ("gemm", '{"backend": "x", "m": 8}', "seconds"): 2e-3
    }


def test_flashinfers_sheet_needs_no_backend_if_no_row_has_one(cli):
    assert outcomes(cli.imported("routine,median_time,std_time,tb_per_sec,backend,m\na,2,1,1,,8")) == {
        '{"m": 8}': [2e-3]
    }


def test_two_perf_reports_meet_whatever_their_files_are_called(cli):
    found = verdicts(cli, "N,Ours (GB/s),Torch (GB/s)", ["1,100,50"], ["1,50,50"], exit_code=1)
    assert {case["params"]["provider"]: case["verdict"] for case in found["cases"]} == {
        "Ours": "slower",
        "Torch": "same",
    }


def test_ligers_rows_import_to_their_medians(cli):
    rows = cli.imported(
        "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_value,y_value_50,"
        "y_value_20,extra_benchmark_config_str,gpu_name\n"
        'norm,ours,full,speed,ms,H,64,2,1,"{""B"": 8}",Card\nnorm,ours,,memory,MB,H,64,30,30,{},Card\n'
    )
    assert set(rows["machine"]) == {"Card"}
    assert cases(rows) == {
        ("norm.speed", '{"B": 8, "H": 64, "mode": "full", "provider": "ours"}', "seconds"): 2e-3,
        ("norm.memory", '{"H": 64, "provider": "ours"}', "MB"): 30,
    }


def test_google_benchmarks_csv_gives_the_cases_of_its_json(cli):
    times = {"": (1, 5, 2), "_mean": [9], "_median": [9], "_stddev": [9], "_max": [9]}
    lines = [f'"Copy/64{name}",{3 if name else 70},{time},0,us,2e+09,,' for name in times for time in times[name]]
    header = "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,error_occurred,error_message"
    rows = cli.imported(
        "\n".join(
            ["2024-01-01T10:00:00+00:00", "Running ./b", header, *lines, "Bad,,,,,,true,oom", "No,,,,,,false,old"]
        )
    ).set_index("benchmark")
    assert outcomes(rows) == {'{"param1": 64}': [2e-6], "{}": ["failed", "skipped"]}
    assert (rows.loc["Copy", "bandwidth_gbs"], rows.loc["Bad", "reason"]) == (pytest.approx(2), "oom")


def test_cases_that_fail_to_meet_do_not_pass(cli):
    header, before = "kernel,M,time_ms,cycles", ["a,1,1,100", "a,2,3,300"]
    assert "The sides differ in cycles" in verdicts(cli, header, before, ["a,1,2,200", before[1]], exit_code=2)
    assert verdicts(cli, header, before, ["a,1,2,200", before[1]], "--axes", "M", exit_code=1)["counts"]["slower"] == 1
    renamed = verdicts(cli, header, before, ["b,1,2,100", before[1]], exit_code=3)
    assert renamed["counts"] == {"missing": 1, "new": 1, "same": 1}
    partial = verdicts(cli, header, before, before[1:], exit_code=0)["conclusion"]
    assert partial.startswith("Compared only in part, with 1 case of the base not measured")


@pytest.mark.parametrize(
    ("header", "row"), [("kernel,M,time_ms,cycles", "a,8,{0},{0}00"), ("kernel,M,share,time_ms", "a,8,0.{0},{0}")]
)
def test_import_asks_when_a_column_moves_from_one_commit_to_the_next(cli, header, row):
    def imported(commit, value, *options, exit_code=0):
        sheet = cli.file("s.csv", f"{header}\n{row.format(value)}\n{row.format(7).replace('a', 'b')}")
        return cli("import", sheet, "--commit", commit, "--machine", "m", *options, exit_code=exit_code)

    imported("c1", 1)
    imported("c2", 1)
    assert "--axes" in imported("c3", 2, exit_code=2).stderr
    assert set(cli.rows()["commit"]) == {"c1", "c2"}
    imported("c3", 2, "--axes", "M")


def test_two_sheets_show_whether_a_column_of_decimals_is_an_axis(cli):
    header, before = "kernel,eps,time_ms", ["a,0.1,1", "b,0.2,3"]
    assert verdicts(cli, header, before, ["a,0.1,2", before[1]], exit_code=1)["counts"] == {"slower": 1, "same": 1}
    assert "--axes" in verdicts(cli, header, before, ["a,0.3,2", before[1]], exit_code=2)


def test_a_rate_is_anything_counted_per_time_or_per_cycle(cli):
    rates = ["ops/ms", "tokens/min", "FLOP/cycle", "rows per hour", "tok/s/GPU", "GHz", "s^-1"]
    units = [*rates, "ns/cycle", "cycles/op", "bytes/sample", "ms/step", "MB"]
    before, after = ([f"{unit},{value},{unit}" for unit in units] for value in (2, 1))
    found = verdicts(cli, "name,value,unit", before, after, exit_code=1)["cases"]
    assert {case["benchmark"] for case in found if case["verdict"] == "slower"} == set(rates)


def test_runs_at_different_times_that_read_the_same_value_all_count(cli):
    for minute in (1, 2, 1, 2):
        rows = cli.imported(f"benchmark,timestamp,time_s\nx,2024-01-01T00:0{minute}:00,1\n")
    assert outcomes(rows) == outcomes(cli.imported("benchmark,time_s\nx,1\n")) == {"{}": [1, 1]}


def test_undated_files_of_one_import_are_two_runs_unless_one_repeats_the_other(cli):
    sheets = ["x,1\ny,2", "x,1\ny,3", "x,1\ny,3\nz,4"]
    paths = [cli.file(f"{number}.csv", f"benchmark,time_s\n{rows}") for number, rows in enumerate(sheets)]
    for _ in range(2):
        cli("import", *paths, "--commit", "a", "--machine", "m")
    assert outcomes(cli.rows()) == {"{}": [1, 1, 2, 3, 4]}


@pytest.mark.parametrize(
    "content",
    [
        'N,Ours (GB/s)\n"4,096.000000","1,520.250000"',
        "Ours (GB/s),N,notes\n1520.25,4096,new tiles",
        "N,Ours \uff08GB/s\uff09\n\uff14\uff10\uff19\uff16,1520.25",
    ],
)
def test_a_perf_report_reads_the_same_after_a_spreadsheet_has_had_it(cli, content):
    assert outcomes(cli.imported(content)) == {'{"n": 4096, "provider": "Ours"}': [1520.25]}


@pytest.mark.parametrize(
    "content",
    [
        "name,iterations,real_time,cpu_time,time_unit\na,1,2,2,s\nTotal,1,2,2,",
        "kernel_name,kernel_provider,metric_name,metric_unit,x_name,x_value,y_value_50\na,b,c,s,H,1,2\nTotal,,,,,1,2",
        "routine,median_time,std_time,tb_per_sec,backend,m\na,2000,1,1,x,8\nTotal,2000,1,1,,8",
        "Benchmark,Device,Device Name,Skipped,CPU Time (sec)\na,0,Card,No,2\nTotal,0,,,2",
    ],
)
def test_a_row_of_totals_is_no_benchmark(cli, content):
    assert list(cli.imported(content, exit_code=3)["value"]) == [2]
