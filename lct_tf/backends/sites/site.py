"""Runs a site: answers and logs each message from the coordinator until the model arrives."""

import dataclasses
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import Context, Message, RecordDict

from lct_tf import trees, user_code
from lct_tf.backends.sites import own_model
from lct_tf.backends.sites.audit_log import note_sent
from lct_tf.backends.sites.messages import (
    BY_CONSENT,
    DESCRIBE,
    FINISH,
    NOTICE,
    TASKS,
    CannotJoin,
    Payload,
    refusal,
)
from lct_tf.backends.sites.packing import packed, unpacked
from lct_tf.backends.sites.secure_sum import is_secure, masked_answer
from lct_tf.backends.sites.sent_sums import SentSums
from lct_tf.backends.sites.site_data import SiteData, refusing
from lct_tf.backends.sites.supernode import SuperNode, TooLarge
from lct_tf.configuration.agreement import versions
from lct_tf.data.names import printable
from lct_tf.errors import DivergenceError, RunError
from lct_tf.federated.algorithms import check_algorithm_name
from lct_tf.federated.job import Job
from lct_tf.federated.personal_file import export_personal
from lct_tf.federated.runner import Runner
from lct_tf.federated.tasks import feature_sums, perform, private_sums
from lct_tf.federated.tasks.personalize import local_job
from lct_tf.federated.worker import Worker
from lct_tf.models.registry import VAE, check_model_name
from lct_tf.runs import frozen
from lct_tf.runs.client_store import PERSONAL, ClientStore
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration import records
from lct_tf.settings import CENTRAL, AggregationSettings, ExportSettings, SiteSettings

_log = logging.getLogger(__name__)

_LOST_SUMS = (
    "This site may have sent its noisy sums in this run already, and has no record of them. "
    "Sending them with fresh noise would spend more than --epsilon. Join as the user and on the "
    "computer of before, or give the --out that the site had then."
)


