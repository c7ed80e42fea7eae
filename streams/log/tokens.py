"""Tokens, kept as hashes on the access topic.

Each server follows the topic itself, so no backup of the database can bring a revoked one back.
"""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from forebay.schemas.access import ADMINISTRATOR, Grant, Rights, Token
from forebay.schemas.errors import NotFoundError, UnavailableError
from forebay.schemas.names import new_id
from forebay.streams.log.reader import LogReader
from forebay.streams.log.records import Record, decoded
from forebay.streams.log.writer import LogWriter

_KEY = "token/"
_RETRY_SECONDS = 1


class _Stored(msgspec.Struct, frozen=True):
    token: Token
    # A fast hash will do, as the secret is 256 random bits.
    sha256: str


class Tokens:
    def __init__(self, log: LogWriter) -> None:
        self._log = log
        self._place = (log.topics.access, 0)
        self._stored: dict[str, _Stored] = {}
        self._next_offset = 0

    def all(self) -> list[Token]:
        return sorted((each.token for each in self._stored.values()), key=lambda t: t.created_at)

    def holder_of(self, secret: str) -> Token | None:
        stored = self._stored.get(secret.removeprefix("fb_").partition("_")[0])
        if stored and hmac.compare_digest(stored.sha256, _hash(secret)):
            return self.valid(stored.token.id)
        return None

    def valid(self, token_id: str) -> Token | None:
        stored = self._stored.get(token_id)
        return stored.token if stored and stored.token.is_valid(datetime.now(UTC)) else None

    async def rights_of(self, name: str) -> Rights:
        if name == ADMINISTRATOR.name:
            return Rights(name, (ADMINISTRATOR,))
        if not any(each.token.name == name for each in self._stored.values()):
            await self.catch_up()  # it may have been made a moment ago
        now = datetime.now(UTC)
        return Rights(name, tuple(t for t in self.all() if t.name == name and t.is_valid(now)))

    async def create(
        self, name: str, grants: tuple[Grant, ...], expires_at: datetime | None, by: str
    ) -> tuple[Token, str]:
        """The token and its secret, which nothing keeps."""
        token = Token(
            id=new_id(),
            name=name,
            grants=grants,
            expires_at=expires_at,
            created_at=datetime.now(UTC),
            created_by=by,
        )
        secret = f"fb_{token.id}_{secrets.token_hex(32)}"
        await self._write(_Stored(token, _hash(secret)))
        return token, secret

    async def revoke(self, token_id: str) -> Token:
        if (stored := self._stored.get(token_id)) is None:
            raise NotFoundError("token_not_found", "There is no token with that id.")
        revoked = replace(stored.token, revoked_at=stored.token.revoked_at or datetime.now(UTC))
        await self._write(replace(stored, token=revoked))
        return revoked

    async def catch_up(self) -> None:
        async with LogReader(self._log.topics) as reader:
            end = await reader.end_of(self._place)
            async for records in reader.batches(self._place, self._next_offset, end):
                self._take(records)

    async def follow(self) -> None:
        while True:
            with suppress(UnavailableError):
                async with LogReader(self._log.topics, following=True) as reader:
                    async for records in reader.follow({self._place: self._next_offset}, 5):
                        self._take(records)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _write(self, stored: _Stored) -> None:
        key = f"{_KEY}{stored.token.id}".encode()
        await (await self._log.record(*self._place, key, msgspec.json.encode(stored))).offset()
        self._keep(stored)

    def _take(self, records: Iterable[Record]) -> None:
        for record in records:
            self._next_offset = record.offset + 1
            if (record.key or b"").startswith(_KEY.encode()):
                for stored in decoded([record], msgspec.json.Decoder(_Stored).decode):
                    self._keep(stored)

    def _keep(self, stored: _Stored) -> None:
        known = self._stored.get(stored.token.id)
        if known is None or known.token.revoked_at is None:
            self._stored[stored.token.id] = stored


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
