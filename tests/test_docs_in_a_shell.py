"""The manual's shell examples, run by bash as they are written."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import Server
from tests.test_docs import ROOT, blocks

ORDERS = (ROOT / "examples" / "orders.csv").read_text()
FEWER = "".join(ORDERS.splitlines(keepends=True)[:4])
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
BASH = ["bash", "-e", "-o", "pipefail", "-c"]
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
        "PATH": PATH,
        "no_proxy": "*",
    }

    def shell(script):
        options = {"cwd": tmp_path, "env": environment, "input": "", "timeout": 60}
        done = subprocess.run([*BASH, script], capture_output=True, text=True, **options)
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


def test_your_own_servers(installation, tmp_path, dataset):
    [example], known = blocks("sh", "running"), installation.server
    environment = installation.environment | {"PATH": PATH}
    for name in ("FOREBAY_POSTGRES_DSN", "FOREBAY_KAFKA_BOOTSTRAP_SERVERS"):
        example = re.sub(f"{name}=.*", f"{name}={environment.pop(name)}", example)
    example = example.replace("forebay serve", "printf $FOREBAY_TOKEN > token; forebay serve")

    with subprocess.Popen([*BASH, example], cwd=tmp_path, env=environment, process_group=0) as bash:
        try:
            installation.wait_for("/readyz")
            token = (tmp_path / "token").read_text()
            with Server(known.url, token, known.dsn, known.kafka, installation.name) as server:
                assert server.load(dataset, ORDERS)["rows"]["inserted"] == 8
            assert known.http.get("/v1/datasets").status_code == 401
        finally:
            os.killpg(bash.pid, signal.SIGKILL)


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_the_local_stack(shared_stack, tmp_path):
    [example], programs = blocks("sh", "local-stack"), shared_stack.postgres_program("psql").parent
    own = {"PATH": f"{PATH}{os.pathsep}{programs}", "FOREBAY_DATA_DIR": str(tmp_path / "stack")}

    said = subprocess.check_output(
        [*BASH, f"trap 'forebay down' ERR\n{example}"],
        env=os.environ | own,
        input="SELECT 6 * 7 AS answer, count(*) FROM forebay.partitions",
        text=True,
    )

    assert re.search(r"is ready.*42 \| +8\n.*Stopped the local stack", said, re.DOTALL)


def test_the_secrets_for_compose(tmp_path):
    """All but its last line, which needs a container engine."""
    [example] = blocks("sh", "operations")
    (tmp_path / "compose").mkdir()

    subprocess.run([*BASH, example.rpartition("docker compose")[0]], cwd=tmp_path, check=True)

    made = re.findall(r"(\w+)=[0-9a-f]{48}\n", (tmp_path / "compose/.env").read_text())
    needed = re.findall(r"\$\{(\w+):\?", (ROOT / "compose/compose.yaml").read_text())
    assert set(made) >= set(needed) != set()
