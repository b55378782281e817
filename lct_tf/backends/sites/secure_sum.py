"""Implements both ends of a secure sum on Flower's SecAgg+, without its silent clipping.

A site whose numbers exceed the range says so in place of sending them. The attempt then ends
before anything is unmasked, and the next has a wider range.
"""

import contextlib
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitIns, FitRes, Status, bytes_to_ndarray
from flwr.common import ndarrays_to_parameters as as_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from flwr.server.compat.legacy_context import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD
from flwr.server.workflow.constant import Key as WorkflowKey

from lct_tf.backends.sites.client_manager import Check, ClientManager
from lct_tf.backends.sites.messages import REFUSAL, Payload, fault_of, refusal
from lct_tf.backends.sites.packing import holds_payload, packed, unpacked
from lct_tf.federated.attempts import Shortfall
from lct_tf.trees import Arrays

_FIRST_RANGE, _WIDENING = 64.0, 64
_MODULUS = 2**32
_HIDDEN = "message/"


class _Declined(Exception):
    def __init__(self, payload: Payload) -> None:
        self.payload = payload


def is_secure(message: Message) -> bool:
    return RECORD_KEY_CONFIGS in message.content


def masked_answer(
    message: Message, context: Context, answer: Callable[[Payload], Payload]
) -> RecordDict:
    """Plays a site's part in one stage. `context` keeps its secrets from stage to stage."""
    unmasked: list[Payload] = []

    def train(_: Message, __: Context) -> Message:
        request = unpacked(message.content)
        if (update := answer(request)).kind == REFUSAL:
            raise _Declined(update)
        hidden, rest = _split_masked(update.arrays)
        vector = np.concatenate([each.ravel() for each in hidden.values()], dtype=float)
        vector /= request.terms["divisor"]
        if np.abs(vector).max() > request.terms["range"]:
            raise _Declined(refusal("range"))
        unmasked.append(Payload(update.kind, {}, rest))
        result = FitRes(Status(Code.OK, ""), as_parameters([vector]), 1, {})
        return Message(fitres_to_recorddict(result, False), reply_to=message)

    try:
        content = secaggplus_mod(message, context, train).content
    except _Declined as declined:
        return packed(declined.payload)
    except (KeyError, ValueError, TypeError):
        return packed(refusal("step"))
    for payload in unmasked:
        content.update(packed(payload))
    return content


class SecureSum:
    """Runs one attempt at the coordinator. It acts as both Flower's strategy and its grid."""

    def __init__(self, manager: ClientManager, like: Arrays, needed: int, check: Check) -> None:
        self._manager, self._needed, self._check = manager, max(needed, 2), check
        self._hidden, self._open = _split_masked(like)
        self._length = sum(each.size for each in self._hidden.values())
        self._payloads: dict[str, Payload] = {}
        self._sum: np.ndarray | None = None
        self.answers: dict[str, Arrays] = {}  # The unmasked part of each accepted site's answer.
        self._was_exceeded = False

    def run(self, payloads: Mapping[str, Payload], divisor: float) -> dict[str, Arrays]:
        """Returns the answers, with the sum in place of the first site's hidden part."""
        [task], ranges = {each.kind for each in payloads.values()}, self._manager.secure_ranges
        bound = ranges.get(task, _FIRST_RANGE)
        terms = {"divisor": divisor, "range": bound}
        self._payloads = {
            s: Payload(e.kind, {**e.terms, **terms}, e.arrays) for s, e in payloads.items()
        }
        self._sites = {self._manager.link.node_id(site): site for site in payloads}
        context = LegacyContext(Context(0, 0, {}, RecordDict(), {}), strategy=self)
        context.state[MAIN_CONFIGS_RECORD] = ConfigRecord({WorkflowKey.CURRENT_ROUND: 1})
        context.state[MAIN_PARAMS_RECORD] = ArrayRecord()
        levels = min(_MODULUS >> len(payloads).bit_length(), 2**30)  # The sum must not wrap.
        workflow = SecAggPlusWorkflow(
            1.0, self._needed, max_weight=1.0, clipping_range=bound, quantization_range=levels
        )
        with contextlib.suppress(KeyError, ValueError, TypeError, IndexError):  # Bad shares.
            workflow(self, context)
        if self._was_exceeded:
            ranges[task] = bound * _WIDENING
        if self._sum is None:
            raise Shortfall("too few sites saw the secure sum through")
        ends = np.cumsum([each.size for each in self._hidden.values()])
        parts = zip(self._hidden.items(), np.split(self._sum * divisor, ends), strict=False)
        total = {name: part.reshape(like.shape).astype(like.dtype) for (name, like), part in parts}
        zeros = {name: np.zeros_like(each) for name, each in total.items()}
        counted = [site for site in payloads if site in self.answers]
        return {
            site: self.answers[site] | (zeros if n else total) for n, site in enumerate(counted)
        }

    def configure_fit(self, *_: Any) -> list[tuple[Any, FitIns]]:
        nodes = (types.SimpleNamespace(node_id=node_id) for node_id in self._sites)
        return [(node, FitIns(as_parameters([]), {})) for node in nodes]

    def aggregate_fit(
        self, _: int, results: list[tuple[Any, FitRes]], __: Any
    ) -> tuple[None, dict]:
        self._sum = bytes_to_ndarray(results[0][1].parameters.tensors[0]) * len(results)
        return None, {}

    def send_and_receive(self, messages: Iterable[Message], timeout: None) -> list[Message]:
        asked = {self._sites[each.metadata.dst_node_id]: each for each in messages}
        configs = (each.content[RECORD_KEY_CONFIGS] for each in asked.values())
        collects = any(Key.SOURCE_LIST in each for each in configs)
        for site, message in asked.items() if collects else ():
            message.content.update(packed(self._payloads[site]))
        requests = {site: each.content for site, each in asked.items()}
        contents = self._manager.exchange(requests, self._needed)
        replies = []
        for site, content in contents.items():
            if fault := self._fault(site, content, collects):
                self._manager.leave_out(site, fault)
            else:
                replies.append(Message(content, reply_to=asked[site]))
        return [] if self._was_exceeded else replies

    def _fault(self, site: str, content: RecordDict, collects: bool) -> str | None:
        if not collects and not holds_payload(content):
            return None
        payload = unpacked(content)
        self._was_exceeded |= payload.terms.get("reason") == "range"
        if fault := fault_of(payload, self._open) or self._check(site, payload.arrays):
            return fault
        masked = map(bytes_to_ndarray, content[RECORD_KEY_CONFIGS][Key.MASKED_PARAMETERS])
        expected = [((1,), "i"), ((self._length,), "i")]
        if [(each.shape, each.dtype.kind) for each in masked] != expected:
            return "sent arrays of the wrong shape"
        self.answers[site] = payload.arrays
        return None


def _split_masked(update: Arrays) -> tuple[Arrays, Arrays]:
    """Splits an answer into the arrays to mask, sorted by name, and the unmasked counts."""
    hidden = {name: update[name] for name in sorted(update) if name.startswith(_HIDDEN)}
    return hidden, {name: each for name, each in update.items() if name not in hidden}
