"""Datasets as Roboflow, Hugging Face and Kaggle hand them out."""

import io
import json
import os
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from lct_tf import InputError, files
from tests.data.samples import IMAGES, assert_holds, load, names_of, save_pictures


def png(number):
    content = io.BytesIO()
    Image.fromarray(IMAGES[number]).save(content, "PNG")
    return content.getvalue()


def folder_of(root, pictures, sheets, **settings):
    save_pictures(root, pictures)
    for name, text in sheets.items():
        (root / name).write_text(text)
    return load(root, **settings)


def jsonl(**labels):
    rows = ({"file_name": f"{name}.png", "label": label} for name, label in labels.items())
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "sheets",
    [
        {
            "test/_classes.csv": "filename, dog\na.png, 1\n",
            "train/_classes.csv": "filename, dog, cat\nb.png, 1, 0\na.png, 0, 1\n",
        },
        {"test/metadata.jsonl": jsonl(a="dog"), "train/metadata.jsonl": jsonl(b="dog", a=["cat"])},
        {"metadata.csv": "file_name,label\ntrain/a.png,cat\ntrain/b.png,dog\ntest/a.png,dog"},
        {"test.csv": "id,label\na,dog", "train.csv": "id,label\na,cat\nb,dog"},
        {"testLabels.csv": "id,label\na,dog", "trainLabels.csv": "id,label\na,cat\nb,dog"},
        {"test.txt": "a.png dog", "trainval.txt": "a.png cat\nb.png dog"},
    ],
    ids=lambda sheets: next(iter(sheets)),
)
def test_sheets_among_the_images_are_found(tmp_path, sheets):
    dataset = folder_of(tmp_path, ["test/a.png", "train/a.png", "train/b.png"], sheets)
    assert_holds(dataset, IMAGES[:3], [1, 0, 1])
    assert (dataset.class_names, dataset.splits.tolist()) == (["cat", "dog"], [2, 0, 0])


def test_a_competitions_test_images_get_no_labels(tmp_path):
    sheets = {
        "train.csv": "id_code,diagnosis\na,0\nb,4",
        "test.csv": "id_code,age\nc,50",
        "sample_submission.csv": "id_code,diagnosis\nc,0",
    }
    pictures = ["train_images/a.png", "train_images/b.png", "test_images/c.png"]
    dataset = folder_of(tmp_path, pictures, sheets)
    assert dataset.class_names == ["0", "4"]
    assert dict(dataset.skipped) == {"test_images/c.png": "no label"}


@pytest.mark.parametrize("labels", [None, "trainLabels.csv"])
def test_a_training_sheet_means_the_training_folder(tmp_path, labels):
    pictures = ["train/1.png", "train/2.png", "test/1.png", "test/2.png"]
    sheets = {"trainLabels.csv": "id,label\n1,cat\n2,dog"}
    assert_holds(folder_of(tmp_path, pictures, sheets, labels=labels), IMAGES[:2], [0, 1])


def test_a_found_sheet_that_changes_is_read_again(tmp_path):
    folder_of(tmp_path, ["a.png", "b.png"], {"metadata.jsonl": jsonl(a="x", b="y")})
    (tmp_path / "metadata.jsonl").write_text(jsonl(a="yes", b="no"))
    assert names_of(load(tmp_path), "labels") == ["yes", "no"]


def test_folders_and_a_sheet_that_disagree_are_not_chosen_between(tmp_path):
    pictures = ["part_1/a.png", "part_1/b.png", "part_2/c.png", "part_2/d.png"]
    with pytest.raises(InputError, match=r"--labels=HAM\.csv"):
        folder_of(tmp_path, pictures, {"HAM.csv": "image_id,dx\na,nv\nb,mel\nc,nv\nd,mel"})
    agreeing = folder_of(tmp_path, pictures, {"HAM.csv": "image_id,dx\na,0\nb,0\nc,1\nd,1"})
    assert agreeing.class_names == ["part_1", "part_2"]


