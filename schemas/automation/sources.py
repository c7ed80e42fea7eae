"""A source's location and its credentials, which are kept apart from it."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlencode

from msgspec import Meta
from msgspec.structs import replace

from forebay.schemas.automation.recipes import NamedSource
from forebay.schemas.errors import UsageError

Credentials = Annotated[
    dict[Annotated[str, Meta(pattern=r"^\w{1,63}$")], Annotated[str, Meta(max_length=20_000)]],
    Meta(max_length=50),
]

_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]*)://(?:(?P<user>[^:@/]*)(?::(?P<password>[^/]*))?@)?(?P<rest>[^\n]*)"
)
# These would reach the worker's own files.
_LOCAL = (
    "file",
    "local",
    "dir",
    "git",
    "memory",
    "tar",
    "zip",
    "cached",
    "simplecache",
    "filecache",
    "blockcache",
    "generic",
    "reference",
    "libarchive",
    "asyncwrapper",
)
_DATABASE_OPTIONS = (
    "host",
    "port",
    "dbname",
    "user",
    "sslmode",
    "sslrootcert",
    "target_session_attrs",
)


def check_relative(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/") or not path:
        raise UsageError("invalid_path", f"{path} must be a path inside the folder, with no `..`.")
    return path


def without_secrets(source: NamedSource) -> tuple[NamedSource, dict[str, str]]:
    """The source, and any password that its URL held. No message here may quote the URL."""
    if source.url is None:
        check_relative(source.landing or "")
        return source, {}
    url = _URL.fullmatch(source.url)
    if url is None or "::" in re.sub(r"\[.*?\]", "", url["rest"]) or url["scheme"] in _LOCAL:
        raise UsageError(
            "invalid_source",
            "`url` must be like s3://bucket/folder, sftp://user@host/folder or "
            "postgresql://user@host/database. For the server's own files, use `landing`.",
        )
    rest, secrets = url["rest"], {"password": unquote(url["password"])} if url["password"] else {}
    host = re.sub(r"\[.*?\]", "", rest.partition("/")[0].partition("?")[0])
    if not re.fullmatch(r"([^:]*(:\d+)?)(,[^:]*(:\d+)?)*", host) or (
        ":" in host and "@" in rest and not url["user"]
    ):
        raise UsageError(
            "invalid_source", "The URL's host is not valid. Give a password in `credentials`."
        )
    if source.is_database:
        rest, _, query = rest.partition("?")
        options = dict(parse_qsl(query))
        if "password" in options:
            secrets["password"] = options.pop("password")
        if not options.keys() <= set(_DATABASE_OPTIONS):
            raise UsageError(
                "invalid_source", f"The URL's options may be {', '.join(_DATABASE_OPTIONS)}."
            )
        rest += f"?{urlencode(options, safe='/')}" if options else ""
    elif re.search(r"\?.*=", rest):
        raise UsageError(
            "invalid_source", "The URL has a query, which may hold a secret. Use `credentials`."
        )
    user = f"{url['user']}@" if url["user"] else ""
    return replace(source, url=f"{url['scheme']}://{user}{rest}"), secrets
