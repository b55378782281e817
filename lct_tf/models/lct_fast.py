"""Our own variant of OnDev-LCT: as many parameters as LCT-1/1, for a fifth of its work.

Plain convolutions, which run near the speed of a matrix product, take the place of the
bottlenecks, and a 32x32 image becomes 16 tokens instead of 64.
"""

import keras

from lct_tf.layers import Tokenizer
from lct_tf.models.lct import assemble
from lct_tf.settings import ModelSettings


def build(image_shape: tuple[int, int, int], classes: int, settings: ModelSettings) -> keras.Model:
    side = max(image_shape[:2])
    first, second, last = (2 if side > least else 1 for least in (16, 8, 4))  # Down to 4x4.
    tokenizer = Tokenizer(
        conv_widths=(32, 64, 64, 96),
        conv_strides=(first, second, 1, last),
        separable_stride=1,
        bottleneck_strides=(),
        normalization=settings.normalization,
        name="tokenizer",
    )
    return assemble(image_shape, tokenizer, 1, classes, settings)
