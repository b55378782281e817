"""Draws synthetic pictures, for whatever must not depend on anyone's images."""

import numpy as np
from PIL import Image, ImageDraw

from lct_tf.data import pixels

_LEAVES = 1500
_SMALLEST, _LARGEST = 0.012, 0.5  # A leaf's radius, as a share of the picture's side.


def made_up_picture(random: np.random.RandomState, size: pixels.Size) -> np.ndarray:
    """Draws blotches of a random grain, contrast and saturation."""
    grain = random.randint(2, 13, 2)
    blotches = random.randn(*grain, 1) + random.rand() * random.randn(*grain, 3)
    shades = (random.uniform(0, 255) + random.uniform(30, 250) * blotches).clip(0, 255)
    picture = pixels.as_image(shades.astype(np.uint8))
    return np.asarray(picture.resize(size[::-1], Image.Resampling.BICUBIC))


def dead_leaves(random: np.random.RandomState, size: pixels.Size) -> np.ndarray:
    """Draws ellipses of all sizes on each other, which gives a photograph's mix of edges."""
    side = 2 * max(size)
    picture = Image.new("RGB", (side, side))
    palette = random.uniform(80, 150) + random.normal(0, 25, 3)
    palette = palette + random.normal(0, 45, (6, 1)) + random.normal(0, 25, (6, 3))
    colours = palette[random.randint(6, size=_LEAVES)] + random.normal(0, 18, (_LEAVES, 1))
    radii = side / np.sqrt(np.sort(random.uniform(_LARGEST**-2, _SMALLEST**-2, _LEAVES)))
    halves = radii[:, None] * np.exp(random.normal(0, 0.5, (_LEAVES, 2)))
    centres, pen = side * random.rand(_LEAVES, 2), ImageDraw.Draw(picture)
    for centre, half, colour in zip(centres, halves, colours.clip(0, 255).astype(int), strict=True):
        pen.ellipse([*centre - half, *centre + half], tuple(colour))
    return pixels.fit_image(picture, size)


def made_up_photographs(count: int, image_shape: tuple[int, int, int]) -> np.ndarray:
    """Draws a fixed set of pictures that give a network activations like those of photographs."""
    random, kinds = np.random.RandomState(0), (dead_leaves, dead_leaves, made_up_picture)
    drawn = [kinds[n % len(kinds)](random, image_shape[:2]) for n in range(count)]
    return np.stack(drawn)[..., : image_shape[2]]
