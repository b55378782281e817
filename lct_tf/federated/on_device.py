"""A client that trains through the trainable TFLite file in LiteRT, as a phone would."""

import dataclasses

import numpy as np
import tensorflow as tf

from lct_tf import trees
from lct_tf.data.drawing import made_up_picture
from lct_tf.data.pixels import to_rgb
from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.trainable import Learning, to_trainable
from lct_tf.models.network import Network
from lct_tf.settings import TrainingSettings
from lct_tf.training.augmentation import augmented
from lct_tf.training.batches import Batches
from lct_tf.training.losses import client_loss
from lct_tf.training.optimizers import choose_optimizer, decays
from lct_tf.trees import Arrays, Tree


def trainable_file(
    network: Network, settings: TrainingSettings, class_shares: np.ndarray, head_alone: bool = False
) -> bytes:
    """Makes a model whose step is that of `train_locally` with these settings."""
    optimizer, variables = choose_optimizer(settings), network.trainable.values()
    sizes = [variable.shape.num_elements() for variable in variables]

    def losses(logits: tf.Tensor, labels: tf.Tensor, class_counts: tf.Tensor) -> tf.Tensor:
        shares = tf.constant(class_shares, tf.float32)
        return client_loss(settings, class_counts, shares)(logits, labels)

    def direction(gradient: tf.Tensor, weights: tf.Tensor, state: Tree) -> tuple[tf.Tensor, Tree]:
        ascent, state = optimizer.step(gradient, state)
        if settings.weight_decay:
            spans = zip(variables, np.cumsum(sizes), sizes, strict=True)
            parts = [weights[end - size : end] * decays(each) for each, end, size in spans]
            ascent += settings.weight_decay * tf.concat(parts, axis=0)
        return ascent, state

    learning = Learning(settings.batch_size, losses, lambda: optimizer.init(sum(sizes)), direction)
    return to_trainable(network, learning, head_alone)


def plain_sgd(settings: TrainingSettings) -> TrainingSettings:
    """Changes the settings so that a step at a rate of 1 is the bare gradient."""
    return dataclasses.replace(settings, optimizer="sgd", momentum=0, clip_norm=0, weight_decay=0)


def takes_a_sound_step(trainable: bytes, batch_size: int) -> bool:
    """Tells whether a small step in LiteRT lowers the loss on its own batch."""
    model, random = PhoneModel(trainable), np.random.RandomState(0)
    batch = {
        "images": np.stack([made_up_picture(random, model.image_size) for _ in range(batch_size)]),
        "labels": np.arange(1, batch_size + 1, dtype=np.int32) % model.classes,
        "class_counts": np.ones(model.classes, np.float32),
        "learning_rate": np.full(1, 1e-4, np.float32),
    }
    before, after = (model.call("train", **batch)["loss"][0] for _ in range(2))
    return bool(after < before or after < 1e-3)


def as_vector(weights: Arrays) -> np.ndarray:
    """Joins the weights in the order of the trainable file."""
    return np.concatenate([weights[path].ravel() for path in _in_order(weights)])


def from_vector(vector: np.ndarray, like: Arrays) -> Arrays:
    paths = _in_order(like)
    parts = np.split(vector, np.cumsum([like[path].size for path in paths])[:-1])
    return {path: part.reshape(like[path].shape) for path, part in zip(paths, parts, strict=True)}


def _in_order(weights: Arrays) -> list[str]:
    return sorted(weights, key=lambda path: (not path.startswith("trainable/"), path.split("/")[1]))


def train_in_litert(
    model: PhoneModel,
    settings: TrainingSettings,
    weights: Arrays,
    data: Arrays,
    sends_gradient: bool = False,
) -> Arrays:
    """Stands in for the `client_update` of FedAvg, or of FedSGD for a file of `plain_sgd`.

    A short batch is filled by repeating examples.
    """
    images, labels = data["images"], data["labels"].astype(np.int32)
    shuffle_seed, step_seeds = tf.random.experimental.stateless_split(data["seed"])
    batches = Batches(len(labels), settings.local_epochs, settings.batch_size, shuffle_seed)
    terms = {
        "class_counts": np.bincount(labels, minlength=model.classes).astype(np.float32),
        "learning_rate": np.full(1, 1 if sends_gradient else data["learning_rate"], np.float32),
    }
    start, trained = (
        as_vector(weights),
        sum(map(np.size, trees.branch(weights, "trainable").values())),
    )
    model.call("put_weights", weights=start)
    descent, loss, correct = np.zeros(trained, np.float32), np.float32(0), np.float32(0)
    for step in tf.range(batches.steps):
        own = batches.rows(step).numpy()
        rows = np.resize(own, settings.batch_size)
        seed = tf.random.experimental.stateless_fold_in(step_seeds, step)
        batch = augmented(tf.constant(images[rows]), settings, seed).numpy()
        outcome = model.call("train", images=to_rgb(batch), labels=labels[rows], **terms)
        loss += outcome["loss"][0] * len(own)
        correct += outcome["correct"][0] * len(own) / len(rows)
        if sends_gradient:  # The step is taken back, but not its change to the statistics.
            vector = _weights_of(model)
            descent += (vector - start)[:trained] / int(batches.steps)
            vector[:trained] = start[:trained]
            model.call("put_weights", weights=vector)
    change = _weights_of(model) - start
    change[:trained] += descent
    changes = from_vector(change, weights)
    return trees.flatten(
        {
            "message": {
                "delta": trees.branch(changes, "trainable"),
                "statistics": trees.branch(changes, "statistics"),
            },
            "weight": np.float32(len(labels)),
            "metrics": {"loss": loss, "correct": correct, "examples": batches.examples.numpy()},
        }
    )


def _weights_of(model: PhoneModel) -> np.ndarray:
    return model.call("get_weights", unused=np.zeros(1, np.float32))["weights"]
