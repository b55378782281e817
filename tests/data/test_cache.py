import gc
import os

import numpy as np
import pytest

from lct_tf import InputError
from lct_tf.data.loading import with_stored_dataset
from tests.commands import lct
from tests.data.samples import IMAGES, LABELS, assert_holds, load, load_arrays, save_pictures


def _zero(path, count):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(bytes(count))


@pytest.mark.parametrize("name", ["images.u8", "columns.npz", "about.json"])
def test_a_damaged_cache_is_read_again(tmp_path, caplog, name):
    _zero(load_arrays(tmp_path, images=IMAGES, labels=LABELS).image_file.path.with_name(name), 200)
    assert_holds(load(tmp_path / "data.npz"))
    assert "damaged, so it is read again" in caplog.text


def test_a_damaged_copy_of_an_object_is_refused_and_mended_by_giving_it_again():
    import tensorflow as tf

    given = {"dataset": tf.data.Dataset.from_tensor_slices((255 - IMAGES, LABELS))}
    folder = with_stored_dataset(given)["dataset"]
    _zero(folder / "images.u8", 200)
    with pytest.raises(InputError, match="checksum"):
        load(folder)
    assert_holds(load(with_stored_dataset(given)["dataset"]), 255 - IMAGES)


def test_a_version_stays_for_as_long_as_a_run_uses_it(tmp_path):
    save_pictures(tmp_path, [f"{n // 4}/{n}.png" for n in range(12)])
    live = load(tmp_path)
    os.utime(tmp_path / "0/0.png", (1, 1))

    lct("data", f"--dataset={tmp_path}")

    assert_holds(live, labels=np.arange(12) // 4)
    path = live.image_file.path
    del live
    gc.collect()
    load(tmp_path)
    assert not path.exists()
