"""A site's life in a run: answer each message, and keep a record, until the model has come."""

import dataclasses
import json
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Context, Message, RecordDict

from lct_tf import files, user_code
from lct_tf.data.names import printable
from lct_tf.errors import InputError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.runner import Runner
from lct_tf.models.registry import check_model_name
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import DataSettings, ExportSettings, SiteSettings
from lct_tf.sites.holding import Holding
from lct_tf.sites.letters import CannotJoin, Letter, refusal
from lct_tf.sites.packing import packed, unpacked
from lct_tf.sites.record import note_sent
from lct_tf.sites.secure_sum import is_secure, masked_answer
from lct_tf.sites.supernode import SuperNode, TooLarge

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Site:
    node: SuperNode
    settings: SiteSettings
    data: DataSettings
    folder: Path
    runner: Runner
    make_plan: Callable[..., Any]

    def __post_init__(self) -> None:
        self._agreement: Mapping[str, Any] = {}
        self._secrets = Context(0, 0, {}, RecordDict(), {})

    def take_part(self) -> dict[str, Any]:
        """The scores alone and federated."""
        # Kept while the site trains alone, when the coordinator may be gone for good.
        pending = self.folder / "pending.npz"
        if stored := RunFolder(self.folder).arrays(pending):
            self._agree(json.loads(stored["agreement"].tobytes()))
        else:
            with self.node.connected():
                while not pending.exists():
                    self._attend(self.node.receive())
        _log.info("The model is here. Now training on this site's images alone, to compare.")
        [scores] = self.runner.map(_compare, [(RunFolder(self.folder).arrays(pending),)])
        pending.unlink()
        return scores

    def _attend(self, message: Message) -> None:
        try:
            content = self._content(message)
        except Exception as error:
            self._send(message, packed(refusal(getattr(error, "reason", "failed"))))
            raise
        try:
            self._send(message, content)
        except TooLarge:
            _log.warning("The coordinator turned down an answer as too large.")
            self._send(message, packed(refusal("size")))

    def _send(self, message: Message, content: RecordDict) -> None:
        note_sent(self.folder / "sent.log", content)
        self.node.reply(message, content)

    def _content(self, message: Message) -> RecordDict:
        if is_secure(message):
            return masked_answer(message, self._secrets, self._answer)
        letter = unpacked(message.content)
        is_open = letter.kind == "train" or letter.terms.get("secure_sum") is False
        if self.settings.secure_sum and is_open:
            raise CannotJoin(
                "This site asks for --secure_sum, which the run does not use.", "secure"
            )
        return packed(self._answer(letter))

    def _answer(self, letter: Letter) -> Letter:
        terms = letter.terms
        if letter.kind == "notice":
            _log.warning("The coordinator says: %s", printable(str(terms["text"])))
            return Letter(letter.kind)
        if letter.kind == "describe":
            holding = Holding.read(self.data, self.settings.resplit, terms)
            return Letter(letter.kind, {}, holding.described())
        if terms["agreement"] != self._agreement:
            self._agree(terms["agreement"])
        if terms.get("class_counts", self._counts) != self._counts:
            raise CannotJoin(
                f"This site began the run with {terms['class_counts']} training images by class, "
                f"and now has {self._counts}. Give the data that it began with.",
                "data",
            )
        if letter.kind == "train":
            _log.info("Round %d of %d.", terms["round"], self._rounds)
        if letter.kind == "finish":
            ExportSettings(",".join(terms["forms"]))  # They become names of files.
        if teacher := terms.get("teacher"):
            teacher["model"] = self._own_code(teacher["model"], teacher["code"])
        [answer] = self.runner.map(_work_on, [(letter,)])
        if letter.kind == "finish":
            agreement = np.frombuffer(json.dumps(self._agreement).encode(), np.uint8)
            files.write_arrays(
                self.folder / "pending.npz", letter.arrays | {"agreement": agreement}
            )
        return answer

    def _agree(self, agreement: Mapping[str, Any]) -> None:
        stored = agreement["config"]
        holding = Holding.read(self.data, self.settings.resplit, agreement["data"])
        own = {
            key: self._own_code(stored["settings"][key], agreement["code"][key])
            for key in user_code.FLAGS
        }
        config = RunConfig.from_json(stored | {"settings": stored["settings"] | own})
        check_algorithm_name(own["algorithm"])
        if not config.architecture:
            check_model_name(own["model"])
        if not re.fullmatch(r"\w+", config.data_fingerprint):
            raise InputError("The coordinator gave its run a name that is no name for a folder.")
        if holding.dataset.image_shape[:2] != config.image_shape[:2] or (
            holding.dataset.image_shape[2] > config.image_shape[2]
        ):
            shapes = holding.dataset.image_shape, config.image_shape
            raise CannotJoin("This site's images are {}, and the run's {}.".format(*shapes), "data")
        _log.info(
            "Getting ready to train %s by %s.", config.model_name, user_code.short(own["algorithm"])
        )
        shares = np.array(agreement["class_shares"])
        self.runner.install(_new_work, holding, config, shares, self.folder, self.make_plan)
        self._counts = holding.partition.class_counts[0].tolist()
        self._agreement, self._rounds = agreement, config.settings.method.rounds

    def _own_code(self, name: str, fingerprint: str) -> str:
        """A name for a function is taken to mean the same file among this site's --code."""
        if not user_code.is_named(name):
            return name
        for file in filter(None, (self.settings.code or "").split(",")):
            own = user_code.absolute(f"{file.strip()}:{name.rpartition(':')[2]}")
            if user_code.is_named(own) and user_code.fingerprint([own]) == fingerprint:
                return own
        raise CannotJoin(
            f"The run uses {printable(name)}. Get that very file from the coordinator, read it, "
            "and give it as --code.",
            "code",
        )


def _new_work(*arguments: Any) -> Any:
    from lct_tf.sites.work import Work  # TensorFlow stays out of the process with the connection.

    return Work(*arguments)


def _work_on(work: Any, letter: Letter) -> Letter:
    return work.answer(letter)


def _compare(work: Any, arrays: Any) -> dict[str, Any]:
    return work.alone_and_federated(arrays)
