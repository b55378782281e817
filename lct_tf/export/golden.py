"""Pictures with the answers that an exported model gave, for an app to check itself against.

The pictures are made up, so that the file gives away none of the clients' images.
"""

import hashlib
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from lct_tf.data import pixels
from lct_tf.export.interpreter import PhoneModel

_CANDIDATES = 96
_LEAST_TOLERANCE = 0.001
_EXIF_ORIENTATION = 0x0112


def made_up_picture(random: np.random.RandomState, size: pixels.Size) -> np.ndarray:
    """Blotches of a random grain, contrast and colourfulness."""
    grain = random.randint(2, 13, 2)
    blotches = random.randn(*grain, 1) + random.rand() * random.randn(*grain, 3)
    shades = (random.uniform(0, 255) + random.uniform(30, 250) * blotches).clip(0, 255)
    picture = pixels.as_image(shades.astype(np.uint8))
    return np.asarray(picture.resize(size[::-1], Image.Resampling.BICUBIC))


def golden_cases(content: bytes) -> dict[str, Any]:
    """A case for each EXIF orientation.

    Kernels round differently from one processor to the next. LiteRT has two sets of them here, so
    the cases are those on which both agree best, and the tolerance is three times their mean gap
    over all candidates.
    """
    model, random = PhoneModel(content), np.random.RandomState(0)
    sizes = random.randint(24, 64, (_CANDIDATES, 2))
    pictures = [made_up_picture(random, (int(h), int(w))) for h, w in sizes]
    orientations = np.arange(_CANDIDATES) % 8 + 1
    inputs = np.stack(
        [_prepared(*pair, model.image_size) for pair in zip(pictures, orientations, strict=True)]
    )
    outputs = model.probabilities(inputs)
    gaps = np.abs(outputs - PhoneModel(content, uses_xnnpack=False).probabilities(inputs)).max(1)
    is_unsure = outputs.max(axis=1) < 0.95
    tolerance = max(
        3 * float(np.mean(gaps[is_unsure] if is_unsure.any() else gaps)), _LEAST_TOLERANCE
    )

    chosen: list[int] = []
    for orientation in range(1, 9):
        # Answers that differ tell a broken pipeline from a sound one; sure ones repeat best.
        seen = outputs[chosen].argmax(axis=1)
        merit = (outputs.argmax(axis=1)[:, None] == seen).sum(axis=1) + 8 * (gaps > tolerance / 3)
        ranked = np.lexsort([gaps, merit, orientations != orientation])
        chosen.append(int(ranked[0]))
    return {
        "format_version": 1,
        "model_sha256": hashlib.sha256(content).hexdigest(),
        "tolerance": round(max(tolerance, 3 * float(gaps[chosen].max())), 4),
        "cases": [
            {
                "height": pictures[n].shape[0],
                "width": pictures[n].shape[1],
                "orientation": int(orientations[n]),
                "picture": pictures[n].tobytes().hex(),
                "input": inputs[n].tobytes().hex(),
                "probabilities": outputs[n].astype(float).round(6).tolist(),
            }
            for n in chosen
        ],
    }


def _prepared(picture: np.ndarray, orientation: int, size: pixels.Size) -> np.ndarray:
    image = pixels.as_image(picture)
    image.getexif()[_EXIF_ORIENTATION] = int(orientation)
    return pixels.fit_image(ImageOps.exif_transpose(image), size)
