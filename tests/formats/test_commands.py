import bz2
import gzip
import hashlib
import json
import lzma

import pytest

from perf_history.formats import source
from perf_history.store.folder import Store
from tests.support.results import ResultsFolder, commit_hash, project_in, stored_row

SHEET = "benchmark,hidden,time_us\ngate,4096,2\ngate,512,1\n"
SUPPLIED = ("--commit", "abc123", "--machine", "m")


class TestImport:
    def test_json_summary_and_importing_twice_changes_nothing(self, cli):
        path = cli.file("a.csv", SHEET)
        first = json.loads(cli("import", path, path, *SUPPLIED, "--json").stdout)
        files = Store(cli.folder / "store").run_files()
        second = json.loads(cli("import", path, *SUPPLIED, "--json").stdout)

        assert (first["files"], first["rows_added"], first["run_id"]) == ({"csv": 2}, 2, cli.rows()["run_id"][0])
        assert (second["rows_read"], second["rows_added"], second["run_id"]) == (2, 0, None)
        assert Store(cli.folder / "store").run_files() == files

    @pytest.mark.parametrize(("given", "asked_for"), [(SUPPLIED[:2], "--machine"), (SUPPLIED[2:], "--commit")])
    def test_what_a_file_lacks_is_asked_for(self, cli, given, asked_for):
        assert f"Give one with {asked_for}" in cli("import", cli.file("a.csv", SHEET), *given, exit_code=2).stderr

    @pytest.mark.parametrize("name", ["", " ", "caf\udce9"])
    def test_a_blank_or_undecodable_name_is_refused(self, cli, name):
        assert "blank or not" in cli("import", cli.file("a.csv", SHEET), "--machine", name, exit_code=2).stderr

    def test_options_fill_gaps_and_overrule_nothing(self, cli):
        path = cli.file("a.csv", "benchmark,machine,time_us\nx,A5,1\nx,,1\n")
        assert "--machine was not used where" in cli("import", path, *SUPPLIED).stderr
        assert list(cli.rows()["machine"]) == ["A5", "m"]

    def test_a_selection_limits_what_is_stored(self, cli):
        assert list(cli.imported(SHEET, "-K", "hidden=512")["value"]) == [1e-6]
        assert "Did you mean 'hidden'" in cli("import", "input", *SUPPLIED, "-K", "hiden=1", exit_code=2).stderr

    def test_a_folder_is_searched_and_packed_files_are_unpacked(self, cli):
        (cli.folder / "deep" / "er").mkdir(parents=True)
        (cli.folder / "deep" / "er" / "circle").symlink_to(cli.folder)
        cli.file("README.md", "not results")
        for number, (suffix, packer) in enumerate({"gz": gzip, "xz": lzma, "bz2": bz2}.items(), start=1):
            cli.file(f"deep/er/a.csv.{suffix}", packer.compress(f"benchmark,time_s\nx,{number}\n".encode()))
        cli("import", ".", *SUPPLIED)
        assert sorted(cli.rows()["value"]) == [1, 2, 3]

    def test_an_unreadable_file_among_others_gives_exit_code_3(self, cli):
        done = cli("import", cli.file("a.json", '{"x": 1}'), cli.file("b.csv", SHEET), *SUPPLIED, exit_code=3)
        assert "a.json: this JSON is in none of the known formats" in done.stderr
        assert len(cli.rows()) == 2

    def test_nothing_to_read_is_a_usage_error(self, cli):
        assert "absent: no such file" in cli("import", "absent", exit_code=2).stderr
        assert "no result files" in cli("import", ".", exit_code=2).stderr

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (b" \n", "empty"),
            (b"PK\x03\x04sheet", "save the sheet as CSV"),
            (gzip.compress(SHEET.encode())[:-9], "cannot be unpacked"),
            (b'{"a":' * 100_000, "nested too deeply"),
            (b'{"a": 1' + b"0" * 10_000 + b"}", "too many digits"),
            (b"x" * (source.MAX_LINE_CHARACTERS + 1), "line 1 is longer than the limit"),
            (b"," * 2000 + b"x", "limit of 1,000 columns"),
            (b"benchmark,time_us\n" + b"x,y\n" * 100_000, "more than 1,000 entries are unreadable"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_hopeless_input_is_refused(self, cli, content, cause):
        assert cause in cli.refusal(content)

    def test_the_size_limit_holds_before_reading_and_while_unpacking(self, cli, monkeypatch):
        with (cli.folder / "huge.csv").open("wb") as file:
            file.truncate(source.MAX_FILE_BYTES + 1)
        assert "limit of 512 MB" in cli("import", "huge.csv", exit_code=2).stderr
        monkeypatch.setattr(source, "MAX_FILE_BYTES", 1_000_000)
        assert "limit of 1 MB" in cli.refusal(gzip.compress(b"x" * 2_000_000))


class TestCommitsInGit:
    @pytest.fixture(autouse=True)
    def inside_the_project(self, cli, repository, monkeypatch):
        project_in(repository.root, perf_history={"store": str(cli.folder / "store")})
        monkeypatch.chdir(repository.root)

    def test_tags_and_short_hashes_become_full_hashes(self, cli, repository):
        commit = repository.commit("Tune the gate", date="2024-05-01T12:00:00Z")
        repository.git("tag", "-a", "v1", "-m", "release")
        path = cli.file("a.csv", f"commit,benchmark,time_us\n{commit[:7].upper()},x,1\n,y,1\n")
        cli("import", path, "--commit", "v1", "--machine", "m", store=None)

        rows = cli.rows()[["commit", "commit_subject", "commit_date"]].astype(str).drop_duplicates()
        assert rows.to_numpy().tolist() == [[commit, "Tune the gate", "2024-05-01 12:00:00+00:00"]]

    def test_a_misspelt_revision_is_refused(self, cli, repository):
        repository.commit("first")
        done = cli("import", cli.file("a.csv", SHEET), "--commit", "mian", exit_code=2, store=None)
        assert "no commit 'mian'" in done.stderr

    def test_a_prefix_of_two_commits_is_refused_with_both(self, cli, repository):
        repository.commit("first")
        header = (
            f"tree {repository.git('rev-parse', 'HEAD^{tree}')}\nauthor A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000\n"
        )
        seen = {}
        for number in range(70_000):
            body = f"{header}\n{number}\n"
            prefix = hashlib.sha1(f"commit {len(body)}\0{body}".encode()).hexdigest()[:4]
            if seen.setdefault(prefix, body) != body:
                break
        both = [repository.git("hash-object", "-wtcommit", cli.file("object", text)) for text in (seen[prefix], body)]

        in_file = cli("import", cli.file("a.csv", f"commit,machine,name,time_us\n{prefix},m,x,1"), exit_code=2)
        as_option = cli("import", cli.file("b.csv", SHEET), "--commit", prefix, "--machine", "m", exit_code=2)
        assert all(commit in done.stderr for commit in both for done in (in_file, as_option))

    def test_export_first_takes_in_what_plain_asv_wrote(self, cli, repository):
        ResultsFolder(repository.root / "results").write(0, {"time_x": [[1.0], []]})
        assert "time_x" in cli("export", store=None).stdout


class TestExport:
    @pytest.fixture(autouse=True)
    def store(self, cli):
        store = Store(cli.folder / "store")
        for number in range(2):
            store.add([stored_row(number, {"hidden": size}, machine=name) for size in (1, 2) for name in "ab"])
        return store

    def test_filters_combine(self, cli):
        done = cli("export", "--format", "jsonl", "--commit", commit_hash(1)[:8], "--machine", "b", "-K", "hidden=2")
        entry = json.loads(done.stdout)
        assert (entry["commit"], entry["cluster"], entry["params"]) == (commit_hash(1), "b", {"hidden": 2})

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            (["--format", "jsnl"], "Did you mean 'jsonl'"),
            (["--out", "a.txt"], "Give --format"),
            (["--format", "asv"], "Name one with --out"),
            (["--format", "csv", "--out", "store"], "is a folder"),
            (["--json"], "Give --out too"),
            (["--machine", "c"], "Known: a, b"),
            (["--commit", "beef"], "nothing of commit beef"),
            (["--commit", "0000"], f"{commit_hash(0)}, {commit_hash(1)}"),
            (["-K", "hidden=3"], "selects none"),
        ],
    )
    def test_mistakes_are_explained(self, cli, options, cause):
        assert cause in cli("export", *options, exit_code=2).stderr

    def test_a_damaged_store_file_gives_exit_code_3_and_the_rest(self, cli, store):
        next(store.runs.iterdir()).write_bytes(b"cut")
        summary = json.loads(cli("export", "--out", "a.csv", "--json", exit_code=3).stdout)
        assert (summary["rows_written"], len(summary["problems"])) == (4, 1)

    def test_asv_says_what_it_cannot_hold(self, cli, store):
        store.add([stored_row(benchmark="sparse", params=dict.fromkeys("abcd", size)) for size in range(20)])
        done = cli("export", "--format", "asv", "--out", "tree", exit_code=3)
        assert "asv cannot hold all of sparse: its axes make 160,000 cases" in done.stderr
        assert "Exported 8 rows" in done.stdout
