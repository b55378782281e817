"""Builds and validates a model from a user's `file.py:function`."""

import collections
import re

import keras

from lct_tf import user_code
from lct_tf.errors import InputError
from lct_tf.layers import compat


def build(name: str, image_shape: tuple[int, int, int], classes: int) -> keras.Model:
    model = user_code.call(name, image_shape, classes)
    if not isinstance(model, keras.Model):
        raise InputError(f"{name} must return a keras.Model, not {type(model).__name__}.")
    with user_code.blamed([name]):
        if not getattr(model, "inputs", None) or isinstance(model, keras.Sequential):
            pixels = keras.Input(image_shape)
            logits = pixels
            for layer in model.layers if isinstance(model, keras.Sequential) else [model]:
                logits = layer(logits)
            model = keras.Model(pixels, logits)
    found = tuple(model.input_shape[1:]), tuple(model.output_shape[1:])
    if found != (image_shape, (classes,)):
        raise InputError(
            f"{name} must take images of {image_shape} and give {classes} logits; "
            f"its model goes from {found[0]} to {found[1]}."
        )
    last = model.layers[-1]
    activation = getattr(last, "activation", None)
    if isinstance(last, keras.layers.Softmax) or activation is keras.activations.softmax:
        raise InputError(f"{name} must give logits: leave out the last softmax.")
    _number_layers(model)
    # Keras 2 files its graph under the old names, and would never finish cloning it.
    return keras.Model(model.input, model.output)


def _number_layers(parent: keras.layers.Layer) -> None:
    """Renumbers layers, since Keras's names, such as dense_7, depend on what was built before."""
    seen: collections.Counter[str] = collections.Counter()
    for layer in compat.sublayers(parent):
        stem = re.sub(r"_\d+$", "", layer.name)
        if stem.replace("_", "") in (type(layer).__name__.lower().strip("_"), "model"):
            seen[stem] += 1
            compat.rename(layer, f"{stem}_{seen[stem]}")
        _number_layers(layer)
