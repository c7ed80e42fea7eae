"""Kafka and PostgreSQL, without the service."""

import os
import shutil
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource

from forebay.compose.local.waiting import wait_until
from forebay.schemas.errors import ForebayError
from forebay.schemas.settings import MIB, Settings
from tests.compose.local.clients import (
    PATIENCE,
    facts,
    kill,
    psql_command,
    sql,
    stack_in,
    store,
    stored,
    working_in,
)


@pytest.fixture(scope="module")
def shared_stack(tmp_path_factory):
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    stack = stack_in(private / "my data, été")
    yield stack
    stack.stop()


@pytest.fixture
def stack(shared_stack):
    shared_stack.start(service=False)
    return shared_stack


def test_both_stores_are_durable(stack):
    assert sql(stack, "SHOW fsync") == sql(stack, "SHOW synchronous_commit") == "on"
    assert sql(stack, "SELECT current_setting('server_encoding'), upper('é')") == "UTF8|É"
    admin = AdminClient(facts(stack).kafka)
    [answer] = admin.describe_configs([ConfigResource("broker", "1")]).values()
    broker = answer.result(PATIENCE)
    assert broker["log.flush.interval.messages"].value == "1"
    assert broker["auto.create.topics.enable"].value == "false"


def test_kafka_takes_large_records(stack):
    value = bytes(7 * MIB)
    store(stack, "large", value)
    assert stored(stack, "large") == value


def test_both_stores_listen_on_loopback_only(stack):
    [broker] = facts(stack).pids.kafka
    sockets = psutil.Process(broker).net_connections()
    hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    assert sql(stack, "SHOW listen_addresses") == "127.0.0.1"
    assert sql(stack, "SHOW unix_socket_directories") == ""


def test_wrong_passwords_are_refused(stack):
    info = facts(stack)
    dsn = info.postgres_dsn.replace(urlsplit(info.postgres_dsn).password, "wrong")
    answer = subprocess.run(psql_command(stack, "SELECT", dsn), capture_output=True, text=True)
    assert "password authentication failed" in answer.stderr

    errors = []
    admin = AdminClient({**info.kafka, "sasl.password": "wrong", "error_cb": errors.append})

    def refused():
        with pytest.raises(KafkaException):
            admin.list_topics(timeout=0.1)
        admin.poll(0)
        return KafkaError._AUTHENTICATION in [error.code() for error in errors]

    assert wait_until(refused, seconds=PATIENCE)


