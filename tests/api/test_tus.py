"""Resumable uploads, by real clients and by hand."""

import base64
import hashlib
import io
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from tusclient.client import TusClient

from tests.support.server import OpenUpload, Server, numbered
from tests.support.waiting import eventually

ROWS = 150_000
FILE = numbered(0, ROWS)
TUS = {"Tus-Resumable": "1.0.0"}
PART = {**TUS, "Content-Type": "application/offset+octet-stream"}
NODE_MODULES = Path(__file__).parents[1] / "node_modules"


def encoded(**metadata):
    return ",".join(
        f"{name} {base64.b64encode(value.encode()).decode()}" for name, value in metadata.items()
    )


def create(server, dataset, length=None, **metadata):
    size = {"Upload-Defer-Length": "1"} if length is None else {"Upload-Length": str(length)}
    headers = {**TUS, **size, "Upload-Metadata": encoded(dataset=dataset, **metadata)}
    return server.http.post("/v1/uploads", headers=headers).raise_for_status().headers["location"]


def patch(server, url, offset, content, **headers):
    return server.http.patch(
        url, content=content, headers={**PART, "Upload-Offset": str(offset), **headers}
    )


def offset_of(server, url):
    return int(server.http.head(url, headers=TUS).raise_for_status().headers["upload-offset"])


def execution_of(url):
    return {"id": url.rpartition("/")[2]}


def received(server, url):
    return server.again(execution_of(url))["upload"]["resumable"]["received"]


def assert_loaded(server, url, dataset):
    execution = server.ended(execution_of(url))
    assert execution["upload"]["content"]["sha256"] == hashlib.sha256(FILE).hexdigest()
    assert server.sql(f"SELECT count(DISTINCT id), count(*) FROM {execution['table']}") == [
        (ROWS, ROWS)
    ]
    assert server.job(dataset, "verify").is_success


@pytest.mark.parametrize("options", [{}, {"chunk_size": 900_001, "upload_checksum": True}])
def test_tuspy(server, dataset, options):
    client = TusClient(f"{server.url}/v1/uploads", {"Authorization": f"Bearer {server.token}"})
    metadata = {"dataset": dataset, "filename": "é.csv", "mode": "overwrite"}
    first = client.uploader(file_stream=io.BytesIO(FILE), metadata=metadata, **options)
    first.upload(stop_at=2_000_000)

    client.uploader(file_stream=io.BytesIO(FILE), url=first.url, **options).upload()

    assert_loaded(server, first.url, dataset)
    assert [(e["filename"], e["mode"]) for e in server.executions(dataset)] == [
        ("é.csv", "overwrite")
    ]


@pytest.mark.skipif(
    not (shutil.which("node") and NODE_MODULES.exists()), reason="run `npm install` in tests/"
)
@pytest.mark.parametrize("way", ["resumed", "deferred", "overridden"])
def test_tus_js_client(server, dataset, tmp_path, way):
    (file := tmp_path / "f.csv").write_bytes(FILE)
    call = [
        "node",
        Path(__file__).with_name("tus_upload.js"),
        f"{server.url}/v1/uploads",
        dataset,
        file,
        way,
    ]

    done = subprocess.run(
        call, env={**os.environ, "TOKEN": server.token}, capture_output=True, text=True, timeout=100
    )

    assert done.returncode == 0, done.stderr
    assert_loaded(server, done.stdout.strip(), dataset)


def test_it_resumes_through_another_server_while_the_stale_request_is_open(installation, dataset):
    server, other_port = installation.start(), installation.free_port()
    installation.spawn("serve", port=other_port)
    other = Server(f"http://127.0.0.1:{other_port}", server.token, server.dsn, server.kafka)
    url = create(server, dataset, len(FILE))
    with OpenUpload(server, "PATCH", url, {**PART, "Upload-Offset": "0"}) as stale:
        stale.send(FILE[:1_500_000])
        eventually(lambda: received(server, url) == 1_500_000)
        installation.wait_for("/healthz", other)
        assert offset_of(other, url) == 1_500_000

        stale.send(b"not,of,this file\n" * 10)
        assert stale.finish()[0] == 409
    assert patch(other, url, 1_500_000, FILE[1_500_000:]).status_code == 204

    assert_loaded(server, url, dataset)


