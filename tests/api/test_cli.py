import json
import os
import pty
import select
import signal
import subprocess
import sys
import zipfile

from tests.support.server import numbered
from tests.support.waiting import eventually


def test_load_history_show_and_rejects(forebay, server, dataset, tmp_path):
    (tmp_path / f"{dataset}.csv").write_text("a,b\n1,2\n")
    first = forebay("load", f"{dataset}.csv")
    assert first.returncode == 0, first.stderr
    assert server.url in first.stderr
    assert f"Created the dataset {dataset}" in first.stderr

    (tmp_path / "more.csv").write_text("a,b\n" + "3,4\n" * 1200 + "5,\x1b[2Jten\n6\n7,8\n")
    second = forebay("load", "more.csv", "--dataset", dataset)
    summary, ugly, bad, advice, undo = second.stdout.splitlines()
    assert summary.startswith(f"more.csv → data.{dataset}   1,203 read   1,201 loaded   2 rejected")
    assert ugly.split() == ["line", "1,202", "b", r'"\x1b[2Jten"', "is", "not", "an", "integer"]
    assert "expected 2 fields, found 1" in bad

    newest, oldest = json.loads(forebay("history", dataset, "--json").stdout)["items"]
    assert newest["id"] in advice
    assert undo == f"Undo this load with `forebay rollback {newest['id']}`."
    assert oldest["id"] in forebay("history").stdout
    assert "1,203 read = 1,201 good + 1 bad + 1 ugly" in forebay("show", newest["id"]).stdout
    assert json.loads(forebay("show", newest["id"], "--json").stdout) == newest
    assert r"line 1,202 (ugly): 5,\x1b[2Jten" in forebay("rejects", newest["id"]).stdout
    assert json.loads(forebay("rejects", newest["id"], "--json").stdout)["items"] == server.rejects(
        newest
    )


def test_load_prints_json_and_takes_read_options(forebay, server, dataset, tmp_path):
    (tmp_path / "f").write_text("a:b\n1:x\n")

    done = forebay("load", "f", "-d", dataset, "--json", "--delimiter", ":", "--no-infer")

    assert json.loads(done.stdout)["status"] == "loaded"
    assert server.rows(dataset) == [("1", "x")]


def test_a_terminal_gets_a_progress_bar(forebay, dataset, tmp_path):
    (tmp_path / "big.csv").write_bytes(numbered(0, 50_000))
    reading, terminal = pty.openpty()

    done = forebay("load", "big.csv", "-d", dataset, "--compress", stderr=terminal, TERM="xterm")

    os.close(terminal)
    shown = os.read(reading, 1 << 16).decode(errors="replace")
    os.close(reading)
    assert done.returncode == 0
    assert all(
        word in shown for word in ("big.csv", "compressing", "uploading", "validating", "loading")
    )


def test_exit_codes(forebay, server, dataset, tmp_path):
    (tmp_path / "empty.csv").touch()

    failed = forebay("load", "empty.csv", "-d", dataset)
    assert (failed.returncode, "The file is empty" in failed.stdout) == (1, True)
    assert forebay("load", "missing.csv").returncode == 2
    assert forebay("load", "empty.csv", "-d", "no/slash").returncode == 2
    assert forebay("load", "empty.csv", "--delimiter", "ab").returncode == 2
    assert forebay("show", "nothing").returncode == 1
    assert "Send a token" in forebay("history", FOREBAY_URL=server.url, FOREBAY_TOKEN="no").stderr


def test_the_local_token_goes_to_no_other_server(forebay):
    done = forebay("history", FOREBAY_URL="http://127.0.0.1:9")

    assert (done.returncode, done.stderr) == (2, "Error: Set FOREBAY_TOKEN as well.\n")


def test_client_commands_import_nothing_heavy():
    code = "import sys, forebay.compose.main; print(*sys.modules)"

    imported = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()

    assert "click" in imported
    assert not {"faust", "pyarrow", "numpy", "litestar", "aiokafka", "asyncpg"} & set(imported)


