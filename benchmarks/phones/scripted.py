"""A phone in Python, which speaks docs/phone-protocol.md."""

import hashlib
import http.client
import json
import secrets
import ssl
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

import numpy as np

from lct_tf.on_device.scripts import Json, Performer

_RETRY_SECONDS = 60


class Refused(Exception):
    def __init__(self, status: int, error: str, message: str) -> None:
        super().__init__(f"{status} {error}: {message}")
        self.status, self.error = status, error


class ScriptedPhone:
    def __init__(self, link: str, images: np.ndarray, class_counts: list[int]) -> None:
        """Takes prepared images that are sorted by class."""
        self.link, url = link, urllib.parse.urlsplit(link)
        self.secret = dict(urllib.parse.parse_qsl(url.fragment))["invitation"]
        self.images, self.class_counts, self.nonce = images, class_counts, secrets.token_hex(16)
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It talks only to its own coordinator.
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        self.connection = http.client.HTTPSConnection(url.netloc, timeout=60, context=trusting)
        self._performer = Performer()

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        """Makes one attempt."""
        self.connection.request(method, path, body, {"Authorization": f"Bearer {self.secret}"})
        content = (response := self.connection.getresponse()).read()
        if response.status >= 500:
            raise ConnectionError(content)
        if response.status != 200:
            raise Refused(response.status, **json.loads(content))
        return content

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        until = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                return self.send(method, path, body)
            except (OSError, http.client.HTTPException, Refused) as error:
                if getattr(error, "status", 429) != 429 or time.monotonic() > until:
                    raise
                self.connection.close()
                time.sleep(0.5)

    def join(self) -> str:
        body = json.dumps({"nonce": self.nonce, "class_counts": self.class_counts})
        reply = json.loads(self.request("POST", "/v1/phones", body.encode()))
        self.secret = reply["token"]
        return reply["name"]

    def poll(self) -> Json:
        return json.loads(self.request("GET", "/v1/task"))

    def fetch(self, name: str) -> bytes:
        content = self.request("GET", f"/v1/files/{name}")
        assert hashlib.sha256(content).hexdigest() == name
        return content

    def perform(self, task: Json) -> np.ndarray:
        return self._performer.perform(task["calls"], task["sends"], self.images, self.fetch)

    def answer(self, task: Json, vector: np.ndarray) -> None:
        self.request("PUT", f"/v1/answers/{task['id']}", vector.astype("<f4").tobytes())

    def take_part(self, work: Callable[[Json], Any] | None = None) -> bytes:
        """Answers every task, or leaves that to `work`, and returns the final model."""
        while not (reply := self.poll())["run"]["model"]:
            try:
                if task := reply["task"]:
                    work(task) if work else self.answer(task, self.perform(task))
            except Refused as error:
                if error.error not in ("late", "missing"):
                    raise
        return self.fetch(reply["run"]["model"]["file"])
