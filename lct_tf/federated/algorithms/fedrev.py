"""FED-REV: clients score the attention heads, and the server drops the weakest.

Ismail, Fakhr and Abo Rezka: "A Federated Pure Vision Transformer Algorithm for Computer Vision
Using Dynamic Aggregation Model", 2022.

A head's score is its largest attention probability, summed over the queries. Changes are averaged
without weights and scores by size. A head goes if it scores below the mean of all the model's
heads by k standard deviations, unless it is its layer's best. The state only marks what goes,
and `restructure` cuts it out before the next round.
"""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from lct_tf.errors import InputError
from lct_tf.federated.algorithm import Algorithm, ClientResult, Models, Reduction
from lct_tf.federated.algorithms import fedavg
from lct_tf.layers.encoder import recorded_attention
from lct_tf.models.network import Network
from lct_tf.models.pruning import encoder_widths, without_units
from lct_tf.settings import TrainingSettings
from lct_tf.training.train_loop import ClientData
from lct_tf.trees import Tree, flatten

TRAITS = ("pruning",)
_SCORED_IMAGES = 64
KEPT_UNITS = "kept_units"  # For each encoder, 1 or 0 for each unit of its attention's width.


def build(training: TrainingSettings, *, prune_every: int, prune_sigmas: float) -> Algorithm:
    averaging = fedavg.build(training)

    def init_server(weights: Tree) -> Tree:
        if not (widths := encoder_widths(weights["trainable"])):
            raise InputError("--algorithm=fedrev needs a model with encoders, such as vit-4/4.")
        kept = {name: tf.ones([width]) for name, (width, _) in widths.items()}
        return {"weights": weights, KEPT_UNITS: kept, "rounds": tf.zeros([], tf.int32)}

    def client_update(models: Models, weights: Tree, state: Tree, data: ClientData) -> ClientResult:
        result = averaging.client_update(models, weights, state, data)
        order = tf.argsort(tf.random.stateless_uniform(tf.shape(data.labels), data.seed))
        scores = head_scores(models.shared, tf.gather(data.images, order[:_SCORED_IMAGES]))
        sized = {name: result.weight * each for name, each in scores.items()}
        message = {**result.message, "scores": sized}
        return result._replace(message=message, weight=tf.ones([]))

    def server_update(state: Tree, mean: Mapping[str, Tree]) -> Tree:
        rounds = state["rounds"] + 1
        is_due = tf.equal(rounds % prune_every, 0)
        # The rule does not depend on the scores' scale, so they need no dividing by the mean size.
        kept = {}
        for name, heads in kept_heads(mean["scores"], prune_sigmas).items():
            units = state[KEPT_UNITS][name].shape[0] // heads.shape[0]
            stays = tf.cast(heads | ~is_due, tf.float32)
            kept[name] = tf.reshape(tf.tile(stays[:, None], [1, units]), [-1])
        return {**averaging.server_update(state, mean), KEPT_UNITS: kept, "rounds": rounds}

    return dataclasses.replace(
        averaging,
        init_server=init_server,
        client_update=client_update,
        reductions={**averaging.reductions, "scores": Reduction.MEAN},
        server_update=server_update,
        restructure=lambda state: without_units(
            flatten(state["weights"]), state[KEPT_UNITS], mask=tf.boolean_mask
        ),
    )


def head_scores(network: Network, images: tf.Tensor) -> Tree:
    with recorded_attention() as attention:
        network.model(tf.cast(images, tf.float32), training=False)
    if not attention:
        raise InputError("--algorithm=fedrev needs encoders with softmax attention to score.")
    return {
        name: tf.reduce_mean(tf.reduce_sum(tf.reduce_max(each, axis=-1), axis=-1), axis=0)
        for name, each in attention.items()
    }


def kept_heads(scores: Tree, sigmas: float) -> Tree:
    everyone = tf.concat(list(scores.values()), axis=0)
    least = tf.reduce_mean(everyone) - sigmas * tf.math.reduce_std(everyone)
    return {name: each >= tf.minimum(least, tf.reduce_max(each)) for name, each in scores.items()}
