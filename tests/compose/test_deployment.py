"""What can be checked of compose/ with no container engine, and with a real Prometheus."""

import json
import math
import re
import shutil
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
import pytest
import yaml

from forebay.schemas.settings import Settings, variable
from tests.support.waiting import eventually

COMPOSE = Path(__file__).parents[2] / "compose"
SERVICES = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]
ALERTS = yaml.safe_load((COMPOSE / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
needs_prometheus = pytest.mark.skipif(
    not shutil.which("promtool"), reason="Prometheus is not installed"
)


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_has_no_default_password_and_no_open_port(name):
    service = SERVICES[name]
    environment = service.get("environment", {})

    for key, value in environment.items():
        assert bool(re.search("PASSWORD|TOKEN|SECRET", key)) == bool(
            re.fullmatch(r"\$\{\w+:\?.*", value)
        )
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    shipped = [v.partition(":")[0] for v in service.get("volumes", ()) if v.endswith(":ro")]
    assert all((COMPOSE / path).exists() for path in shipped)
    assert {key for key in environment if key.startswith("FOREBAY_")} <= set(
        map(variable, Settings.__struct_fields__)
    )
    Settings.from_environment(environment)


@needs_prometheus
def test_promtool_finds_each_alert_silent_and_firing():
    cases = Path(__file__).with_name("alert_cases.yml")
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == {
        each["alert"] for each in ALERTS
    }

    done = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


@needs_prometheus
def test_every_query_has_data_after_a_workload(installation, dataset, tmp_path):
    server, port = (
        installation.start(metrics_token="scraper", behind_proxy="true"),
        installation.free_port(),
    )
    assert httpx.get(f"{server.url}/metrics", trust_env=False).status_code == 401
    assert (
        server.http.get("/v1/datasets", headers={"Authorization": "Bearer scraper"}).status_code
        == 401
    )
    server.define(dataset, {"a": "integer"}, expect_every="1d")
    (token := tmp_path / "token").write_text("scraper")
    settings = (COMPOSE / "prometheus/prometheus.yml").read_text().replace("15s", "500ms")
    settings = settings.replace("api:8420", server.url.removeprefix("http://"))
    (tmp_path / "prometheus.yml").write_text(
        settings.replace("/run/secrets/metrics_token", str(token))
    )
    shutil.copy(COMPOSE / "prometheus/alerts.yml", tmp_path)
    panels = json.loads((COMPOSE / "grafana/dashboard.json").read_text())["panels"]
    queries = {
        target["expr"].replace("$__rate_interval", "1m") for p in panels for target in p["targets"]
    }
    queries |= {re.sub(r" (>|==) \d+$", "", each["expr"]) for each in ALERTS}
    numbers = count()

    def has_data(query):
        answer = httpx.get(
            f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}, trust_env=False
        )
        found = answer.json()["data"]["result"] if answer.is_success else []
        return found and all(math.isfinite(float(each["value"][1])) for each in found)

    def all_have_data():
        server.load(dataset, f"a\n{next(numbers)}\n")
        with suppress(httpx.TransportError):
            queries.difference_update(list(filter(has_data, queries)))
        return not queries

    call = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen(call, cwd=tmp_path) as prometheus:
        try:
            eventually(all_have_data)
        finally:
            prometheus.kill()
            print("No data for", queries)
    linted = subprocess.run(
        ["promtool", "check", "metrics"],
        input=server.http.get("/metrics").content,
        capture_output=True,
    )
    assert linted.returncode == 0, linted.stderr
