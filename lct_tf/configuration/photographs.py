"""Chooses the recipe `photos` for a folder of photographs, before any of it is decoded."""

import contextlib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lct_tf.data.decoding import File, read_picture
from lct_tf.data.depth import Depth
from lct_tf.data.loading import locate
from lct_tf.data.pictures.listing import CLUTTER, list_folder, without_extension
from lct_tf.data.pixels import LARGEST_KEPT_SIDE
from lct_tf.errors import InputError, Question, Reading
from lct_tf.models.pretrained.backbones import read_backbone
from lct_tf.recipes.photos import DEFAULT_BACKBONE
from lct_tf.settings import CENTRAL, DataSettings

_SAMPLED = 5
_MOST_IMAGES = 20_000  # At the backbone's size, these take 3 GB of the cache.


def recipe_for(given: Mapping[str, Any]) -> str | None:
    """Returns `photos` where that is the better recipe, and the flags leave the choice open."""
    data = locate(DataSettings.pick(given))
    is_open = (
        not given.keys() & {"recipe", "start", "model", "backbone"}
        and given.get("algorithm", CENTRAL) == CENTRAL
        and not 0 < (data.image_size or 0) <= LARGEST_KEPT_SIDE
    )
    if not (is_open and _are_large(data)):
        return None
    try:
        read_backbone(DEFAULT_BACKBONE)
    except InputError as error:
        raise Question(
            f"Photographs are best learned from a pre-trained network. {error}",
            [Reading({"recipe": "fast"}, "a less accurate model from scratch will do")],
        ) from None
    return "photos"


def _are_large(data: DataSettings) -> bool:
    sides = []
    with contextlib.suppress(OSError, RuntimeError, zipfile.BadZipFile):  # The reader will say why.
        for file in _sample(Path(data.dataset)):
            with contextlib.suppress(InputError):
                sides.append(min(read_picture(file, Depth(*data.bit_depths)).image.size))
    return 2 * sum(side > LARGEST_KEPT_SIDE for side in sides) > len(sides)


def _sample(path: Path) -> list[File]:
    """Takes a few files, evenly spread, from a folder or a zip archive that is not too large."""
    if path.is_absolute() and path.is_dir():
        return [path / name for name in _spread(list(list_folder(str(path)).files()))]
    if path.suffix.lower() != ".zip":
        return []
    with zipfile.ZipFile(path) as archive:
        small = (each.filename for each in archive.infolist() if each.file_size < 10**8)
        names = [n for n in small if without_extension(n) != n and not n.startswith(CLUTTER)]
        return list(map(archive.read, _spread(names)))


def _spread(names: list[str]) -> list[str]:
    return names[:: len(names) // _SAMPLED + 1] if _SAMPLED < len(names) <= _MOST_IMAGES else []
