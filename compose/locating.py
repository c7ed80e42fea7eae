"""The client, with the server that the environment or the local stack gives."""

import os

from forebay.api.client import client
from forebay.compose.local.folders import data_folder
from forebay.compose.local.state import StateFile
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.settings import Settings


class Client(client.Client):
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | None = None,
        retry_seconds: float = client.RETRY_SECONDS,
    ) -> None:
        """By default FOREBAY_URL with FOREBAY_TOKEN, or else the local stack."""
        settings = Settings.from_environment(os.environ)
        url, token = url or settings.url, token or settings.token
        if not (url and token):
            state = StateFile(data_folder(settings)).read()
            if not (url or token) and (state is None or state.stopped_on_purpose):
                raise ForebayError(
                    "no_server",
                    "The local stack is not running. Start it with `forebay up --detach`, "
                    "or set FOREBAY_URL and FOREBAY_TOKEN.",
                )
            # The local token goes to the local server and to no other.
            if state is None or (url or state.url).rstrip("/") != state.url:
                missing = "FOREBAY_TOKEN" if url else "FOREBAY_URL"
                raise UsageError("missing_setting", f"Set {missing} as well.")
            url, token = state.url, token or state.token
        super().__init__(
            url, token, ca_file=ca_file or settings.ca_file, retry_seconds=retry_seconds
        )
