"""Loopback ports."""

import socket

from forebay.compose.local.waiting import wait_until

HOST = "127.0.0.1"
USUAL_API_PORT = 8420


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def becomes_free(port: int) -> bool:
    """A process that was just killed holds its port for a moment longer."""
    return wait_until(lambda: is_free(port), seconds=1)


def any_free(besides: set[int]) -> int:
    while True:
        with socket.create_server((HOST, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in besides:
            return port
