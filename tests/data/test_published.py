"""MedMNIST, TFF's files, LEAF, and datasets given as objects."""

import contextlib
import json
import lzma
import sqlite3

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import lct_tf
from lct_tf import InputError
from lct_tf.data.loading import with_stored_dataset
from tests.data.samples import IMAGES, LABELS, assert_holds, load, names_of

RANDOM = np.random.RandomState(0)


def tff_database(path, prefix, examples):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE examples (split_name, client_id, serialized_example_proto)")
        database.execute("CREATE TABLE client_metadata (client_id, split_name, num_examples)")
        for split, client, features in examples:
            record = tf.train.Example()
            for key, values in features.items():
                feature = record.features.feature[key]
                held = feature.float_list if values.dtype.kind == "f" else feature.int64_list
                held.value.extend(values.ravel().tolist())
            row = prefix + split, client, record.SerializeToString()
            database.execute("INSERT INTO examples VALUES (?, ?, ?)", row)
            database.execute("INSERT INTO client_metadata VALUES (?, ?, 1)", row[1::-1])
    return lzma.compress(path.read_bytes(), preset=0)


@pytest.mark.parametrize(
    ("name", "file", "prefix", "shape", "label"),
    [
        ("tff/emnist", "emnist_all", "all_", (28, 28, 1), "label"),
        ("tff/emnist_digits", "emnist_all", "digits_only_", (28, 28, 1), "label"),
        ("tff/cifar100", "cifar100", "", (32, 32, 3), "label"),
        ("tff/celeba", "celeba", "split_by_clients_", (84, 84, 3), "smiling"),
    ],
)
def test_tffs_files_need_no_tff(host, tmp_path, name, file, prefix, shape, label):
    images, labels = RANDOM.randint(256, size=(3, *shape)), np.array([1, 0, 1])
    stored = ("pixels", images / 255) if shape[2] == 1 else ("image", images)
    examples = [
        (split, client, {stored[0]: stored[1][n], label: labels[n]})
        for n, (split, client) in enumerate([("train", "b"), ("train", "a"), ("test", "a")])
    ]
    whole = tff_database(tmp_path / "d.sqlite", prefix, examples)
    host.files[f"{file}.sqlite.lzma"] = whole[:-30]
    with pytest.raises(InputError, match="cut short"):
        load(name)

    host.files[f"{file}.sqlite.lzma"] = whole
    dataset = load(name, image_size=shape[0])

    assert_holds(dataset, images, labels)
    assert (names_of(dataset, "clients"), dataset.splits.tolist()) == (["b", "a", "a"], [0, 0, 2])


def test_femnist_is_180_whole_writers(host, tmp_path):
    examples = [
        (split, f"f{writer}", {"pixels": np.ones(784), "label": np.array(writer % 62)})
        for writer in range(200)
        for split in ("train", "test")
    ]
    host.files["emnist_all.sqlite.lzma"] = tff_database(tmp_path / "d.sqlite", "all_", examples)
    dataset = load("femnist")
    assert np.bincount(dataset.clients).tolist() == [2] * 180
    assert set(dataset.splits) == {-1}


def leaf_json(images, labels, users):
    data = {
        user: {"x": (images[users == user] / 255).tolist(), "y": labels[users == user].tolist()}
        for user in sorted(set(users))
    }
    return json.dumps({"users": list(data), "num_samples": [], "user_data": data})


def test_leaf_takes_the_split_files_and_not_the_earlier_stages(tmp_path):
    flat, users = IMAGES[:, :5, :, 0].reshape(12, 25), np.array([*"aaaabbbb", *"aabb"])
    for folder, rows in ("all_data", slice(12)), ("train", slice(8)), ("test", slice(8, 12)):
        (tmp_path / "femnist/data" / folder).mkdir(parents=True)
        text = leaf_json(flat[rows], LABELS[rows], users[rows])
        (tmp_path / "femnist/data" / folder / "all_data_0.json").write_text(text)
    dataset = load(tmp_path / "femnist")
    assert_holds(dataset, IMAGES[:, :5, :, :1])
    assert (names_of(dataset, "clients"), len(dataset.class_names)) == (list(users), 62)
    assert dataset.splits.tolist() == [0] * 8 + [2] * 4


JSON = st.recursive(
    st.none() | st.integers(-2, 300) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=10,
)


@given(JSON, JSON | st.just([0, 1]))
def test_odd_leaf_files_are_read_or_refused(tmp_path_factory, x, y):
    path = tmp_path_factory.mktemp("leaf") / "odd.json"
    path.write_text(json.dumps({"user_data": {"u": {"x": x, "y": y}}}))
    with contextlib.suppress(InputError):
        assert len(load(path).labels) == len(y)


@given(st.integers(0, 3 * 3073))
def test_cifar_files_of_any_length_are_read_whole_or_refused(tmp_path_factory, length):
    folder = tmp_path_factory.mktemp("cifar")
    for number in range(1, 6):
        (folder / f"data_batch_{number}.bin").write_bytes(bytes([number]) * 3073)
    (folder / "test_batch.bin").write_bytes(bytes(length))
    if length % 3073:
        with pytest.raises(InputError, match="cut short"):
            load(folder)
    else:
        assert len(load(folder).labels) == 5 + length // 3073


def stored(data):
    return load(with_stored_dataset({"dataset": data})["dataset"])


@pytest.mark.parametrize("batch", [None, 5])
@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ((IMAGES, LABELS), IMAGES),
        ({"image": IMAGES / 255, "label": np.eye(3)[LABELS]}, IMAGES),
        ({"pixels": IMAGES[..., 0], "y": np.array(["a", "b", "é"])[LABELS]}, IMAGES[..., :1]),
    ],
)
def test_tf_data_in_its_usual_forms(elements, expected, batch):
    data = tf.data.Dataset.from_tensor_slices(elements)
    assert_holds(stored(data.batch(batch) if batch else data), expected)


def test_objects_that_cannot_be_read_are_refused():
    data = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    for wrong, message in (
        (data.repeat(), "for ever"),
        (IMAGES, "not ndarray"),
        ({"x": data}, "'x'"),
    ):
        with pytest.raises(InputError, match=message):
            lct_tf.describe_data(dataset=wrong)


def test_tffs_client_data_keeps_its_clients():
    tff = pytest.importorskip("tensorflow_federated")

    def client_data(**spans):
        return tff.simulation.datasets.TestClientData(
            {name: {"pixels": IMAGES[rows], "label": LABELS[rows]} for name, rows in spans.items()}
        )

    pair = client_data(a=slice(0, 3), b=slice(3, 10)), client_data(a=slice(10, 12))
    assert_holds(stored(pair))
    described = lct_tf.describe_data(dataset=pair)
    assert (described["client_sizes"], described["test_examples"]) == ([3, 7], 2)