def test_a_broken_json_line_is_named(tmp_path):
    with pytest.raises(InputError, match=r"m\.jsonl: .* line 2"):
        folder_of(tmp_path, ["a.png"], {"m.jsonl": jsonl(a="x") + "{"}, labels="m.jsonl")


def save_shard(path, numbers, labels, names=None, **columns):
    images = [{"bytes": png(number), "path": f"{number}.png"} for number in numbers]
    features = {"label": {"_type": "ClassLabel", "names": names}}
    metadata = names and {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": images, "label": labels, **columns}, metadata=metadata), path)


def test_parquet_shards_give_splits_and_class_names(tmp_path):
    names = ["zebra", "ant", "moth"]
    save_shard(tmp_path / "data/train-00000-of-00002.parquet", [0, 1], [2, 1], names)
    save_shard(tmp_path / "data/train-00001-of-00002.parquet", [2], [1], names)
    save_shard(tmp_path / "data/validation-00000-of-00001.parquet", [3], [2], names)
    save_shard(tmp_path / "data/test-00000-of-00001.parquet", [4, 5], [-1, -1], names)
    dataset = load(tmp_path)
    assert_holds(dataset, IMAGES[:4], [2, 1, 1, 2])
    assert (dataset.class_names, dataset.splits.tolist()) == (names, [0, 0, 0, 1])
    assert dataset.skipped_counts == {"no label": 2}


def test_one_parquet_file_with_sites_and_patients(tmp_path):
    path = tmp_path / "scans.parquet"
    save_shard(path, range(3), ["b", "a", "b"], hospital=["n", "s", "s"], patient_id=[7, 8, 8])
    dataset = load(path)
    assert_holds(dataset, IMAGES[:3], [1, 0, 1])
    assert dataset.clients.tolist() == dataset.patients.tolist() == [0, 1, 1]


def test_parquet_files_that_cannot_be_used_are_refused(tmp_path):
    for version in "cropped", "full":
        save_shard(tmp_path / version / "train.parquet", [0, 1], [0, 5], ["a", "b"])
    with pytest.raises(InputError, match="'cropped', 'full'"):
        load(tmp_path)
    path = tmp_path / "full/train.parquet"
    with pytest.raises(InputError, match="the label 5, but 2 class names"):
        load(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="as a Parquet file"):
        load(path)


def archive_of(folder, members):
    with zipfile.ZipFile(folder / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "set.zip"


SHEET = "file,label\n2.png,dog\n1.png,cat"


@pytest.mark.parametrize(
    ("members", "labels"),
    [
        ({"s/dog/2.png": png(1), "s/cat/1.png": png(0), "__MACOSX/s/cat/1.png": "junk"}, None),
        ({"cat\\1.png": png(0), "dog\\2.png": png(1)}, None),
        ({"s/1.png": png(0), "s/2.png": png(1), "s/key.csv": SHEET}, None),
        ({"s/1.png": png(0), "s/2.png": png(1), "s/a.csv": SHEET, "s/b.csv": "x"}, "a.csv"),
    ],
)
def test_a_zip_reads_as_its_folder_and_leaves_nothing_behind(tmp_path, members, labels):
    dataset = load(archive_of(tmp_path, members), labels=labels)
    assert_holds(dataset, IMAGES[:2], [0, 1])
    assert (dataset.class_names, dataset.skipped) == (["cat", "dog"], [])
    assert os.listdir(files.cache_folder("unpacked")) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../1.png", "lies outside the archive"),
        ("cat/../../1.png", "lies outside the archive"),
        ("1.png", r"set\.zip are not in a folder for each class"),
    ],
)
def test_a_zip_that_cannot_be_used_is_refused_by_its_own_name(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load(archive_of(tmp_path, {name: png(0)}))


@pytest.mark.parametrize(
    ("size", "message"), [(10**9, "200 times"), (10**11, "bytes in an archive")]
)
def test_a_zip_that_unpacks_too_far_is_refused(tmp_path, size, message):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("cat/1.png", png(0))
        archive.getinfo("cat/1.png").file_size = size
    with pytest.raises(InputError, match=message):
        load(tmp_path / "set.zip")
