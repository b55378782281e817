"""Serves the two routes of the phones' protocol that a preview needs."""

from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lct_tf.web import refusals
from lct_tf.web.pages import PROTOCOL, Files


def routes(invitation: str, about: dict[str, Any], model: bytes, golden: bytes) -> list[Route]:
    files, rate = Files(), refusals.RateLimit()
    description: dict[str, Any] = about | {
        "protocol": PROTOCOL,
        "state": "preview",
        "model": about["model"] | {"file": files.add(model), "golden": files.add(golden)},
        **{"most_images": 0, "discloses": [], "round": 0, "rounds": None, "phone": None},
    }

    def admit(request: Request) -> None:
        rate.count(request)
        if not refusals.is_same(refusals.bearer(request), invitation):
            raise refusals.unknown()

    async def run(request: Request) -> Response:
        admit(request)
        return JSONResponse(description)

    async def file(request: Request) -> Response:
        admit(request)
        return files.response(request.path_params["name"])

    return [Route("/v1/run", run), Route("/v1/files/{name}", file)]
