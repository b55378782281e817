"""TFDS's real builders, on small files in the real formats. Only addresses and counts differ."""

import gzip
import hashlib
import importlib
import io
import itertools
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lct_tf import InputError
from tests.data.samples import load, names_of
from tests.data.test_arrays import idx_bytes

RANDOM = np.random.RandomState(0)
GREY = RANDOM.randint(256, size=(6, 28, 28, 1)).astype(np.uint8)
COLOUR = RANDOM.randint(256, size=(6, 32, 32, 3)).astype(np.uint8)
LABELS = np.array([0, 1, 2, 1, 2, 0])
TRAIN, TEST = slice(0, 4), slice(4, 6)


def module(name):
    return importlib.import_module(f"tensorflow_datasets.{name}")


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def jpeg(image):
    content = io.BytesIO()
    image.save(content, "JPEG")
    return content.getvalue()


def assert_same_examples(dataset, images):
    """TFDS shuffles as it writes."""
    found = zip(map(bytes, dataset.image_file.map()), dataset.labels, dataset.splits, strict=True)
    assert sorted(found) == sorted(zip(map(bytes, images), LABELS, [0] * 4 + [2] * 2, strict=True))


def idx_files(images, train, test):
    return {
        f"{prefix}-{kind}-ubyte.gz": gzip.compress(idx_bytes(array[rows]))
        for prefix, rows in ((train, TRAIN), (test, TEST))
        for kind, array in (("images-idx3", images[..., 0]), ("labels-idx1", LABELS))
    }


@pytest.mark.parametrize(
    ("name", "builder"), [("mnist", "MNIST"), ("fashion_mnist", "FashionMNIST")]
)
def test_mnist_after_an_interrupted_download(host, monkeypatch, capsys, name, builder):
    mnist = module("image_classification.mnist")
    monkeypatch.setattr(getattr(mnist, builder), "URL", host.url)
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 4)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 2)
    host.files = idx_files(GREY, "train", "t10k")
    host.faults = itertools.repeat("drop")
    with pytest.raises(InputError, match=r"ubyte.gz: the connection was dropped.$"):
        load(name)
    host.faults = iter(())
    assert_same_examples(load(name), GREY)
    assert not capsys.readouterr().out


def test_emnist_is_turned_upright(host, monkeypatch):
    builder = module("image_classification.mnist").EMNIST
    monkeypatch.setattr(builder, "URL", host.url + "gzip.zip")
    monkeypatch.setattr(builder.builder_configs["balanced"], "train_examples", 4)
    monkeypatch.setattr(builder.builder_configs["balanced"], "test_examples", 2)
    prefix = "gzip/emnist-balanced"
    host.files["gzip.zip"] = zipped(
        idx_files(GREY.swapaxes(1, 2), f"{prefix}-train", f"{prefix}-test")
    )
    dataset = load("emnist/balanced")
    assert_same_examples(dataset, GREY)
    assert dataset.class_names[35:38] == ["Z", "a", "b"]


def cifar_files(classes):
    labels = [LABELS] if classes == 10 else [LABELS * 0 + 7, LABELS]
    records = np.column_stack([*labels, COLOUR.transpose(0, 3, 1, 2).reshape(6, -1)]).astype(
        np.uint8
    )
    names = "\n".join(f"kind_{number}" for number in range(classes)).encode()
    if classes == 10:
        batches = {f"data_batch_{n + 1}.bin": records[TRAIN][n : n + 1].tobytes() for n in range(5)}
        return batches | {"test_batch.bin": records[TEST].tobytes(), "batches.meta.txt": names}
    return {
        "train.bin": records[TRAIN].tobytes(),
        "test.bin": records[TEST].tobytes(),
        "fine_label_names.txt": names,
        "coarse_label_names.txt": b"\n".join(names.split()[:20]),
    }


def serve_cifar(host, monkeypatch, tmp_path, classes, padding=b""):
    """Returns the folder that was packed."""
    builder = getattr(module("image_classification.cifar"), f"Cifar{classes}")
    info = builder()._cifar_info._replace(url=host.url + "cifar.tar.gz")
    monkeypatch.setattr(builder, "_cifar_info", info)
    folder = tmp_path / info.prefix
    folder.mkdir()
    for name, content in (cifar_files(classes) | {"readme.html": padding}).items():
        (folder / name).write_bytes(content)
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    content = host.files["cifar.tar.gz"] = (tmp_path / "cifar.tar.gz").read_bytes()
    checksum = hashlib.sha256(content).hexdigest()
    known = module("core.download.checksums").UrlInfo(len(content), checksum, "cifar.tar.gz")
    monkeypatch.setattr(builder, "url_infos", {info.url: known})
    monkeypatch.setattr(module("core.constants"), "DATA_DIR", str(tmp_path / "tfds"))
    return folder


@pytest.mark.parametrize("fault", ["drop", "stall"])
def test_cifar_resumes(host, impatient, monkeypatch, tmp_path, fault):
    serve_cifar(host, monkeypatch, tmp_path, 10, padding=RANDOM.bytes(2**20))
    host.faults = iter([fault])
    assert_same_examples(load("cifar10"), COLOUR)
    assert set(host.offsets()) == {2**19}