def test_it_resumes_after_a_cut_connection_and_a_restart(installation, dataset):
    server = installation.start()
    url = create(server, dataset)
    with OpenUpload(server, "PATCH", url, {**PART, "Upload-Offset": "0"}) as cut:
        cut.send(FILE[:1_000_000])
        eventually(lambda: received(server, url))
    installation.kill()
    installation.erase_database()

    installation.start()

    offset = eventually(lambda: server.http.head(url, headers=TUS).headers.get("upload-offset"))
    assert 0 < int(offset) <= 1_000_000
    assert server.sql("SELECT to_regclass(%s)", f"{installation.name}_data.{dataset}") == [(None,)]
    patch(
        server, url, offset, FILE[int(offset) :], **{"Upload-Length": str(len(FILE))}
    ).raise_for_status()
    assert_loaded(server, url, dataset)


def test_a_damaged_part_counts_for_nothing(server, dataset):
    url = create(server, dataset, len(FILE))
    checksum = {
        "Upload-Checksum": f"sha256 {base64.b64encode(hashlib.sha256(FILE).digest()).decode()}"
    }

    assert patch(server, url, 0, FILE.replace(b"7", b"8"), **checksum).status_code == 460
    assert patch(server, url, 0, FILE, **checksum).headers["upload-offset"] == str(len(FILE))

    assert_loaded(server, url, dataset)
    assert server.do(execution_of(url), "rerun")["rows"]["inserted"] == ROWS


def test_the_protocols_refusals(server, dataset):
    url, http = create(server, dataset, 4), server.http
    offered = http.options("/v1/uploads").headers["tus-extension"].split(",")
    assert {"creation", "creation-defer-length", "checksum", "termination", "expiration"} <= set(
        offered
    )

    def creating(metadata, **headers):
        return http.post("/v1/uploads", headers={**TUS, "Upload-Metadata": metadata, **headers})

    one, named = {"Upload-Length": "1"}, encoded(dataset=dataset)
    for status, response in (
        (412, http.head(url)),
        (415, http.patch(url, content=b"a", headers={**TUS, "Upload-Offset": "0"})),
        (409, patch(server, url, 1, b"a")),
        (413, patch(server, url, 0, b"a\n1\n2\n")),
        (400, patch(server, url, 0, b"a", **{"Upload-Length": "9"})),
        (400, patch(server, url, 0, b"a", **{"Upload-Checksum": "crc32 AAAA"})),
        (404, http.head("/v1/uploads/nothing", headers=TUS)),
        (400, creating(named)),
        (400, creating("dataset !", **one)),
        (400, creating(encoded(dataset=dataset, delimeter=";"), **one)),
        (413, creating(named, **{"Upload-Length": str(1 << 50)})),
        (204, http.delete(url, headers=TUS)),
        (410, http.head(url, headers=TUS)),
        (410, patch(server, url, 0, b"a\n1\n")),
    ):
        assert (response.status_code, response.headers["tus-resumable"]) == (status, "1.0.0")
    assert server.ended(execution_of(create(server, dataset, 0)))["error"]["code"] == "empty_file"


def test_an_upload_that_is_left_expires(installation, dataset):
    server = installation.start(unfinished_hours=2 / 3600)
    url = create(server, dataset, 100)

    assert server.ended(execution_of(url))["error"]["code"] == "upload_expired"
    assert server.http.head(url, headers=TUS).status_code == 410


def test_a_paused_upload_holds_up_no_other_file(server, dataset):
    url = create(server, dataset, len(FILE))
    assert "upload-expires" in patch(server, url, 0, FILE[:2_000_000]).headers

    assert server.load(dataset, numbered(0, 1))["load_number"] == 1
    server.http.delete(url, headers=TUS).raise_for_status()


@pytest.mark.parametrize("algorithm", ["sha-256", "sha-512"])
def test_content_digest(server, dataset, algorithm):
    digest = base64.b64encode(hashlib.new(algorithm.replace("-", ""), FILE).digest()).decode()

    def post(content, header=f"{algorithm}=:{digest}:"):
        return server.http.post(
            f"/v1/datasets/{dataset}/files", content=content, headers={"Content-Digest": header}
        )

    assert post(FILE[:-2] + b"6\n").json()["code"] == "digest_mismatch"
    assert post(b"a", "md5=:AA==:").json()["code"] == "invalid_digest"
    assert post(FILE).json()["load_number"] == 1
