"""What stands for a token in a browser: a session's cookie, or a ticket that starts a session.

Each is sealed with a key that follows from FOREBAY_TOKEN, so any API process can open it.
"""

import secrets
from typing import Literal

import msgspec
from cryptography.fernet import InvalidToken

from forebay.schemas.settings import Settings
from forebay.streams.log.secrets import cipher_of

Purpose = Literal["session", "ticket"]

SECONDS: dict[Purpose, int] = {"session": 12 * 3600, "ticket": 120}
CSRF_HEADER = "X-CSRF-Token"
# For a download, as a link can send no header.
CSRF_PARAMETER = "csrf"


class Pass(msgspec.Struct, frozen=True):
    # None for FOREBAY_TOKEN.
    token_id: str | None
    # A session's CSRF token, or what a ticket is remembered by once it is used.
    nonce: str = msgspec.field(default_factory=lambda: secrets.token_hex(16))


def sealed(settings: Settings, purpose: Purpose, content: Pass) -> str:
    cipher = cipher_of(f"{purpose}/{settings.token}")
    return cipher.encrypt(msgspec.json.encode(content)).decode().rstrip("=")


def opened(settings: Settings, purpose: Purpose, text: str) -> Pass | None:
    try:
        padded = text + "=" * (-len(text) % 4)
        content = cipher_of(f"{purpose}/{settings.token}").decrypt(padded, SECONDS[purpose])
    except (InvalidToken, ValueError):
        return None
    return msgspec.json.decode(content, type=Pass)


def is_secure(settings: Settings) -> bool:
    return bool(settings.tls_cert_file or settings.behind_proxy)


def cookie_name(settings: Settings) -> str:
    """A browser sends a host's cookies to all its ports, where other installations may be."""
    return f"{'__Host-' * bool(settings.tls_cert_file)}forebay-{settings.port or 0}"
