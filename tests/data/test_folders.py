import numpy as np
import pytest

from lct_tf import InputError
from tests.data.samples import IMAGES, assert_holds, load, names_of, save_pictures

CLASSES = ["cat", "cat", "dog", "dog"]


def folder_of(tmp_path, folders, **settings):
    save_pictures(tmp_path, [f"{folder}/{n}.png" for n, folder in enumerate(folders.split())])
    return load(tmp_path, **settings)


@pytest.mark.parametrize(
    "folders",
    [
        "cat cat dog dog",
        "photos/cat photos/cat photos/dog photos/dog",
        "cat/images cat/images dog/images dog/images",
        "cat cat/more dog dog",
        "train/cat train/cat train/dog train/dog",
    ],
)
def test_a_folder_for_each_class(tmp_path, folders):
    dataset = folder_of(tmp_path, folders)
    assert_holds(dataset, IMAGES[:4], [0, 0, 1, 1])
    assert (dataset.class_names, dataset.client_names, dataset.skipped) == (["cat", "dog"], [], [])


def test_a_test_folder_that_lacks_a_class_keeps_the_numbering(tmp_path):
    dataset = folder_of(tmp_path, "Test/Dog train/cat train/dog valid/dog")
    assert dataset.class_names == ["cat", "dog"]
    assert list(zip(dataset.splits, dataset.labels, strict=True)) == [
        (2, 1),
        (0, 0),
        (0, 1),
        (1, 1),
    ]


def test_a_train_may_be_a_class(tmp_path):
    assert folder_of(tmp_path, "bus car train").class_names == ["bus", "car", "train"]


@pytest.mark.parametrize(
    ("folders", "layout"),
    [
        ("a/cat a/dog b/dog", None),
        ("a/train/cat a/train/dog b/test/dog", None),
        ("cat/a dog/a dog/b", "class/client"),
    ],
)
def test_a_folder_for_each_client(tmp_path, folders, layout):
    dataset = folder_of(tmp_path, folders, layout=layout)
    assert names_of(dataset, "labels") == ["cat", "dog", "dog"]
    assert names_of(dataset, "clients") == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("cat/p1 cat/p2 dog/p3", "unclear which names the classes"),
        ("images/cat images/dog figures", "unclear which names the classes"),
        ("north/cat south/cat south/dog test/cat", "looks like a split"),
        (". . .", "with --labels"),
        ("cat cat", "All images"),
        ("a A b", "one class or two"),
    ],
)
def test_ambiguous_folders_are_refused(tmp_path, folders, message):
    with pytest.raises(InputError, match=message):
        folder_of(tmp_path, folders)


def test_what_cannot_be_used_is_named_and_clutter_is_ignored(tmp_path):
    save_pictures(tmp_path, ["cat/1.png", "dog/2.PNG", "loose.png", "__MACOSX/cat/1.png"])
    (tmp_path / "cat/zeros.jpg").write_bytes(bytes(2000))
    (tmp_path / "cat/gone.png").symlink_to("nowhere")
    (tmp_path / "cat/loop").symlink_to(tmp_path)
    for clutter in "cat/Thumbs.db", "cat/._1.png", "LICENSE.txt":
        (tmp_path / clutter).write_text("not a picture")

    dataset = load(tmp_path)

    assert_holds(dataset, IMAGES[:2], [0, 1])
    assert sorted(file for file, _ in dataset.skipped) == [
        "cat/gone.png",
        "cat/zeros.jpg",
        "loose.png",
    ]


def test_mixed_sizes_grey_and_colour_come_to_one_shape(tmp_path):
    shapes = [(10, 10), (200, 90, 3), (20, 40, 3), (32, 32)]
    images = [np.full(shape, 60 * n, np.uint8) for n, shape in enumerate(shapes)]
    images[1][..., 0] = 255
    save_pictures(tmp_path, [f"{name}/{n}.png" for n, name in enumerate(CLASSES)], images)
    expected = np.array([[0] * 3, [255, 60, 60], [120] * 3, [180] * 3])[:, None, None]
    assert_holds(load(tmp_path), np.broadcast_to(expected, (4, 32, 32, 3)), [0, 0, 1, 1])


def test_many_files_keep_their_order_and_the_cache_notices_each_change(tmp_path):
    images = np.random.RandomState(1).randint(256, size=(100, 4, 4, 3)).astype(np.uint8)
    labels = np.arange(100) // 50
    save_pictures(tmp_path, [f"{label}/{n}.bmp" for n, label in enumerate(labels)], images)
    first = load(tmp_path)
    assert_holds(first, images, labels)
    written = first.image_file.path.stat().st_mtime_ns
    assert load(tmp_path).image_file.path.stat().st_mtime_ns == written

    images[0] = 255 - images[0]
    save_pictures(tmp_path, ["0/0.bmp"], images)  # The same name and size.
    assert_holds(load(tmp_path), images, labels)
    (tmp_path / "1/99.bmp").unlink()
    assert_holds(load(tmp_path), images[:99], labels[:99])


@pytest.mark.parametrize("names", ["seg_test seg_train", "test1 Training", "testset trainset"])
def test_splits_by_their_other_names(tmp_path, names):
    test, train = names.split()
    dataset = folder_of(tmp_path, f"{test}/cat {train}/cat {train}/dog")
    assert (dataset.splits.tolist(), dataset.client_names) == ([2, 0, 0], [])


def test_deep_files_that_disagree_on_their_depth_are_announced_and_can_be_told(tmp_path):
    images = [np.full((2, 2), value, np.uint16) for value in (240, 4000)]
    save_pictures(tmp_path, ["a/1.png", "b/2.png"], images)
    assert "--bit_depth" in load(tmp_path).notes[0]
    assert load(tmp_path, bit_depth=12).image_file.map()[:, 0, 0, 0].tolist() == [15, 250]
