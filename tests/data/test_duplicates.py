import numpy as np

import lct_tf
from tests.data.samples import IMAGES, save_pictures

FEW = {"clients": 2, "partition": "iid"}


def test_copies_across_given_splits_and_classes_are_named(tmp_path, caplog):
    names = [f"train/{label}/{n}.png" for label in ("cat", "dog") for n in range(4)]
    save_pictures(tmp_path, names, IMAGES[[0, 1, 2, 3, 4, 5, 6, 3]])
    save_pictures(tmp_path, ["test/cat/copy.bmp", "test/dog/new.png"], IMAGES[[1, 8]])

    data = lct_tf.describe_data(dataset=tmp_path, **FEW)

    assert "1 of 2 test images are identical to one in the train split" in caplog.text
    assert "(test/cat/copy.bmp and train/cat/1.png, for example)" in caplog.text
    assert "train/cat/3.png is 'cat' and train/dog/3.png is 'dog'" in caplog.text
    assert [[each["file"] for each in group] for group in data["duplicates"]] == [
        ["test/cat/copy.bmp", "train/cat/1.png"],
        ["train/cat/3.png", "train/dog/3.png"],
    ]


def test_a_drawn_split_keeps_copies_together_unless_told_not_to(tmp_path):
    images = np.random.RandomState(0).randint(256, size=(30, 4, 4), dtype=np.uint8)
    np.savez(tmp_path / "twice.npz", images=np.tile(images, (2, 1, 1)), labels=np.arange(60) % 2)

    def shared(**options):
        options |= {"dataset": tmp_path / "twice.npz", "save": tmp_path / "read.npz"}
        warnings = lct_tf.describe_data(**FEW, **options)["warnings"]
        with np.load(tmp_path / "read.npz") as read:
            train, test = ({i.tobytes() for i in read[f"{s}_images"]} for s in ("train", "test"))
        return bool(train & test), bool(warnings)

    assert shared() == (False, False)
    assert shared(group_duplicates=False) == (True, True)


def test_blank_images_get_a_warning_also_from_the_cache(tmp_path, caplog):
    images = IMAGES.copy()
    images[7] = 0
    save_pictures(tmp_path, [f"{n % 2}/{n}.png" for n in range(12)], images)
    for _ in range(2):
        lct_tf.describe_data(dataset=tmp_path, **FEW)
    assert caplog.text.count("1 of 12 images came out black or nearly so, such as '1/7.png'") == 2
