"""Both ends of a sum through Flower's SecAgg+, which would clip silently if left to itself.

A site whose numbers exceed the range says so in place of sending them. The attempt then ends
before anything is unmasked, and the next has a wider range.
"""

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

from lct_tf.sites.letters import REFUSAL, Letter, fault_of, refusal
from lct_tf.sites.packing import holds_letter, packed, unpacked
from lct_tf.sites.roll import Check, Roll
from lct_tf.trees import Arrays

_WIDENING = 64
_MODULUS = 2**32
_HIDDEN = "message/"


class _Declined(Exception):
    def __init__(self, letter: Letter) -> None:
        self.letter = letter


def is_secure(message: Message) -> bool:
    return RECORD_KEY_CONFIGS in message.content


def masked_answer(
    message: Message, context: Context, answer: Callable[[Letter], Letter]
) -> RecordDict:
    """A site's part in one stage. `context` keeps its secrets from stage to stage."""
    in_the_open: list[Letter] = []

    def train(_: Message, __: Context) -> Message:
        request = unpacked(message.content)
        if (update := answer(request)).kind == REFUSAL:
            raise _Declined(update)
        hidden, rest = _parted(update.arrays)
        vector = np.concatenate([each.ravel() for each in hidden.values()], dtype=float)
        vector /= request.terms["divisor"]
        if np.abs(vector).max() > request.terms["range"]:
            raise _Declined(refusal("range"))
        in_the_open.append(Letter(update.kind, {}, rest))
        result = FitRes(Status(Code.OK, ""), as_parameters([vector]), 1, {})
        return Message(fitres_to_recorddict(result, False), reply_to=message)

    try:
        content = secaggplus_mod(message, context, train).content
    except _Declined as declined:
        return packed(declined.letter)
    except (KeyError, ValueError, TypeError):
        return packed(refusal("step"))
    for letter in in_the_open:
        content.update(packed(letter))
    return content


class SecureSum:
    """One attempt at the coordinator. Flower takes it for its strategy and for its grid."""

    def __init__(self, roll: Roll, like: Arrays, needed: int, check: Check) -> None:
        self._roll, self._needed, self._check = roll, max(needed, 2), check
        self._hidden, self._open = _parted(like)
        self._length = sum(each.size for each in self._hidden.values())
        self._letters: dict[str, Letter] = {}
        self._sum: np.ndarray | None = None
        self.answers: dict[str, Arrays] = {}  # What was sent in the open, by those who count.
        self._was_exceeded = False

    def run(self, letters: Mapping[str, Letter], divisor: float) -> Arrays | None:
        """The sum of the hidden parts, if enough sites stay to the end."""
        bound = self._roll.secure_range
        terms = {"divisor": divisor, "range": bound}
        self._letters = {
            s: Letter(e.kind, {**e.terms, **terms}, e.arrays) for s, e in letters.items()
        }
        self._sites = {self._roll.link.node_id(site): site for site in letters}
        context = LegacyContext(Context(0, 0, {}, RecordDict(), {}), strategy=self)
        context.state[MAIN_CONFIGS_RECORD] = ConfigRecord({WorkflowKey.CURRENT_ROUND: 1})
        context.state[MAIN_PARAMS_RECORD] = ArrayRecord()
        levels = min(_MODULUS >> len(letters).bit_length(), 2**30)  # The sum must not wrap.
        workflow = SecAggPlusWorkflow(
            1.0, self._needed, max_weight=1.0, clipping_range=bound, quantization_range=levels
        )
        try:
            workflow(self, context)
        except (KeyError, ValueError, TypeError, IndexError):  # Keys or shares that do not fit.
            return None
        if self._sum is None:
            return None
        ends = np.cumsum([each.size for each in self._hidden.values()])
        parts = zip(self._hidden.items(), np.split(self._sum * divisor, ends), strict=False)
        return {name: part.reshape(like.shape).astype(like.dtype) for (name, like), part in parts}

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
        collects = any(
            Key.SOURCE_LIST in each.content[RECORD_KEY_CONFIGS] for each in asked.values()
        )
        for site, message in asked.items() if collects else ():
            message.content.update(packed(self._letters[site]))
        contents = self._roll.exchange({s: each.content for s, each in asked.items()}, self._needed)
        replies = []
        for site, content in contents.items():
            if fault := self._fault(site, content, collects):
                self._roll.leave_out(site, fault)
            else:
                replies.append(Message(content, reply_to=asked[site]))
        if self._was_exceeded:
            self._roll.secure_range *= _WIDENING
            return []
        return replies

    def _fault(self, site: str, content: RecordDict, collects: bool) -> str | None:
        if not collects and not holds_letter(content):
            return None
        letter = unpacked(content)
        self._was_exceeded |= letter.terms.get("reason") == "range"
        if fault := fault_of(letter, self._open) or self._check(site, letter.arrays):
            return fault
        masked = map(bytes_to_ndarray, content[RECORD_KEY_CONFIGS][Key.MASKED_PARAMETERS])
        if [(each.shape, each.dtype.kind) for each in masked] != [
            ((1,), "i"),
            ((self._length,), "i"),
        ]:
            return "sent arrays of the wrong shape"
        self.answers[site] = letter.arrays
        return None


def _parted(update: Arrays) -> tuple[Arrays, Arrays]:
    """What is hidden, in one order at both ends, and the counts that are not."""
    hidden = {name: update[name] for name in sorted(update) if name.startswith(_HIDDEN)}
    return hidden, {name: each for name, each in update.items() if name not in hidden}
