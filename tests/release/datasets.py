"""The data of the recorded runs. They hold its fingerprints, so only add to it."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

CLASSES = "zero", "one", "two"


def write_datasets(folder):
    """Writes three kinds of digit as an npz file, as folders, with a sheet, and for two sites.

    The first release ignored repeated images and a column of lesions. Both are here, since a
    later release that heeds them must still keep the splits of a run that has begun.
    """
    digits = load_digits(n_class=len(CLASSES))
    images, labels = np.uint8(digits.images * 15)[:240], digits.target[:240]
    images[30:45], labels[30:45] = images[:15], labels[:15]
    folder.mkdir()
    np.savez(folder / "digits.npz", images=images, labels=labels)
    rows = ["file,label,site,lesion_id"]
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        name, site = f"{number:03d}.png", "north" if number < 130 else "south"
        rows.append(f"{name},{CLASSES[label]},{site},L{label}{number // 8:03d}")
        for parent in f"folders/{CLASSES[label]}", f"{site}/{CLASSES[label]}", "flat":
            (folder / parent).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / parent / name)
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    _write_scans(folder)


def threes_and_eights():
    """Returns 8x8 images of two digits that are easily confused. An eight has the label 0."""
    digits = load_digits()
    rows = np.isin(digits.target, (3, 8))
    return np.uint8(digits.images[rows] * 15), np.int32(digits.target[rows] == 3)


def _write_scans(folder):
    """Writes files of mixed shapes, as one folder and for two sites.

    Two in five are far from square, with other digits beside the middle one, so that cropping and
    fitting them whole give different pixels. One copy is in the wrong class; one file is broken.
    """
    images, labels = (each[:240] for each in threes_and_eights())
    names = "eight", "three"
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        row = [images[number - 1], image, images[number - 2]]
        shapes = image, image.repeat(2, 0).repeat(2, 1), np.pad(image, ((0, 0), (1, 1)))
        picture = Image.fromarray([*shapes, np.hstack(row), np.vstack(row)][number % 5])
        for root in "scans", "scans-north" if number < 130 else "scans-south":
            (parent := folder / root / names[label]).mkdir(parents=True, exist_ok=True)
            picture.save(parent / f"scan-{number:03d}.png")
            if number == 10:
                picture.save(parent.with_name(names[1 - label]) / "scan-misfiled.png")
                (parent / "scan-broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
