"""Runs Flower's SuperLink in the coordinator's process, with only the routes that sites need.

Without its control API nobody else can start a run or admit a key, and without its routes for
apps no code travels. It keeps nothing on disk, since the run folder is what resumes.
"""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping

import uvicorn
from fastapi import APIRouter, FastAPI
from flwr.app import Message, RecordDict
from flwr.common.constant import NOOP_FLWR_AID, SUPERLINK_NODE_ID, Status
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.config_loader import get_federation_manager, get_objectstore_linkstate_factories
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router as fleet_router
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware

from lct_tf.backends.sites import wire
from lct_tf.backends.sites.auth import Auth
from lct_tf.backends.sites.keyring import Keyring
from lct_tf.settings.sites import Address
from lct_tf.web.listening import listener_at

_ROUTES = ("-node", "-heartbeat", "-messages")
_SPARE_SECONDS = 3600  # A message outlives its deadline, so that clocks need not agree closely.


class SuperLink:
    def __init__(self, keyring: Keyring, sites: list[str]) -> None:
        _, self._states = get_objectstore_linkstate_factories(
            FLWR_IN_MEMORY_DB_NAME, get_federation_manager()
        )
        self._state = state = self._states.state()
        self.auth, self.keyring, self.sites = Auth(state, keyring, sites), keyring, sites
        self._run = state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        [task] = state.task_store.values()
        task.status.status = Status.RUNNING
        TaskIdentity.run_id, TaskIdentity.task_id = self._run, task.task_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID

    @contextlib.contextmanager
    def listening(self, address: Address, listen: Address) -> Iterator[None]:
        with listener_at(listen) as listener:
            certificate = self.keyring.set_up(list(self.sites), address)
            config = uvicorn.Config(
                self._app(),
                ssl_certfile=certificate,
                log_config=None,
                log_level="critical",
                ws="none",
                timeout_keep_alive=60,
                timeout_graceful_shutdown=wire.HEARTBEAT_SECONDS + 1,
            )
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield
            finally:
                server.should_exit = True
                thread.join(wire.SILENCE_SECONDS)

    def node_id(self, site: str) -> int:
        return self.auth.nodes[site].node_id

    def state_of(self, site: str) -> str:
        node = self.auth.nodes.get(site)
        if not self.keyring.is_admitted(site):
            return "revoked"
        if not node or node.heard is None or not self.auth.is_admitted(site):
            return "invited"
        if time.monotonic() - node.heard > wire.SILENCE_SECONDS:
            return "gone"
        return "late" if node.is_late else "connected"

    def exchange(
        self,
        contents: Mapping[str, RecordDict],
        seconds: float,
        needed: int,
        meanwhile: Callable[[Collection[str]], None],
    ) -> dict[str, RecordDict]:
        """Sends each site its message, and returns the replies that arrive within `seconds`.

        Sites that are gone are awaited only while there are fewer replies than `needed`.
        """
        nodes = {site: self.auth.nodes[site] for site in contents}
        awaited = {site: self._send(site, content, seconds) for site, content in contents.items()}
        answers: dict[str, RecordDict] = {}
        sent, until = set(awaited.values()), time.monotonic() + seconds
        try:
            while awaited and time.monotonic() < until:
                # Noted first, since a site may answer and leave at once.
                gone = {site for site in awaited if self.state_of(site) == "gone"}
                for site, message_id in list(awaited.items()):
                    reply = self.auth.reply_to(message_id)
                    is_admitted = self.auth.is_admitted(site)
                    is_same = is_admitted and self.auth.nodes[site] is nodes[site]
                    if reply or not is_same:
                        del awaited[site]
                    if reply and is_same and reply.has_content():
                        answers[site] = reply.content
                meanwhile(awaited)
                if len(answers) >= needed and awaited.keys() <= gone:
                    break
                time.sleep(0.02)
        finally:
            for site, node in nodes.items():
                node.awaited, node.is_late = None, site in awaited
            self._state.delete_messages(sent)
            self._state.delete_sessions_in_run(self._run)
            self._state.object_store.delete_objects_in_run(self._run)
        return answers

    def _send(self, site: str, content: RecordDict, seconds: float) -> str:
        """Queues one message with its content inline, so that it arrives whole or not at all."""
        message = Message(content, self.node_id(site), "train", ttl=seconds + _SPARE_SECONDS)
        message.metadata.__dict__["_message_id"] = message_id = secrets.token_hex(32)
        self._state.object_store.preregister(self._run, ObjectTree(object_id=message_id))
        self._state.store_message_ins(message)
        self.auth.nodes[site].awaited = message
        return message_id

    def _app(self) -> FastAPI:
        middleware = [
            Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
            Middleware(BaseHTTPMiddleware, dispatch=self.auth.limit_size),
            Middleware(ProtobufTranslationMiddleware),
            Middleware(NodeAuthMiddleware),
            Middleware(BaseHTTPMiddleware, dispatch=self.auth.admit),
        ]
        app = FastAPI(openapi_url=None, middleware=middleware)
        app.state.linkstate_factory = self._states
        routes = [each for each in fleet_router.routes if each.path.endswith(_ROUTES)]
        app.include_router(APIRouter(routes=[r for r in routes if "register" not in r.path]))
        return app
