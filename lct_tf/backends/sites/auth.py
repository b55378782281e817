"""Authorizes sites' requests at the coordinator, beyond Flower's check of their signatures."""

import asyncio
import base64
import dataclasses
import math
import time
from collections.abc import Collection
from typing import Any

from fastapi import HTTPException, Request
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER

from lct_tf.backends.sites import wire
from lct_tf.backends.sites.keyring import Keyring

_SMALL = 2**16  # The limit in bytes on any request but an admitted site's answer.


@dataclasses.dataclass
class SiteNode:
    node_id: int
    key: str
    process: str  # Tells two computers with one invitation apart.
    invitation_stamp: int
    heard: float | None = None
    is_late: bool = False  # It is still working on a message whose deadline has passed.
    awaited: Any = None  # The message that it has yet to answer.


def _require_newest(node: SiteNode, process: str) -> None:
    if node.process != process:
        raise HTTPException(wire.REFUSED, "Another lct join has come with this invitation.")


class Auth:
    def __init__(self, state: InMemoryLinkState, keyring: Keyring, sites: Collection[str]) -> None:
        self._state, self._keyring, self._sites = state, keyring, sites
        self.nodes: dict[str, SiteNode] = {}
        self.largest_answer = 2**22

    def is_admitted(self, site: str) -> bool:
        """Tells whether the invitation that a site connected with is still valid."""
        return site in self.nodes and self.nodes[site].invitation_stamp == self._stamp(site)

    def reply_to(self, message_id: str) -> Any:
        """Returns a message's reply. Flower's look-up drops it if the site has since left."""
        reply_id = self._state.message_ins_id_to_message_res_id.get(message_id)
        return self._state.message_res_store.get(reply_id)

    async def limit_size(self, request: Request, call_next: Any) -> Any:
        """Rejects unknown senders and oversized requests, before the body is read."""
        key = request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER)
        is_known = any(each.key == key for each in self.nodes.values())
        if not is_known and not request.url.path.endswith("/activate-node"):
            raise HTTPException(wire.UNKNOWN)
        length = request.headers.get("content-length", "")
        limit = self.largest_answer if request.url.path.endswith("/push-messages") else _SMALL
        if "transfer-encoding" in request.headers or not length.isdigit() or int(length) > limit:
            raise HTTPException(wire.TOO_LARGE)
        return await call_next(request)

    async def admit(self, request: Request, call_next: Any) -> Any:
        """Admits only invited sites. It runs after Flower has checked the signature."""
        if (sent := getattr(request.state, "protobuf_request", None)) is None:
            raise HTTPException(404)
        action = request.url.path.rpartition("/")[2]
        key = request.headers[FLEET_HTTP_PUBLIC_KEY_HEADER]
        process = request.headers.get(wire.PROCESS_HEADER, "")
        if action == "activate-node":
            self._register(key, process)
        site = next((name for name, each in self.nodes.items() if each.key == key), "")
        if not self.is_admitted(site):
            raise HTTPException(wire.UNKNOWN)  # The site then reconnects, and is told the reason.
        _require_newest(node := self.nodes[site], process)
        # A site counts as present only once it polls, as Flower drops any earlier message.
        if action != "activate-node":
            node.heard = -math.inf if action == "deactivate-node" else time.monotonic()
        if action == "push-messages":
            senders = [message.metadata.src_node_id for message in sent.messages_list]
            if senders != [node.node_id]:
                raise HTTPException(wire.REFUSED, "A site may answer only for itself.")
        if action == "pull-messages":
            await self._long_poll(node)
            _require_newest(node, process)  # Another may have joined meanwhile.
        return await call_next(request)

    def _register(self, key: str, process: str) -> None:
        public_key = base64.b64decode(key)
        site, holds = self._keyring.holder(public_key)
        if site and not holds:
            raise HTTPException(wire.REFUSED, "The coordinator has revoked this invitation.")
        if site is None or site not in self._sites:
            raise HTTPException(wire.REFUSED, "This site is not invited to this run.")
        node_id = self._state.get_node_id_by_public_key(public_key) or self._state.create_node(
            NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, public_key, 0
        )
        self._state.deactivate_node(node_id)  # Or Flower refuses a site that reconnects quickly.
        known = self.nodes.get(site)
        node = known if known and known.key == key else SiteNode(node_id, key, process, 0)
        node.process, node.invitation_stamp = process, self._stamp(site)
        self.nodes = self.nodes | {site: node}  # Copied, as other threads read it.

    async def _long_poll(self, node: SiteNode) -> None:
        """Holds a site's poll open until there is a message for it (long polling)."""
        node.is_late, until = False, time.monotonic() + wire.HEARTBEAT_SECONDS
        while time.monotonic() < until:
            if (message := node.awaited) and not self.reply_to(message.metadata.message_id):
                # A site asks only when idle, so if this was delivered before, it was lost.
                message.metadata.delivered_at = ""
                return
            await asyncio.sleep(0.02)

    def _stamp(self, site: str) -> int:
        try:
            return self._keyring.invitation_file(site).stat().st_mtime_ns
        except OSError:
            return -1
