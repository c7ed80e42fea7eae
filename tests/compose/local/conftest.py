import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from forebay.compose.local.stack import LocalStack
from tests.compose.local.clients import stack_in


@pytest.fixture
def make_stack() -> Iterator[Callable[..., LocalStack]]:
    """Makes stacks that are stopped after the test."""
    stacks: list[LocalStack] = []

    def make(folder: Path, **settings: object) -> LocalStack:
        stacks.append(stack_in(folder, **settings))
        return stacks[-1]

    yield make
    for stack in stacks:
        stack.stop()


@pytest.fixture
def no_network(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Sends every download to a proxy that refuses connections."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield
