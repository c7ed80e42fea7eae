"""Forebay: event-sourced file ingestion into PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forebay.api.client.sending import Progress
    from forebay.api.client.transport import JobFailedError, NotLoadedError, ServerError
    from forebay.compose.locating import Client
    from forebay.schemas.errors import ForebayError
    from forebay.schemas.execution import Execution

__all__ = [
    "Client",
    "Execution",
    "ForebayError",
    "JobFailedError",
    "NotLoadedError",
    "Progress",
    "ServerError",
]

_MODULES = {
    "Client": "compose.locating",
    "Execution": "schemas.execution",
    "ForebayError": "schemas.errors",
    "JobFailedError": "api.client.transport",
    "NotLoadedError": "api.client.transport",
    "Progress": "api.client.sending",
    "ServerError": "api.client.transport",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """On first use, as the server's processes import this package too."""
        if name not in _MODULES:
            raise AttributeError(f"module 'forebay' has no attribute {name!r}")
        return getattr(import_module(f"forebay.{_MODULES[name]}"), name)
