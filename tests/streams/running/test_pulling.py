"""Which files a store takes: from the landing directory, from S3 and over SFTP."""

import getpass
import os
import platform
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import asyncssh
import pytest

from forebay.compose.local import conda
from forebay.compose.local.folders import cache_folder
from forebay.schemas.errors import ForebayError
from forebay.schemas.settings import Settings
from tests.support.automation import failure, note, play, put, run, save, start
from tests.support.installation import Installation
from tests.support.server import numbered
from tests.support.waiting import eventually


def drop(folder, **files):
    for name, number in files.items():
        (folder / f"{name}.csv").write_text(f"n\n{number}\n")


def numbers(server, dataset):
    return [n for (n,) in server.rows(dataset)]


def test_files_are_taken_once_and_in_name_order(server, dataset, landing, tmp_path):
    drop(landing, part10=10, part2=2, part1=1, **{".hidden": 99})
    (landing / "part3.csv.part").write_text("n\n99\n")
    (tmp_path / "secret.csv").write_text("n\n99\n")
    (landing / "link.csv").symlink_to(tmp_path / "secret.csv")

    assert note(run(server, dataset)) == "It took 3 of 3 files."
    drop(landing, part1=1, part2=22, part0=0)  # the first is only touched
    assert note(run(server, dataset)) == "It took 2 of 4 files."

    assert numbers(server, dataset) == [1, 2, 10, 0, 22]
    assert len(list(server.pages("executions", source=dataset))) == 5


def test_a_file_that_is_being_written_waits_with_those_after_it(server, dataset, landing):
    drop(landing, a=1, c=4)
    with (landing / "b.csv").open("w") as slow:
        print("n\n2", file=slow, flush=True)
        assert "b.csv is still being written" in note(run(server, dataset))
        assert numbers(server, dataset) == [1]
        print("3", file=slow)

    run(server, dataset)

    assert numbers(server, dataset) == [1, 2, 3, 4]


def test_neither_run_nor_rebuild_takes_what_was_rolled_back_or_erased(server, dataset, landing):
    drop(landing, a=1, b=2, c=3, d="4\n6")
    run(server, dataset)
    server.load(dataset, "n\n5\n")
    _, d, c, b, _ = server.executions(dataset)
    server.do(b, "rollback")
    server.delete(c, "everything").raise_for_status()
    (landing / "c.csv").rename(landing / "e.csv")
    (landing / "d.csv").rename(landing / "f.csv")
    server.do(server.load(dataset, "n\n7\n"), "rollback")
    drop(landing, g=7)
    server.define(dataset, {"n": "integer"}, filters=[{"exclude": "n == 4"}])

    assert note(run(server, dataset, "rebuild")) == "It took 2 of 5 files."
    assert note(run(server, dataset)) == "It took 0 of 5 files."

    assert numbers(server, dataset) == [1, 6, 5]
    assert server.again(d)["replaced_by"]


@pytest.mark.parametrize(
    ("mode", "contents", "expected"),
    [("append", ["1", "1\n2"], [1, 2]), ("overwrite", ["1", "2", "1"], [1])],
)
def test_a_file_that_changes_under_its_name(server, dataset, landing, mode, contents, expected):
    server.define(dataset, {"n": "integer"}, default_mode=mode)
    (landing / "real").mkdir()
    (landing / "a.csv").symlink_to("real/a.csv")
    for content in contents:
        drop(landing / "real", a=content)
        run(server, dataset)

    assert numbers(server, dataset) == expected


def test_a_bad_file_fails_the_job_once_and_the_others_load(server, dataset, landing):
    server.define(dataset, {"n": "integer"})
    drop(landing, a=1, b="two", c=3)

    job = run(server, dataset, status="completedWithError")

    assert (job["error"]["code"], "b.csv" in job["error"]["message"]) == ("too_many_rejects", True)
    assert (note(run(server, dataset)), numbers(server, dataset)) == (
        "It took 0 of 3 files.",
        [1, 3],
    )


@pytest.mark.parametrize(
    "source",
    [
        {"landing": "../postgres"},
        {"landing": "/etc"},
        {"url": "file:///etc"},
        {"url": "simplecache::s3://bucket"},
        {"url": "https://example.invalid/a.csv?token=hunter2"},
        {"url": "postgresql://user:hun/ter2@example.invalid/db"},
        {"url": "postgresql://example.invalid/db?sslpassword=hunter2"},
    ],
)
def test_a_source_that_could_leak_is_refused(server, dataset, source):
    refusal = put(server, "source", dataset, **source)

    assert (refusal.status_code, "ter2" in refusal.text) == (400, False)


@contextmanager
def serving(call, port):
    process = subprocess.Popen(call)
    try:

        def listens():
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", port))

        eventually(listens)
        yield
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def rclone():
    try:
        cache = cache_folder(Settings.from_environment(os.environ))
        return conda.install("rclone", 1, cache, needed="an S3 server") / "rclone"
    except ForebayError:
        if platform.machine() == "x86_64":
            raise
        pytest.skip("conda-forge has no rclone for this machine")


