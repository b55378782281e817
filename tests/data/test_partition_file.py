import io
import json
import zipfile
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import lct_tf
from lct_tf import InputError
from lct_tf.configuration.resolving import configure
from lct_tf.configuration.splitting import divide
from tests.data.write_flower_partition import documented_recipe

HERE = Path(__file__).parent


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for Hugging Face's client, with digits laid out as its converted Parquet files."""
    digits, files = load_digits(), ["README.md"]
    for split, rows in ("train", range(200)), ("test", range(200, 240)):
        images = [io.BytesIO() for _ in rows]
        for content, row in zip(images, rows, strict=True):
            Image.fromarray(np.uint8(digits.images[row])).save(content, "PNG")
        table = {
            "image": [{"bytes": each.getvalue()} for each in images],
            "label": digits.target[rows],
        }
        files.append(f"plain/{split}/0000.parquet")
        (tmp_path / files[-1]).parent.mkdir(parents=True)
        pq.write_table(pa.table(table), tmp_path / files[-1])

    def answering(answer):
        def call(repository, repo_type, revision, **_):
            assert (repo_type, revision) == ("dataset", "refs/convert/parquet")
            return {"uci/digits": answer}[repository]

        return call

    monkeypatch.setattr(huggingface_hub, "list_repo_files", answering(files))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", answering(str(tmp_path)))
    return files


def divided(**options):
    config, dataset = configure(
        {name: str(each) if isinstance(each, Path) else each for name, each in options.items()}
    )
    return dataset, divide(dataset, config.settings).partition


def test_a_partition_of_flower_datasets_gives_its_clients_of_a_hub_dataset(hub):
    dataset, ours = divided(dataset="hf/uci/digits", partition_file=HERE / "flower_partition.json")
    theirs = json.loads((HERE / "flower_clients.json").read_text())
    assert (ours.client_names.tolist(), len(ours.test)) == (["0", "1", "2", "3"], 40)
    assert theirs["recipe"] == documented_recipe()
    for number, held in enumerate(theirs["held"]):
        share = ours.share(number, 0)
        found = zip(
            share.labels, share.images(dataset.image_file.map()).sum((1, 2, 3)), strict=True
        )
        assert sorted(found) == sorted(zip(held["label"], held["ink"], strict=True))


def test_a_hub_dataset_that_cannot_be_had_is_refused_by_name(hub):
    hub.append("other/train/0000.parquet")
    assert lct_tf.describe_data(dataset="hf/uci/digits/plain")["test_examples"] == 40
    for name, message in (
        ("uci/digits", r"has the configurations \['other', 'plain'\]"),
        ("uci/digits/third", "has not converted all"),
        ("uci/nothing", "did not give uci/nothing's Parquet files"),
    ):
        with pytest.raises(InputError, match=message):
            lct_tf.describe_data(dataset=f"hf/{name}")


def test_a_written_partition_is_read_back_whatever_the_seed(tmp_path):
    options = {"clients": 12, "beta": 0.1, "seed": 3}
    lct_tf.describe_data(**options, save_partition=(file := tmp_path / "clients.json"))
    np.testing.assert_equal(vars(divided(partition_file=file)[1]), vars(divided(**options)[1]))


def test_what_a_file_leaves_out_is_held_out_and_another_file_is_other_data(tmp_path):
    (file := tmp_path / "clients.json").write_text("[[0, 1, 2], [10, 5]]", encoding="utf-16")
    dataset, partition = divided(partition_file=file)
    assert (partition.train.tolist(), len(partition.test)) == ([0, 1, 2, 5, 10], 1792)
    file.write_text("[[0, 1], [2, 10, 5]]")
    assert divided(partition_file=file)[0].fingerprint != dataset.fingerprint
    with pytest.raises(InputError, match="the file decides who holds which image"):
        divided(partition_file=file, partition="iid")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[0, 1], [1]]", "lists image 1 twice"),
        ('{"a": [1797]}', "lists image 1797, but digits has 1,797"),
        ('{"a": [-1]}', "lists image -1"),
        ('{"a": [0.5]}', "must give each client a list"),
        ('{"clients": 3}', "must give each client a list"),
        ("[" * 10**5, "must give each client a list"),
        ("[[]]", "gives no client an image"),
        ("[[0", "Cannot read"),
        ('{"a": [0], "b": [1], "a": [2]}', "has the name 'a' twice"),
        ('{"clients": {"a": [0]}, "test": [1], "test": [2]}', "has the name 'test' twice"),
        ('{"clients": {"a": [0], "test": [1]}}', "is 'test' a client or held out"),
        ('{"a": [0], "test_a": [1]}', "is 'test_a' a client or held out"),
        ('{"clients": {"a": [0]}, "tset": [1]}', "the list 'tset', which is no split"),
        ('{"clients": {"a": [0]}, "val": {"a": [1]}}', "must give 'val' a list"),
        ('{"clients": [[0]], "image_ids": [[]]}', "image_ids of .* are damaged"),
        ('{"clients": [[0, 1]], "validation": [], "test": [2]}', "deals all of 3 images"),
    ],
    ids=range(16),
)
def test_a_file_that_is_no_partition_is_refused(text, message, tmp_path):
    (file := tmp_path / "clients.json").write_text(text)
    with pytest.raises(InputError, match=message):
        divided(partition_file=file)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [0, 1], "b": [5], "validation": [2], "test": [3, 9]}',
        '{"a": [0, 1], "b": [5], "Val": [2], "test_idx": [3], "holdout": [9]}',
        '{"clients": {"a": [0, 1], "b": [5]}, "val": [2], "testSet": [3, 9], "alpha": 0.1}',
        '{"train": {"a": [0, 1], "b": [5]}, "dev": [2], "test": [3, 9]}',
    ],
)
def test_keys_that_name_splits_hold_images_out(text, tmp_path):
    (file := tmp_path / "clients.json").write_text(text)
    _, partition = divided(partition_file=file)
    assert partition.client_names.tolist() == ["a", "b"]
    assert (partition.train.tolist(), partition.test.tolist()) == ([0, 1, 5], [3, 9])
    file.write_text(text.replace("[2]", "[2, 5]"))
    with pytest.raises(InputError, match="lists image 5 twice"):
        divided(partition_file=file)


