"""Muon, in coordinates that are whitened as in Shampoo.

Jordan and others: "Muon: An optimizer for hidden layers in neural networks", 2024. Gupta, Koren
and Singer: "Shampoo: Preconditioned Stochastic Tensor Optimization", 2018.

It sees a layer's gradient as a matrix of inputs by outputs, with the bias as one more input,
whitens the inputs, and gives all singular values the same size.
"""

import math

import tensorflow as tf

from lct_tf.training.solved_head import HEAD
from lct_tf.trees import Tree

_DECAY = 0.95  # The decay of the second moments in each step.
_DAMPING = 0.3  # A share of the mean eigenvalue.
_FLOOR = 1e-4  # A share of the largest squared singular value. Less is mostly rounding.
_MOST_INPUTS = 2048  # A wider layer is not whitened.
_CONVOLUTION_RATE, _DENSE_RATE, _VECTOR_RATE = 1.0, 0.5, 0.3
_TINY = 1e-20


def initial_state(weights: Tree) -> Tree:
    blocks = _as_blocks(weights)
    return {
        "velocity": {name: tf.zeros_like(each) for name, each in blocks.items()},
        "moment": {name: tf.zeros_like(_square(each)) for name, each in blocks.items()},
    }


def step(
    weights: Tree, descents: Tree, state: Tree, rate: tf.Tensor, momentum: float
) -> tuple[Tree, Tree]:
    """Returns the changes to the weights and the next state. `descents` are negative gradients."""
    velocity, moment, changes = {}, {}, {}
    for name, descent in _as_blocks(descents).items():
        velocity[name] = momentum * state["velocity"][name] + (1 - momentum) * descent
        moment[name] = _DECAY * state["moment"][name] + (1 - _DECAY) * _square(descent)
        if descent.shape.rank == 1:
            change = _VECTOR_RATE * rate * velocity[name] / (tf.sqrt(moment[name]) + 1e-5)
            changes[name] = tf.reshape(change, weights[name].shape)
        else:
            changes |= _changes(name, weights, _direction(velocity[name], moment[name]), rate)
    return changes, {"velocity": velocity, "moment": moment}


def _as_blocks(weights: Tree) -> Tree:
    """Makes a matrix of each kernel and its bias, and a vector of anything else."""
    blocks, rest = {}, dict(weights)
    for name, kernel in weights.items():
        if name.endswith(".kernel") and kernel.shape.rank > 1 and kernel.shape[-1] > 1:
            parts = [rest.pop(each) for each in _with_bias(name, weights)]
            blocks[name] = tf.concat([tf.reshape(p, [-1, kernel.shape[-1]]) for p in parts], 0)
    return blocks | {name: tf.reshape(each, [-1]) for name, each in rest.items()}


def _with_bias(kernel: str, weights: Tree) -> list[str]:
    bias = kernel.removesuffix("kernel") + "bias"
    fits = bias in weights and weights[bias].shape == weights[kernel].shape[-1:]
    return [kernel, bias] if fits else [kernel]


def _square(block: tf.Tensor) -> tf.Tensor:
    if block.shape.rank == 1:
        return tf.square(block)
    if block.shape[0] > _MOST_INPUTS:
        return tf.zeros([])
    return tf.matmul(block, block, transpose_b=True)


def _direction(velocity: tf.Tensor, moment: tf.Tensor) -> tf.Tensor:
    """Orthogonalizes in whitened coordinates. Any root of the moment gives the same result."""
    if not moment.shape.rank:
        return _orthogonalized(velocity)
    size = moment.shape[0]
    scaled = moment * (size / (tf.linalg.trace(moment) + _TINY))
    root = tf.linalg.cholesky(scaled + _DAMPING * tf.eye(size))
    whitened = tf.linalg.triangular_solve(root, velocity)
    return tf.linalg.triangular_solve(root, _orthogonalized(whitened), adjoint=True)


def _orthogonalized(matrix: tf.Tensor) -> tf.Tensor:
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(_orthogonalized(tf.transpose(matrix)))
    squares, vectors = tf.linalg.eigh(tf.matmul(matrix, matrix, transpose_a=True))
    scales = tf.math.rsqrt(tf.nn.relu(squares) + _FLOOR * squares[-1] + _TINY)
    return matrix @ tf.matmul(vectors * scales, vectors, transpose_b=True)


def _changes(name: str, weights: Tree, direction: tf.Tensor, rate: tf.Tensor) -> Tree:
    """Returns a layer's changes, scaled to its kernel's norm, which hidden layers preserve."""
    kernel, (_, *bias) = weights[name], _with_bias(name, weights)
    usual, is_head = math.sqrt(kernel.shape[-1]), name == f"{HEAD}.kernel"
    norm = usual if is_head else tf.maximum(tf.norm(kernel), 0.1 * usual)
    share = rate * (_CONVOLUTION_RATE if kernel.shape.rank == 4 else _DENSE_RATE)
    change = share * norm * tf.math.l2_normalize(direction, epsilon=_TINY)
    moved = kernel + tf.reshape(change[: direction.shape[0] - len(bias)], kernel.shape)
    if not is_head:
        moved = norm * tf.math.l2_normalize(moved, epsilon=_TINY)
    return {name: moved - kernel} | dict.fromkeys(bias, change[-1])
