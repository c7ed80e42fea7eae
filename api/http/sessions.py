"""Signing a browser in and out."""

from litestar import Response, delete, get, post
from litestar.datastructures import Cookie

from forebay.api.contract import Done, SessionView, Ticket
from forebay.api.http import passes
from forebay.api.http.access import authenticate, bearer_of, holder_of
from forebay.api.http.openapi import described
from forebay.api.http.passes import Pass
from forebay.api.http.services import HttpRequest, services_of
from forebay.projections.tickets import spend_ticket
from forebay.schemas.access import Caller, Token
from forebay.schemas.errors import UnauthorizedError


@post(
    "/v1/session",
    status_code=200,
    **described(needs="nothing", errors=(401,), headers=["Forebay-Ticket"]),
)
async def sign_in(request: HttpRequest) -> Response[SessionView]:
    """Trade a token or a ticket for a cookie. Each request with that must also send `csrf`."""
    services = services_of(request)
    # Either header needs CORS, which is never granted, so no other site can sign a browser in.
    if (text := request.headers.get("forebay-ticket")) is None:
        caller = _by_token(request)
    else:
        ticket = passes.opened(services.settings, "ticket", text)
        if not (
            ticket
            and (holder := holder_of(services, ticket))
            and await spend_ticket(services.database, ticket.nonce)
        ):
            raise UnauthorizedError(
                "ticket_spent", "That link has been used, or is too old. Run `forebay open` again."
            )
        caller = holder
    session = _pass_for(caller)
    cookie = _cookie(
        request, passes.sealed(services.settings, "session", session), passes.SECONDS["session"]
    )
    return Response(_view(request, caller, session.nonce), cookies=[cookie])


@get("/v1/session", **described(needs="token"))
async def get_session(request: HttpRequest) -> SessionView:
    """Who is calling, with what grants, and the limit on a file."""
    return _view(request, request.user, None)


@delete("/v1/session", status_code=200, **described(needs="token"))
async def sign_out(request: HttpRequest) -> Response[Done]:
    """Have the browser forget its cookie."""
    return Response(Done(True), cookies=[_cookie(request, "", 0)])


@post("/v1/session/tickets", status_code=200, **described(needs="token"))
async def create_ticket(request: HttpRequest) -> Ticket:
    """A link that signs a browser in as this token, once, within two minutes."""
    ticket = passes.sealed(services_of(request).settings, "ticket", _pass_for(_by_token(request)))
    return Ticket(f"/console/#ticket={ticket}")


def _by_token(request: HttpRequest) -> Caller:
    """A session must not be able to prolong itself."""
    if bearer_of(request) is None:
        raise UnauthorizedError("unauthorized", "Send a token, as `Authorization: Bearer TOKEN`.")
    return authenticate(request)


def _pass_for(caller: Caller) -> Pass:
    return Pass(caller.id if isinstance(caller, Token) else None)


def _cookie(request: HttpRequest, value: str, seconds: int) -> Cookie:
    settings = services_of(request).settings
    return Cookie(
        passes.cookie_name(settings),
        value=value,
        max_age=seconds,
        httponly=True,
        samesite="strict",
        secure=passes.is_secure(settings),
    )


def _view(request: HttpRequest, caller: Caller, csrf: str | None) -> SessionView:
    limit = services_of(request).settings.max_upload_bytes
    return SessionView(name=caller.name, grants=caller.grants, max_upload_bytes=limit, csrf=csrf)
