"""A dense class-conditional VAE with two hidden layers each way."""

import math

import keras
import numpy as np
from keras import layers
from scipy.special import expit

from lct_tf.models.parts import unit_pixels
from lct_tf.settings import ModelSettings
from lct_tf.trees import Arrays

_LATENTS = 16
_WIDTHS = 256, 128


def build(image_shape: tuple[int, int, int], classes: int, _: ModelSettings) -> keras.Model:
    """Maps pixels, a one-hot class and noise to pixel logits, latent mean and log-variance."""
    pixels, maps = unit_pixels(image_shape)
    label, noise = keras.Input((classes,), name="label"), keras.Input((_LATENTS,), name="noise")
    hidden = layers.Concatenate()([layers.Flatten()(maps), label])
    for number, width in enumerate(_WIDTHS, start=1):
        hidden = layers.Dense(width, "relu", name=f"encoder_{number}")(hidden)
    mean = layers.Dense(_LATENTS, name="mean")(hidden)
    log_variance = layers.Dense(_LATENTS, kernel_initializer="zeros", name="log_variance")(hidden)
    code = mean + noise * layers.Activation("exponential")(log_variance * 0.5)
    hidden = layers.Concatenate()([code, label])
    for number, width in enumerate(reversed(_WIDTHS), start=1):
        hidden = layers.Dense(width, "relu", name=f"decoder_{number}")(hidden)
    logits = layers.Dense(math.prod(image_shape), name="decoder_3")(hidden)
    return keras.Model([pixels, label, noise], [logits, mean, log_variance], name="vae")


def generate(decoder: Arrays, labels: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Samples a flat uint8 image for each label."""
    classes = len(decoder["decoder_1.kernel"]) - _LATENTS
    values = np.float32(
        np.hstack([random.randn(len(labels), _LATENTS), labels[:, None] == np.arange(classes)])
    )
    for number in 1, 2, 3:
        values = values @ decoder[f"decoder_{number}.kernel"] + decoder[f"decoder_{number}.bias"]
        values = expit(values) if number == 3 else np.maximum(values, 0)
    return np.rint(255 * values).astype(np.uint8)
