"""The manual's shell examples, run by bash as they are written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import ROOT, blocks

ORDERS = (ROOT / "examples" / "orders.csv").read_text()
FEWER = "".join(ORDERS.splitlines(keepends=True)[:4])
LISTEN_WHILE_LOADING = """
{} > heard 2>&1 &
trap "kill $!" EXIT
for _ in $(seq 20); do
  forebay load orders.csv --force
  if grep load.completed heard; then exit; fi
done
false
"""


@pytest.fixture
def shell(installation, tmp_path):
    (landing := tmp_path / "landing").mkdir()
    server = installation.start(landing_dir=landing)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "orders.csv").write_text(ORDERS)
    given = {"URL": server.url, "TOKEN": server.token}
    environment = {
        **os.environ,
        **given,
        **{f"FOREBAY_{name}": value for name, value in given.items()},
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }

    def shell(script):
        call = ["bash", "-e", "-o", "pipefail", "-c", script]
        options = {"cwd": tmp_path, "env": environment, "input": "", "timeout": 60}
        done = subprocess.run(call, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shell.server = server
    return shell


def test_loading_sending_and_listening(shell, tmp_path):
    [loading], [sending], [listening] = (blocks("sh", p) for p in ("loading", "sending", "events"))
    (tmp_path / "in" / "may").mkdir(parents=True)
    (tmp_path / "in" / "may" / "part-2.csv").write_text(FEWER)
    shell("forebay define orders examples/orders.yaml")

    shell(loading)
    completed = shell(f"make-report() {{ head -3 orders.csv; }}\n{sending}complete -p forebay")

    sent = [each["filename"] for each in reversed(shell.server.executions("orders"))]
    assert [Path(name).name for name in sent] == [*["orders.csv"] * 2, "part-2.csv", "orders.csv"]
    assert len(shell.server.rows("orders")) == 8
    assert completed.endswith("_forebay_completion forebay\n")
    for line in listening.splitlines():
        shell(LISTEN_WHILE_LOADING.format(line))


def test_undoing(shell, tmp_path):
    [example], server = blocks("sh", "undoing"), shell.server
    (tmp_path / "fixed.csv").write_text("a;b\n9;9\n")
    left = []
    for number, line in enumerate(example.splitlines()):
        chosen = server.load(name := f"orders_{number}", "a;b\n1;1\n")
        server.load(name, "a;b\n2;2\n")
        shell(line.replace("7k2m9q", chosen["id"]).replace("orders", name))
        left.append([a for a, _ in server.rows(name)])

    assert left == [[2], [1], [1, 2], [9, 2], [2]]


def test_tokens_a_pipeline_and_a_scenario(shell):
    [tokens], [pipeline], [scenario] = (
        blocks("sh", page) for page in ("access", "pipelines", "scenarios")
    )
    making, _, revoking = tokens.partition("forebay token revoke")

    assert "acme" in shell(making)
    [token] = shell.server.pages("tokens")
    shell("forebay token revoke" + revoking.replace("ID", token["id"]))
    assert [each for each in shell.server.pages("tokens") if not each.get("revoked_at")] == []
    assert "revenue" in shell(pipeline)
    shell(scenario)
    assert [each["status"] for each in shell.server.pages("jobs", scenario="quote")] == [
        "completed"
    ] * 2