@pytest.fixture
def s3(rclone, tmp_path, dataset):
    """The folder that rclone's S3 server has the objects in, the source, and a wrong one."""
    folder, port = tmp_path / "bucket" / "in", Installation.free_port()
    folder.mkdir(parents=True)
    options = [
        "--addr",
        f"127.0.0.1:{port}",
        "--auth-key",
        f"key,secret-{dataset}",
        "--dir-cache-time",
        "0s",
    ]
    credentials = {
        "key": "key",
        "secret": f"secret-{dataset}",
        "endpoint_url": f"http://127.0.0.1:{port}",
    }
    with serving([rclone, "serve", "s3", "--config", "", *options, tmp_path], port):
        yield folder, "s3://bucket/in/*.csv", credentials, {"secret": f"wrong-{dataset}"}


@pytest.fixture
def sftp(tmp_path):
    if not (sshd := shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("OpenSSH's server is not installed")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    folder, port = tmp_path / "in", Installation.free_port()
    folder.mkdir()
    options = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": tmp_path / "host",
        "AuthorizedKeysFile": tmp_path / "user.pub",
        "StrictModes": "no",
        "UsePAM": "yes" if os.geteuid() == 0 else "no",
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
        "PidFile": "none",
        "Subsystem": "sftp internal-sftp",
    }
    (tmp_path / "config").write_text(
        "".join(f"{name} {value}\n" for name, value in options.items())
    )
    credentials = {
        "host_key": (tmp_path / "host.pub").read_text(),
        "private_key": (tmp_path / "user").read_text(),
    }
    with serving([sshd, "-D", "-e", "-f", tmp_path / "config"], port):
        url = f"sftp://{getpass.getuser()}@127.0.0.1:{port}{folder}"
        yield folder, url, credentials, {"host_key": (tmp_path / "user.pub").read_text()}


@pytest.fixture
def sftp_by_password(rclone, tmp_path, dataset):
    """By rclone, as OpenSSH takes only the password of one of the machine's accounts."""
    key, folder = asyncssh.generate_private_key("ssh-ed25519"), tmp_path / "in"
    key.write_private_key(tmp_path / "host")
    folder.mkdir()
    port, password = Installation.free_port(), f"secret-{dataset}"
    options = [
        *("--addr", f"127.0.0.1:{port}", "--key", tmp_path / "host", "--authorized-keys", ""),
        *("--user", "partner", "--pass", password, "--dir-cache-time", "0s"),
    ]
    credentials = {"host_key": key.export_public_key().decode(), "password": password}
    with serving([rclone, "serve", "sftp", "--config", "", *options, tmp_path], port):
        url = f"sftp://partner@127.0.0.1:{port}/in"
        yield folder, url, credentials, {"password": f"wrong-{dataset}"}


@pytest.mark.parametrize("kind", ["s3", "sftp", "sftp_by_password"])
def test_pulling_from_and_exporting_to_another_server(server, shared_stack, dataset, request, kind):
    folder, url, credentials, wrong = request.getfixturevalue(kind)
    (folder / "2.csv").write_bytes(numbered(3, 300_000))
    (folder / "1.csv").write_bytes(numbered(0, 3))
    answers = [
        save(server, "source", dataset, url=url, credentials=credentials | wrong, settle="1s")
    ]
    save(server, "store", dataset, source=dataset)
    answers.append(run(server, dataset, status="completedWithError"))
    answers.append(save(server, "source", dataset, url=url, credentials=credentials, settle="1s"))

    assert answers[1]["error"]["code"] == "source_failed"
    assert note(run(server, dataset)) == "It took 2 of 2 files."
    assert note(run(server, dataset)) == "It took 0 of 2 files."
    assert server.sql(
        f"SELECT count(*), min(id) FILTER (WHERE _load = 2) FROM {server.table(dataset)}"
    ) == [(300_000, 3)]

    export = {
        "type": "export",
        "sql": f"SELECT id FROM {dataset} WHERE id < 2",
        "to": dataset,
        "file": "out/${n}.csv",
    }
    for _ in range(2):
        play(server, dataset, export, parameters={"n": "ids"})
    assert {file.name: file.read_text() for file in (folder / "out").iterdir()} == {
        "ids.csv": "id\n0\n1\n"
    }
    assert start(server, dataset, {"n": "../../x"}).json()["code"] == "invalid_path"
    assert failure(server, dataset, export | {"file": "out"})["code"] == "invalid_path"

    records = [
        r.value() or b""
        for topic in ("events", "commands", "access")
        for r in server.records(topic)
    ]
    logs = "".join(log.read_text() for log in (shared_stack.folder / "logs").glob("*.log"))
    right = credentials["private_key"].splitlines()[2] if kind == "sftp" else f"secret-{dataset}"
    for secret in (right, f"wrong-{dataset}"):
        assert secret not in f"{answers}{logs}{server.get('sources')}"
        assert not any(secret.encode() in record for record in records)
