"""The handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, UCI, CC BY 4.0)."""

import numpy as np

from lct_tf.data.source import Batch, Contents, Source


def source() -> Source:
    return Source("digits", "1", _read)


def _read() -> Contents:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.rint(digits.images * 255 / 16).astype(np.uint8)
    return Contents([Batch(images[..., None], digits.target)])