def test_a_saved_client_may_be_called_test(tmp_path):
    stored = {"clients": {"test": [0, 4], "val": [1]}, "validation": [], "test": []}
    (file := tmp_path / "clients.json").write_text(json.dumps(stored))
    assert divided(partition_file=file)[1].client_names.tolist() == ["test", "val"]


def png(value):
    Image.new("L", (8, 8), value).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def brightnesses(**options):
    """Gives the images of each client, and then of the test split, as `png` numbered them."""
    dataset, partition = divided(**options)
    shares = [*np.split(partition.train, partition.client_starts[1:-1]), partition.test]
    return [sorted(dataset.image_file.map()[rows, 0, 0, 0].tolist()) for rows in shares]


def test_images_keep_their_clients_when_the_folder_grows(tmp_path):
    def add(values):
        for value in values:
            (folder := tmp_path / "data" / "ab"[value % 2]).mkdir(parents=True, exist_ok=True)
            (folder / f"scan{value}.png").write_bytes(png(value))

    add(range(100, 130))
    file, old, data = tmp_path / "clients.json", tmp_path / "old.json", tmp_path / "data"
    lct_tf.describe_data(dataset=data, clients=3, save_partition=file)
    before = brightnesses(dataset=data, clients=3)
    stored = json.loads(file.read_text())
    old.write_text(json.dumps({key: stored[key] for key in ("clients", "validation", "test")}))
    assert brightnesses(dataset=data, partition_file=old) == before

    add(range(5))
    assert brightnesses(dataset=data, partition_file=file, image_size=16) == before
    assert "scan" not in file.read_text()
    with pytest.raises(InputError, match="deals all of 30 images, but data now has 35"):
        divided(dataset=data, partition_file=old)
    (data / "a/scan100.png").write_bytes(b"broken")
    with pytest.raises(InputError, match="1 of its 30 images are not in data"):
        divided(dataset=data, partition_file=file)
    old.write_text("[[0, 20], [7]]")
    with pytest.raises(InputError, match="whether its positions count skipped files"):
        divided(dataset=data, partition_file=old)


def test_a_saved_partition_of_arrays_is_refused_once_they_have_shifted(tmp_path):
    images, labels = np.uint8(load_digits().images[:60]), load_digits().target[:60]
    data, file = tmp_path / "data.npz", tmp_path / "clients.json"
    np.savez(data, images=images[1:], labels=labels[1:])
    lct_tf.describe_data(dataset=data, clients=2, save_partition=file)
    np.savez(data, images=images, labels=labels)
    with pytest.raises(InputError, match="was saved from other data"):
        divided(dataset=data, partition_file=file)


def test_positions_count_the_parquet_rows_that_are_skipped(tmp_path):
    images = [png(value) if value != 1 else b"broken" for value in range(12)]
    table = pa.table({"image": images, "label": [0, 1] * 6})
    pq.write_table(table, data := tmp_path / "train.parquet")
    (file := tmp_path / "clients.json").write_text("[[0, 1, 2, 3], [9, 10]]")
    found = brightnesses(dataset=data, partition_file=file)
    assert found == [[0, 2, 3], [9, 10], [4, 5, 6, 7, 8, 11]]


def test_a_hub_dataset_that_was_uploaded_as_folders_and_zip_files_is_read(tmp_path, monkeypatch):
    home = f"hf://datasets/uci/scans@{'1f' * 20}"
    uploaded = {f"train [1]/{'ab'[n % 2]}/{n}.png": png(n) for n in range(6)}
    links = {"train": [f"{home}/{name}" for name in uploaded]}
    links["test"] = [f"zip://x/{n}.png::{home}/test.zip" for n in (6, 7)]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for n in 6, 7:
            archive.writestr(f"x/{n}.png", png(n))
    uploaded |= {"test.zip": packed.getvalue(), "video.mp4": b""}
    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})

    def snapshot_download(repository, repo_type, revision, allow_patterns):
        assert (repository, repo_type) == ("uci/scans", "dataset")
        files = uploaded if revision == "1f" * 20 else {}
        for split, paths in () if files else links.items():
            cells = pa.array([{"path": path} for path in paths], image)
            table = pa.table({"image": cells, "label": [0, 1] * (len(paths) // 2)})
            pq.write_table(table, content := io.BytesIO())
            files[f"default/{split}/0000.parquet"] = content.getvalue()
        for name in (name for name in files if fnmatch(name, allow_patterns)):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(files[name])
        return str(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    options = {"dataset": "hf/uci/scans/default", "clients": 1}
    assert brightnesses(**options) == [[0, 1, 2, 3, 4, 5], [6, 7]]
    assert not (tmp_path / "video.mp4").exists()
    for link, message in (
        (f"{home}/../0.png", "outside itself"),
        ("hf://datasets/other/scans@1f/0.png", "outside itself"),
        (f"zip://gone.png::{home}/test.zip", "no item named 'gone.png'"),
    ):
        links["test"][0] = link
        with pytest.raises(InputError, match=message):
            divided(**options)
