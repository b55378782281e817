"""What could change the labels, splits or groups is used or asked about, and nothing else is."""

import json

import numpy as np
import pytest
from PIL import Image

from lct_tf.data.columns import no_labels
from lct_tf.data.pictures.cells import label_in
from lct_tf.errors import Question
from lct_tf.report.sheet import write_sheet
from lct_tf.runs.folder import RunFolder
from lct_tf.runs.migration.rows import find_table
from lct_tf.settings import DataSettings
from tests.data.samples import IMAGES, LABELS, load

PETS = "cat", "dog"
FILES = [f"{PETS[n // 12]}/a{n}.png" for n in range(24)]
NAMES = [file.partition("/")[2] for file in FILES]
CLASSES = [file.partition("/")[0] for file in FILES]


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr("lct_tf.data.pictures.batches._CHUNK_SIZES", (512, 512))


def write(root, files, texts=None):
    """A text is given as such, as a list of lines, or as JSON if its name says so."""
    for name in *files, *(texts or ()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(files):
        pixels = np.random.RandomState(seed).randint(256, size=(8, 8, 3)).astype(np.uint8)
        Image.fromarray(pixels).save(root / name, "PNG")
    for name, text in (texts or {}).items():
        as_text = json.dumps if name.endswith(".json") else "\n".join
        (root / name).write_text(text if isinstance(text, str) else as_text(text))
    return root


def column(dataset, role, files):
    splits = np.array(["train", "val", "test", ""])[dataset.splits]
    cells = splits if role == "split" else dataset.cells(role)
    by_file = dict(zip(dataset.image_file.names(), cells.tolist(), strict=True))
    return [by_file.get(file) for file in files]


def answers(root):
    with pytest.raises(Question) as asked:
        load(root)
    return [load(root, **reading.options) for reading in asked.value.readings]


def is_offered(root, role, files, cells):
    return any(column(each, role, files) == cells for each in answers(root))


SPLITS = ["train", "train", "test"] * 8
SITES = ["site_1", "site_2"] * 12


def where(names, cells, wanted):
    return [name for name, cell in zip(names, cells, strict=True) if cell == wanted]


def lists(suffix, names, cells=SPLITS):
    return {cell + suffix: where(names, cells, cell) for cell in cells}


@pytest.mark.parametrize(
    ("texts", "role", "cells"),
    [
        (lists(".lst", FILES), "split", SPLITS),
        (lists(".txt", [f"data/obj/{name}" for name in NAMES]), "split", SPLITS),
        ({"a.json": dict(zip(NAMES, SPLITS, strict=True))}, "split", SPLITS),
        ({"a.json": {"test": NAMES[2::3]}}, "split", ["", "", "test"] * 8),
        ({"a.json": lists("", NAMES, SITES)}, "client", SITES),
        ({"a.json": lists("", [{"image": n, "w": 8} for n in NAMES], SITES)}, "client", SITES),
        (lists(".txt", FILES, SITES), "client", SITES),
        (
            {"identity.txt": [f"{name} {n // 2}" for n, name in enumerate(NAMES)]},
            "patient",
            [str(n // 2) for n in range(24)],
        ),
        (
            {"meta.csv": ["file,patient", *(f"{name},P{n}" for n, name in enumerate(NAMES))]}
            | lists("_patients.txt", [f"P{n}" for n in range(24)]),
            "split",
            SPLITS,
        ),
        ({"split_summary.csv": ["class,train,test", *["cat,8,4"] * 9]}, "label", CLASSES),
        ({"splits.txt": "We used 80% for training."}, "label", CLASSES),
        ({"train_log.txt": [f"{n} 0.{n}" for n in range(30)]}, "split", [""] * 24),
        ({"a.txt": [f"{f} {n % 2} {n % 3} 7 8" for n, f in enumerate(FILES)]}, "label", CLASSES),
    ],
)
def test_files_beside_class_folders_are_used_or_ruled_out(tmp_path, texts, role, cells):
    assert column(load(write(tmp_path, FILES, texts)), role, FILES) == cells


@pytest.mark.parametrize(
    "texts",
    [
        {"labels.json": json.dumps(dict.fromkeys(NAMES, "x"))[:-1]},
        {"train_list.mat": "MATLAB 5.0"},
        {"test_cases.txt": [f"Q{n}" for n in range(9)]},
        {"cat/a0.json": {"imagePath": "a0.png", "flags": {"ill": True}}},
    ],
)
def test_a_file_that_cannot_be_used_is_asked_about(tmp_path, texts):
    with pytest.raises(Question, match="--labels=none --save_sheet"):
        load(write(tmp_path, FILES, texts))


def test_a_list_of_splits_may_give_the_numbers_of_another_list(tmp_path):
    texts = {
        "images.txt": [f"{n + 1} {file}" for n, file in enumerate(FILES)],
        "train_test_split.txt": [f"{n + 1} {int(s == 'train')}" for n, s in enumerate(SPLITS)],
    }
    assert is_offered(write(tmp_path, FILES, texts), "split", FILES, SPLITS)


def test_keys_of_an_unknown_role_are_asked_about(tmp_path):
    sites, records = ["north", "south"] * 12, [{"file": f, "label": f[:3]} for f in FILES]
    root = write(tmp_path, FILES, {"a.json": lists("", records, sites)})
    assert is_offered(root, "client", FILES, sites)


@pytest.mark.parametrize(
    ("labels", "blanks"),
    [("-1 +1", ""), ("-1 1 _unlabeled", "_unlabeled"), ("-2 -1 0", ""), ("-1 0 1 _", "-1")],
)
def test_what_counts_as_no_label(labels, blanks):
    assert no_labels(labels.split()) == set(blanks.split())


def test_signed_classes_stay_beside_other_folders(tmp_path):
    dataset = load(write(tmp_path, [f"{s}/{c}/a.png" for s in ("east", "west") for c in (-1, 1)]))
    assert (set(dataset.class_names), dataset.client_names) == ({"-1", "1"}, ["east", "west"])


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        *[(cell, "cat|dog") for cell in ("['cat' 'dog']", "('cat', 'dog')", "[cat, dog]")],
        *[("('cat',)", "cat"), ("[big cat]", "big cat"), ("[null]", ""), ("(a)", "(a)")],
    ],
)
def test_a_list_in_a_cell_is_no_name(cell, label):
    assert label_in(cell) == label


@pytest.mark.parametrize("name", ["{video}_{frame:04}", "frame{frame}_{video}"])
def test_frames_are_asked_about(tmp_path, name):
    videos = [v for v in ("den", "park", "sofa", "yard", "lane", "barn") for _ in range(4)]
    files = [f"{CLASSES[n]}/{name.format(video=v, frame=n % 4)}.png" for n, v in enumerate(videos)]
    assert len(answers(write(tmp_path, files))[0].patient_names) == 6


def test_cameras_are_no_videos(tmp_path):
    files = [f"{CLASSES[n]}/{('IMG', 'DSC', 'PIC')[n % 3]}_{n:04}.png" for n in range(24)]
    assert not load(write(tmp_path, files)).patient_names


@pytest.mark.parametrize("names", [["8863", "8864", "8865"], list("abcdefgh")])
def test_folders_that_may_be_patients_are_asked_about(tmp_path, names):
    root = write(tmp_path, [f"{name}/{pet}/a.png" for name in names for pet in PETS])
    assert answers(root)[0].patient_names == names


@pytest.mark.parametrize("names", [list("0123456789"), ["site_10001", "site_10002"]])
def test_numbered_clients_are_read(tmp_path, names):
    root = write(tmp_path, [f"{name}/{pet}/a.png" for name in names for pet in PETS])
    assert load(root).client_names == names


def test_three_levels_may_be_clients_patients_and_classes(tmp_path):
    files = [f"{SITES[n]}/patient{n // 4}/{PETS[n // 2 % 2]}/{n}.png" for n in range(24)]
    counts = [(len(n.client_names), n.class_names) for n in answers(write(tmp_path, files))]
    assert (2, [*PETS]) in counts


def test_made_up_classes_are_left_out(tmp_path):
    train = ["train/0/a.png", "train/1/b.png"]
    assert len(load(write(tmp_path / "a", [*train, "val/unknown/c.png"])).labels) == 2
    root = write(tmp_path / "b", [*train, "val/0/c.png", "test/0/d.png"])
    assert [len(each.labels) for each in answers(root)] == [4, 2]


@pytest.mark.parametrize("sheet", ["{}/labels.csv", "{}/notes/labels.csv", "{}.csv"])
def test_a_sheet_for_each_site_gives_the_clients(tmp_path, sheet):
    labels = {"east": "cat", "north": "dog", "west": "cat"}
    files = [f"{site}/{site[0]}{n}.png" for site in labels for n in range(3)]
    texts = {
        sheet.format(site): ["file,label", *(f"{site[0]}{n}.png,{label}" for n in range(3))]
        for site, label in labels.items()
    }
    root = write(tmp_path, files, texts)
    found = answers(root) if sheet == "{}.csv" else [load(root)]
    assert ([*PETS], [*labels]) in [(each.class_names, each.client_names) for each in found]


def test_an_imported_label_does_not_beat_annotations(tmp_path):
    def task(name, label):
        results = [{"from_name": n, "value": {"choices": [c]}} for n, c in label.items()]
        data = {"image": f"s3://bucket/pets/{name}", "label": "old"}
        return {"data": data, "annotations": [{"result": results}]}

    tasks = [task(file[4:], {"pet": file[:3], "quality": "good"}) for file in FILES]
    files = [f"images/{name}" for name in NAMES]
    assert is_offered(write(tmp_path, files, {"a.json": tasks}), "label", files, CLASSES)


def test_other_json_may_have_a_version_and_files(tmp_path):
    whole = {"version": 1, "files": [{"path": file[4:], "label": file[:3]} for file in FILES]}
    assert column(load(write(tmp_path, NAMES, {"a.json": whole})), "label", NAMES) == CLASSES


def test_a_class_may_be_an_attribute(tmp_path):
    image = "<image name='{}'><tag label='pet'><attribute name='kind'>{}</attribute></tag></image>"
    lines = ["<annotations>", *map(image.format, NAMES, CLASSES), "</annotations>"]
    assert is_offered(write(tmp_path, NAMES, {"a.xml": lines}), "label", NAMES, CLASSES)


def test_rows_without_a_finding_are_a_class(tmp_path):
    labels, marks = ["mass", "edema", "none"] * 8, ["1,", ",1", ","] * 8
    lines = ["file,mass,edema", *map("{},{}".format, NAMES, marks)]
    assert column(load(write(tmp_path / "a", NAMES, {"a.csv": lines})), "label", NAMES) == labels
    lines = ["file,mass,edema,age", *map("{},{},{}".format, NAMES, marks, range(24))]
    assert is_offered(write(tmp_path / "b", NAMES, {"a.csv": lines}), "label", NAMES, labels)


def test_a_saved_sheet_keeps_odd_names(tmp_path):
    files = [f"{c}/{p}/a.png" for c in ("{a}", "Aa", "aa") for p in ("NA", "unknown", "b", "c")]
    first = load(
        root := write(tmp_path / "set", files), layout="class/patient", label_case="respect"
    )
    write_sheet(saved := tmp_path / "saved.csv", first)
    with pytest.raises(Question, match="--label_case"):
        load(root, labels=str(saved))
    assert load(root, labels=str(saved), label_case="respect").fingerprint == first.fingerprint


@pytest.mark.parametrize(
    ("names", "clients"), [("train/0 train/1 test/0 test/1", "0 1"), ("a b c", "a b c")]
)
def test_npz_files_that_may_be_clients_are_asked_about(tmp_path, names, clients):
    for label, name in enumerate(names.split()):
        (path := tmp_path / f"{name}.npz").parent.mkdir(exist_ok=True)
        np.savez(path, images=IMAGES, labels=np.full_like(LABELS, label % 2))
    assert [each.client_names for each in answers(tmp_path)] == [clients.split(), []]


def test_an_npz_file_for_each_class_is_one_dataset(tmp_path):
    for label, name in enumerate(["cat", "dog"]):
        np.savez(tmp_path / f"{name}.npz", images=IMAGES, labels=np.full_like(LABELS, label))
    assert (load(tmp_path).class_names, load(tmp_path).client_names) == (["0", "1"], [])


def test_a_run_on_pooled_npz_files_finds_its_rows(tmp_path):
    (root := tmp_path / "set").mkdir()
    np.savez(root / "test.npz", images=IMAGES[:3], labels=LABELS[:3])
    np.savez(root / "train.npz", images=IMAGES[3:], labels=LABELS[3:])
    np.savez(tmp_path / "pooled.npz", images=IMAGES, labels=LABELS)
    pooled, data = load(tmp_path / "pooled.npz"), DataSettings(str(root))
    table = find_table(RunFolder(tmp_path / "run"), data, pooled.fingerprint, None)
    np.testing.assert_array_equal(
        table.find(data, lambda: load(root)).dataset.image_file.map(), IMAGES
    )
