import contextlib
import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lct_tf
from lct_tf import InputError
from tests.data.samples import IMAGES, LABELS, assert_holds, load, load_arrays


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS),
        (IMAGES / 255, LABELS[:, None]),
        (IMAGES / 255 * 1.0002 - 0.0001, LABELS),
        (IMAGES.transpose(0, 3, 1, 2), np.eye(3)[LABELS]),
        (IMAGES.astype(np.uint16) * 16, np.eye(3, dtype=bool)[LABELS]),
        (np.pad(IMAGES, [(0, 0)] * 3 + [(0, 1)], constant_values=255), LABELS),
        (IMAGES.astype(">i4"), LABELS + 1),
        (np.asfortranarray(IMAGES), LABELS.astype(float)),
        (IMAGES.astype(np.float32), np.array(["ant", "bee", "cat"])[LABELS]),
        (IMAGES, np.array([b"2", b"9", b"10"])[LABELS]),
    ],
)
def test_every_usual_layout_reads_alike(tmp_path, images, labels):
    assert_holds(load_arrays(tmp_path, images=images, labels=labels))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": IMAGES}, "holds pictures"),
        ({"train_images": IMAGES}, "needs both train_images and train_labels"),
        ({"images": IMAGES, "labels": LABELS[:5]}, "there are 12 images"),
        ({"images": IMAGES, "labels": LABELS + 0.5}, "whole numbers"),
        ({"images": IMAGES, "labels": LABELS * 0}, "All images"),
        ({"images": IMAGES, "labels": LABELS - 2}, "Some labels are -2"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "pickled"),
        ({"images": IMAGES, "labels": np.tri(12, 3)}, "multi-label"),
        ({"images": IMAGES, "labels": LABELS, "client_ids": np.ones((12, 2))}, "client_ids"),
        (
            {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS.astype(str)},
            "numbers and others are names",
        ),
        ({"images": IMAGES - 300.0, "labels": LABELS}, "run from -300"),
        ({"images": IMAGES * np.nan, "labels": LABELS}, "nan"),
        ({"images": IMAGES[:, 0, 0], "labels": LABELS}, "shape"),
        ({"images": IMAGES[:0], "labels": LABELS[:0]}, "no images"),
        ({"images": IMAGES, "labels": LABELS, "class_names": ["a", "b"]}, "2 class names"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        load_arrays(tmp_path, **arrays)


def test_splits_of_different_types_share_one_scale_and_one_class_list(tmp_path):
    train = {"X_train": IMAGES[:10] * 1.0, "y_train": LABELS[:10] + 1}
    test = {"test_images": IMAGES[10:] / 255, "test_labels": LABELS[10:] + 1}
    assert_holds(load_arrays(tmp_path, **train, **test, class_names=["a", "b", "c"]))


def test_parts_are_joined_in_natural_order(tmp_path):
    for name, rows in ("part-10", slice(8, 12)), ("part-1", slice(0, 4)), ("part-2", slice(4, 8)):
        np.savez_compressed(tmp_path / name, images=IMAGES[rows], labels=LABELS[rows])
    (tmp_path / "._part-1.npz").write_bytes(b"left by macOS")
    assert_holds(load(tmp_path))


def test_the_cache_notices_a_changed_file_and_its_own_damage(tmp_path):
    first = load_arrays(tmp_path, images=IMAGES, labels=LABELS)
    second = load_arrays(tmp_path, images=255 - IMAGES, labels=LABELS)
    assert first.fingerprint != second.fingerprint
    second.image_file.path.write_bytes(b"cut short")
    assert_holds(load(tmp_path / "data.npz"), 255 - IMAGES)


def test_saved_data_reads_back_the_same(tmp_path):
    np.savez(tmp_path / "in", images=IMAGES, labels=LABELS, client_ids=np.arange(12) // 6)
    described = lct_tf.describe_data(dataset=tmp_path / "in.npz", save=tmp_path / "out.npz")
    saved = np.load(tmp_path / "out.npz")
    assert sorted(map(bytes, [*saved["train_images"], *saved["test_images"]])) == sorted(
        map(bytes, IMAGES)
    )
    again = lct_tf.describe_data(dataset=tmp_path / "out.npz")
    assert again | {"contact_sheet": ""} == described | {"contact_sheet": ""}


def idx_bytes(array):
    header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{}-{}-idx{}-ubyte", bytes),
        ("{}-{}.idx{}-ubyte", bytes),
        ("{}-{}-idx{}-ubyte.gz", gzip.compress),
        ("{}-{}-idx{}-ubyte.gz", bytes),
        ("emnist-balanced-{}-{}-idx{}-ubyte.gz", gzip.compress),
    ],
)
def test_idx_folders(tmp_path, name, pack):
    stored = IMAGES[..., 0].swapaxes(1, 2) if name.startswith("emnist") else IMAGES[..., 0]
    for split, rows in ("train", slice(0, 9)), ("t10k", slice(9, 12)):
        (tmp_path / name.format(split, "images", 3)).write_bytes(pack(idx_bytes(stored[rows])))
        (tmp_path / name.format(split, "labels", 1)).write_bytes(pack(idx_bytes(LABELS[rows])))
    dataset = load(tmp_path)
    assert_holds(dataset, IMAGES[..., :1])
    assert dataset.splits.tolist() == [0] * 9 + [2] * 3


