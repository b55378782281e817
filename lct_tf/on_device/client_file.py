"""Makes the client file: all that a phone computes in a run, as signatures of one TFLite model.

Frozen weights are constants in it. Every input but `image` is float32, as the protocol has it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from lct_tf.data.pixels import thumbnail_size
from lct_tf.evaluation.confidence import DIRECTIONS
from lct_tf.export.convert import as_input_of
from lct_tf.export.flat_model import Signatures, joined, to_tflite
from lct_tf.export.interpreter import PLAIN_TESTS
from lct_tf.export.rule import distance, views_of
from lct_tf.layers.compat import latest_input
from lct_tf.models.network import Network, head_of, inferred
from lct_tf.on_device import counting
from lct_tf.on_device.optimized_model import Optimized
from lct_tf.on_device.scripts import TaskSignatures
from lct_tf.on_device.training import DRAWS, images_a_call
from lct_tf.settings import TrainingSettings
from lct_tf.training.augmentation import transformed
from lct_tf.trees import Tree


def client_file(
    network: Network,
    settings: TrainingSettings,
    sends_gradient: bool,
    tasks: Sequence[TaskSignatures] = (),
) -> bytes:
    module = _Client(network, settings, sends_gradient)
    scoring = module.scoring(tasks) if tasks else {}
    return to_tflite({**module.training(), **scoring}, module.state)


def range_file(sizes: list[int]) -> bytes:
    """Makes a model that sums up activations of these sizes, which are joined in one vector."""

    def measure(activations: tf.Tensor, previous: tf.Tensor, bounds: tf.Tensor) -> Tree:
        parts = tf.split(activations, sizes)
        lows, highs = (tf.stack(list(map(f, parts))) for f in (tf.reduce_min, tf.reduce_max))
        changes = map(tf.reduce_mean, tf.split(tf.square(activations - previous), sizes))
        return {
            "previous": activations[None],  # LiteRT.js loses an output that is the input itself.
            "bounds": tf.stack([tf.minimum(bounds[0], lows), tf.maximum(bounds[1], highs)]),
            "changes": tf.stack(list(changes)),
        }

    vector, bounds = tf.TensorSpec([sum(sizes)]), tf.TensorSpec([2, len(sizes)])
    specs = {"activations": vector, "previous": vector, "bounds": bounds}
    return to_tflite({"measure": (measure, specs)}, tf.Module())


class _Client(Optimized):
    def __init__(self, network: Network, settings: TrainingSettings, sends_gradient: bool) -> None:
        super().__init__(network, settings, network.frozen)
        self._sends_gradient = sends_gradient
        self._rgb = [*network.model.input_shape[1:3], 3]
        self._classes = network.model.output_shape[-1]
        if sends_gradient:
            self.state.descent = tf.Variable(np.zeros(self.trained_size, np.float32))

    def training(self) -> Signatures:
        spec = tf.TensorSpec
        count = images_a_call(self.settings, self._sends_gradient, bool(self.network.statistics))
        examples = {
            "image": spec([count, *self._rgb], tf.uint8),
            "labels": spec([count]),
            "shares": spec([count]),
            "draws": spec([DRAWS, count, 1]),
            "classes": spec([2, self._classes]),
            "learning_rate": spec([1]),
        }
        return {
            "put_weights": (self.put_weights, {"weights": spec(self.state.weights.shape)}),
            "train": (self.train, examples),
            "get_update": (self.get_update, {"unused": spec([1])}),  # Java needs an input.
        }

    def scoring(self, tasks: Sequence[TaskSignatures]) -> Signatures:
        """Lists the signatures that take one image, or what another of them made of it."""
        spec, model = tf.TensorSpec, self.network.model
        scores, label = spec([1, self._classes]), {"label": spec([1])}

        def forward(image: tf.Tensor) -> Tree:
            outputs, _ = self.call(lambda rgb: inferred(model, as_input_of(model, rgb)), image)
            return dict(zip(("logits", "features"), reversed(outputs), strict=False))

        def shrink(image: tf.Tensor, tests: tf.Tensor) -> Tree:
            views = views_of(image, [], is_grey_model=model.input_shape[-1] == 1)
            row, plainness = views["thumbnail"], views["plainness"]
            return {
                "thumbnail": row,
                "total": tf.reduce_sum(row, 0),
                "products": tf.transpose(row) * row,
                "plain": tf.cast(plainness > 1, tf.float32),
                "novelty": tf.reduce_max(plainness * tests, axis=1, keepdims=True),
            }

        def measuring(view: str, width: int) -> Signatures:
            def measure(row: tf.Tensor, gaussian: tf.Tensor, novelty: tf.Tensor) -> Tree:
                found = distance(row, gaussian)
                counts = counting.distance_counts(found)
                return {f"{view}_distances": counts, "novelty": tf.maximum(novelty, found)}

            specs = {"row": spec([1, width]), "gaussian": spec([width, DIRECTIONS[view] + 2])}
            return {f"measure_{view}": (measure, specs | novelty)}

        novelty = {"novelty": spec([1, 1])}
        said = {"probabilities": scores, "decision": scores, **label}
        image = {"image": spec([1, *self._rgb], tf.uint8)}
        rule = {"logits": scores, "scale": spec([1]), "shift": scores}
        signatures: dict[str, Any] = {
            "forward": (forward, image),
            "shrink": (shrink, image | {"tests": spec([len(PLAIN_TESTS)])}),
            "apply_rule": (counting.apply_rule, rule),
            "count": (counting.outcomes, {"logits": scores, "decision": scores, **label}),
            "check": (counting.checks, {"calibrated": scores, "shifted": scores} | novelty | said),
            "file_logits": (counting.file_logits, {"probabilities": scores}),
            "count_answers": (counting.reliability, said | {"unsure": spec([1, 2])}),
            "count_odds": (counting.odds, {"calibrated": scores, **label}),
            "sum_losses": (counting.losses, {"logits": scores, **label}),
            "widen": (
                lambda first, second: {
                    "probabilities": tf.cast(first, tf.float32) / 256,
                    "decision": tf.cast(second, tf.float32) / 256,
                },
                dict.fromkeys(("first", "second"), spec(scores.shape, tf.uint8)),
            ),
            **measuring("thumbnail", thumbnail_size(*self._rgb[:2])),
        }
        width = latest_input(head).shape[-1] if (head := head_of(model)) else 0
        for task in tasks:
            for name, (function, shapes) in task(self._classes, width).items():
                if all(map(all, shapes.values())):  # A model without a head has no features.
                    signatures[name] = function, {key: spec(each) for key, each in shapes.items()}
        return {**signatures, **measuring("features", width)} if width else signatures

    def put_weights(self, weights: tf.Tensor) -> Tree:
        if self._sends_gradient:
            self.state.descent.assign(0 * weights[: self.trained_size])
        return super().put_weights(weights)

    def train(
        self,
        image: tf.Tensor,
        labels: tf.Tensor,
        shares: tf.Tensor,
        draws: tf.Tensor,
        classes: tf.Tensor,
        learning_rate: tf.Tensor,
    ) -> Tree:
        """Takes a step, or adds to the gradient. An image whose share is 0 only fills the batch."""
        outputs, statistics = self.call(self._gradient, image, labels, shares, draws, classes)
        gradient, loss, correct = outputs
        if self._sends_gradient:
            self.state.descent.assign(self.state.descent - gradient)
            if statistics:
                trained = self.state.weights[: self.trained_size]
                self.state.weights.assign(joined([trained, *statistics]))
        else:
            self.step(gradient, learning_rate, statistics)
        return {"loss": loss[None], "correct": correct[None]}

    def get_update(self, unused: tf.Tensor) -> Tree:
        """Gives the new weights, or the negative gradient, and then BatchNorm's statistics."""
        update = self.state.weights
        if self._sends_gradient:
            statistics = [update[self.trained_size :]] if self.network.statistics else []
            update = joined([self.state.descent, *statistics])
        return {"update": update + 0 * unused}

    def _gradient(
        self,
        image: tf.Tensor,
        labels: tf.Tensor,
        shares: tf.Tensor,
        draws: tf.Tensor,
        classes: tf.Tensor,
    ) -> list[tf.Tensor]:
        pixels = as_input_of(self.network.model, image)
        images = transformed(pixels, self.settings, tf.unstack(draws))
        return self.gradient(images, tf.cast(labels, tf.int32), shares, *tf.unstack(classes))
