"""16-bit PNG files of every colour type and filter, for the page's and Kotlin's own decoders."""

import imagecodecs
import numpy as np

from tests.data.image_files import png_bytes

_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)


def deep_pngs():
    random, files = np.random.RandomState(0), []
    for channels in range(1, 5):
        for kind in "NONE", "SUB", "UP", "AVG", "PAETH":
            shape = *random.randint(5, 30, 2), channels
            values = random.randint(200 if kind == "UP" else 3000, size=shape).astype(np.uint16)
            if channels % 2 == 0:
                values[..., -1] = 65535 * random.randint(2, size=shape[:2])
            files.append(imagecodecs.png_encode(values, filter=imagecodecs.PNG.FILTER[kind]))
    for height, width in (13, 19), (3, 2):
        values = random.randint(3000, size=(height, width)).astype(">u2")
        passes = (values[top::down, left::across] for left, top, across, down in _ADAM7)
        rows = [row.tobytes() for each in passes for row in each if row.size]
        files.append(png_bytes(width, height, 16, 0, rows, is_interlaced=True))
    return files
