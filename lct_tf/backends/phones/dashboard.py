"""Serves the routes of the coordinator's page, which lie under a secret path."""

import io
from collections.abc import Awaitable, Callable

import segno
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from lct_tf.backends.phones.keys import Keys
from lct_tf.backends.phones.roster import Phone
from lct_tf.backends.phones.session import Session
from lct_tf.web import refusals
from lct_tf.web.pages import STATIC
from lct_tf.web.server import Server

_Handler = Callable[[Request], Response]
_SHOWN = "number", "name", "class_counts", "accuracy", "refusal"


class Dashboard:
    def __init__(self, session: Session, keys: Keys, server: Server) -> None:
        self._session, self._keys, self._server = session, keys, server
        self._rate = refusals.RateLimit()

    @property
    def link(self) -> str:
        return f"{self._server.origin}/coordinator/{self._keys.coordinator}/"

    def routes(self) -> list[Route]:
        table: list[tuple[str, str, _Handler]] = [
            ("GET", "", lambda _: HTMLResponse((STATIC / "coordinator.html").read_bytes())),
            ("GET", "code.svg", self._draw_code),
            ("GET", "state", self._describe),
            ("POST", "start", self._start),
            ("POST", "revoke/{number:int}", self._revoke),
            ("POST", "new-code", self._replace_code),
        ]
        return [
            Route(f"/coordinator/{{secret}}/{path}", self._guarded(handler), methods=[method])
            for method, path, handler in table
        ]

    def _guarded(self, handler: _Handler) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            if not refusals.is_same(request.path_params["secret"], self._keys.coordinator):
                self._rate.count(request)
                raise refusals.missing()
            response = handler(request)
            response.headers["Cache-Control"] = "no-store"
            return response

        return guarded

    def _draw_code(self, _: Request) -> Response:
        code = segno.make(self._server.link(self._keys.invitation))
        code.save(drawn := io.BytesIO(), "svg", light="white", omitsize=True)
        return Response(drawn.getvalue(), media_type="image/svg+xml")

    def _describe(self, _: Request) -> Response:
        session, working = self._session, self._session.queue.working()

        def state_of(phone: Phone) -> str:
            if phone.is_present:
                return "working" if phone in working else "ready"
            return "away" if phone.standing == "admitted" else phone.standing

        phones = [
            {key: getattr(phone, key) for key in _SHOWN}
            | {"state": state_of(phone), "rounds": session.rounds_of[phone.name]}
            for phone in session.roster.phones
        ]
        return JSONResponse(
            session.progress()
            | {key: getattr(session, key) for key in ("obstacle", "notice", "history", "result")}
            | {
                "link": self._server.link(self._keys.invitation),
                "is_local": self._server.address.is_loopback,
                "max_phones": session.roster.most,
                "phones": phones,
            }
        )

    def _start(self, _: Request) -> Response:
        if obstacle := self._session.obstacle:
            raise refusals.Refusal("not_ready", obstacle)
        self._session.start_requested.set()
        return JSONResponse({})

    def _revoke(self, request: Request) -> Response:
        roster, number = self._session.roster, request.path_params["number"]
        if not 0 < number <= len(roster.phones):
            raise refusals.missing()
        roster.dismiss(roster.phones[number - 1], "revoked")
        self._session.queue.notifier.notify()
        return JSONResponse({})

    def _replace_code(self, _: Request) -> Response:
        self._keys.replace_invitation()
        return JSONResponse({})