@dataclasses.dataclass
class Site:
    """Holds the connection. TensorFlow runs in a worker process, which has no connection."""

    node: SuperNode
    settings: SiteSettings
    data: SiteData
    folder: Path
    runner: Runner

    def __post_init__(self) -> None:
        self._consents = self.settings.consents(BY_CONSENT)
        self._agreement: Mapping[str, Any] = {}
        self._has_changed = self._is_recorded = self._is_unknown = self._has_lost_sums = False
        self._secrets = Context(0, 0, {}, RecordDict(), {})
        self._pending = self.folder / "pending.npz"  # The final model, until it has been scored.

    def take_part(self) -> dict[str, Any]:
        """Takes part until the run ends, and returns the site's scores and contribution."""
        if self._pending.exists():
            self._agree(own_model.read(self._pending)[1]["agreement"])
            self._check_data(Payload(FINISH.name))
        else:
            with self.node.connected():
                while not self._pending.exists():
                    self._handle(self.node.receive())
        _log.info("The model is here. Now training on this site's images alone, to compare.")
        model, about = own_model.read(self._pending)
        if counted := about.get("counted"):
            self._warn_if_left_out(counted)
        job = self._job.fitted_to(weights := trees.branch(model, "weights"))
        own_model.save(self.folder, weights, job, self.data, self._agreement["data"], counted)
        self.runner.install(Worker, self._images, local_job(job), None)
        shard = self._local.shard(0, self.data.site, job.config.settings.method.seed)
        [scores] = self.runner.map(own_model.alone_and_federated, [(shard, model)])
        if (store := ClientStore(self.folder / "state" / self._run)).holds(PERSONAL):
            inputs = {
                "weights": store.recall({"recall": [PERSONAL]}),
                "max_int8_drop": ExportSettings.max_int8_drop,
                "calibration": "minmax",
                "rule": trees.branch(weights, "rule"),
            }
            call: tuple[Any, ...] = shard, {}, inputs, RunFolder(self.folder).personal_folder
            try:
                [scores["personal_model"]] = self.runner.map(export_personal, [call])
            except RunError as error:
                self.data.warn(f"The personal model failed its check. {error}")
        self._pending.unlink()
        facts = {"counted": counted, "privacy": about.get("privacy")}
        return scores | facts | {"warnings": self.data.warnings}

    def _handle(self, message: Message) -> None:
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
        payload = unpacked(message.content)
        task = TASKS[payload.kind]
        is_unprotected = task.is_summed or payload.terms.get("secure_sum") is False
        if self.settings.secure_sum and is_unprotected:
            raise CannotJoin(
                "This site asks for --secure_sum, which the run does not use.", "secure"
            )
        if task is private_sums.TASK:
            asked = AggregationSettings.pick(payload.terms["agreement"]["config"]["settings"])
            # Outside the secure sum, a mere share of the noise would be too little.
            task = task if asked.hides_sums and not asked.secure_sum else feature_sums.TASK
        if task.needs_consent and task.name not in self._consents:
            raise CannotJoin(
                f"The run asks for {task.discloses}. To agree, join with --consent={task.name}.",
                "consent",
            )
        return packed(self._answer(payload))

    def _answer(self, payload: Payload) -> Payload:
        terms = payload.terms
        if payload.kind == NOTICE.name:
            _log.warning("The coordinator says: %s", printable(str(terms["text"])))
            return Payload(payload.kind)
        if payload.kind == DESCRIBE.name:
            _check_versions(terms)
            consents = {"is_permitted": np.isin(BY_CONSENT, self._consents)}
            return Payload(payload.kind, {}, self.data.describe(terms) | consents)
        if terms["agreement"] != self._agreement:
            _check_versions(terms["agreement"]["data"])
            self._agree(terms["agreement"])
        self._check_data(payload)
        if payload.kind == FINISH.name:
            ExportSettings(format=",".join(terms["forms"]))  # They become names of files.
            call = self.folder, terms["forms"], payload.arrays
            list(self.runner.map(own_model.write_files, [call]))
            own_model.write(self._pending, payload.arrays, terms)
            return Payload(payload.kind)
        began, answer = time.monotonic(), self._perform(payload)
        if (seconds := time.monotonic() - began) > terms["deadline"]:
            _log.warning(
                "This took %.1f s, and the coordinator's --deadline is %g s, so this site's "
                "answer does not count.",
                seconds,
                terms["deadline"],
            )
        return answer

    def _perform(self, request: Payload) -> Payload:
        store = ClientStore(self.folder / "state" / self._run)
        method = self._job.config.settings.method
        try:
            arrays = frozen.received(store.folder, request.arrays)
        except (OSError, ValueError):
            return refusal("frozen")
        inputs = dataclasses.replace(request, arrays=arrays).inputs()
        if request.kind == "train":
            _log.info("Round %d of %d.", inputs["round"], method.rounds)
        # The site picks the name itself, so that the coordinator cannot get fresh noise by another.
        sums = "regression" if "direction" in inputs else "direction"
        is_private = request.kind == private_sums.TASK.name
        if is_private and self._has_lost_sums:
            raise CannotJoin(_LOST_SUMS, "data")
        with refusing():
            kept = self._sent.recall(sums) if is_private else store.recall(inputs)
        number, split = request.terms["client"], inputs.get("split", "test")
        shard = self._local.shard(number, self.data.site, method.seed, split)
        if TASKS[request.kind].reads == "unlabelled" and (folder := self.settings.unlabelled):
            side = self._job.config.image_shape[0]
            shard = shard._replace(unlabelled=self.data.unlabelled(folder, self._local, side))
        try:
            [answer] = self.runner.map(perform, [(request.kind, shard, kept, inputs)])
        except DivergenceError:
            return refusal("diverged")
        if not trees.all_finite(answer):
            return refusal("diverged")
        if is_private:
            self._sent.keep(sums, message := trees.branch(answer, "message"))
            return Payload(request.kind, {}, trees.flatten({"message": message}))
        return Payload(request.kind, {}, store.keep(inputs, answer))

    def _check_data(self, payload: Payload) -> None:
        """Refuses to work on other images than the run began with, and records the first ones."""
        terms, local = payload.terms, self._local
        counts = local.partition.class_counts[0].tolist()
        if terms.get("class_counts", counts) != counts:
            raise CannotJoin(
                f"This site began the run with {terms['class_counts']} training images by class, "
                f"and now has {counts}. Give the data that it began with, and the same --out.",
                "data",
            )
        if self._has_changed:
            change = "This site's images, labels or patients have changed since the run began."
            if payload.kind != FINISH.name:
                raise CannotJoin(f"{change} Give the data that it began with.", "data")
            self.data.warn(f"{change} Its own scores are not of the run's test images.")
        elif not self._is_recorded and ("class_counts" in terms or payload.kind == FINISH.name):
            self._record(terms)
        if self._is_unknown and payload.kind == "train" and terms["inputs"]["round"] > 1:
            self.data.warn(
                f"{self.folder} has no record of the images that this site began the run "
                "with. Their numbers are as they were, and no more can be checked."
            )
        if payload.kind == "train" or terms.get("inputs", {}).get("is_new"):
            self._is_unknown = False

    def _record(self, terms: Mapping[str, Any]) -> None:
        """Records the site's images, unless the record would hide that it has lost its sums."""
        self._has_lost_sums = bool(terms.get("was_asked_for_sums")) and not self._sent.are_known()
        if self._has_lost_sums:
            return
        if self._job.config.settings.aggregation.epsilon and "class_counts" in terms:
            with refusing():
                self._sent.begin()
        self.data.memory.keep(self._run, self._local)
        self._is_recorded = True

    def _warn_if_left_out(self, counted: Mapping[str, int]) -> None:
        if not counted["rounds"]:
            self.data.warn(
                "No update of this site counted, so the model has learned nothing from its images "
                "in this run. The site was late, away or not drawn, or its updates were left out."
            )
        if not counted["test_images"] and len(self._local.partition.test):
            self.data.warn("The coordinator's scores leave out this site's test images.")

    def _agree(self, agreement: Mapping[str, Any]) -> None:
        stored, terms = agreement["config"], records.terms(agreement["data"])
        run = stored["data_fingerprint"]
        held, local = self.data.memory.held(run), self.data.hold(terms, run)
        own = {
            key: self._own_code(stored["settings"][key], agreement["code"][key])
            for key in user_code.FLAGS
        }
        config = RunConfig.from_json(stored | {"settings": stored["settings"] | own})
        if depths := local.dataset.bit_depths:  # The site's exported file follows its own images.
            config = dataclasses.replace(config, bit_depths=tuple(depths))
        if own["algorithm"] not in (CENTRAL, VAE):
            check_algorithm_name(own["algorithm"])
        if not (config.architecture or own["model"] == VAE):
            check_model_name(own["model"])
        _log.info("Getting %s ready.", config.model_name)
        if (privacy := config.settings.aggregation).epsilon:
            budget = f"epsilon {privacy.epsilon:g} at delta {privacy.delta:g}"
            unit = "patient" if local.has_patients else "image"
            _log.info("This site's noise is for %s, for each %s.", budget, unit)
        self._sent = SentSums(self.folder, self.data.site, run)
        self._images = self.data.images(local, terms, config.image_shape)
        self._job = Job(config, agreement["class_shares"], agreement.get("widths", {}))
        self.runner.install(Worker, self._images, self._job, None)
        self._agreement, self._run, self._local = agreement, run, local
        self._is_unknown, self._is_recorded = held is None, False
        self._has_changed = held is not None and held.fingerprint != local.dataset.fingerprint

    def _own_code(self, name: str, fingerprint: str) -> str:
        """Maps the run's `file.py:function` to the identical file among this site's --code."""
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
