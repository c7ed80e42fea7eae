import psycopg
import pytest

from tests.support.automation import save


@pytest.fixture
def landing(shared_stack, server, dataset):
    """The folder of a store that is named as the test's dataset."""
    folder = shared_stack.folder / "landing" / dataset
    folder.mkdir()
    save(server, "source", dataset, landing=dataset, settle="1s")
    save(server, "store", dataset, source=dataset)
    return folder


@pytest.fixture
def elsewhere(server, dataset):
    """Another database with a login of its own: its URL, and a function that queries it."""
    server.sql(f"CREATE ROLE {dataset} LOGIN PASSWORD 'pass-{dataset}'")
    server.sql(f"CREATE DATABASE {dataset} OWNER {dataset}")
    address = server.dsn.rpartition("@")[2].partition("/")[0]
    url = f"postgresql://{dataset}:pass-{dataset}@{address}/{dataset}"

    def query(statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    return url, query
