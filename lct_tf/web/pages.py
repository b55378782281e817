"""Serves the phone's page, the assets that it loads, and the files of a run."""

import gzip
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from lct_tf.web import refusals
from lct_tf.web.runtime import runtime_files

PROTOCOL = 1
STATIC = Path(__file__).with_name("static")

_PART_BYTES = 2**16
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".wasm": "application/wasm",
}


class Files(dict[str, bytes]):
    """Holds what phones may fetch, each under its SHA-256."""

    def add(self, content: bytes) -> str:
        self[name := hashlib.sha256(content).hexdigest()] = content
        return name

    def response(self, name: str) -> Response:
        if (content := self.get(name)) is None:
            raise refusals.missing()
        return _streamed(content, "application/octet-stream", {"Cache-Control": "no-store"})


def routes() -> list[Route]:
    contents = {f"/static/{path.name}": path.read_bytes() for path in STATIC.glob("*.*")}
    contents |= {f"/litert/{name}": each for name, each in runtime_files().items()}
    assets = {path: _Asset(path, content) for path, content in contents.items()}
    assets["/"] = assets["/static/phone.html"]
    return [Route(path, asset.respond) for path, asset in assets.items()]


class _Asset:
    def __init__(self, path: str, content: bytes) -> None:
        self._packed = gzip.compress(content, 4, mtime=0)
        self._type = _TYPES.get(Path(path).suffix, "text/plain")
        self._tag = f'"{hashlib.sha256(content).hexdigest()[:32]}"'

    async def respond(self, request: Request) -> Response:
        headers = {"ETag": self._tag, "Cache-Control": "no-cache"}
        if request.headers.get("If-None-Match") == self._tag:
            return Response(status_code=304, headers=headers)
        return _streamed(self._packed, self._type, headers | {"Content-Encoding": "gzip"})


def _streamed(content: bytes, kind: str, headers: dict[str, str]) -> Response:
    """Streams a response in parts, so that connections do not each hold an encrypted copy."""

    async def parts() -> AsyncIterator[bytes]:
        for start in range(0, len(content), _PART_BYTES):
            yield content[start : start + _PART_BYTES]

    return StreamingResponse(parts(), 200, headers | {"Content-Length": str(len(content))}, kind)
