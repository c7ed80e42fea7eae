"""`forebay up`, `down` and `info`, run as a user runs them."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from forebay.compose.local.waiting import wait_until
from tests.compose.local.clients import PATIENCE, facts, kill, stack_in, working_in


def _heed_signals():
    """Under nohup or in the background, these are ignored, and children inherit that."""
    for each in (signal.SIGHUP, signal.SIGINT):
        signal.signal(each, signal.SIG_DFL)


@contextmanager
def forebay(stack, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if "FOREBAY_" not in name}
    environment |= {
        "FOREBAY_DATA_DIR": str(stack.folder),
        "FOREBAY_CACHE_DIR": os.environ.get("FOREBAY_CACHE_DIR", ""),
    }
    with subprocess.Popen(
        [sys.executable, "-m", "forebay", *arguments],
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_heed_signals,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(stack, *arguments, status=0, **variables):
    """What the command printed: on stdout, or on stderr if it was to fail."""
    with forebay(stack, *arguments, **variables) as process:
        out, err = process.communicate(timeout=10 * PATIENCE)
    assert process.returncode == status, err
    return err if status else out


@contextmanager
def foreground(stack):
    with forebay(stack, "up") as process:
        assert "ready" in process.stdout.readline(), process.stderr.read()
        yield process


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = stack_in(tmp_path_factory.mktemp("commands"))
    yield stack
    stack.stop()


def test_a_folder_that_was_never_started_is_left_untouched(make_stack, tmp_path):
    stack = make_stack(tmp_path / "data")
    assert "Run `forebay up`" in run(stack, "info", status=1)
    assert "No local stack is running" in run(stack, "down")
    assert not stack.folder.exists()


def test_a_taken_port_says_what_to_do(make_stack, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        message = run(make_stack(tmp_path), "up", status=1, FOREBAY_PORT=port)
    assert f"Port {port} is taken" in message
    assert working_in(tmp_path) == []


def test_an_interrupted_first_start_leaves_nothing_running(stack):
    with forebay(stack, "up", "--detach") as process:
        assert wait_until(lambda: working_in(stack.folder / "kafka"), seconds=10 * PATIENCE)
        process.terminate()
        assert process.wait(PATIENCE) != 0
    assert wait_until(lambda: not working_in(stack.folder), seconds=PATIENCE)


def test_detach_returns_once_ready(stack):
    printed = run(stack, "up", "--detach")
    info = json.loads(run(stack, "info", "--json"))
    assert info["url"] in printed
    assert info["token"] in run(stack, "info")
    assert {part: len(pids) for part, pids in info["pids"].items()} == {
        "service": 2,
        "kafka": 1,
        "postgres": 1,
    }
    assert stack.running()
    with httpx.Client(base_url=info["url"], trust_env=False) as api:
        assert api.get("/readyz").status_code == 200
        bearer = {"Authorization": f"Bearer {info['token']}"}
        assert api.get("/v1/datasets", headers=bearer).status_code == 200


def test_up_replaces_only_the_killed_service(stack):
    stack.start()
    before = facts(stack)
    kill(*before.pids.service)
    assert not stack.running()
    run(stack, "up", "--detach")
    after = facts(stack)
    assert stack.running()
    assert after.url == before.url
    assert (after.pids.kafka, after.pids.postgres) == (before.pids.kafka, before.pids.postgres)


def test_asking_a_running_stack_for_another_port_leaves_it_running(stack):
    stack.start()
    other = str(urlsplit(facts(stack).url).port - 1)
    assert "already runs on port" in run(stack, "up", status=1, FOREBAY_PORT=other)
    assert stack.running()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_foreground_stack(stack, stop):
    with foreground(stack) as process:
        process.send_signal(stop)
        assert process.wait(PATIENCE) == 0
    assert working_in(stack.folder) == []


def test_down_ends_a_foreground_up(stack):
    with foreground(stack) as process:
        assert "Stopped" in run(stack, "down")
        assert process.wait(PATIENCE) == 0
        assert "stopped by another command" in process.stderr.read()
    assert working_in(stack.folder) == []


def test_a_dying_part_ends_a_foreground_up(stack):
    with foreground(stack) as process:
        kill(facts(stack).pids.service[0])
        assert process.wait(PATIENCE) == 1
        assert "API died" in process.stderr.read()
    assert working_in(stack.folder) == []
