"""Who may call."""

import hmac
from typing import Any

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from forebay.schemas.errors import UnauthorizedError

# The name under which the holder of FOREBAY_TOKEN sends files.
ADMINISTRATOR = "admin"


async def require_token(
    connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler
) -> None:
    scheme, _space, token = connection.headers.get("authorization", "").partition(" ")
    expected = connection.app.state.services.settings.require("token")
    if scheme.lower() != "bearer" or not hmac.compare_digest(
        token.strip().encode(), expected.encode()
    ):
        raise UnauthorizedError(
            "unauthorized",
            "Send a valid token as `Authorization: Bearer TOKEN`. "
            "For the local stack, `forebay info` shows it.",
        )
    connection.scope["user"] = ADMINISTRATOR
