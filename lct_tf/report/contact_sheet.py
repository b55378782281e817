"""Draws a contact sheet: training images of each class and client, as the model sees them."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lct_tf import files, seeds
from lct_tf.data import pixels
from lct_tf.data.dataset import Dataset
from lct_tf.data.partitions import Partition

_COLUMNS, _MOST_CLASSES, _MOST_CLIENTS = 12, 20, 10
_TILE, _GAP, _MARGIN, _NAME_WIDTH, _CAPTION, _HEADING = 64, 6, 16, 150, 14, 34
_INK, _PAPER = "#1c2530", "#e8edf2"

Row = tuple[str, np.ndarray, Sequence[str]]  # A name, images, and a caption for each or none.


def write_contact_sheet(path: Path, dataset: Dataset, partition: Partition, seed: int) -> None:
    random, images = seeds.generator(seed, "contact sheet"), dataset.image_file.map()
    classes: list[Row] = []
    for number in _spread(len(dataset.class_names), _MOST_CLASSES):
        rows = random.permutation(partition.train[dataset.labels[partition.train] == number])
        classes.append((dataset.class_names[number], images[rows[:_COLUMNS]], []))
    clients: list[Row] = []
    for number in _spread(len(partition.client_names), _MOST_CLIENTS):
        share = partition.share(number, seed)
        chosen = random.permutation(len(share.rows))[:_COLUMNS]
        captions = [dataset.class_names[label] for label in share.labels[chosen]]
        shown = share.part(chosen).images(images)
        clients.append((str(partition.client_names[number]), shown, captions))

    shape = "x".join(map(str, dataset.image_shape))
    sheet = _draw(
        {
            f"{len(classes)} of {len(dataset.class_names):,} classes, at {shape}": classes,
            f"{len(clients)} of {len(partition.client_names):,} clients, with labels": clients,
        }
    )
    with files.replacing(path) as file:
        sheet.save(file, "PNG", compress_level=1)


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _draw(sections: dict[str, list[Row]]) -> Image.Image:
    step = _TILE + _GAP
    height = sum(_HEADING + sum(map(_row_height, rows)) for rows in sections.values())
    size = 2 * _MARGIN + _NAME_WIDTH + _COLUMNS * step, 2 * _MARGIN + height
    sheet = Image.new("RGB", size, _PAPER)
    pen, top = ImageDraw.Draw(sheet), _MARGIN
    large, plain, small = _font(16), _font(13), _font(10)
    for heading, rows in sections.items():
        pen.text((_MARGIN, top + 6), heading, _INK, large)
        top += _HEADING
        for row in rows:
            name, images, captions = row
            name = _cut(name, plain, _NAME_WIDTH - _GAP)
            pen.text((_MARGIN, top + _TILE // 2), name, _INK, plain, "lm")
            for column, image in enumerate(images):
                left = _MARGIN + _NAME_WIDTH + column * step
                sheet.paste(_tile(image), (left, top))
                if captions:
                    caption = _cut(captions[column], small, _TILE)
                    pen.text((left, top + _TILE + 1), caption, _INK, small)
            top += _row_height(row)
    return sheet


def _row_height(row: Row) -> int:
    return _TILE + _GAP + _CAPTION * bool(row[2])


def _tile(image: np.ndarray) -> Image.Image:
    """Resizes an image to a tile. It enlarges without smoothing, to show the actual pixels."""
    scale = _TILE / max(image.shape[:2])
    size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
    method = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BILINEAR
    return pixels.as_image(image).resize(size, method)


def _cut(text: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    text = " ".join(text[:60].split())
    while font.getlength(text) > width:
        text = text.removesuffix("…")[:-1] + "…"
    return text


def _font(size: int) -> ImageFont.FreeTypeFont:
    # matplotlib's font covers far more alphabets than Pillow's; importing it would take a second.
    spec = importlib.util.find_spec("matplotlib")
    package = Path(str(spec and spec.origin)).parent
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
