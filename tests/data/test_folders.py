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
        ("cat/ct cat/masks dog/ct dog/masks", "seem to hold masks"),
        ("cat/images cat/thumbs dog/images dog/thumbs", "do not look like classes"),
        ("cat/patient1 cat/patient2 cat/patient3 dog/patient1", "--layout=class/patient"),
        ("color/cat color/dog segmented/cat segmented/dog", "versions of the same images"),
        ("train/images test/images", "with --labels"),
        ("train/patient1/study1 train/patient2/study1", "do not look like classes"),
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


@pytest.mark.parametrize(
    "files",
    [
        "cat/images/1 dog/images/1 cat/masks/1 dog/masks/1",
        "train/cat/img/1 train/dog/img/1 train/cat/lung_masks/1 train/dog/lung_masks/1",
        "images/cat/1 images/dog/1 segmentations/cat/1 segmentations/dog/1",
        "cat/c(1) dog/d(1) cat/c(1)_mask cat/c(1)_mask_1 dog/d(1)_mask",
        "cat/1 dog/2 cat/masks/1 dog/masks/2_mask",
        "cat/img_1 dog/img_2 cat/mask_1 dog/mask_2",
    ],
)
def test_masks_are_left_out_with_a_notice(tmp_path, files):
    names = [f"{file}.png" for file in files.split()]
    save_pictures(tmp_path, names)
    dataset = load(tmp_path)
    assert_holds(dataset, IMAGES[:2], [0, 1])
    assert (dataset.class_names, dataset.client_names) == (["cat", "dog"], [])
    assert dict(dataset.skipped) == dict.fromkeys(names[2:], "a mask")


@pytest.mark.parametrize("masks", ["masks/1 masks/2", "cat_masks/1 dog_masks/2"])
def test_folders_that_may_hold_masks_are_asked_about(tmp_path, masks):
    save_pictures(tmp_path, [f"{file}.png" for file in f"cat/1 dog/2 {masks}".split()])
    with pytest.raises(InputError, match=r"(?s)seem to hold masks.*--layout=class"):
        load(tmp_path)
    assert len(load(tmp_path, layout="class").labels) == 4


def test_a_face_mask_may_be_a_class(tmp_path):
    save_pictures(tmp_path, ["a/mask/1_mask.png", "a/no_mask/1.png", "b/mask/mask_1.png"])
    assert names_of(load(tmp_path), "labels") == ["mask", "no_mask", "mask"]


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("train/cat/images train/dog/images val/images test/images", [0, 0]),
        ("seg_test/seg_test/cat seg_train/seg_train/dog seg_pred/seg_pred", [2, 0]),
        ("train/cat train/dog test/unknown", [0, 0]),
        ("test/cat train/train/dog", [2, 0]),
        ("cat/cat dog/dog", [-1, -1]),
    ],
)
def test_folders_that_only_wrap_others_are_no_classes(tmp_path, folders, splits):
    dataset = folder_of(tmp_path, folders)
    assert_holds(dataset, IMAGES[:2], [0, 1])
    assert (dataset.class_names, dataset.splits.tolist()) == (["cat", "dog"], splits)
    assert len(dataset.skipped) == len(folders.split()) - 2


@pytest.mark.parametrize(
    ("train", "test"), [("TrainData", "TestData"), ("train", "holdout"), ("trainval", "test")]
)
def test_splits_go_by_other_names(tmp_path, train, test):
    dataset = folder_of(tmp_path, f"{test}/cat {test}/dog {train}/cat {train}/dog")
    assert (dataset.splits.tolist(), dataset.client_names) == ([2, 2, 0, 0], [])


def test_classes_may_hold_the_words_train_and_test(tmp_path):
    classes = ["bullet_train", "bus", "car", "test_tube"]
    assert folder_of(tmp_path, " ".join(classes)).class_names == classes
    (tmp_path / "a.csv").write_text("file,label\n0,x\n1,x\n2,y\n3,y")
    assert load(tmp_path, labels="a.csv").splits.tolist() == [-1] * 4


@pytest.mark.parametrize(("train", "test"), [("seg_train", "seg_test"), ("train", "test_images")])
def test_splits_are_found_among_other_folders(tmp_path, train, test):
    dataset = folder_of(tmp_path, f"{test}/cat {train}/dog x y z")
    assert dataset.splits.tolist() == [2, 0]


@pytest.mark.parametrize("version", ["roi", "augmented"])
def test_versions_of_the_same_images_are_no_classes(tmp_path, version):
    with pytest.raises(InputError, match="do not look like classes"):
        folder_of(tmp_path, f"cat/original cat/{version} dog/original dog/{version}")
