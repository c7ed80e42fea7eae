"""Tokens, errors, health, metrics and the OpenAPI document."""

import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

OPEN_ROUTES = {"/healthz", "/readyz", "/metrics", "/openapi.json"}


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}]
)
def test_every_route_but_the_open_ones_needs_the_token(server, headers):
    paths = server.http.get("/openapi.json").json()["paths"]
    assert len(paths) > len(OPEN_ROUTES)

    with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as stranger:
        for path, operations in paths.items():
            for method in operations:
                status = stranger.request(method, re.sub(r"{\w+}", "x", path)).status_code
                assert status == (200 if path in OPEN_ROUTES else 401), (method, path)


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
    grown = {key: value - before[key] for key, value in samples().items()}

    assert grown["forebay_rows_total", "good"] == 201
    assert grown["forebay_rows_total", "bad"] == 1
    assert grown["forebay_executions_total", "loaded"] == 1
    assert grown["forebay_uploaded_bytes_total",] == len(file)
    assert grown["forebay_load_duration_seconds_count",] == 1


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
