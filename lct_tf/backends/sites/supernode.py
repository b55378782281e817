"""Connects a site through Flower's own client. It opens no port, and fetches no code."""

import contextlib
import logging
import secrets
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx
from flwr.app import Message, RecordDict
from flwr.common.constant import HEARTBEAT_MAX_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from lct_tf.backends.sites import wire
from lct_tf.backends.sites.invitation import Invitation
from lct_tf.data.names import printable
from lct_tf.errors import InputError, RunError
from lct_tf.settings.sites import Address

_log = logging.getLogger(__name__)


class _UnknownNode(Exception):
    """The coordinator does not know this site, as after a restart."""


class TooLarge(Exception):
    pass


class SuperNode:
    def __init__(self, invitation: Invitation, address: Address, patience: float) -> None:
        self._invitation, self._address, self._patience = invitation, address, patience
        self._process, self._node = secrets.token_hex(16), Node()
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Trusts only the invitation's authority.
        trust.load_verify_locations(cadata=invitation.authority)
        signer = NodeAuthHttpInterceptor(key := invitation.private_key, key.public_key())
        self._client = FleetHttpClient(
            f"https://{address}", interceptors=[signer, self], verify=trust, timeout=20
        )
        TaskIdentity.task_id = 0

    def intercept(self, context: Any, call_next: Any) -> httpx.Response:
        context.request.headers[wire.PROCESS_HEADER] = self._process
        return call_next(context)

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        self._activate()
        leaving = threading.Event()
        threading.Thread(target=self._send_heartbeats, args=(leaving,), daemon=True).start()
        try:
            yield
        except InputError:
            with contextlib.suppress(httpx.HTTPError):
                self._client.DeactivateNode(fleet.DeactivateNodeRequest(node_id=self._node.node_id))
            raise
        finally:
            leaving.set()
            self._client.close()

    def receive(self) -> Message:
        while True:
            request = fleet.PullMessagesRequest(node=self._node)
            try:
                for message in self._call(self._client.PullMessages, request).messages_list:
                    return message_from_proto(message)
            except _UnknownNode:
                self._activate()

    def reply(self, message: Message, content: RecordDict) -> None:
        reply = message_to_proto(Message(content, reply_to=message))
        reply.metadata.message_id = secrets.token_hex(32)
        tree = ObjectTree(object_id=reply.metadata.message_id)
        request = fleet.PushMessagesRequest(
            node=self._node, messages_list=[reply], message_object_trees=[tree]
        )
        with contextlib.suppress(_UnknownNode):  # A restarted coordinator does not await it.
            self._call(self._client.PushMessages, request)

    def _activate(self) -> None:
        # The interval is the longest, since the coordinator detects absent sites by itself.
        request = fleet.ActivateNodeRequest(
            public_key=self._invitation.public_key, heartbeat_interval=HEARTBEAT_MAX_INTERVAL
        )
        try:
            self._node = Node(node_id=self._call(self._client.ActivateNode, request).node_id)
        except _UnknownNode:
            raise _wrong_clock(
                "is more than 5 seconds ahead of the coordinator's, or 5 minutes behind"
            ) from None
        _log.info("Connected to %s as %s.", self._address, printable(self._invitation.site))

    def _send_heartbeats(self, leaving: threading.Event) -> None:
        while not leaving.wait(wire.HEARTBEAT_SECONDS):
            beat = SendNodeHeartbeatRequest(
                node=self._node, heartbeat_interval=HEARTBEAT_MAX_INTERVAL
            )
            with contextlib.suppress(httpx.HTTPError, RuntimeError):
                self._client.SendNodeHeartbeat(beat)

    def _call(self, method: Callable[[Any], Any], request: Any) -> Any:
        """Calls the coordinator, and retries temporary failures until --patience runs out."""
        until, has_logged = time.monotonic() + self._patience, False
        while True:
            try:
                return method(request)
            except httpx.HTTPError as error:
                self._raise_if_permanent(error)
                if time.monotonic() > until:
                    raise RunError(
                        f"The coordinator at {self._address} does not answer."
                    ) from error
                if not has_logged:
                    cause = str(error).partition("\n")[0]
                    _log.info("Waiting for the coordinator at %s (%s).", self._address, cause)
                has_logged = True
                time.sleep(1)

    def _raise_if_permanent(self, error: httpx.HTTPError) -> None:
        if "certificate is not yet valid" in str(error):
            raise _wrong_clock("is more than a day behind the coordinator's") from error
        if "certificate has expired" in str(error):
            raise _wrong_clock("is years ahead of the coordinator's") from error
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise InputError(
                f"The server at {self._address} cannot prove that it wrote this invitation. Either "
                "the invitation is another coordinator's, or the address is not its --address."
            ) from error
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        if status == wire.UNKNOWN:
            raise _UnknownNode
        if status == wire.TOO_LARGE:
            raise TooLarge
        if status == wire.REFUSED:
            raise InputError(f"Refused. {printable(error.response.json()['detail'])}") from error


def _wrong_clock(difference: str) -> InputError:
    now = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    return InputError(
        f"This computer's clock, which reads {now}, {difference}. "
        "Set whichever clock is wrong, and join again."
    )
