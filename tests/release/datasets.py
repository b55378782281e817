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
