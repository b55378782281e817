"""The tasks that a phone can run, each as a script that gives the answer of the task's own code."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lct_tf import trees
from lct_tf.data.pixels import thumbnail_size
from lct_tf.export import checks
from lct_tf.export.interpreter import DECISION, PROBABILITIES, UNSURE, output_names, plain_tests
from lct_tf.export.ranges import Extremes
from lct_tf.federated import on_device
from lct_tf.federated.backend import Backend
from lct_tf.federated.sampling import drawn_positions
from lct_tf.federated.scripts import Json, Script, Shapes, call, numbers, outputs, rows
from lct_tf.federated.task import Inputs
from lct_tf.federated.tasks import confidence, score, thumbnail_sums
from lct_tf.federated.tasks.train import round_terms
from lct_tf.federated.worker import Worker
from lct_tf.settings import AggregationSettings
from lct_tf.training import private_head, reliability
from lct_tf.training.confidence import parted
from lct_tf.training.solved_head import HEAD, triangle
from lct_tf.trees import Arrays
from lct_tf.web.pages import Files

_UNBOUNDED = 3e38


class Examples(NamedTuple):
    """Those of one phone that a task is about."""

    client: int
    rows: np.ndarray
    labels: np.ndarray


Writer = Callable[[Examples], Script]


def disclosures(aggregation: AggregationSettings) -> dict[str, str]:
    """Says all that the tasks below give away, to the person who holds the phone."""
    sentences = {
        "counts": "How many photographs you have in each class.",
        "updates": "In each round, the change to the model that your photographs call for. From a "
        "few photographs, an expert may be able to rebuild a rough likeness.",
        "sums": "Sums of what the model sees in your photographs, class by class. With only one or "
        "two in a class, they say much about those.",
        "shapes": "If you train on 100 photographs or more: their average pattern of light and "
        "dark in 8 by 8 blocks, and how it varies.",
        "scores": "Counts of the model's right and wrong answers, and how sure it was.",
        "ranges": "How high and low the numbers in the model go.",
    }
    withheld = dict.fromkeys(("sums", "shapes"), aggregation.is_guarded)
    withheld |= dict.fromkeys(("shapes", "ranges"), True) if aggregation.privacy_flag else {}
    return {kind: sentence for kind, sentence in sentences.items() if not withheld.get(kind)}


class Scripts:
    """Has a method for each task. It adds the task's files, and returns what writes its scripts."""

    def __init__(self, backend: Backend, files: Files, client_file: bytes, inputs: Inputs) -> None:
        self._backend, self._files, self._inputs = backend, files, inputs
        self._job, self._classes = backend.job, len(backend.job.class_shares)
        self._model, self._rule = files.add(client_file), parted(inputs["weights"])[1]
        self._outcomes = {"confusion": (self._classes, self._classes), "top5_hits": ()}

    def train(self) -> Writer:
        settings, number, plan = (
            self._job.config.settings,
            self._inputs["round"],
            self._backend.plan,
        )
        assert plan is not None
        training = on_device.Training(
            settings.training, settings.method.sends_gradients, self._inputs["weights"]
        )

        def write(own: Examples) -> Script:
            drawn = drawn_positions(len(own.rows), settings.method, "draw", number, own.client)
            data = round_terms(self._job, number, own.client) | {"labels": own.labels[drawn]}
            script = training.script(self._model, weights, own.rows[drawn], data)
            upload, decode = functools.partial(plan.upload, self._inputs["download"]), script.decode
            return script._replace(decode=lambda totals: upload(decode(totals)))

        weights = self._files.add(training.vector.tobytes())
        return write

    def evaluate(self) -> Writer:
        logits = {"output": "logits"}
        return self._by_image(self._outcomes, lambda _, label: [self._count(label, logits, logits)])

    def score(self) -> Writer:
        exported, form = self._files.add(self._inputs["file"]), self._inputs["form"]
        names = output_names(form, self._rule)
        like = score.spec(self._job)
        shapes = {name: np.shape(each) for name, each in like.items() if name != "patients"}
        said = outputs("probabilities") | {
            "decision": {"output": DECISION if DECISION in names else PROBABILITIES},
            "unsure": {"output": UNSURE} if UNSURE in names else numbers([0, 0]),
        }
        widen = call(self._model, "widen", first=said["probabilities"], second=said["decision"])
        measuring, in_float = self._measuring(False), outputs("calibrated", "shifted", "novelty")
        answer = {"probabilities": said["probabilities"], "decision": said["decision"]}

        def calls(row: Json, label: Json) -> list[Json]:
            return [
                self._apply_rule(),
                *measuring(row),
                call(exported, "infer", image=row),
                *[widen] * (form == "integer"),
                call(self._model, "check", checks.TALLY, label=label, **in_float, **answer),
                call(self._model, "count_answers", reliability.COUNTS, label=label, **said),
                call(self._model, "file_logits", [], **outputs("probabilities")),
                self._count(label, {"output": "calibrated"}, said["decision"]),
                self._count_odds(label),
            ]

        def decode(own: Examples, totals: Arrays) -> Arrays:
            return _whole(totals, "binned_confidence", "probability_gap") | {
                "patients": np.asarray(len(own.rows))
            }

        return self._by_image(shapes, calls, decode)

    def confidence(self) -> Writer:
        like, measuring = confidence.spec(self._job, None, self._inputs), self._measuring(True)

        def calls(row: Json, label: Json) -> list[Json]:
            return [
                call(self._model, "sum_losses", ["losses"], label=label, **outputs("logits")),
                self._apply_rule(),
                self._count_odds(label),
                *measuring(row),
            ]

        shapes = {name: each.shape for name, each in like.items()}
        return self._by_image(shapes, calls, lambda own, totals: _whole(totals, "losses"))

    def thumbnail_sums(self) -> Writer:
        width = thumbnail_size(*self._job.config.image_shape[:2])
        shapes = {"total": (width,), "products": (width, width)}

        def decode(images: int, totals: Arrays) -> Arrays:
            sums = {"total": totals["total"], "products": triangle(totals["products"])}
            return thumbnail_sums.message(images, **sums)

        def write(own: Examples) -> Script:
            shrink = functools.partial(call, self._model, "shrink", list(shapes))
            calls = [shrink(image=rows(n), tests=numbers(plain_tests({}))) for n in own.rows]
            return Script(calls, shapes, functools.partial(decode, len(own.rows)))

        return write

    def feature_sums(self) -> Writer:
        width = len(self._inputs["weights"][f"trainable/{HEAD}.kernel"])
        shapes = {"by_class": (self._classes, width), "products": (width, width)}

        def decode(own: Examples, totals: Arrays) -> Arrays:
            return {
                "counts": np.bincount(own.labels, minlength=self._classes),
                "message/by_class": totals["by_class"].astype(float),
                "message/products": triangle(totals["products"]).astype(float),
            }

        return self._by_image(shapes, self._on_features("sum_features", shapes), decode)

    def private_sums(self) -> Writer:
        """Unlike a site's, these have no noise yet."""
        width = len(self._inputs["weights"][f"trainable/{HEAD}.kernel"])
        shapes: Shapes = {"direction": (width,)}
        if "direction" in self._inputs:
            shapes = {"by_class": (self._classes, width), "products": (width, width)}
            shapes = {**shapes, "lengths": private_head.LENGTHS.shape}
        direction = self._inputs.get("direction", np.zeros(width)).astype("<f4")
        file = {"file": self._files.add(direction.tobytes())}

        def decode(own: Examples, totals: Arrays) -> Arrays:
            if "products" in totals:
                totals["products"] = triangle(totals["products"] * private_head.mirrored(width))
            return trees.flatten({"message": {key: totals[key].astype(float) for key in totals}})

        return self._by_image(
            shapes, self._on_features("sum_units", shapes, direction=file), decode
        )

    def compare_heads(self) -> Writer:
        parts = [self._inputs["head"][f"trainable/{HEAD}.{name}"] for name in ("kernel", "bias")]
        head = {"file": self._files.add(np.vstack(parts).astype("<f4").tobytes())}
        shapes = {"hits": (2, self._classes)}
        return self._by_image(shapes, self._on_features("compare_heads", shapes, head=head))

    def extremes(self) -> Writer:
        indexes, *made = self._backend.call(Worker.range_files, self._inputs["float_model"])
        (probe, measurer), count = map(self._files.add, made), len(indexes)
        first = {
            "previous": {"output": "activations"},
            "bounds": numbers(np.repeat([_UNBOUNDED, -_UNBOUNDED], count)),
        }

        def decode(images: int, totals: Arrays) -> Arrays:
            bounds = dict(zip(indexes, totals["bounds"].T.astype(float), strict=True))
            changes = dict(zip(indexes, totals["changes"].astype(float).clip(0), strict=True))
            return Extremes(bounds, bounds, changes, images).to_arrays()

        def write(own: Examples) -> Script:
            calls: list[Json] = []
            for n, row in enumerate(own.rows, start=1):
                inputs = outputs("activations", "previous", "bounds") | (first if n == 1 else {})
                adds = ["changes", "bounds"] if n == len(own.rows) else ["changes"]
                calls += (
                    call(probe, "infer", image=rows(row)),
                    call(measurer, "measure", adds, **inputs),
                )
            shapes = {"bounds": (2, count), "changes": (count,)}
            return Script(calls, shapes, functools.partial(decode, len(own.rows)))

        return write

    def _count(self, label: Json, logits: Json, decision: Json) -> Json:
        inputs = {"label": label, "logits": logits, "decision": decision}
        return call(self._model, "count", list(self._outcomes), **inputs)

    def _apply_rule(self) -> Json:
        scale, shift = self._rule.get("scale", 1), self._rule.get("shift", np.zeros(self._classes))
        terms = {"scale": numbers(scale), "shift": numbers(shift)} | outputs("logits")
        return call(self._model, "apply_rule", [], **terms)

    def _count_odds(self, label: Json) -> Json:
        return call(self._model, "count_odds", ["odds"], label=label, **outputs("calibrated"))

    def _measuring(self, is_counted: bool) -> Callable[[Json], list[Json]]:
        """Returns what writes the calls that find an image's `novelty`, and any counts of it."""
        tests, measures = numbers(plain_tests(self._rule)), []
        for view, gaussian in trees.branch(self._rule, "gaussians").items():
            file = {"file": self._files.add(gaussian.astype("<f4").tobytes())}
            inputs = {"row": {"output": view}, "gaussian": file} | outputs("novelty")
            adds = [f"{view}_distances"] * is_counted
            measures.append(call(self._model, f"measure_{view}", adds, **inputs))
        return lambda row: [
            call(self._model, "shrink", ["plain"] * is_counted, image=row, tests=tests),
            *measures,
        ]

    def _on_features(
        self, signature: str, adds: Iterable[str], **more: Json
    ) -> Callable[[Json, Json], list[Json]]:
        seen = outputs("features", "logits") | more
        return lambda row, label: [call(self._model, signature, list(adds), label=label, **seen)]

    def _by_image(
        self,
        shapes: Shapes,
        calls_after: Callable[[Json, Json], list[Json]],
        decode: Callable[[Examples, Arrays], Arrays] = lambda own, totals: _whole(totals),
    ) -> Writer:
        """Runs the global model on each image, and then some more calls."""
        weights = self._files.add(on_device.as_vector(self._inputs["weights"]).tobytes())

        def write(own: Examples) -> Script:
            calls = [call(self._model, "put_weights", weights={"file": weights})]
            for row, label in zip(map(rows, own.rows), map(numbers, own.labels), strict=True):
                calls += call(self._model, "forward", image=row), *calls_after(row, label)
            return Script(calls, shapes, functools.partial(decode, own))

        return write


def _whole(totals: Arrays, *but: str) -> Arrays:
    return {
        name: each.astype(float) if name in but else np.rint(each).astype(np.int64)
        for name, each in totals.items()
    }
