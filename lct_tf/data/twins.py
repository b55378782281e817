"""Finds near-duplicates: images that were saved again, resized or mirrored."""

import contextlib

import numpy as np

from lct_tf import files
from lct_tf.data.dataset import Dataset
from lct_tf.errors import RunError

_SIDE, _AXES, _NEIGHBOURS = 8, 10, 8
_BLUR = 0.6  # In cells of the thumbnail.
_MOST_DIFFERENCE = 4.0  # In grey levels, as the root mean square over a thumbnail.
# Pictures from a fixed camera are all alike. A copy is far nearer than the next few others.
_MOST_RATIO = 0.4
_ROWS_AT_ONCE = 4096
_SLACK = 0.3  # The first search may skip the rim of its radius, which halves its time.


def near_duplicates(dataset: Dataset) -> np.ndarray:
    """Lists pairs of rows that show the same picture in other pixels, and caches the list."""
    path = dataset.image_file.path.with_name("twins.npz")
    with contextlib.suppress(OSError, ValueError):
        return files.read_arrays(path)["pairs"]
    pairs = _search(dataset.image_file.map(), np.unique(dataset.digests, return_index=True)[1])
    with contextlib.suppress(RunError):
        files.write_arrays(path, {"pairs": pairs})
    return pairs


def _search(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    thumbnails, parts = _thumbnails(images, rows), len(rows) // _ROWS_AT_ONCE + 1
    # Mirror-invariant features find the candidates, which are then compared both ways round.
    axes = np.linalg.eigh(np.cov(_symmetric(thumbnails[::parts]).T, ddof=0))[1][:, -_AXES:]
    points = np.concatenate([_symmetric(each) @ axes for each in np.array_split(thumbnails, parts)])
    tree, most = KDTree(points, leafsize=32), _MOST_DIFFERENCE * np.sqrt(len(axes))
    nearest = tree.query(points, [2], _SLACK, distance_upper_bound=most, workers=-1)[0][:, 0]
    pairs, near = [np.zeros((0, 2), int)], np.flatnonzero(nearest < most)
    for some in np.array_split(near, len(near) // _ROWS_AT_ONCE + 1) if len(rows) > 2 else ():
        others = tree.query(points[some], min(_NEIGHBOURS + 1, len(rows)), workers=-1)[1]
        own, theirs = thumbnails[some, None], thumbnails[others].astype(np.float32)
        squares = [np.square(theirs - each).sum((2, 3, 4)) for each in (own, own[:, :, :, ::-1])]
        distances = np.sqrt(np.minimum(*squares))
        limit = np.minimum(_MOST_RATIO * np.sort(distances)[:, -2:-1], most)
        one, other = np.nonzero((distances < limit) & (others != some[:, None]))
        pairs.append(rows[np.stack([some[one], others[one, other]], axis=1)])
    return np.concatenate(pairs)


def _symmetric(thumbnails: np.ndarray) -> np.ndarray:
    return (thumbnails / 2 + thumbnails[:, :, ::-1] / 2).reshape(len(thumbnails), -1)


def _thumbnails(images: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Averages over a grid that is symmetric, so that a mirrored image has the mirrored one."""
    (_, height, width, channels), step = images.shape, max(2**20 // images[0].size, 1)
    down = _pooling(height)
    across = np.kron(_pooling(width).T, np.eye(channels, dtype=np.float32))
    parts = (
        images[rows[n : n + step]].reshape(-1, height, width * channels)
        for n in range(0, len(rows), step)
    )
    small = [np.rint(down @ part.astype(np.float32) @ across).astype(np.uint8) for part in parts]
    return np.concatenate(small).reshape(-1, _SIDE, _SIDE, channels)


def _pooling(side: int) -> np.ndarray:
    """Returns Gaussian weights that pool the pixels of one side into the thumbnail's cells."""
    pixels, cells = ((np.arange(n, dtype=np.float32) + 0.5) / n for n in (side, _SIDE))
    weights = np.exp(-0.5 * np.square((cells[:, None] - pixels) * min(side, _SIDE) / _BLUR))
    return weights / weights.sum(axis=1, keepdims=True)
