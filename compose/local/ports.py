"""Loopback ports."""

import socket

from forebay.compose.local.waiting import wait_until
from forebay.schemas.errors import ForebayError
from forebay.schemas.settings import DEFAULT_PORT

HOST = "127.0.0.1"


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def becomes_free(port: int) -> bool:
    """A process that was just killed holds its port for a moment longer."""
    return wait_until(lambda: is_free(port), seconds=1)


def for_api(asked: int | None, kept: int | None, besides: set[int]) -> int:
    if asked and not becomes_free(asked):
        raise ForebayError(
            "port_taken",
            f"Port {asked} is taken or not allowed. Stop the program that uses it, "
            "set FOREBAY_PORT to another port, or unset it to get a free one.",
        )
    if asked:
        return asked
    if kept and becomes_free(kept):
        return kept
    return DEFAULT_PORT if is_free(DEFAULT_PORT) else any_free(besides)


def any_free(besides: set[int]) -> int:
    while True:
        with socket.create_server((HOST, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in besides:
            return port
