"""Describes one request to phones, with helpers from which a task writes each phone's script."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lct_tf import trees
from lct_tf.evaluation.confidence import split_rule
from lct_tf.export.interpreter import plain_tests
from lct_tf.federated.job import Job
from lct_tf.federated.plan import RoundPlan
from lct_tf.federated.runner import Runner
from lct_tf.on_device.scripts import Json, Script, Shapes, call, numbers, outputs, rows
from lct_tf.on_device.training import as_vector
from lct_tf.trees import Arrays


class Examples(NamedTuple):
    """The images of one phone that a task is about."""

    client: int
    rows: np.ndarray
    labels: np.ndarray


Writer = Callable[[Examples], Script]


class PhoneRequest(NamedTuple):
    job: Job
    plan: RoundPlan | None
    runner: Runner  # The coordinator's own runner.
    inputs: Mapping[str, Any]
    publish: Callable[[bytes], str]  # Offers a file to the phones, and returns its name.
    model: str  # The name of the client file.

    @property
    def classes(self) -> int:
        return len(self.job.class_shares)

    @property
    def rule(self) -> Arrays:
        return split_rule(self.inputs["weights"])[1]

    def array(self, values: np.ndarray) -> Json:
        """Publishes an array as a file, and returns the script input that refers to it."""
        return {"file": self.publish(values.astype("<f4").tobytes())}

    def by_image(
        self,
        shapes: Shapes,
        calls_after: Callable[[Json, Json], list[Json]],
        decode: Callable[[Examples, Arrays], Arrays] = lambda own, totals: as_counts(totals),
    ) -> Writer:
        """Runs the global model on each image, and then `calls_after(image, label)`."""
        weights = self.array(as_vector(self.inputs["weights"]))

        def write(own: Examples) -> Script:
            calls = [call(self.model, "put_weights", weights=weights)]
            for row, label in zip(map(rows, own.rows), map(numbers, own.labels), strict=True):
                calls += call(self.model, "forward", image=row), *calls_after(row, label)
            return Script(calls, shapes, functools.partial(decode, own))

        return write

    def on_features(
        self, signature: str, adds: Iterable[str], **more: Json
    ) -> Callable[[Json, Json], list[Json]]:
        """Returns a `calls_after` that passes each image's features, logits and label on."""
        seen = outputs("features", "logits") | more
        return lambda row, label: [call(self.model, signature, list(adds), label=label, **seen)]

    def count_outcomes(self, label: Json, logits: Json, decision: Json) -> Json:
        inputs = {"label": label, "logits": logits, "decision": decision}
        return call(self.model, "count", ["confusion", "top5_hits"], **inputs)

    def apply_rule(self) -> Json:
        scale, shift = self.rule.get("scale", 1), self.rule.get("shift", np.zeros(self.classes))
        terms = {"scale": numbers(scale), "shift": numbers(shift)} | outputs("logits")
        return call(self.model, "apply_rule", [], **terms)

    def count_odds(self, label: Json) -> Json:
        return call(self.model, "count_odds", ["odds"], label=label, **outputs("calibrated"))

    def measuring(self, is_counted: bool) -> Callable[[Json], list[Json]]:
        """Returns a function that lists the calls for an image's `novelty`, and its counts."""
        tests, measures = numbers(plain_tests(self.rule)), []
        for view, gaussian in trees.branch(self.rule, "gaussians").items():
            inputs = {"row": {"output": view}, "gaussian": self.array(gaussian)}
            adds = [f"{view}_distances"] * is_counted
            measures.append(
                call(self.model, f"measure_{view}", adds, **inputs, **outputs("novelty"))
            )
        return lambda row: [
            call(self.model, "shrink", ["plain"] * is_counted, image=row, tests=tests),
            *measures,
        ]


def as_counts(totals: Arrays, *but: str) -> Arrays:
    """Rounds a phone's totals, which are all floats, to whole numbers."""
    return {
        name: each.astype(float) if name in but else np.rint(each).astype(np.int64)
        for name, each in totals.items()
    }
