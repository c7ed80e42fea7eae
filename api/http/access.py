"""Who is calling, and whether their token covers the route."""

import hmac
from typing import Any, Literal, TypeAlias

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from forebay.api.http import passes
from forebay.api.http.passes import Pass
from forebay.api.http.services import Services
from forebay.schemas.access import ADMINISTRATOR, Caller, Role, lacks
from forebay.schemas.errors import NotFoundError, UnauthorizedError

Connection: TypeAlias = ASGIConnection[Any, Any, Any, Any]
# Any of some roles on the dataset or execution in the path; or a valid token, where the route
# itself narrows what it answers; or `administer` on every dataset; or no token.
Needs: TypeAlias = tuple[Role, ...] | Literal["token", "administrator", "nothing"]


def bearer_of(connection: Connection) -> str | None:
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def matches(secret: str | None, expected: str | None) -> bool:
    return bool(secret and expected and hmac.compare_digest(secret.encode(), expected.encode()))


def authenticate(connection: Connection) -> Caller:
    services: Services = connection.app.state.services
    secret = bearer_of(connection)
    if matches(secret, services.settings.token):
        return ADMINISTRATOR
    if secret and (token := services.tokens.holder_of(secret)):
        return token
    if secret is None and (caller := _by_session(services, connection)):
        return caller
    raise UnauthorizedError(
        "unauthorized",
        "Send a token that is neither expired nor revoked, as `Authorization: Bearer TOKEN`. "
        "For the local stack, `forebay info` shows one.",
    )


def holder_of(services: Services, given: Pass) -> Caller | None:
    return services.tokens.valid(given.token_id) if given.token_id else ADMINISTRATOR


def _by_session(services: Services, connection: Connection) -> Caller | None:
    """Even a GET needs the CSRF token, as other ports of the host are sent the cookie too."""
    cookie = connection.cookies.get(passes.cookie_name(services.settings), "")
    session = passes.opened(services.settings, "session", cookie)
    csrf = connection.headers.get(passes.CSRF_HEADER)
    if csrf is None and connection.scope.get("method") == "GET":
        csrf = connection.query_params.get(passes.CSRF_PARAMETER)
    return holder_of(services, session) if session and matches(csrf, session.nonce) else None


async def authorize(connection: Connection, handler: BaseRouteHandler) -> None:
    caller = connection.scope["user"] = authenticate(connection)
    needs: Needs = handler.opt["needs"]
    if needs == "token" or caller.administers_all:
        return
    if isinstance(needs, str):
        raise lacks(["administer"], "every dataset (`*`)")
    if name := connection.path_params.get("name"):
        # The same answer whether or not the dataset exists.
        about = handler.opt["about"]
        if not caller.has(needs, name if about in ("dataset", "stage") else f"{about}:{name}"):
            raise lacks(needs, f"that {about}")
        return
    services: Services = connection.app.state.services
    execution = await services.history.find_execution(connection.path_params["id"])
    if execution is None or not caller.sees(execution):
        raise NotFoundError("execution_not_found", "There is no execution with that id.")
    if not caller.has_on(needs, execution):
        raise lacks(needs, execution.dataset)
