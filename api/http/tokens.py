"""Making, listing and revoking tokens."""

from datetime import UTC, datetime

import structlog
from litestar import delete, get, post
from msgspec import structs

from forebay.api.contract import NewToken, TokenRequest
from forebay.api.http.decoding import body
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.access import ADMINISTRATOR, RETENTION, Token
from forebay.schemas.errors import UsageError
from forebay.schemas.pages import Page
from forebay.schemas.settings import MIB
from forebay.schemas.spans import span_of


@post(
    "/v1/tokens",
    status_code=200,
    request_max_body_size=MIB,
    **described(needs="administrator", body=TokenRequest, errors=(413,)),
)
async def create_token(request: HttpRequest) -> NewToken:
    """Make a token. Its secret is in this answer and nowhere else."""
    asked, by = await body(request, TokenRequest, "invalid_token"), request.user.name
    if (name := asked.name.strip()) in (ADMINISTRATOR.name, RETENTION):
        raise UsageError("invalid_token", f"The name {name} is Forebay's own. Choose another.")
    expires_at = datetime.now(UTC) + span_of(asked.expires_in) if asked.expires_in else None
    token, secret = await services_of(request).tokens.create(name, asked.grants, expires_at, by)
    structlog.get_logger().info("token_created", id=token.id, name=name, by=by)
    return NewToken(**structs.asdict(token), secret=secret)


@get("/v1/tokens", **described(needs="administrator"))
async def list_tokens(request: HttpRequest) -> Page[Token]:
    """All tokens, with those that have expired or been revoked."""
    return Page(services_of(request).tokens.all(), None)


@delete("/v1/tokens/{token:str}", status_code=200, **described(needs="administrator"))
async def revoke_token(request: HttpRequest, token: str) -> Token:
    """Revoke a token, by its id."""
    revoked = await services_of(request).tokens.revoke(token)
    structlog.get_logger().info("token_revoked", id=revoked.id, by=request.user.name)
    return revoked
