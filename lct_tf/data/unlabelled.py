"""Reads a folder of unlabelled images, on which a student can learn its teacher's answers."""

import logging
import os
from typing import NamedTuple

import numpy as np

from lct_tf import files
from lct_tf.data.dataset import Dataset, ImageFile
from lct_tf.data.loading import announce, load_files
from lct_tf.data.pictures.listing import Listing, list_folder, prefix_of
from lct_tf.errors import InputError
from lct_tf.files import reading
from lct_tf.settings import DataSettings

_log = logging.getLogger(__name__)


class Unlabelled(NamedTuple):
    file: ImageFile
    rows: np.ndarray


def list_unlabelled(folder: str) -> Listing:
    path = files.user_path(folder)
    with reading(path):
        if not (path.is_dir() and (listing := list_folder(os.path.abspath(path))).images):
            raise InputError(f"--unlabelled={folder}: there is no such folder of images.")
    return listing


def load_unlabelled(
    folder: str, like: Dataset, held_out: np.ndarray, bit_depth: int | None
) -> Unlabelled:
    """Reads the images at the size of `like`, and leaves out copies of its `held_out` rows."""
    listing, side = list_unlabelled(folder), max(like.image_shape[:2])
    settings = DataSettings(
        listing.root, image_size=side, max_crop=like.max_crop, bit_depth=bit_depth
    )
    names = [prefix_of(f) + name for f, inside in listing.images.items() for name in sorted(inside)]
    announce(dataset := load_files(settings, names))
    is_leak = np.isin(dataset.digests, like.digests[held_out])
    if leaks := is_leak.sum():
        _log.warning("%s unlabelled images are held-out ones, and are left out.", f"{leaks:,}")
    return Unlabelled(dataset.image_file, np.flatnonzero(~is_leak))