def test_preview_and_analyze(forebay, server, dataset, tmp_path):
    (tmp_path / "a.csv").write_text("Day;Price\n31.01.2024;1,50\n01.02.2024;2,00\n")
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as archive:
        archive.writestr("a.csv", numbered(0, 300_000))

    shown = [line.split() for line in forebay("preview", "a.csv").stdout.splitlines()]
    assert shown[2:5] == [["day", "price"], ["date", "number"], ["2024-01-31", "1.50"]]
    assert " ".join(shown[-1]) == "No major issues were found."
    assert json.loads(forebay("preview", "large.zip", "--json").stdout)["member"] == "a.csv"

    forebay("load", "a.csv", "-d", dataset)
    price = forebay("analyze", dataset, "--field", "price").stdout.splitlines()[2]
    assert price.split()[:6] == ["price", "number", "0", "2", "1.50", "2.00"]


def test_define_approve_and_read_back(forebay, dataset, tmp_path):
    (tmp_path / "d.yaml").write_text(
        "fields: [{name: id, type: integer}, {name: n, type: number}]\nprimaryKey: id"
    )
    (tmp_path / "a.csv").write_text("id,n\n1,1.50\n2,x\n3,3\n4,4\n")
    assert f"{dataset}, version 1" in forebay("define", dataset, "d.yaml").stdout
    assert dataset in forebay("datasets").stdout

    assert "3 would load" in forebay("load", "a.csv", "-d", dataset, "--dry-run").stdout
    waiting = forebay("load", "a.csv", "-d", dataset, "--json")
    execution = json.loads(waiting.stdout)["id"]
    assert waiting.returncode == 3
    assert "not_a_number" in forebay("rejects", execution, "--causes").stdout
    approved = forebay("approve", execution)
    assert (approved.returncode, "3 loaded" in approved.stdout) == (0, True)
    assert forebay("terminate", execution).returncode == 1
    again = forebay("load", "a.csv", "-d", dataset)
    assert (again.returncode, f"already loaded by {execution}" in again.stdout) == (0, True)

    forebay("rejects", execution, "--rows", "-o", "fix.csv")
    (tmp_path / "fix.csv").write_text(
        (tmp_path / "fix.csv").read_text().replace("x", "2") + "3,30\n"
    )
    assert (
        "(1 inserted, 1 updated)"
        in forebay("load", "fix.csv", "-d", dataset, "--mode", "upsert").stdout
    )
    assert forebay("export", dataset).stdout == "id,n\n1,1.50\n4,4\n2,2\n3,30\n"
    assert forebay("rows", dataset, "-n", "1").stdout.split() == [
        "id",
        "n",
        "_load",
        "_line",
        "1",
        "1.50",
        "1",
        "2",
    ]
    assert "load.approved" in [
        each["event"] for each in json.loads(forebay("log", execution, "--json").stdout)["items"]
    ]


def test_a_rollback_shows_its_change_and_asks_on_a_terminal(forebay, server, dataset):
    first, second, third = (
        server.load(dataset, f"a\n{n}\n", filename=f"{n}.csv") for n in (1, 2, 3)
    )

    declined = forebay("rollback", "--to", first["id"], typed="n")
    assert declined.returncode == 1
    assert f"Would roll back load 2: {second['id']} (2.csv)" in declined.stderr
    assert ("2 rows deleted" in declined.stderr, len(server.rows(dataset))) == (True, 3)

    assert "1 row deleted" in forebay("rollback", second["id"], typed="y").stdout
    assert json.loads(forebay("rollback", third["id"], "--json").stdout)["undone"] == [third["id"]]
    assert "1 loaded" in forebay("rerun", second["id"]).stdout
    assert server.rows(dataset) == [(1,), (2,)]
    assert "Rolled back" in forebay("show", third["id"]).stdout
    assert (
        third["id"]
        in forebay("history", dataset, "--status", "rolled_back", "--filename", "3*").stdout
    )


def test_what_cannot_be_undone_needs_consent(forebay, server, dataset):
    load = server.load(dataset, "a\n1\n")
    server.sql(f"DELETE FROM {load['table']}")

    verified = forebay("verify", dataset)
    assert (verified.returncode, "1 removed" in verified.stdout) == (1, True)
    assert forebay("rebuild", dataset).returncode == 1
    assert "1 row inserted" in forebay("rebuild", dataset, typed="y").stdout
    for command in (("drop", dataset), ("delete", load["id"], "--scope", "everything")):
        assert forebay(*command).returncode == 2
        assert forebay(*command, "--yes").returncode == 0
    assert [each["kind"] for each in server.executions(dataset)] == [
        "drop",
        "rebuild",
        "rebuild",
        "rebuild",
    ]


