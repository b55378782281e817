"""Implements the backend whose clients are phones, which come and go at any time."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Collection, Mapping

import numpy as np

from lct_tf import seeds, trees
from lct_tf.backends.phones import bounds
from lct_tf.backends.phones.handshake import partition_of
from lct_tf.backends.phones.roster import Phone, listed
from lct_tf.backends.phones.session import Session
from lct_tf.backends.phones.task_queue import OpenTask
from lct_tf.backends.remote import RemoteBackend
from lct_tf.data.partitions import Partition
from lct_tf.errors import RunError
from lct_tf.evaluation.metrics import accuracies_of
from lct_tf.export.ranges import rule_tensors
from lct_tf.federated import validation
from lct_tf.federated.attempts import require
from lct_tf.federated.backend import Answers, Own, addressed, class_totals
from lct_tf.federated.phone_request import Examples, PhoneRequest
from lct_tf.federated.privacy import WITHOUT_NOISE, known_class_shares, noise_deviation
from lct_tf.federated.runner import OnDemandRunner, Runner, call
from lct_tf.federated.task import Inputs, Task
from lct_tf.federated.tasks import (
    client_file,
    confidence,
    evaluate,
    extremes,
    feature_sums,
    private_sums,
    thumbnail_sums,
    train,
)
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings
from lct_tf.training import private_head
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


def _is_optional(task: Task, inputs: Inputs) -> bool:
    """Tells whether the run can go on even if no phone answers this task."""
    is_extra = task in (evaluate.TASK, confidence.TASK, thumbnail_sums.TASK)
    return is_extra or inputs.get("split") == "validation"


@dataclasses.dataclass
class Phones(RemoteBackend):
    folder: RunFolder
    session: Session
    partition: Partition  # It grows as phones join.
    settings: CoordinatorSettings
    goal: int | None
    runner: Runner = dataclasses.field(default_factory=OnDemandRunner)
    _client_file: bytes = b""

    def __post_init__(self) -> None:
        self._weigh_clients()

    def cohort(self, round_number: int, unable: Collection[int]) -> tuple[list[int], int]:
        present, config = self._wait_for(lambda client: True), self.job.config
        if config.settings.aggregation.is_private:  # Clients are Poisson-sampled.
            return super().cohort(round_number, unable)
        if "clients_per_round" in config.given:
            draws = seeds.generator(config.settings.method.seed, "cohort", round_number)
            fewest, most = config.settings.method.cohort_sizes
            present = draws.permutation(present)[: draws.randint(fewest, most + 1)].tolist()
        return sorted(present), min(self._quorum, len(present))

    def conclude(self, model: Arrays, answers: Mapping[int, Arrays]) -> None:
        """Does nothing, since phones fetch the exported files themselves."""

    def _reachable(
        self, task: Task, inputs: Inputs, clients: list[int] | None, own: Own | None
    ) -> tuple[dict[int, Inputs], int]:
        """Chooses the phones that are present and have images for this task."""
        wanted = None if clients is None else set(clients)

        def can_answer(client: int) -> bool:
            is_wanted = wanted is None or client in wanted
            return is_wanted and bool(len(self._examples(client, inputs).rows))

        present = self._wait_for(can_answer, may_be_none=_is_optional(task, inputs))
        if task is thumbnail_sums.TASK and len(present) == 1:  # A sum of one hides nothing.
            present = [n for n in present if self.partition.client_sizes[n] <= self._cap("train")]
        asked = addressed(self, task, inputs, present, own)
        return asked, min(self._quorum, len(asked))

    def _ask(self, task: Task, inputs: Inputs, asked: Mapping[int, Inputs], needed: int) -> Answers:
        places = {self._phone(client): client for client in asked}
        examples = {phone: self._examples(n, asked[n]) for phone, n in places.items()}
        factors = self._cap_examples(task, inputs, examples)
        open_task = self._open_task(task, inputs, examples)
        found = self.session.queue.collect(open_task, self.settings.deadline)
        self.session.files.clear()
        if open_task.awaited and not open_task.is_complete:
            late = listed(sorted(open_task.awaited, key=places.__getitem__))
            _log.warning("The request to %s leaves out %s.", task.name, late)
        answers = {places[p]: each for p, each in found.items() if p.standing != "revoked"}
        found.clear()
        self._review(task, answers, inputs)
        for client in factors.keys() & answers.keys():
            answers[client] = bounds.scaled(answers[client], factors[client])
        if task is not train.TASK and len(answers) == len(asked) - len(open_task.awaited) - 1:
            # One refused answer must not cost the others their quorum.
            needed = min(needed, max(len(asked) - 1, not _is_optional(task, inputs)))
        require(len(answers), needed, "phones")
        if task is private_sums.TASK:
            self._add_noise(answers)
        # The order is fixed, since float sums depend on it. Each answer is freed once taken.
        return ((client, answers.pop(client)) for client in sorted(answers))

    def _add_noise(self, answers: dict[int, Arrays]) -> None:
        """Adds the noise once for all phones, since noise from each would drown the signal."""
        first, deviation = min(answers), noise_deviation(self.job.config.settings)
        noisy = private_head.noisy(trees.branch(answers[first], "message"), deviation)
        answers[first] = trees.flatten({"message": noisy})
        for client in answers.keys() - {first}:
            answers[client][WITHOUT_NOISE] = np.array(True)

    def _report(self, client: int, fault: str) -> None:
        self._phone(client).report(fault)

    def _open_task(self, task: Task, inputs: Inputs, examples: dict[Phone, Examples]) -> OpenTask:
        if not self._client_file:
            self._client_file = call(self.runner, client_file, inputs["weights"])
            self.runner.close()  # The worker would be idle while the phones train.
        assert task.on_phones is not None
        publish = self.session.files.add
        request = PhoneRequest(
            self.job, self.plan, self.runner, inputs, publish, publish(self._client_file)
        )
        write = task.on_phones.script(request)
        epochs = self.job.config.settings.training.local_epochs

        def check(phone: Phone, answer: Arrays) -> str | None:
            images = len(examples[phone].rows)
            if validation.histogram_totals(answer) - {images}:
                return "sent absurd counts"
            # An image adds a vector of length 1 at most to each private sum.
            sums = answer.values() if task is private_sums.TASK else ()
            if any(np.linalg.norm(each) > 1.001 * images for each in sums):
                return "sent sums of an absurd size"
            return validation.count_fault(answer, images, epochs, images)

        return OpenTask(
            task.name,
            inputs.get("round", len(self.session.history)),
            lambda phone: write(examples[phone]),
            check,
            awaited=set(examples),
            goal=self.goal if task is train.TASK and self.goal else len(examples),
        )

    def _cap_examples(
        self, task: Task, inputs: Inputs, examples: dict[Phone, Examples]
    ) -> dict[int, float]:
        """Returns the factors by which large phones' sums and updates are to be scaled down.

        Counts have to stay whole, so for those it cuts the phone's `examples` to a sample instead.
        """
        # The cap follows the phones' sizes, so in a private sum one image would move the others.
        if task in (private_sums.TASK, extremes.TASK):
            return {}
        cap, factors = self._cap(inputs.get("split", "train")), {}
        for phone, (client, rows, _) in examples.items():
            if len(rows) > cap:
                self._note_cap(client, "has over twice the photographs of the median phone")
                if task.is_summed:
                    factors[client] = (cap + 1e-9) / len(rows)  # `int` then gives the cap.
                else:
                    rows = bounds.sampled(rows, cap)
                    examples[phone] = Examples(client, rows, phone.labels[rows])
        return factors

    def _review(self, task: Task, answers: dict[int, Arrays], inputs: Inputs) -> None:
        """Drops implausible sums, clips outliers, and records each phone's accuracy."""
        has_products = task in (feature_sums.TASK, thumbnail_sums.TASK)
        false = {n for n in answers if has_products and not validation.are_sums(answers[n])}
        # The rule's tensors vary too much among honest phones to detect outliers.
        aside = set(map(str, rule_tensors(inputs["float_model"]) if task is extremes.TASK else ()))
        judged = {
            client: {path: a for path, a in answer.items() if path.split("/")[-1] not in aside}
            for client, answer in answers.items()
        }
        for client in sorted(false.union(validation.outsized_sums(judged))):
            self._report(client, "sent sums of an absurd size")
            del answers[client]
        is_validation = inputs.get("split") == "validation"
        if task is train.TASK:
            changed = bounds.limit_training_loss(answers, len(self.job.class_shares))
        elif task is feature_sums.TASK:
            changed = bounds.limit_features(answers)
        elif task is extremes.TASK:
            changed = bounds.limit_ranges(answers, aside)
        elif task is confidence.TASK or (is_validation and "rule/shift" in inputs["weights"]):
            changed = bounds.limit_tails(answers, inputs["weights"])
        else:
            changed = iter(())
        for client in changed:
            self._note_cap(client, "sent numbers far beyond the others'")
        if inputs.get("split") == "test" and task is not confidence.TASK:
            for client, counts in answers.items():
                phone = self._phone(client)
                phone.accuracy = accuracies_of(counts)["accuracy"]
                phone.scored_images = int(counts["confusion"].sum())

    def _weigh_clients(self) -> None:
        """Caps each phone's weight, and sets it to zero for phones that have left."""
        sizes, staying = self.partition.client_sizes, self._active
        self.client_weights = np.zeros(len(self.partition.client_names))
        self.client_weights[staying] = np.minimum(self._cap("train") / sizes[staying].clip(1), 1)

    @property
    def _active(self) -> list[int]:
        known = range(len(self.partition.client_names))
        return [n for n in known if self._phone(n).standing == "admitted"] or list(known)

    def _cap(self, split: str) -> int:
        return bounds.cap_of([len(self._examples(n, {"split": split}).rows) for n in self._active])

    @property
    def _quorum(self) -> int:
        settings = self.job.config.settings
        fewest = min(settings.method.cohort_sizes[0], self.goal or math.inf)
        staying = max(len(self.session.roster.admitted()), 1)
        return self.settings.quorum or min(int(fewest) // 2 + 1, staying)

    def _wait_for(self, can_answer: Callable[[int], bool], may_be_none: bool = False) -> list[int]:
        """Waits until a quorum is present, and lists the present phones that can answer."""
        session, until = self.session, time.monotonic() + self.settings.patience
        while True:
            present = self._admit(session.roster.present())
            able, lacking = list(filter(can_answer, present)), self._quorum - len(present)
            if lacking <= 0 and (able or may_be_none):
                session.notice = None
                return able
            want = f"{lacking} more of a --quorum of {self._quorum} phones"
            if lacking <= 0:
                clients = range(len(self.partition.client_names))
                known = map(self._phone, filter(can_answer, clients))
                away = listed([phone for phone in known if phone.standing == "admitted"])
                want = f"a phone with images to test on, such as {away or 'a new one'}"
            if time.monotonic() > until:
                raise RunError(f"Gave up waiting for {want}. Every finished round is kept.")
            if session.notice != (notice := f"Waiting for {want}."):
                _log.info("%s", notice)
                session.notice = notice
            time.sleep(0.2)

    def _admit(self, phones: list[Phone]) -> list[int]:
        """Returns the phones' client numbers, after adding any newcomers to the partition."""
        names, settings = self.partition.client_names.tolist(), self.job.config.settings
        places = {name: n for n, name in enumerate(names)}
        if new := [phone for phone in phones if phone.name not in places]:
            everyone = [*map(self._phone, places.values()), *new]
            self.partition = partition_of(everyone, settings.splits)
            self.folder.save_partition(self.partition)
            return self._admit(phones)
        self._weigh_clients()
        shares = known_class_shares(class_totals(self), settings).tolist()
        self.job = dataclasses.replace(self.job, class_shares=shares)
        return sorted(places[phone.name] for phone in phones)

    def _phone(self, client: int) -> Phone:
        return self.session.roster.named(self.partition.client_names[client])

    def _examples(self, client: int, inputs: Inputs) -> Examples:
        phone = self._phone(client)
        rows = phone.rows(self.session.config.settings.splits)[inputs.get("split", "train")]
        rows = rows[inputs.get("sample", slice(None))]
        return Examples(client, rows, phone.labels[rows])
