"""Makes golden test cases: pictures and a model's outputs, for an app to check itself against.

The pictures are made up, so that the file gives away none of the clients' images.
"""

import hashlib
from typing import Any

import numpy as np
from PIL import ImageOps

from lct_tf.data import pixels
from lct_tf.data.drawing import made_up_picture
from lct_tf.data.formats.picture import ORIENTATION_TAG
from lct_tf.export.interpreter import PhoneModel
from lct_tf.export.labels import Preparation, read_preparation

_CANDIDATES, _NOISY_COPIES = 64, 6
_ASPECTS = 1.4, 4, 0.75, 0.5, 1.1, 1.8, 0.25, 0.7  # By orientation, relative to the model's shape.
_LEAST_TOLERANCE, _LEAST_QUANTIZED_TOLERANCE = 0.001, 0.01


def golden_cases(content: bytes) -> dict[str, Any]:
    """Picks for each EXIF orientation the case that best shows a mistake, such as BGR for RGB."""
    model, random = PhoneModel(content), np.random.RandomState(0)
    size, max_crop = model.image_size, (read_preparation(content) or Preparation()).max_crop
    orientations = np.arange(_CANDIDATES) % 8 + 1
    pictures = [_picture(random, orientation, size) for orientation in orientations]
    inputs = np.stack(
        [_prepared(*pair, size, max_crop) for pair in zip(pictures, orientations, strict=True)]
    )
    outputs, tolerances = model.probabilities(inputs), _tolerances(content, inputs, random)
    swapped = np.abs(model.probabilities(inputs[..., ::-1].copy()) - outputs).max(axis=1)
    merits = (swapped + (1 - outputs.max(axis=1)) / 10 - tolerances).reshape(-1, 8)
    return {
        "format_version": 1,
        "model_sha256": hashlib.sha256(content).hexdigest(),
        "cases": [
            {
                "height": pictures[n].shape[0],
                "width": pictures[n].shape[1],
                "orientation": int(orientations[n]),
                "picture": pictures[n].tobytes().hex(),
                "input": inputs[n].tobytes().hex(),
                "probabilities": outputs[n].astype(float).round(6).tolist(),
                "tolerance": round(float(tolerances[n]), 4),
            }
            for n in 8 * merits.argmax(axis=0) + np.arange(8)
        ],
    }


def _tolerances(content: bytes, inputs: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Returns twice the most that pixel noise of 1, or LiteRT's other kernels, move an output.

    Kernels round differently from one processor to the next, much as if pixels were off by one.
    """
    model, other = PhoneModel(content), PhoneModel(content, uses_xnnpack=False)
    answers = [other.probabilities(inputs)]
    expected = model.probabilities(inputs)
    for _ in range(_NOISY_COPIES * model.is_quantized):
        noisy = (each + random.randint(-1, 2, each.shape) for each in inputs)
        pictures = [each.clip(0, 255).astype(np.uint8) for each in noisy]
        answers.append(model.probabilities(np.stack(pictures)))
    least = _LEAST_QUANTIZED_TOLERANCE if model.is_quantized else _LEAST_TOLERANCE
    return np.maximum(2 * np.abs(np.stack(answers) - expected).max(axis=(0, 2)), least)


def _picture(random: np.random.RandomState, orientation: int, size: pixels.Size) -> np.ndarray:
    """Draws a picture as it is stored, which is on its side for orientations from 5."""
    aspect = np.sqrt(_ASPECTS[orientation - 1] * size[1] / size[0])
    height, width = np.ceil(random.uniform(30, 56) * np.array([1 / aspect, aspect])).astype(int)
    return made_up_picture(random, (height, width) if orientation < 5 else (width, height))


def _prepared(
    picture: np.ndarray, orientation: int, size: pixels.Size, max_crop: float
) -> np.ndarray:
    image = pixels.as_image(picture)
    image.getexif()[ORIENTATION_TAG] = int(orientation)
    return pixels.fit_image(ImageOps.exif_transpose(image), size, max_crop)
