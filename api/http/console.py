"""Serving the console's files."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from litestar import Response, get
from litestar.response import Redirect

from forebay.api import console
from forebay.schemas.errors import NotFoundError

_MEDIA_TYPES = {
    "js": "text/javascript",
    "css": "text/css",
    "svg": "image/svg+xml",
    "html": "text/html",
}
_HEADERS = {
    # With Trusted Types and no policy, no text can become markup even by mistake.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
}


@get("/")
async def front_door() -> Redirect:
    return Redirect("/console/")


@get(["/console", "/console/{page:path}"])
async def console_page(page: str = "") -> Response[Any]:
    """Every page is the one document, whose script looks at the address."""
    headers = {**_HEADERS, "Cache-Control": "no-cache"}
    return Response(_document(), media_type="text/html", headers=headers)


@get("/console-files/{release:str}/{name:path}")
async def console_file(release: str, name: str) -> Response[Any]:
    if (content := _files().get(name.lstrip("/"))) is None:
        raise NotFoundError("not_found", "The console has no such file.")
    caching = "max-age=31536000, immutable" if release == _release() else "no-store"
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(content, media_type=media_type, headers={**_HEADERS, "Cache-Control": caching})


@cache
def _files() -> dict[str, bytes]:
    def under(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
        for each in folder.iterdir():
            if each.is_dir():
                yield from under(each, f"{path}{each.name}/")
            elif each.name.rpartition(".")[2] in _MEDIA_TYPES:
                yield path + each.name, each.read_bytes()

    return dict(sorted(under(files(console), "")))


@cache
def _release() -> str:
    return hashlib.sha256(repr(_files()).encode()).hexdigest()[:12]


@cache
def _document() -> str:
    """It names every module, so that a browser fetches them all at once."""
    modules = (name for name in _files() if name.endswith(".js"))
    links = "".join(f'<link rel="modulepreload" href="FILES/{name}">' for name in modules)
    document = _files()["index.html"].decode().replace("<!-- modules -->", links)
    return document.replace("FILES/", f"/console-files/{_release()}/")