def test_adopt(forebay, server, dataset):
    server.sql(f"CREATE TABLE public.{dataset} AS SELECT 1 AS a")

    assert "with 1 row as load 1" in forebay("adopt", f"public.{dataset}").stdout


def test_load_takes_patterns_and_standard_input(forebay, server, dataset, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for number in (10, 2):
        (tmp_path / f"in/deep/part-{number}.csv").write_text(f"a\n{number}\n")

    done = forebay("load", "in/**/*.csv", "-", "-d", dataset, piped="a\n99\n")

    assert (done.returncode, server.rows(dataset)) == (0, [(2,), (10,), (99,)])
    assert forebay("load", "-").returncode == forebay("load", "in/*.txt").returncode == 2


def test_ctrl_c_cancels_the_upload(server, dataset):
    environment = {**os.environ, "FOREBAY_URL": server.url, "FOREBAY_TOKEN": server.token}
    call = [sys.executable, "-m", "forebay", "load", "-", "-d", dataset]
    with subprocess.Popen(
        call,
        env=environment,
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as loading:
        loading.stdin.write(numbered(0, 300_000))
        server.latest(dataset, lambda each: each["upload"]["resumable"]["received"])

        loading.send_signal(signal.SIGINT)

        assert loading.wait(60) == 1
    assert [each["status"] for each in server.executions(dataset)] == ["terminated"]


def test_the_shell_completes_commands_and_datasets(forebay, server, dataset):
    server.load(dataset, "a\n1\n")

    def completed(words):
        asked = {"COMP_WORDS": f"forebay {words}", "COMP_CWORD": str(len(words.split()))}
        return forebay(_FOREBAY_COMPLETE="bash_complete", **asked).stdout

    assert "_FOREBAY_COMPLETE" in forebay("completion", "zsh").stdout
    assert ("rollback" in completed("rol"), dataset in completed(f"history {dataset[:-2]}")) == (
        True,
        True,
    )


def test_token_status_and_events(forebay, server, dataset, tmp_path):
    made = forebay(
        "token", "create", "acme", "-g", f"{dataset}=upload,read,create", "--expires-in", "1d"
    )
    partner = {"FOREBAY_TOKEN": made.stdout.strip()}
    assert forebay("status", **partner).stdout == "Nothing needs a person.\n"
    for name, text in (("first", "a\n1\n"), ("held", "a\n1\n2\n3\n4\nx\n"), ("bad", "a\nx\n")):
        forebay("load", "-", "-d", dataset, "--filename", name, piped=text, **partner)

    status = forebay("status", **partner)
    assert (status.returncode, [line.split()[0] for line in status.stdout.splitlines()]) == (
        1,
        ["waiting", "failed"],
    )
    forebay("load", "-", "-d", dataset, "--filename", "bad", piped="a\n7\n", **partner)
    assert "failed" not in forebay("status", **partner).stdout
    assert "Lag: " in forebay("status").stdout
    printed = forebay("events", "--json", **partner).stdout.splitlines()
    assert list(map(json.loads, printed)) == server.events(dataset)

    [listed] = [line for line in forebay("token", "list").stdout.splitlines() if dataset in line]
    forebay("token", "revoke", listed.split()[0])
    assert "neither expired nor revoked" in forebay("history", **partner).stderr
    assert forebay("token", "create", "acme", "-g", "x=uplaod").returncode == 2


def test_events_follow(server, dataset):
    environment = {**os.environ, "FOREBAY_URL": server.url, "FOREBAY_TOKEN": server.token}
    call = [
        sys.executable,
        "-m",
        "forebay",
        "events",
        dataset,
        "--follow",
        "--type",
        "*.load.completed",
    ]
    with subprocess.Popen(call, env=environment, stdout=subprocess.PIPE, text=True) as following:
        try:
            eventually(
                lambda: (
                    server.load(dataset, "a\n1\n", force="true")
                    and select.select([following.stdout], [], [], 0.3)[0]
                )
            )
            assert following.stdout.readline().split()[1:3] == [dataset, "forebay.load.completed"]
        finally:
            following.kill()


def test_an_idempotency_key_follows_each_file(forebay, server, dataset, tmp_path):
    for number in (2, 1):
        (tmp_path / f"{number}.csv").write_text(f"a\n{number}\n")
        assert (
            forebay("load", "*.csv", "-d", dataset, "--idempotency-key", "K", "--force").returncode
            == 0
        )

    assert server.rows(dataset) == [(2,), (1,)]