def test_secrets_stay_private(stack):
    info = facts(stack)
    for path in (stack.folder.parent, stack.folder, stack.folder / "stack.json"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    public = [log.read_text() for log in (stack.folder / "logs").iterdir()]
    public += [str(psutil.Process(pid).cmdline()) for pid in info.pids.kafka + info.pids.postgres]
    for secret in (info.token, info.kafka["sasl.password"], urlsplit(info.postgres_dsn).password):
        assert secret not in "".join(public)


def test_the_service_environment_points_at_the_stack(stack):
    info = facts(stack)
    settings = Settings.from_environment(stack.service_environment())
    assert f"http://{settings.host}:{settings.port}" == info.url
    assert (settings.token, settings.postgres_dsn) == (info.token, info.postgres_dsn)
    assert settings.kafka_bootstrap_servers == info.kafka["bootstrap.servers"]
    assert settings.kafka_password == info.kafka["sasl.password"]
    assert not stack.running()  # the service is missing


def test_a_restart_keeps_data_ports_and_secrets(stack):
    store(stack, "restarted")
    before = stack.service_environment()
    assert stack.stop()
    assert working_in(stack.folder) == []
    assert facts(stack).pids.kafka == facts(stack).pids.postgres == []

    stack.start(service=False)
    assert stack.service_environment() == before
    assert stored(stack, "restarted") == b"kept"


def test_a_killed_kafka_is_started_again_and_postgres_left_alone(stack):
    store(stack, "killed")
    before = facts(stack)
    kill(*before.pids.kafka)
    stack.start(service=False)
    assert facts(stack).pids.postgres == before.pids.postgres
    assert facts(stack).kafka == before.kafka
    assert stored(stack, "killed") == b"kept"


def test_a_killed_postmaster_with_a_busy_backend_and_a_recycled_pid(stack):
    store(stack, "crashed")
    before = facts(stack)
    busy = "DO $$ BEGIN WHILE clock_timestamp() < now() + '60 s' LOOP END LOOP; END $$"
    find_backend = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'DO %'"
    with (
        subprocess.Popen(psql_command(stack, busy), stderr=subprocess.DEVNULL) as client,
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger,
    ):
        assert wait_until(lambda: sql(stack, find_backend), seconds=PATIENCE)
        backend = int(sql(stack, find_backend))
        kill(*before.pids.postgres)
        assert psutil.pid_exists(backend)
        pid_file = stack.folder / "postgres" / "postmaster.pid"
        pid_file.write_text(f"{stranger.pid}\n" + pid_file.read_text().partition("\n")[2])

        stack.start(service=False)
        assert client.wait(PATIENCE) != 0
        assert stranger.poll() is None
        stranger.kill()
    assert facts(stack).pids.kafka == before.pids.kafka
    assert facts(stack).postgres_dsn == before.postgres_dsn
    assert stored(stack, "crashed") == b"kept"


def test_taken_ports_are_given_up(stack):
    store(stack, "moved")
    [broker] = facts(stack).pids.kafka
    sockets = psutil.Process(broker).net_connections()
    client, controller = [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]
    postgres = urlsplit(facts(stack).postgres_dsn).port
    stack.stop()
    with (
        socket.create_server(("127.0.0.1", client)),
        socket.create_server(("127.0.0.1", controller)),
        socket.create_server(("127.0.0.1", postgres)),
    ):
        stack.start(service=False)
        assert stored(stack, "moved") == b"kept"


def test_a_dropped_database_is_created_again(stack):
    maintenance = facts(stack).postgres_dsn.rpartition("/")[0] + "/postgres"
    subprocess.run(psql_command(stack, "DROP DATABASE forebay (FORCE)", maintenance), check=True)
    stack.start(service=False)
    assert sql(stack, "SELECT current_database()") == "forebay"


def test_a_copy_runs_beside_its_original(stack, make_stack, tmp_path):
    store(stack, "copied")
    stack.stop()
    copy = make_stack(shutil.copytree(stack.folder, tmp_path / "copy"))
    stack.start(service=False)
    copy.start(service=False)
    assert facts(copy).postgres_dsn != facts(stack).postgres_dsn
    assert stored(copy, "copied") == b"kept"
    copy.stop()
    assert stored(stack, "copied") == b"kept"


def test_a_start_that_fails_half_way_stops_what_it_started(stack):
    stack.stop()
    overrides = stack.folder / "postgres" / "postgresql.auto.conf"
    overrides.write_text("shared_buffers = 'plenty'\n")
    try:
        with pytest.raises(ForebayError, match=r"(?s)PostgreSQL ended while starting.*plenty"):
            stack.start(service=False)
    finally:
        overrides.write_text("")
    assert working_in(stack.folder) == []


@pytest.mark.parametrize("moment", ["stack.lock", ".postgres-draft-*/base"])
def test_a_first_start_cut_short_leaves_nothing_running(make_stack, tmp_path, moment):
    stack = make_stack(tmp_path)
    script = """
import os
from forebay.compose.local.stack import LocalStack, Settings
LocalStack(Settings.from_environment(os.environ)).start(service=False)
"""
    environment = {**os.environ, "FOREBAY_DATA_DIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as start:
        assert wait_until(lambda: any(tmp_path.glob(moment)), seconds=10 * PATIENCE)
        start.terminate()
    assert start.returncode != 0
    assert wait_until(lambda: not working_in(stack.folder), seconds=PATIENCE)
    assert list(tmp_path.glob(".*-draft-*")) == []


def test_two_first_starts_at_once_make_one_stack_that_stops_even_if_deleted(make_stack, tmp_path):
    first, second = make_stack(tmp_path / "data"), make_stack(tmp_path / "data")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda stack: stack.start(service=False), (first, second)))
    assert (
        sum(psutil.Process(pid).name() == "java" for pid in working_in(first.folder / "kafka")) == 1
    )
    assert sql(second, "SELECT 1") == "1"

    first.folder.rename(tmp_path / "trash")
    assert first.stop()
    assert working_in(tmp_path) == []
