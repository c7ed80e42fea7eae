"""Errors, health, metrics and the OpenAPI document."""

import json
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import numbered
from tests.support.waiting import eventually


def test_the_openapi_document_is_whole(server):
    response = server.http.get("/openapi.json")
    document = response.json()

    referred = set(re.findall(r"#/components/schemas/([^\"]+)", response.text))
    assert {"Execution", "Reject"} <= referred <= set(document["components"]["schemas"])
    posting = document["paths"]["/v1/datasets/{name}/files"]["post"]
    assert {"wait", "mode", "delimiter"} <= {each["name"] for each in posting["parameters"]}


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/v1/executions/nothing", 404, "execution_not_found"),
        ("GET", "/v1/executions/a%00b", 404, "execution_not_found"),
        ("GET", "/v1/datasets/nothing/executions", 404, "dataset_not_found"),
        ("GET", "/v1/executions?cursor=abc", 400, "invalid_parameter"),
        ("GET", "/nothing", 404, "not_found"),
        ("DELETE", "/healthz", 405, "method_not_allowed"),
        ("POST", "/v1/datasets/a;b/files", 400, "invalid_dataset_name"),
        ("POST", "/v1/datasets/a/files?delimeter=;", 400, "unknown_parameter"),
        ("POST", "/v1/datasets/a/files?encoding=hex", 400, "invalid_parameter"),
        ("POST", "/v1/datasets/a/files?mode=upsert", 409, "key_needed"),
        ("POST", "/v1/datasets/a/files?wait=-1", 400, "invalid_parameter"),
        ("PUT", "/v1/datasets/a", 400, "invalid_definition"),
    ],
)
def test_errors_are_problem_documents(server, method, path, status, code):
    response = server.http.request(method, path)

    assert (response.status_code, response.json()["code"]) == (status, code)
    assert response.headers["content-type"] == "application/problem+json"


def test_metrics_count_what_was_loaded(server, dataset):
    def samples():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {
            (s.name, *s.labels.values()): s.value for family in families for s in family.samples
        }

    file, before = "a,b\n" + "1,2\n" * 200 + "3\n4,5\n", samples()
    server.load(dataset, file)
    grown = {key: value - before.get(key, 0) for key, value in samples().items()}

    assert grown["forebay_rows_total", "good"] == 201
    assert grown["forebay_rows_total", "bad"] == 1
    assert grown["forebay_executions_total", "loaded"] == 1
    assert grown["forebay_uploaded_bytes_total",] == len(file)
    assert grown["forebay_log_size_bytes",] <= len(file)
    assert grown["forebay_last_byte_to_commit_seconds_count",] == 1
    assert grown["forebay_step_duration_seconds_sum", "validation"] > 0
    assert ("forebay_dataset_last_load_timestamp_seconds", dataset) in grown
    assert dataset not in httpx.get(f"{server.url}/metrics", trust_env=False).text


def test_a_file_is_accepted_while_no_worker_runs(installation, dataset):
    installation.spawn("serve")
    installation.wait_for("/healthz")
    server = installation.server
    assert server.http.get("/readyz").json()["code"] == "no_worker"

    response = server.post(dataset, "a\n1\n", wait=0)
    assert (response.status_code, response.json()["status"]) == (202, "running")
    installation.spawn("worker")

    assert server.ended(response.json())["status"] == "loaded"
    assert server.sql(f"SELECT a FROM {installation.name}_data.{dataset}") == [(1,)]


def test_limits_refuse_an_upload(installation, dataset):
    server = installation.start(max_upload_bytes=1000, upload_idle_seconds=1)

    declared = server.post(dataset, b"a\n" * 501)
    assert (declared.status_code, declared.json()["code"]) == (413, "upload_too_large")
    assert server.executions(dataset) == []

    assert server.post(dataset, iter([b"a\n" * 501])).status_code == 413
    with server.open_upload(dataset) as upload:
        upload.send(b"a\n1\n")
        assert upload.answer()[1]["code"] == "upload_timed_out"
    server.latest(dataset, lambda each: (each["error"] or {}).get("code") == "upload_timed_out")
    assert [e["steps"]["acquisition"] for e in server.executions(dataset)] == ["upload_failed"] * 2


def test_a_late_file_raises_one_event_and_a_gauge(server, dataset):
    def late():
        return (
            f'forebay_dataset_late{{dataset="{dataset}"}} 1.0' in server.http.get("/metrics").text
        )

    def told():
        return [e["data"] for e in server.events(dataset) if e["type"] == "forebay.dataset.late"]

    server.define(dataset, {"a": "integer"}, expect_every="1s")
    eventually(late)
    server.define(dataset, {"a": "integer"}, expect_every="1s", rules=["a > 0"])
    assert dataset in [each["dataset"] for each in server.get("status")["late"]]
    assert [each["last_loaded_at"] for each in told()] == [None]

    loaded = server.load(dataset, "a\n1\n")

    assert eventually(lambda: told()[1:])[0]["last_loaded_at"] == loaded["finished_at"]
    server.define(dataset, {"a": "integer"}, expect_every="1d")
    assert (late(), len(told())) == (False, 2)


def test_sigterm_lets_an_upload_and_its_load_finish(installation, dataset):
    server = installation.start(drain_seconds=60)
    with server.open_upload(dataset) as upload:
        upload.send(numbered(0, 60_000))
        server.latest(dataset, lambda each: each["rows"]["read"] > 0)

        installation.api.terminate()
        installation.worker.terminate()

        upload.send(numbered(60_000, 70_000, header=False))
        status, execution = upload.finish()
    assert (status, execution["rows"]["inserted"]) == (200, 70_000)
    assert (installation.api.wait(60), installation.worker.wait(60)) == (0, 0)


def test_logs_name_the_execution_and_hold_no_row_or_secret(installation, dataset):
    server = installation.start(log_level="debug")
    server.define(dataset, {"a": "integer"})
    failed = server.post(dataset, "a\nprivate\n").json()["execution"]

    lines = [json.loads(line) for line in installation.log().splitlines()]
    about = {line["event"] for line in lines if line.get("execution") == failed["id"]}
    assert about == {"upload_accepted", "execution_failed"}
    for secret in ("private", server.token, server.kafka["sasl.password"]):
        assert secret not in installation.log()
