import numpy as np
import pytest
from PIL import Image

MODEL = """
import keras

def build(image_shape, classes):
    pixels = keras.Input(image_shape)
    features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(pixels))
    return keras.Model(pixels, keras.layers.Dense(classes, name="head")(features))
"""


@pytest.fixture
def quick(tmp_path, in_one_process):
    """Options of a run of a linear model on the folder `photos`."""
    (tmp_path / "linear.py").write_text(MODEL)
    options = {"dataset": tmp_path / "photos", "clients": 2, "partition": "iid", "rounds": 2}
    return options | {"model": f"{tmp_path}/linear.py:build", "schedule": "constant"}


@pytest.fixture
def add_photos(tmp_path):
    """Writes noisy red and blue pictures, each of which has its number as its first value."""

    def add(numbers, **options):
        for number in numbers:
            image = np.random.RandomState(number).randint(60, 120, (8, 8, 3), np.uint8)
            image[..., number % 2 * 2] += 100
            image[0, 0, 0] = number
            path = tmp_path / "photos" / ("red", "blue")[number % 2] / f"{number % 7}-{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path, **options)

    return add
