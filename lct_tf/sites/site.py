"""A site's life in a run: answer each message, and keep a record, until the model has come."""

import dataclasses
import json
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Context, Message, RecordDict

from lct_tf import files, user_code
from lct_tf.data.names import printable
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.runner import Runner
from lct_tf.models.registry import check_model_name
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import ExportSettings, SiteSettings
from lct_tf.sites.letters import CannotJoin, Letter, refusal, versions
from lct_tf.sites.packing import packed, unpacked
from lct_tf.sites.record import note_sent
from lct_tf.sites.secure_sum import is_secure, masked_answer
from lct_tf.sites.site_data import SiteData
from lct_tf.sites.supernode import SuperNode, TooLarge

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Site:
    node: SuperNode
    settings: SiteSettings
    data: SiteData
    folder: Path
    runner: Runner
    make_plan: Callable[..., Any]

    def __post_init__(self) -> None:
        self._agreement: Mapping[str, Any] = {}
        self._has_changed = self._is_recorded = self._is_unknown = False
        self._secrets = Context(0, 0, {}, RecordDict(), {})

    def take_part(self) -> dict[str, Any]:
        """Gives the scores alone and federated, and what counted of this site's work."""
        # Kept while the site trains alone, when the coordinator may be gone for good.
        pending = self.folder / "pending.npz"
        if stored := RunFolder(self.folder).arrays(pending):
            self._agree(json.loads(stored["agreement"].tobytes()))
            self._check_data(Letter("finish"))
        else:
            with self.node.connected():
                while not pending.exists():
                    self._attend(self.node.receive())
        _log.info("The model is here. Now training on this site's images alone, to compare.")
        stored = RunFolder(self.folder).arrays(pending) or {}
        if counted := json.loads(stored["counted"].tobytes()) if "counted" in stored else None:
            self._say_what_counted(counted)
        [scores] = self.runner.map(_compare, [(stored,)])
        pending.unlink()
        return scores | {"counted": counted, "warnings": self.data.warnings}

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
            _check_versions(terms)
            return Letter(letter.kind, {}, self.data.describe(terms))
        if terms["agreement"] != self._agreement:
            _check_versions(terms["agreement"]["data"])
            self._agree(terms["agreement"])
        self._check_data(letter)
        if letter.kind == "train":
            _log.info("Round %d of %d.", terms["round"], self._rounds)
        if letter.kind == "finish":
            ExportSettings(",".join(terms["forms"]))  # They become names of files.
        if teacher := terms.get("teacher"):
            teacher["model"] = self._own_code(teacher["model"], teacher["code"])
        began = time.monotonic()
        [answer] = self.runner.map(_work_on, [(letter,)])
        if (seconds := time.monotonic() - began) > terms.get("deadline", math.inf):
            _log.warning(
                "This round took %.1f s, and the coordinator's --deadline is %g s, so this site's "
                "update does not count.",
                seconds,
                terms["deadline"],
            )
        if letter.kind == "finish":
            about = {
                key: np.frombuffer(json.dumps(terms.get(key)).encode(), np.uint8)
                for key in ("agreement", "counted")
            }
            files.write_arrays(self.folder / "pending.npz", letter.arrays | about)
        return answer

    def _check_data(self, letter: Letter) -> None:
        """Refuses to work on other images than the run began with, and records the first ones."""
        terms, holding = letter.terms, self._holding
        counts = holding.partition.class_counts[0].tolist()
        if terms.get("class_counts", counts) != counts:
            raise CannotJoin(
                f"This site began the run with {terms['class_counts']} training images by class, "
                f"and now has {counts}. Give the data that it began with, and the same --out.",
                "data",
            )
        if self._has_changed:
            change = "This site's images, labels or patients have changed since the run began."
            if letter.kind != "finish":
                raise CannotJoin(f"{change} Give the data that it began with.", "data")
            self.data.warn(f"{change} Its own scores are not of the run's test images.")
        elif not self._is_recorded and ("class_counts" in terms or letter.kind == "finish"):
            self.data.memory.keep(self._run, holding)
            self._is_recorded = True
        if letter.kind == "train":
            if self._is_unknown and terms["counted_round"]:
                self.data.warn(
                    f"{self.folder} has no record of the images that this site began the run "
                    "with. Their numbers are as they were, and no more can be checked."
                )
            self._is_unknown = False

    def _say_what_counted(self, counted: Mapping[str, int]) -> None:
        if not counted["rounds"]:
            self.data.warn(
                "No update of this site counted, so the model has learned nothing from its images "
                "in this run. The site was late, away or not drawn, or its updates were left out."
            )
        if not counted["test_images"] and len(self._holding.partition.test):
            self.data.warn("The coordinator's scores leave out this site's test images.")

    def _agree(self, agreement: Mapping[str, Any]) -> None:
        stored = agreement["config"]
        run = stored["data_fingerprint"]
        held, holding = self.data.memory.held(run), self.data.hold(agreement["data"], run)
        own = {
            key: self._own_code(stored["settings"][key], agreement["code"][key])
            for key in user_code.FLAGS
        }
        config = RunConfig.from_json(stored | {"settings": stored["settings"] | own})
        check_algorithm_name(own["algorithm"])
        if not config.architecture:
            check_model_name(own["model"])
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
        self._run, self._holding = run, holding
        self._is_unknown, self._is_recorded = held is None, False
        self._has_changed = held is not None and held.fingerprint != holding.dataset.fingerprint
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


def _check_versions(terms: Mapping[str, Any]) -> None:
    if terms["versions"] != versions():
        raise CannotJoin(
            f"The coordinator has {terms['versions']!r}, and this site {versions()!r}. "
            "Install the same.",
            "version",
        )


def _new_work(*arguments: Any) -> Any:
    from lct_tf.sites.work import Work  # TensorFlow stays out of the process with the connection.

    return Work(*arguments)


def _work_on(work: Any, letter: Letter) -> Letter:
    return work.answer(letter)


def _compare(work: Any, arrays: Any) -> dict[str, Any]:
    return work.alone_and_federated(arrays)
