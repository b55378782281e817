"""Serves routes over HTTPS, on a thread of its own."""

import asyncio.sslproto
import contextlib
import io
import logging
import resource
import ssl
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import segno
import uvicorn
from starlette.applications import Starlette
from starlette.routing import BaseRoute

from lct_tf import files
from lct_tf.errors import InputError
from lct_tf.settings.sites import ServerSettings
from lct_tf.web import certificates, pages, refusals
from lct_tf.web.listening import listener_at

_log = logging.getLogger(__name__)

_POLICY = (
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    ("Content-Security-Policy", _POLICY),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
]
_IDLE_SECONDS, _OPEN_FILES = 30, 10_240


class Server:
    def __init__(self, settings: ServerSettings, own_certificate: Path) -> None:
        """Uses the certificate in `settings`, or else keeps one of its own making at that path."""
        self.address, self._listen = settings.addresses()
        self._pin, self._key = None, settings.certificate_key
        if settings.certificate:
            self._certificate = files.user_path(settings.certificate)
            self._key = self._key and str(files.user_path(self._key))
            _check_certificate(self._certificate, self._key)
        elif self._key:
            raise InputError("--certificate_key needs --certificate.")
        else:
            self._certificate = own_certificate
            self._pin = certificates.keep_self_signed(own_certificate, self.address.host)

    @property
    def origin(self) -> str:
        return f"https://{self.address}"

    def link(self, invitation: str) -> str:
        """Returns the invitation link. Its secret is in the fragment, which is never sent."""
        return f"{self.origin}/#invitation={invitation}" + f"&pin={self._pin}" * bool(self._pin)

    def announce(self, invitation: str) -> None:
        segno.make(link := self.link(invitation)).terminal(code := io.StringIO(), compact=True)
        _log.info("%sScan the code with a phone, or open %s", code.getvalue(), link)
        if self._pin:
            _log.info("The certificate is self-made, so a browser warns of it once.")
        if self.address.is_loopback:
            _log.info(
                "Only this computer can reach that. For a phone, give this computer's address on "
                "their network, such as --address=192.168.1.20."
            )

    @contextlib.contextmanager
    def serving(self, routes: Sequence[BaseRoute]) -> Iterator[None]:
        application = Starlette(
            routes=[*routes, *pages.routes()], exception_handlers=refusals.HANDLERS
        )
        config = uvicorn.Config(
            application,
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
            headers=_HEADERS,
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            timeout_keep_alive=_IDLE_SECONDS,
        )
        # Each connection keeps a few buffers of this size, which is 256 kB by default.
        asyncio.sslproto.SSLProtocol.max_size = 2**15
        _allow_many_connections()
        server = uvicorn.Server(config)
        with listener_at(self._listen) as listener:
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield
            finally:
                logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)  # Of cut requests.
                server.should_exit = server.force_exit = True
                thread.join(2)


def _allow_many_connections() -> None:
    """Raises the limit on open files, since each browser opens up to six connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _check_certificate(certificate: Path, key: str | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        is_missing = not isinstance(error, ssl.SSLError)
        cause = error.strerror if is_missing else "they must match, in PEM and without a password"
        raise InputError(
            f"Cannot use the certificate {certificate} with the key in {key or 'that file'}: "
            f"{cause}."
        ) from error