def test_cifar_is_held_to_its_sha256(host, monkeypatch, tmp_path):
    serve_cifar(host, monkeypatch, tmp_path, 10)
    host.files["cifar.tar.gz"] = b"<html>Sign in to use this network.</html>"
    with pytest.raises(InputError, match=r"cifar.tar.gz: its SHA256 is \w{64}, not \w{64}.$"):
        load("cifar10")


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_by_name_and_from_its_binary_files(host, monkeypatch, tmp_path, classes):
    folder = serve_cifar(host, monkeypatch, tmp_path, classes)
    for dataset in load(f"cifar{classes}"), load(folder):
        assert_same_examples(dataset, COLOUR)
        assert (dataset.name, dataset.class_names[2]) == (f"cifar{classes}", "kind_2")


def test_imagenet_32_takes_its_validation_split_for_the_test(host, monkeypatch):
    builder = module("datasets.imagenet_resized.imagenet_resized_dataset_builder")
    monkeypatch.setattr(builder, "_URL_PREFIX", host.url.rstrip("/"))
    for split, rows in ("train", TRAIN), ("val", TEST):
        content = io.BytesIO()
        flat = COLOUR.transpose(0, 3, 1, 2).reshape(6, -1)
        np.savez(content, data=flat[rows], labels=LABELS[rows] + 1)
        host.files[f"Imagenet32_{split}_npz.zip"] = zipped({"batch.npz": content.getvalue()})
    assert_same_examples(load("imagenet32"), COLOUR)


def test_celeba_asks_for_smiles_with_a_client_for_each_person(host, monkeypatch):
    builder = module("datasets.celeb_a.celeb_a_dataset_builder")
    names = [f"00000{n}.jpg" for n in range(3)]

    def listing(headings, values):
        rows = [
            " ".join([name, *[value] * len(headings)])
            for name, value in zip(names, values, strict=True)
        ]
        return "\n".join(["3", " ".join(headings), *rows, ""]).encode()

    picture = jpeg(Image.new("RGB", (178, 218), "red"))
    for constant, content in {
        "IMG_ALIGNED_DATA": zipped({f"img_align_celeba/{name}": picture for name in names}),
        "EVAL_LIST": "".join(f"{name} {n}\n" for n, name in enumerate(names)).encode(),
        "IDENTITY_DATA": "".join(f"{name} {n + 7}\n" for n, name in enumerate(names)).encode(),
        "ATTR_DATA": listing(builder.ATTR_HEADINGS, ["1", "-1", "1"]),
        "LANDMARKS_DATA": listing(builder.LANDMARK_HEADINGS, "555"),
    }.items():
        file = constant + (".zip" if "IMG" in constant else ".txt")
        monkeypatch.setattr(builder, constant, host.url + file)
        host.files[file] = content

    dataset = load("celeba")

    assert names_of(dataset, "labels") == ["smiling", "not smiling", "smiling"]
    assert names_of(dataset, "clients") == ["7", "8", "9"]
    assert (dataset.splits.tolist(), dataset.image_shape) == ([0, 1, 2], (32, 32, 3))


def test_retina_takes_left_eyes_without_grade_1_in_equal_numbers(host, monkeypatch, shared_folder):
    builder = module("image_classification.diabetic_retinopathy_detection")
    monkeypatch.setattr(builder, "_URL_TEST_LABELS", host.url + "solution.csv")
    with pytest.raises(InputError, match=r"(?i)manual"):
        load("retina")

    eye = Image.new("RGB", (120, 100))
    ImageDraw.Draw(eye).ellipse((10, 0, 110, 100), "orange")
    train = ["1_left,0", "2_left,0", "3_left,4", "4_left,1", "4_right,3"]
    test = ["5_left,0,Public", "6_left,0,Private", "7_left,2,Private", "8_left,3,Private"]
    manual = shared_folder / "tfds/downloads/manual"
    for folder, rows in ("train", train), ("test", test), ("sample", ["9_left"]):
        (manual / folder).mkdir(parents=True)
        for row in rows:
            (manual / folder / f"{row.split(',')[0]}.jpeg").write_bytes(jpeg(eye))
    (manual / "trainLabels.csv").write_text("\n".join(["image,level", *train]))
    host.files["solution.csv"] = "\n".join(["image,level,Usage", *test]).encode()

    dataset = load("retina")

    pairs = sorted(zip(dataset.splits, dataset.labels, strict=True))
    assert pairs == [(split, label) for split in range(3) for label in range(2)]
    centre = dataset.image_file.map()[0, 16, 16].astype(int)
    np.testing.assert_allclose(centre, 128, atol=6)  # The local mean colour is gone.


@pytest.mark.parametrize(
    ("name", "message"),
    [("cifar11", "neither a file"), ("emnist/odd", "odd"), ("iris", "not one of 8-bit images")],
)
def test_wrong_names_are_refused_before_any_download(host, name, message):
    with pytest.raises(InputError, match=message):
        load(name)


def test_a_tfds_that_failed_to_import_is_named(host, monkeypatch):
    monkeypatch.delattr("tensorflow_datasets.list_builders")
    with pytest.raises(InputError, match=r"cannot be imported.*tensorflow-metadata"):
        load("mnist")
