"""The tests share one real stack. Each keeps to datasets, or an installation, of its own."""

import os
import uuid

import pytest
from hypothesis import HealthCheck, settings
from msgspec.structs import replace

from forebay.compose.local.stack import LocalStack
from forebay.schemas.settings import Settings
from tests.support.installation import Installation
from tests.support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A developer's own settings must not point the tests at a real installation.
for name in [name for name in os.environ if name.startswith("FOREBAY_")]:
    if name != "FOREBAY_CACHE_DIR":
        del os.environ[name]


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("stack"))
    stack = LocalStack(replace(Settings.from_environment(os.environ), data_dir=folder))
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()


@pytest.fixture(scope="session")
def server(shared_stack):
    info = shared_stack.info()
    with Server(info.url, info.token, info.postgres_dsn, info.kafka) as server:
        yield server


@pytest.fixture
def dataset():
    """A name that no other test has used."""
    return f"d{uuid.uuid4().hex[:12]}"


@pytest.fixture
def installation(shared_stack, tmp_path):
    """An API and workers of the test's own, on the shared Kafka and PostgreSQL. Not yet started."""
    with Installation(shared_stack, tmp_path) as installation:
        yield installation
