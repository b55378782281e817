"""A folder of images without labels, from which a student can still learn its teacher's answers."""

import logging
import os
from typing import NamedTuple

import numpy as np

from lct_tf import files
from lct_tf.data import cache
from lct_tf.data.dataset import Dataset, ImageFile
from lct_tf.data.loading import announce
from lct_tf.data.pictures.listing import Listing, list_folder
from lct_tf.data.sources import pictures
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
    """Reads them at the size of `like`, and leaves out copies of its `held_out` rows."""
    listing, side = list_unlabelled(folder), max(like.image_shape[:2])
    # The layout keeps this apart, in the cache, from the same folder read with its labels.
    settings = DataSettings(
        listing.root, image_size=side, max_crop=like.max_crop, bit_depth=bit_depth, layout="*"
    )
    announce(
        dataset := cache.cached(
            pictures.source(listing, settings, pictures.all_as_one_class), settings
        )
    )
    is_leak = np.isin(dataset.digests, like.digests[held_out])
    if leaks := is_leak.sum():
        _log.warning("%s unlabelled images are held-out ones, and are left out.", f"{leaks:,}")
    return Unlabelled(dataset.image_file, np.flatnonzero(~is_leak))
