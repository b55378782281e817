"""Serves the HTTP routes that phones call."""

import asyncio
import contextlib
import json
import re

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from lct_tf.backends.phones.keys import Keys
from lct_tf.backends.phones.roster import MOST_IMAGES, Phone
from lct_tf.backends.phones.session import Session
from lct_tf.web import refusals
from lct_tf.web.refusals import Refusal

POLL_SECONDS, MOST_JSON_BYTES = 10, 64_000
_NONCE = re.compile("[0-9a-fA-F]{32}")


class PhoneRoutes:
    def __init__(self, session: Session, keys: Keys) -> None:
        self._session, self._keys, self._rate = session, keys, refusals.RateLimit()
        self._roster, self._queue = session.roster, session.queue

    def routes(self) -> list[Route]:
        return [
            Route("/v1/run", self._describe),
            Route("/v1/files/{name}", self._give_file),
            Route("/v1/phones", self._join, methods=["POST"]),
            Route("/v1/task", self._give_task),
            Route("/v1/answers/{task}", self._take_answer, methods=["PUT"]),
            Route("/v1/phone", self._leave, methods=["DELETE"]),
        ]

    async def _describe(self, request: Request) -> Response:
        phone = None if self._is_invited(request) else self._phone(request)
        return JSONResponse(self._session.described_to(phone))

    async def _give_file(self, request: Request) -> Response:
        phone, name, final = self._phone(request), request.path_params["name"], self._session.model
        response = self._session.files.response(name)
        if final and name == final["file"]:
            response.background = BackgroundTask(setattr, phone, "model", name)
        return response

    async def _join(self, request: Request) -> Response:
        if not self._is_invited(request):
            self._rate.count(request)
            raise refusals.unknown()
        classes = len(self._session.config.class_names)
        nonce, counts = _parse_join_request(await refusals.body(request, MOST_JSON_BYTES), classes)
        token = self._keys.token(self._roster.run, nonce)
        if not (phone := self._roster.holder(token)):
            if self._session.state == "finished":
                raise Refusal("finished", "This run has finished.")
            phone = self._roster.join(token, counts)
        _require_standing(phone)
        if phone.class_counts != counts:
            raise Refusal("malformed", "That nonce has joined with other photographs.")
        return JSONResponse({"token": token, "name": phone.name})

    async def _give_task(self, request: Request) -> Response:
        phone, wake_up = self._phone(request), self._queue.notifier.next_event()
        if not (task := self._queue.task_for(phone)) and not self._session.model:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(wake_up.wait(), POLL_SECONDS)
            _require_standing(phone)
            task = self._queue.task_for(phone)
        return JSONResponse({"run": self._session.described_to(phone), "task": task})

    async def _take_answer(self, request: Request) -> Response:
        phone, task = self._phone(request), request.path_params["task"]
        if size := self._queue.answer_bytes(phone, task):
            try:
                content = await refusals.body(request, size, phone.touch)
            except Refusal as refusal:
                if refusal.code != "too_large":
                    raise
                content = None
            _require_standing(phone)
            self._queue.take(phone, task, content)
        return JSONResponse({})

    async def _leave(self, request: Request) -> Response:
        self._roster.dismiss(self._holder(request), "left")
        return JSONResponse({})

    def _is_invited(self, request: Request) -> bool:
        if is_invited := refusals.is_same(refusals.bearer(request), self._keys.invitation):
            self._rate.count(request)
        return is_invited

    def _holder(self, request: Request) -> Phone:
        phone = self._roster.holder(refusals.bearer(request))
        self._rate.count(request, phone.name if phone else None)
        if not phone:
            raise refusals.unknown()
        return phone

    def _phone(self, request: Request) -> Phone:
        _require_standing(phone := self._holder(request))
        phone.touch()
        return phone


def _require_standing(phone: Phone) -> None:
    if phone.standing == "left":
        raise Refusal("revoked", f"{phone.name} has left this run.")
    if phone.standing == "revoked":
        raise Refusal("revoked", f"The coordinator has removed {phone.name} from this run.")


def _parse_join_request(body: bytes, classes: int) -> tuple[str, list[int]]:
    try:
        given = json.loads(body)
        nonce, counts = given["nonce"], list(given["class_counts"])
        is_sound = _NONCE.fullmatch(nonce) and all(type(n) is int and n >= 0 for n in counts)
    except (ValueError, KeyError, TypeError, RecursionError):
        is_sound = False
    if not is_sound or len(counts) != classes:
        message = f"Joining takes a nonce of 32 hexadecimal digits, and {classes} class_counts."
        raise Refusal("malformed", message)
    if not 0 < sum(counts) <= MOST_IMAGES:
        raise Refusal("malformed", f"A phone joins with 1 to {MOST_IMAGES:,} photographs.")
    return nonce, counts
