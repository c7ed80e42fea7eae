from concurrent.futures import ThreadPoolExecutor

import pytest

from forebay.compose.local import programs
from forebay.compose.local.jars import fetch_jars, listed_jars
from forebay.schemas.errors import ForebayError

[SMALL_JAR] = [jar for jar in listed_jars() if jar.artifact == "slf4j-jdk14"]


def test_a_cut_off_jar_heals_even_under_two_starts_at_once(tmp_path):
    [path] = fetch_jars([SMALL_JAR], tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    with ThreadPoolExecutor() as pool:
        fetched = pool.map(lambda _: fetch_jars([SMALL_JAR], tmp_path)[0].read_bytes(), range(2))
        assert list(fetched) == [whole, whole]


def test_a_jar_with_another_sum_is_not_kept(tmp_path):
    with pytest.raises(ForebayError, match="wrong SHA-256"):
        fetch_jars([SMALL_JAR._replace(sha256="0" * 64)], tmp_path)
    assert list(tmp_path.rglob("*.jar")) == []


def test_cached_jars_need_no_network(tmp_path, request):
    paths = fetch_jars([SMALL_JAR], tmp_path)
    request.getfixturevalue("no_network")
    assert fetch_jars([SMALL_JAR], tmp_path) == paths


def test_no_network_says_what_to_do(tmp_path, no_network):
    with pytest.raises(ForebayError, match=r"Could not download .*slf4j-jdk14.*Check the network"):
        fetch_jars([SMALL_JAR], tmp_path)


def test_no_java_and_no_network_says_what_to_install(tmp_path, no_network, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(ForebayError, match=r"needs Java 17 or later.*put it on PATH"):
        programs.find_java(tmp_path)


def test_a_data_folder_insists_on_its_postgres_version(tmp_path, no_network, make_stack):
    stack = make_stack(tmp_path / "data", cache_dir=str(tmp_path / "cache"))
    (stack.folder / "postgres").mkdir(parents=True)
    (stack.folder / "postgres" / "PG_VERSION").write_text("99\n")
    with pytest.raises(ForebayError, match=r"needs PostgreSQL 99 \(the version of this data"):
        stack.postgres_program("psql")
