"""Draws pictures that no model should be sure of: blank pages, pages of text, and noise."""

import string
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Random = np.random.RandomState
_SIZES = (28, 28), (64, 64), (224, 224), (300, 300), (640, 480), (595, 842), (1240, 1754)


def blank(random: Random, size: tuple[int, int]) -> Image.Image:
    """Draws white, black, a grey or a colour, in half of the cases with a scanner's grain."""
    shade = (255, 0, random.randint(256), random.randint(256, size=3))[random.randint(4)]
    grain = random.randint(2) * random.normal(0, 3, (*size[::-1], 1))
    return Image.fromarray(np.uint8((np.zeros(3) + shade + grain).clip(0, 255)))


def text(random: Random, size: tuple[int, int]) -> Image.Image:
    """Fills all or part of a page with dark lines of random words, in small or large type."""
    (width, height), paper, ink = size, random.choice([255, 255, 240]), random.choice([0, 0, 40])
    page = Image.new("RGB", size, (paper,) * 3)
    font = ImageFont.load_default(points := max(int(height / random.uniform(12, 60)), 8))
    margin, letters = int(width * random.uniform(0, 0.12)), [*string.ascii_lowercase, *" " * 5]
    last = (height - margin) * random.choice([1, 1, 0.6])
    for top in np.arange(margin, last, points * random.uniform(1.15, 1.8)):
        count = int(2 * (width - 2 * margin) / points * random.choice([1, 1, random.rand()]))
        line = "".join(random.choice(letters, count))
        ImageDraw.Draw(page).text((margin, top), line, (ink,) * 3, font)
    return page


def noise(random: Random, size: tuple[int, int]) -> Image.Image:
    """Draws uniform, Gaussian or black-and-white noise, grey or in colour, at times blurred."""
    shape = *size[::-1], random.choice([1, 3])
    kinds = random.randint(256, size=shape), random.normal(128, 45, shape)
    shades = (*kinds, 255 * random.randint(2, size=shape))[random.randint(3)]
    picture = Image.fromarray(np.uint8(shades.clip(0, 255) + np.zeros(3)))
    return picture.filter(ImageFilter.GaussianBlur(int(random.rand() < 0.25)))


KINDS: tuple[Callable[[Random, tuple[int, int]], Image.Image], ...] = blank, text, noise


def write_strangers(folder: Path, count: int, seed: int) -> None:
    """Writes so many of each kind, at sizes from a thumbnail to a scanned page, a folder a kind."""
    random = Random(seed)
    for draw in KINDS:
        (folder / draw.__name__).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture = draw(random, _SIZES[number % len(_SIZES)])
            picture.save(folder / draw.__name__ / f"{number}.png", compress_level=1)
