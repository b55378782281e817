"""Random crops and mix-ups of images, which a teacher and its student both see.

After Beyer, Zhai, Royer, Markeeva, Anil and Kolesnikov: "Knowledge Distillation: A Good Teacher Is
Patient and Consistent", 2022.
"""

import numpy as np
from PIL import Image

from lct_tf.data import pixels

_LEAST_SIDE = 0.6  # The shortest side of a crop, as a share of the image's.
_MOST_STRETCH = 0.15  # The logarithm of a side's factor.
_MIXING = 0.4  # The parameter of mixup's beta distribution.


def mixed_view(
    main: np.ndarray, other: np.ndarray, shape: tuple[int, ...], random: np.random.RandomState
) -> np.ndarray:
    """Blends a crop of `main` with less of a crop of `other`."""
    share = random.beta(_MIXING, _MIXING)
    crops = _crop(main, shape, random), _crop(other, shape, random)
    return np.asarray(Image.blend(*crops, min(share, 1 - share))).reshape(shape)


def _crop(image: np.ndarray, shape: tuple[int, ...], random: np.random.RandomState) -> Image.Image:
    picture = pixels.as_image(image).convert("RGB" if shape[2] == 3 else "L")
    stretch = np.exp(random.uniform(-_MOST_STRETCH, _MOST_STRETCH, 2))
    sides = np.minimum(random.uniform(_LEAST_SIDE, 1) * stretch, 1) * picture.size
    corner = random.rand(2) * (picture.size - sides)
    crop = picture.resize(
        (shape[1], shape[0]), Image.Resampling.BILINEAR, (*corner, *corner + sides)
    )
    # Grey images are often writing or scans, in which left and right matter.
    is_mirrored = shape[2] == 3 and random.rand() < 0.5
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if is_mirrored else crop
