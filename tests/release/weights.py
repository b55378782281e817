"""Comparing a run's model with a recorded one, through `load_model` alone."""

import numpy as np
from sklearn.datasets import load_digits

import lct_tf

TOLERANCE = 1e-4
# Solving magnifies the features' rounding a thousandfold: on another kind of processor, the first
# release misses its own solved layer by 2e-4, and all other tensors by 1e-7.
SOLVED_TOLERANCE = 1e-3
BODY_TOLERANCE = 1e-5  # For runs whose short rounds move most tensors but little.
# These runs are held to that, except for their last few tensors and the logits.
_LAST_LIMITS = {
    "resume-default": [SOLVED_TOLERANCE] * 3,
    "resume-fast_model": [TOLERANCE],
    # The first is the pooling's bias. Softmax ignores it, so Adam makes its steps from rounding.
    "resume-photos_last": [1e-3, BODY_TOLERANCE, BODY_TOLERANCE, TOLERANCE],
}
_MOST_VALUES = 256  # Of one tensor, so that the default model's record stays small.


def sampled_model(run):
    """Gives evenly spaced values of each tensor, named for its shape, and some logits."""
    model = lct_tf.load_model(run)
    arrays = {
        f"{number} {tensor.shape}": tensor.ravel()[:: tensor.size // _MOST_VALUES + 1]
        for number, tensor in enumerate(model.get_weights())
    }
    pixels = np.float32(load_digits().images[:20, :, :, None] * 15)
    for axis in 1, 2, 3:
        pixels = pixels.repeat(model.input_shape[axis] // pixels.shape[axis], axis)
    return arrays | {"logits": np.asarray(model(pixels, training=False))}


def distances(expected, found):
    """Gives each expected tensor's distance from the nearest one of its shape.

    Keras 2 and 3 list a model's tensors in different orders. The logits show that each is in its
    place. A distance is the largest difference, relative to the tensor where that exceeds 1.
    """
    by_shape = {}
    for name, values in found.items():
        by_shape.setdefault(_shape(name), []).append(values)
    return {
        name: min(np.abs(values - other).max() for other in by_shape[_shape(name)])
        / max(1, np.abs(values).max())
        for name, values in expected.items()
        if _shape(name) in by_shape
    }


def assert_same_model(run, weights_file, before=None):
    """Checks the run's model, and that the model `before` is far from passing for it."""
    expected, found = dict(np.load(weights_file)), sampled_model(run)
    assert sorted(map(_shape, found)) == sorted(map(_shape, expected))
    errors = distances(expected, found)
    last = _LAST_LIMITS.get(weights_file.stem, [])
    limits = dict.fromkeys(errors, tolerance := BODY_TOLERANCE if last else TOLERANCE)
    limits |= zip(reversed(errors), reversed(last), strict=False)
    assert {name: error for name, error in errors.items() if not error < limits[name]} == {}
    if before:
        moved = [each for each in distances(expected, before).values() if each]  # Not the frozen.
        assert np.median(moved) > 30 * tolerance


def _shape(name):
    return name.partition(" ")[2]