@pytest.mark.parametrize("name", ["data.npz", "train-images-idx3-ubyte"])
@given(st.integers(0, 400), st.binary(min_size=1, max_size=4), st.booleans())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, name, position, noise, cut
):
    folder = tmp_path_factory.mktemp("damaged")
    if name == "data.npz":
        np.savez(folder / name, images=IMAGES[:3, :2], labels=LABELS[:3])
    else:
        (folder / name).write_bytes(idx_bytes(IMAGES[..., 0]))
        (folder / "train-labels-idx1-ubyte").write_bytes(idx_bytes(LABELS))
    content = (folder / name).read_bytes()
    rest = b"" if cut else content[position + len(noise) :]
    (folder / name).write_bytes(content[:position] + noise + rest)
    with contextlib.suppress(InputError):
        dataset = load(folder)
        assert len(dataset.labels) == len(dataset.image_file.map())


def test_minus_one_is_no_label_unless_one_is_the_only_other(tmp_path):
    dataset = load_arrays(tmp_path, images=IMAGES, labels=LABELS - 1, client_ids=np.arange(12))
    assert_holds(dataset, IMAGES[LABELS > 0], LABELS[LABELS > 0] - 1)
    assert dataset.client_names == [str(n) for n in range(12) if n % 3]
    assert dataset.skipped_counts == {"no label": 4}
    signed = load_arrays(tmp_path, images=IMAGES, labels=np.arange(12) % 2 * 2 - 1)
    assert signed.class_names == ["-1", "1"]


@pytest.mark.parametrize(
    ("names", "clients", "splits"),
    [
        ("train test", [], [0, 2]),
        ("north south", ["north", "south"], [-1, -1]),
        ("client_1 client_2 test", ["client_1", "client_2"], [-1, -1, 2]),
        ("north/train north/test south/train", ["north", "south"], [0, 0, 2]),
        ("part-00 part-01", [], [-1, -1]),
        ("mnist_train mnist_test", [], [0, 2]),
        ("training_data test_set", [], [0, 2]),
        ("data_batch_1 data_batch_2 test_batch", [], [-1, -1, 2]),
        ("extra_32x32 train_32x32 test_32x32", [], [-1, 0, 2]),
        ("part_a part_b", [], [-1, -1]),
    ],
)
def test_the_names_of_npz_files_give_splits_and_clients(tmp_path, names, clients, splits):
    for name in names.split():
        (path := tmp_path / f"{name}.npz").parent.mkdir(exist_ok=True)
        np.savez(path, images=IMAGES, labels=LABELS)
    dataset = load(tmp_path)
    assert (dataset.client_names, dataset.splits[::12].tolist()) == (clients, splits)
