"""The loop over rounds: sample, train, combine, evaluate, save."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lct_tf import seeds, trees
from lct_tf.data.partitions import Partition
from lct_tf.errors import RunError
from lct_tf.federated import evaluation
from lct_tf.federated.plan import RoundPlan, Upload, global_weights, with_global_weights
from lct_tf.federated.progress import Progress
from lct_tf.federated.runner import Runner
from lct_tf.federated.sampling import sample_cohort
from lct_tf.federated.worker import Worker
from lct_tf.runs.checkpoints import Checkpoint
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Execution, Settings
from lct_tf.training.losses import weights_of_classes
from lct_tf.training.scores import balanced_accuracy
from lct_tf.training.solved_head import solve_head
from lct_tf.trees import Arrays

Record = dict[str, Any]

_CRITERION = "validation_balanced_accuracy"


@dataclasses.dataclass(frozen=True)
class Federation:
    """A plan, the clients that follow it, and the workers that stand in for them."""

    plan: RoundPlan
    runner: Runner
    settings: Settings
    partition: Partition
    labels: np.ndarray
    trainable: bytes | None = None  # The TFLite file that clients train through, if they do.

    def start(self) -> Checkpoint:
        [weights] = self.runner.map(Worker.initial_weights, [(self.settings.method.seed,)])
        return Checkpoint(0, self.plan.initial_state(weights), {})

    def run_round(
        self, before: Checkpoint, on_client: Callable[[float], None] = lambda share: None
    ) -> tuple[Checkpoint, Record]:
        started = time.perf_counter()
        number, method = before.round + 1, self.settings.method
        if number > method.training_rounds:
            after, record = self._solve_head(before, on_client)
        else:
            after, record = self._train(before, on_client)
        if not trees.all_finite(after.state):
            raise self._divergence("The server's weights", number)
        if self.settings.is_central:
            record["uplink_bytes"] = 0
        return after, {"round": number, **record, "seconds": time.perf_counter() - started}

    def _train(
        self, before: Checkpoint, on_client: Callable[[float], None]
    ) -> tuple[Checkpoint, Record]:
        number = before.round + 1
        sizes = self.partition.client_sizes
        cohort = sample_cohort(sizes, self.settings.method, number)
        cohort_size = sizes[cohort].sum()
        client_states = dict(before.client_states)
        uplink_bytes = 0

        def updates() -> Iterator[Arrays]:
            nonlocal uplink_bytes
            uploads = self._uploads(before, cohort)
            for client, upload in zip(cohort, uploads, strict=True):
                if not upload.is_finite:
                    name = self.partition.client_names[client]
                    raise self._divergence(f"The loss or the weights of {name}", number)
                if upload.client_state:
                    client_states[client] = upload.client_state
                uplink_bytes += upload.message_bytes
                on_client(sizes[client] / cohort_size)
                yield upload.update

        state, sums = self.plan.close_round(before.state, updates())
        examples = int(sums["examples"])
        return Checkpoint(number, state, client_states), {
            "clients": len(cohort),
            "examples": examples,
            "train_loss": float(sums["loss"]) / examples,
            "train_accuracy": float(sums["correct"]) / examples,
            "uplink_bytes": uplink_bytes,
        }

    def _solve_head(
        self, before: Checkpoint, on_client: Callable[[float], None]
    ) -> tuple[Checkpoint, Record]:
        """A round of all clients in which nobody trains.

        After long training the solved layer can be the worse one, so the clients try both.
        """
        weights, clients = global_weights(before.state), len(self.partition.client_names)
        shares = [self.partition.share(n, self.settings.method.seed) for n in range(clients)]
        total: Arrays = {}
        for sums in self.runner.map(Worker.feature_sums, ((weights, share) for share in shares)):
            total = {name: total.get(name, 0) + array for name, array in sums.items()}
            on_client(1 / clients)
        if not trees.all_finite(total):
            raise self._divergence("The global model's outputs", before.round + 1)
        class_weights = weights_of_classes(self.settings.training, self.partition.class_shares)
        head = solve_head(total, np.asarray(class_weights))
        calls = ((weights, head, share) for share in shares)
        hits = np.sum(list(self.runner.map(Worker.hits_by_class, calls)), axis=0)
        trained, solved = hits @ np.asarray(class_weights)
        state = with_global_weights(before.state, head if solved >= trained else {})
        return Checkpoint(before.round + 1, state, before.client_states), {
            "clients": clients,
            "examples": 0,
            "uplink_bytes": clients * sum(array.nbytes for array in (*total.values(), hits)),
            "head": "solved" if solved >= trained else "trained",
        }

    def accuracies(self, checkpoint: Checkpoint, split: str) -> Record:
        rows = getattr(self.partition, split)
        if not len(rows):
            return {}
        weights = global_weights(checkpoint.state)
        logits = evaluation.float_logits(self.runner, weights, rows)
        if not np.isfinite(logits).all():
            raise self._divergence("The global model's outputs", checkpoint.round)
        answers, labels = logits.argmax(axis=1), self.labels[rows]
        return {
            f"{split}_accuracy": float(np.mean(answers == labels)),
            f"{split}_balanced_accuracy": balanced_accuracy(answers, labels),
        }

    def _uploads(self, before: Checkpoint, cohort: list[int]) -> Iterator[Upload]:
        method, weights = self.settings.method, global_weights(before.state)
        terms = {
            "learning_rate": self.settings.schedule.rate(before.round + 1, method.rounds),
            "class_shares": self.partition.class_shares,
            "rounds_left": method.training_rounds - before.round - 1,
        }
        download = self.plan.open_round(before.state)

        def data_of(client: int) -> tuple[Any, ...]:
            seed = seeds.stateless_seed(method.seed, "client", before.round, client)
            return self.partition.share(client, method.seed), terms | {"seed": seed}

        if self.trainable:
            common = self.trainable, self.settings.training, weights, download
            return self.runner.map(Worker.train_in_litert, ((*common, *data_of(n)) for n in cohort))
        new_state = self.plan.init_client(weights=weights)
        calls = ((download, before.client_states.get(n, new_state), *data_of(n)) for n in cohort)
        return self.runner.map(Worker.train, calls)

    def _divergence(self, subject: str, number: int) -> RunError:
        unit = self.settings.round_name
        kept = f"The checkpoint of {unit} {number - 1} is intact. " if number > 1 else ""
        return RunError(
            f"{subject} stopped being finite in {unit} {number}. "
            f"{kept}Try a lower --learning_rate, with a new --out."
        )


def run_rounds(
    federation: Federation,
    folder: RunFolder,
    checkpoint: Checkpoint | None,
    execution: Execution,
    engine: str,
) -> Checkpoint:
    """Goes on from `checkpoint` to the last round, saving after each."""
    settings = federation.settings
    last = settings.method.rounds
    interval = execution.evaluate_every or evaluation.evaluation_interval(
        settings, federation.partition
    )
    checkpoint = checkpoint or federation.start()
    folder.metrics.rewind(checkpoint.round)
    federation.plan.load_at_server()
    keeps_best = settings.scoring.keep == "best"
    best = max((record.get(_CRITERION, 0) for record in folder.metrics.read()), default=0)
    progress = Progress(settings.round_name, checkpoint.round, last, execution.progress)
    with contextlib.closing(progress):
        while checkpoint.round < last:
            checkpoint, record = federation.run_round(checkpoint, progress.advance)
            is_due = (
                checkpoint.round % interval == 0
                or checkpoint.round > last - evaluation.FINAL_ROUNDS
            )
            if is_due or keeps_best:
                record |= federation.accuracies(checkpoint, "validation")
            if is_due:
                record |= federation.accuracies(checkpoint, "test")
            # The checkpoint comes last: whatever is cut short before it is simply done again.
            if keeps_best and record[_CRITERION] >= best:
                best = record[_CRITERION]
                folder.checkpoints.save_best(checkpoint)
            folder.metrics.append(record | {"engine": engine})
            folder.checkpoints.save(checkpoint)
            progress.end_round(record)
    return checkpoint
