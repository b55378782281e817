"""Copies that were saved again, resized or mirrored stay in one split."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import lct_tf
from lct_tf.data.drawing import dead_leaves
from lct_tf.data.splits import split_dataset
from lct_tf.data.twins import near_duplicates
from lct_tf.settings import SplitSettings
from tests.data.samples import load

COPIES = {
    "again.jpg": lambda picture: picture,
    "small.png": lambda picture: picture.resize((40, 40)),
    "mirrored.jpg": ImageOps.mirror,
}


def write(folder, count, copies=COPIES, split=lambda name: ""):
    random = np.random.RandomState(0)
    for number in range(count):
        picture = Image.fromarray(dead_leaves(random, (72, 72)))
        for name, change in ({"first.png": lambda same: same} | copies).items():
            # The names must not tell which files belong together.
            path = folder / split(name) / "ab"[number % 2] / f"{random.bytes(6).hex()}{name[-4:]}"
            path.parent.mkdir(parents=True, exist_ok=True)
            change(picture).save(path)
            yield path.name, number


@pytest.mark.parametrize("seed", range(3))
def test_no_picture_is_in_two_splits(seed, tmp_path):
    picture_of, dataset = dict(write(tmp_path, 30)), load(tmp_path)
    splits = split_dataset(dataset, SplitSettings(), seed)
    train, test = (
        {picture_of[name[2:]] for name in dataset.file_names(rows)}
        for rows in (splits.train, splits.test)
    )
    assert (len(train), len(test), len(splits.test)) == (24, 6, 24)


def test_pictures_from_a_fixed_camera_are_not_copies(tmp_path):
    random = np.random.RandomState(0)
    scene = dead_leaves(random, (32, 32))
    images = (scene + random.normal(0, 6, (200, 32, 32, 3))).clip(0, 255).astype(np.uint8)
    np.savez(stored := tmp_path / "camera.npz", images=images, labels=np.arange(200) % 2)
    assert not len(near_duplicates(load(stored)))


def test_copies_across_the_datas_own_splits_are_named(tmp_path):
    copies = {"mirrored.jpg": ImageOps.mirror}
    list(write(tmp_path, 12, copies, lambda name: "test" if name in copies else "train"))
    [warning] = lct_tf.describe_data(dataset=tmp_path, clients=2)["warnings"]
    assert warning.startswith("12 test images are nearly identical to one in another split (")
